"""Loads the job in an unpacked package. This runs the user's code, so no daemon calls it."""

import importlib.machinery
import linecache
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_engine.job import Definition, Job
from howdah_engine.jobcode.aliases import Aliases, join_aliases
from howdah_engine.jobcode.import_hook import when_loaded
from howdah_engine.jobcode.job_file import (
    MODULE_NAME,
    REAL,
    add_import_folder,
    driver_of,
    import_job_file,
    job_of,
    real_module,
)
from howdah_engine.jobcode.library_settings import LibrarySettings, repeat_settings
from howdah_engine.jobcode.module_data import ModuleData, Restorer
from howdah_engine.jobcode.process_settings import write_settings
from howdah_engine.jobcode.randomness import seed_task
from howdah_engine.jobcode.self_contained import Footprint, NotingUnpickler
from howdah_engine.jobcode.task_variables import set_listed_variables, set_variables
from howdah_engine.protocol.messages import Kind
from howdah_engine.protocol.package import CODE, FILES, PICKLE, PackageManifest, refusal_of_driver


class ByValue(NamedTuple):
    """A function or class that was pickled whole, not by its name."""

    item: type | FunctionType
    qualname: str  # Pickling by value drops a class's qualified name.
    is_global: bool  # It is true if the client's module holds the item under that name.


@dataclass(frozen=True)
class Shipped:
    """The last pickle in `job.pickle`. It holds what a task needs to match the client."""

    objects: list[ByValue]
    sources: dict[str, list[str]]  # Tracebacks show these lines. The keys are file names.
    module_data: dict[str, ModuleData]  # The keys are the modules' names.
    settings: Mapping[str, Any] | None = None  # See `process_settings`.
    folders: Sequence[str] = ()  # The package's code lay in these on the client.
    aliases: Sequence[Aliases] = ()
    libraries: Mapping[str, LibrarySettings] | None = None


_shipped: WeakKeyDictionary[Job, Shipped] = WeakKeyDictionary()
footprint = Footprint()  # That of the pickled job which this process loaded last.


def shipped_with(job: Job) -> Shipped:
    """What came with a loaded job. Nothing comes with one that was uploaded as source."""
    return _shipped.get(job) or Shipped([], {}, {})


def unload() -> None:
    """Let go of the last job."""
    _shipped.clear()
    for module, name in footprint.globals:
        vars(_module(module)).pop(name, None)


def load_definition(
    package_folder: Path,
    conf: Conf | None = None,
    kind: Kind = Kind.MAP,
    index: int = 0,
    warn: Callable[[str], None] = lambda _: None,
) -> Definition:
    """Load a job that is written in Python, and make this process like the client's."""
    manifest = PackageManifest.read(package_folder)
    variables = set_job_variables(manifest, conf or {}, kind, warn)
    add_import_folder(package_folder / CODE)
    seed_task(manifest.seeds, f"{kind} {index}")
    job_file = package_folder / CODE / manifest.entry if manifest.entry else None
    if job_file:
        # A process that multiprocessing spawns finds the job's functions by their module's name.
        with suppress(OSError):  # Another attempt has made the link.
            (package_folder / CODE / f"{MODULE_NAME}.py").symlink_to(job_file.absolute())
    if (package_folder / PICKLE).exists():
        print(manifest.import_output, end="")
        definition = _unpickle(package_folder, job_file, manifest.seeded_by_file, warn)
        # Unpickling may have run the job's files. What the driver set must win over theirs.
        set_variables(variables)
        seed_task(manifest.seeds, f"{kind} {index}", manifest.seeded_by_driver)
        return definition
    if job_file is None or not job_file.is_file():
        raise UsageError("The package holds no job. A zip needs a __main__.py at its top.")
    module = import_job_file(job_file)
    set_variables(variables)
    if driver_of(module):
        raise refusal_of_driver(job_file.name)
    job = job_of(module, job_file.name)
    _check_side_files(job, package_folder)
    return Definition(job)


def set_job_variables(
    manifest: PackageManifest, conf: Conf, kind: Kind, warn: Callable[[str], None]
) -> dict[str, str | None]:
    """Give this process the job's environment variables, and return them."""
    set_variables(manifest.variables)
    if manifest.secret_variables:
        warn(
            f"These environment variables may hold secrets, so the job's values were not sent to "
            f"its tasks: {', '.join(manifest.secret_variables)}. If tasks need one, set it in "
            "the shell that starts the command or the cluster."
        )
    return manifest.variables | set_listed_variables(conf, kind is Kind.REDUCE)


