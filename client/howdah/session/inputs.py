"""The ways to name a job's input, brought to one form."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

from howdah.session.handle import JobHandle
from howdah.session.memory import Records, has_arrow_stream
from howdah.session.result import Result
from howdah_common.errors import UsageError
from howdah_engine.formats import InputFormat, KeyValue, Pairs, Text
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.job import Job, check_format, check_function


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Inputs: TypeAlias = "str | os.PathLike[str] | Input | Records | ArrowStream | Sequence[Any] | None"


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
    data: Any = None  # `Records` or an Arrow stream, which has yet to get a path and a format.


def sources_of(inputs: Inputs, job: Job) -> list[Source]:
    sources = list(_flatten(inputs, Source("", None, None), job))
    for source in sources:
        if source.data is not None:
            if source.format:
                raise UsageError("Data in memory has no format. Remove format= from its Input.")
            continue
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
        case None | []:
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
        case _ if isinstance(inputs, Records) or has_arrow_stream(inputs):
            yield replace(given, data=inputs)
        case [*items] if not any(map(_is_input, items)):
            yield replace(given, data=Records(items))
        case [*items] if all(item is None or _is_input(item) for item in items):
            for item in items:
                yield from _flatten(item, given, job)
        case [*items]:
            raise UsageError(
                f"The input is a list of both paths and records: {items!r:.100}. If all are "
                "records, write howdah.Records(items)."
            )
        case JobHandle():
            raise UsageError("For a job that is still running, pass handle.wait() as the input.")
        case _:
            raise UsageError(
                "An input is a path, an earlier job's result, a data frame, an Input, or a list of "
                f"these or of records, not the {type(inputs).__name__} {inputs!r:.100}. For the "
                "records of any iterable, write howdah.Records(items)."
            )


def _is_input(item: object) -> bool:
    """Whether an item of a list is an input itself, and so no record. A tuple is a record."""
    if isinstance(item, list):
        return bool(item) and all(map(_is_input, item))
    return isinstance(item, str | os.PathLike | Input | Records | JobHandle) or has_arrow_stream(
        item
    )


def _format_of(result: Result, job: Job) -> InputFormat:
    # KeyValue reads the very lines that Text writes, and the job has asked for them as pairs.
    if type(result.format) in (Text, LineFormat) and isinstance(job.input_format, KeyValue):
        return job.input_format
    return result.format
