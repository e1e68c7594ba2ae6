"""Keeps a container one object in a task, where several of the job's files have a name for it.

After `from lookups import TABLE, load` in a job file, the mapper's `TABLE` travels with the mapper,
and `lookups.TABLE` with its module. Unless they are joined again, the mapper never sees what
`load()` puts in.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from howdah_engine.jobcode.import_hook import when_loaded
from howdah_engine.jobcode.job_file import real_module


class Aliases(NamedTuple):
    """The global names of one container."""

    in_modules: list[tuple[str, str]]
    in_functions: list[tuple[FunctionType, str]]  # These functions were pickled by value.


def join_aliases(containers: Sequence[Aliases]) -> None:
    """The first module that the task loads gives its container to all other names."""
    first: dict[int, Any] = {}

    def join(number: int, name: str, module: ModuleType) -> None:
        names = vars(real_module(module))
        if name not in names:
            return
        if number in first:
            names[name] = first[number]
            return
        own = first[number] = names[name]
        for function, alias in containers[number].in_functions:
            with suppress(Exception):  # A user's object may raise anything.
                # They differ if the module has made paths from its `__file__`.
                if function.__globals__[alias] == own:
                    function.__globals__[alias] = own

    for number, aliases in enumerate(containers):
        for module, name in aliases.in_modules:
            when_loaded([module], partial(join, number, name))