def _check_side_files(job: Job, package_folder: Path) -> None:
    """A job that was uploaded as source has only the side files that were sent with it."""
    for typed in (os.fspath(path) for path in (*job.files, *job.archives)):
        names = (Path(typed).name, typed.rpartition("#")[2])
        if not any(name and (package_folder / FILES / name).exists() for name in names):
            raise UsageError(
                f"The job names the side file {typed}, which was not sent. Send it as `file` or "
                "`archive`, under the name that the job uses."
            )


def _unpickle(
    package_folder: Path, job_file: Path | None, runs_file: bool, warn: Callable[[str], None]
) -> Definition:
    global footprint
    footprint = Footprint()
    if job_file and MODULE_NAME not in sys.modules:
        sys.modules[MODULE_NAME] = _stand_in(MODULE_NAME, partial(import_job_file, job_file))
    with (package_folder / PICKLE).open("rb") as file:
        try:
            unpickler = NotingUnpickler(file, footprint)
            definition, _further_classes, shipped = (unpickler.load() for _ in range(3))
            if not (isinstance(definition, Definition) and isinstance(shipped, Shipped)):
                raise pickle.UnpicklingError("it holds no job")
        except (pickle.UnpicklingError, EOFError) as error:
            raise UsageError(f"The job's pickle is broken ({error}). Submit it again.") from None
    _shipped[definition.job] = shipped
    footprint.functions = [f.__code__ for f, *_ in shipped.objects if isinstance(f, FunctionType)]
    footprint.sets_up_libraries = bool(shipped.libraries)
    for name, lines in shipped.sources.items():
        linecache.cache[name] = (0, None, lines, name)
    for item, qualname, is_global in shipped.objects:
        if item.__qualname__ != qualname:  # The list also holds built-in types, which are fixed.
            item.__qualname__ = qualname
        if is_global:  # Values go by plain pickle, which is faster, and looks classes up by name.
            vars(_module(item.__module__))[qualname] = item
            footprint.globals.append((item.__module__, qualname))
        if isinstance(item, type) and item.__module__ != "builtins":
            footprint.classes.add(item)
        if job_file and isinstance(item, FunctionType) and item.__module__ == MODULE_NAME:
            item.__globals__["__file__"] = str(job_file)
    if MODULE_NAME in shipped.module_data:  # The job file runs first: it may change other modules.
        real_module(sys.modules[MODULE_NAME])
    elif runs_file:
        try:
            real_module(sys.modules[MODULE_NAME])
        except Exception as error:  # noqa: BLE001 - the user's file may raise anything.
            warn(
                f"The job file seeds a random generator, so each task runs it. That failed with "
                f"{error!r}, and tasks may draw other numbers. Send what it reads with --file."
            )
    restorer = Restorer(package_folder, shipped.folders)
    when_loaded(shipped.module_data, partial(restorer.restore, shipped.module_data))
    join_aliases(shipped.aliases)
    write_settings(shipped.settings or {})
    if job_file and shipped.libraries:
        repeat_settings(shipped.libraries, job_file, warn)
    return definition


def _stand_in(name: str, import_real: Callable[[], ModuleType]) -> ModuleType:
    """A module that imports the real one only for a name that did not travel by value."""
    stand_in = ModuleType(name)

    @cache
    def real() -> ModuleType:
        del sys.modules[name]
        try:
            return import_real()
        finally:
            sys.modules[name] = stand_in

    def look_up(attribute: str) -> Any:
        if attribute.startswith("__"):  # Tools probe every loaded module for these.
            raise AttributeError(attribute)
        return getattr(real(), attribute)

    vars(stand_in).update({"__getattr__": look_up, REAL: real})
    return stand_in


def _module(name: str) -> ModuleType:
    if name not in sys.modules:
        top = name.partition(".")[0]
        if importlib.machinery.PathFinder.find_spec(top):
            sys.modules[name] = _stand_in(name, partial(importlib.import_module, name))
        else:
            sys.modules.setdefault(top, ModuleType(top))
            sys.modules.setdefault(name, ModuleType(name))
    return sys.modules[name]
