"""Imports a job file, the same way in a client and in a task."""

import importlib.machinery
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from howdah_common.errors import UsageError
from howdah_engine.job import Job

# One name for every job file, so that a job called `csv.py` hides no module.
MODULE_NAME = "__job__"
REAL = "__real__"  # In a stand-in module, this names the function that gives the real one.
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_INSTALLED_FOLDERS = (f"{_STANDARD_LIBRARY}/", f"{sysconfig.get_path('scripts')}/")
_sources_run: set[bytes] = set()


def add_import_folder(folder: Path) -> None:
    """Put `folder` before installed packages, but after the standard library that howdah needs."""
    places = [
        place
        for place, entry in enumerate(sys.path)
        if _STANDARD_LIBRARY in (entry, entry.removesuffix("/lib-dynload"))
    ]
    if str(folder) not in sys.path:
        sys.path.insert(max(places, default=-1) + 1, str(folder))


def import_job_file(path: Path) -> ModuleType:
    """Run the file as the module `__job__`. Its own exceptions pass through."""
    add_import_folder(path.parent)
    loader = importlib.machinery.SourceFileLoader(MODULE_NAME, str(path))
    module = ModuleType(MODULE_NAME)
    module.__file__ = str(path)
    module.__spec__ = importlib.util.spec_from_loader(MODULE_NAME, loader)
    sys.modules[MODULE_NAME] = module
    # Compiled afresh: a cached copy misses an edit made within the second, and litters the folder.
    source = loader.get_data(str(path))
    _sources_run.add(source)
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return module


def has_run(path: Path) -> bool:
    """Whether this process has run the job file, or the one of which it is a copy."""
    return path.read_bytes() in _sources_run


def has_run_any() -> bool:
    return bool(_sources_run)


def real_module(module: ModuleType) -> ModuleType:
    real: ModuleType = vars(module)[REAL]() if REAL in vars(module) else module
    return real


def is_installed(module: ModuleType) -> bool:
    """Whether the module is a library's, and so not the job's own."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if module.__name__.partition(".")[0].partition("_")[0] == "howdah":
        return True
    if file is None:
        return module.__name__ not in ("__main__", MODULE_NAME)
    if module.__name__ == MODULE_NAME:  # An example's file is installed.
        return False
    return "/site-packages/" in file or file.startswith(_INSTALLED_FOLDERS)


def driver_of(module: ModuleType) -> Callable[..., Any] | None:
    """The file's `main(cluster, args)`. A `main` of another shape is the file's own business."""
    main = getattr(module, "main", None)
    if not (callable(main) and _takes(main, "cluster", "args")):
        return None
    if isinstance(getattr(module, "job", None), Job) and _takes(main):  # As in main(*args).
        return None
    driver: Callable[..., Any] = main
    return driver


def _takes(function: Callable[..., Any], *args: str) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    return True


def job_of(module: ModuleType, shown_name: str) -> Job:
    job = getattr(module, "job", None)
    if not isinstance(job, Job):
        raise UsageError(
            f"{shown_name} defines no job. Add `job = Job(mapper=..., reducer=...)` to it, or "
            "`def main(cluster, args):` to run several."
        )
    return job
