"""Makes a task that runs in the client's process start as a fresh one would, and leave no trace."""

import contextlib
import importlib
import os
import random
import sys
import warnings
from collections.abc import Iterator, Mapping
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path

import numpy as np

from howdah_common.errors import UsageError
from howdah_common.libraries.environment import Environment
from howdah_engine.jobcode.import_hook import remove_hooks
from howdah_engine.jobcode.job_file import MODULE_NAME, REAL, is_installed
from howdah_engine.jobcode.process_settings import (
    MODULES_WITH_SETTINGS,
    read_settings,
    write_settings,
)
from howdah_engine.jobcode.task_variables import set_variables
from howdah_engine.packaging.pickling import keeping_definitions
from howdah_engine.protocol.package import CODE


@contextlib.contextmanager
def isolated(package_folder: Path, variables: Mapping[str, str]) -> Iterator[None]:
    """Run a task with `variables` as its environment, and undo its changes afterwards."""
    with _own_settings(variables), _own_modules(package_folder / CODE), keeping_definitions():
        yield


def with_libraries(environment: Environment | None) -> contextlib.AbstractContextManager[None]:
    """Enter this within `isolated`. It raises at once if this process cannot take the libraries."""
    if not environment:
        return contextlib.nullcontext()
    if clashes := environment.clashes():
        environment.close()
        raise UsageError(
            f"--local runs tasks in this process, which has loaded another version of "
            f"{', '.join(clashes)} than the job requires. Run without --local, or give the "
            "requirements to `howdah run` with --requirements or a script block."
        )
    return _entered(environment)


@contextlib.contextmanager
def _entered(environment: Environment) -> Iterator[None]:
    before = sys.executable, sys.prefix, sys.exec_prefix
    try:
        environment.enter()
        yield
    finally:
        sys.executable, sys.prefix, sys.exec_prefix = before
        environment.close()


@contextlib.contextmanager
def _own_settings(variables: Mapping[str, str]) -> Iterator[None]:
    for name in MODULES_WITH_SETTINGS:  # Only a loaded module's settings can be saved.
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    with contextlib.ExitStack() as undo:
        settings = read_settings()
        del settings["warnings"]  # The client needs its filters' own classes back.
        undo.enter_context(warnings.catch_warnings())
        undo.callback(write_settings, settings)
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        undo.callback(_replace_environment, dict(os.environ))
        _replace_environment(variables)
        yield


def _replace_environment(variables: Mapping[str, str]) -> None:
    set_variables(dict.fromkeys(os.environ) | dict(variables))


@contextlib.contextmanager
def _own_modules(code: Path) -> Iterator[None]:
    """The task imports the package's copies of the job's modules, not the client's."""
    tops = {path.name.removesuffix(".py") for path in code.glob("*") if _can_load_again(path)}
    import_path, known = list(sys.path), set(sys.modules)
    hidden = {name: sys.modules.pop(name) for name in _loaded({*tops, MODULE_NAME})}
    homes = [entry for entry in sys.path if any(PathFinder.find_spec(t, [entry]) for t in tops)]
    if tops:  # The code goes just before its first home, as libraries may lie there too.
        sys.path.insert(sys.path.index(homes[0]) if homes else len(sys.path), str(code))
    try:
        yield
    finally:
        remove_hooks()
        for name in _loaded({*tops, MODULE_NAME}):
            del sys.modules[name]
        for name in sys.modules.keys() - known:
            if REAL in getattr(sys.modules[name], "__dict__", ()):
                del sys.modules[name]
        sys.modules.update(hidden)
        sys.path[:] = import_path
        for entry in [entry for entry in sys.path_importer_cache if entry.startswith(str(code))]:
            del sys.path_importer_cache[entry]


def _can_load_again(path: Path) -> bool:
    name = path.name.removesuffix(".py")
    if name in ("__main__", "__pycache__", MODULE_NAME, *sys.stdlib_module_names) or "." in name:
        return False
    module = sys.modules.get(name)
    if getattr(module, "__file__", None) and module and is_installed(module):
        return False
    # A process loads an extension module only once.
    return not any(file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in path.rglob("*"))


def _loaded(tops: set[str]) -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] in tops]
