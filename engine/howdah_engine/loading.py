"""Loads the job in an unpacked package. This runs the user's code, so no daemon calls it."""

import importlib.util
import linecache
import pickle
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from howdah_common.errors import UsageError
from howdah_common.properties import Conf
from howdah_engine.formats import InputFormat
from howdah_engine.job import Job
from howdah_engine.jobfile import (
    MODULE_NAME,
    add_import_folder,
    driver_of,
    import_job_file,
    job_of,
)
from howdah_engine.package import CODE, PICKLE, Manifest, refusal_of_driver


@dataclass(frozen=True)
class InputOverride:
    """What one input uses in place of the job's own format and mapper."""

    format: InputFormat | None = None
    mapper: Any = None


@dataclass(frozen=True)
class Definition:
    job: Job
    inputs: list[InputOverride] = field(default_factory=list)


@dataclass(frozen=True)
class Shipped:
    """Follows the definition in `job.pickle`: what was pickled by value, not by its name."""

    objects: list[type | FunctionType]
    sources: dict[str, list[str]]  # Lines by file name, for tracebacks.


def load_definition(package_folder: Path, conf: Conf | None = None) -> Definition:
    """A Streaming job's formats follow from `conf`."""
    manifest = Manifest.read(package_folder)
    if manifest.streaming:
        from howdah_engine.streaming.job import StreamingJob

        return Definition(StreamingJob(manifest.streaming, conf or {}))
    add_import_folder(package_folder / CODE)
    job_file = package_folder / CODE / manifest.entry if manifest.entry else None
    if (package_folder / PICKLE).exists():
        print(manifest.import_output, end="")
        return _unpickle(package_folder / PICKLE, job_file)
    if job_file is None or not job_file.is_file():
        raise UsageError("The package holds no job. A zip needs a __main__.py at its top.")
    module = import_job_file(job_file)
    if driver_of(module):
        raise refusal_of_driver(job_file.name)
    return Definition(job_of(module, job_file.name))


def _unpickle(path: Path, job_file: Path | None) -> Definition:
    if job_file and MODULE_NAME not in sys.modules:
        sys.modules[MODULE_NAME] = _stand_in_for(job_file)
    with path.open("rb") as file:
        try:
            definition, shipped = _load_both(pickle.Unpickler(file))
        except (pickle.UnpicklingError, EOFError) as error:
            raise UsageError(f"The job's pickle is broken ({error}). Submit it again.") from None
    for name, lines in shipped.sources.items():
        linecache.cache[name] = (0, None, lines, name)
    for item in shipped.objects:
        _give_name(item)
        if job_file and isinstance(item, FunctionType) and item.__module__ == MODULE_NAME:
            item.__globals__["__file__"] = str(job_file)
    return definition


def _load_both(unpickler: pickle.Unpickler) -> tuple[Definition, Shipped]:
    definition, shipped = unpickler.load(), unpickler.load()
    if not (isinstance(definition, Definition) and isinstance(shipped, Shipped)):
        raise pickle.UnpicklingError("it holds no job")
    return definition, shipped


def _stand_in_for(job_file: Path) -> ModuleType:
    """A `__job__` that imports the real file only for a name that did not travel by value."""
    stand_in = ModuleType(MODULE_NAME)

    @cache
    def real() -> ModuleType:
        module = import_job_file(job_file)
        sys.modules[MODULE_NAME] = stand_in
        return module

    def look_up(name: str) -> Any:
        if name.startswith("__"):  # Tools probe every loaded module for these.
            raise AttributeError(name)
        return getattr(real(), name)

    vars(stand_in)["__getattr__"] = look_up
    return stand_in


def _give_name(item: type | FunctionType) -> None:
    """Let plain pickle, which is far faster for values, find `item` in its module."""
    if not item.__qualname__.isidentifier() or not item.__module__:
        return
    names = vars(_module(item.__module__))
    if isinstance(item, type) or item.__qualname__ not in names:
        names[item.__qualname__] = item


def _module(name: str) -> ModuleType:
    if name not in sys.modules:
        top = name.partition(".")[0]
        if top not in sys.modules and not importlib.util.find_spec(top):
            sys.modules[top] = ModuleType(top)
        sys.modules.setdefault(name, ModuleType(name))
    return sys.modules[name]
