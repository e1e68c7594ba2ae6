"""Repeats in a task what the top of the job file has set in installed libraries."""

import importlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from howdah_common.errors import UsageError
from howdah_engine.jobcode.import_hook import when_loaded
from howdah_engine.jobcode.job_file import MODULE_NAME, has_run
from howdah_engine.protocol import renamed

ADVICE = "If tasks need it, move it to a module of your own that the mapper uses."


class LibrarySettings(NamedTuple):
    """The job file's statements about one library."""

    source: str  # The statements to repeat.
    definitions: dict[str, bytes]  # The pickles of the functions and classes that they name.
    variables: list[str]  # The client's environment variables that they name.
    unrepeatable: list[str]  # These are settings, but to repeat them might do more than set.
    unclear: list[str]  # These may be settings, and are not repeated.
    is_python: bool  # The import of an extension module cannot be awaited.


def repeat_settings(
    libraries: Mapping[str, LibrarySettings], job_file: Path, warn: Callable[[str], None]
) -> None:
    """Only a task that loads a library repeats its settings."""

    def repeat(library: ModuleType) -> None:
        name = library.__name__
        if has_run(job_file) or not (settings := pending.pop(name, None)):
            return
        if settings.unrepeatable:
            raise UsageError(
                f"The job file sets up {name} in a way that tasks cannot safely repeat "
                f"({settings.unrepeatable[0]}). {ADVICE} If not, move it into main()."
            )
        for statement in settings.unclear:
            warn(f"Tasks use {name}, but do not repeat the job file's {statement}. {ADVICE}")
        for variable in settings.variables:
            if variable not in os.environ:
                warn(f"The job file sets up {name} from ${variable}, which tasks lack.")
        names = {key: renamed.loads(data) for key, data in settings.definitions.items()}
        if not has_run(job_file):  # Loading those may have run it.
            exec(settings.source, names | {"__name__": MODULE_NAME, "__file__": str(job_file)})

    pending = dict(libraries)
    for name, settings in libraries.items():
        if settings.source and not settings.is_python:
            importlib.import_module(name)
    when_loaded(libraries, repeat)
