"""The ways to name a job's input, brought to one form."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from howdah.session.result import Result
from howdah_common.errors import UsageError
from howdah_engine.formats import InputFormat, KeyValue, Pairs, Text
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.job import Job, check_format, check_function

Inputs: TypeAlias = "str | os.PathLike[str] | Result | Input | Sequence[Inputs] | None"


class Temp(str):
    """A path from `cluster.temp()`. Jobs write it and read it as `Pairs`."""

    __slots__ = ()


@dataclass(frozen=True)
class Input:
    """An input with a format or a mapper of its own, which is how two sources are joined.

        cluster.run(job, [Input("users/", Csv(), by_id), Input("visits/", mapper=by_user)], "out/")

    Args:
        path: Anything that `Cluster.run` takes as its input.
        format: The format to read it in. The default is the job's `input_format`, or for an
            earlier job's result, the format that wrote it.
        mapper: The mapper for its records. The default is the job's `mapper`.
    """

    path: Inputs = None
    format: InputFormat | None = None
    mapper: Any = None

    def __post_init__(self) -> None:
        if self.format is not None:
            check_format("format", self.format, InputFormat)
        check_function("mapper", self.mapper)


@dataclass(frozen=True)
class Source:
    path: str  # It is empty for a format that reads no files.
    format: InputFormat | None
    mapper: Any


def sources_of(inputs: Inputs, job: Job) -> list[Source]:
    sources = list(_flatten(inputs, Source("", None, None), job))
    for source in sources:
        input_format = source.format or job.input_format
        if input_format.reads_files and not source.path:
            raise UsageError("The job needs an input: give a file, a folder or a glob.")
        if source.path and not input_format.reads_files:
            raise UsageError(
                f"{type(input_format).__name__} reads no files, so it takes no input path, but "
                f"it was given {source.path}."
            )
    return sources


def _flatten(inputs: Inputs, given: Source, job: Job) -> Iterator[Source]:
    match inputs:
        case None | [] | "":
            yield given
        case Input(path, own_format, mapper):
            inner = Source("", own_format or given.format, mapper or given.mapper)
            yield from _flatten(path, inner, job)
        case Result():
            yield replace(given, path=inputs.path, format=given.format or _format_of(inputs, job))
        case Temp():
            yield replace(given, path=str(inputs), format=given.format or Pairs())
        case str() | os.PathLike():
            yield replace(given, path=os.fspath(inputs))
        case [*items]:
            for item in items:
                yield from _flatten(item, given, job)
        case _:
            raise UsageError(
                f"An input is a path, an earlier job's result, an Input or a list of these, not "
                f"{inputs!r:.100}. For a job that is still running, pass handle.wait()."
            )


def _format_of(result: Result, job: Job) -> InputFormat:
    # KeyValue reads the very lines that Text writes, and the job has asked for them as pairs.
    if type(result.format) in (Text, LineFormat) and isinstance(job.input_format, KeyValue):
        return job.input_format
    return result.format
