"""The ways to name a job's input, brought to one form."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

from howdah.session.handle import JobHandle
from howdah.session.memory import Records, has_arrow_stream
from howdah.session.result import Result
from howdah_common.errors import UsageError
from howdah_engine.formats import InputFormat, KeyValue, Pairs, Text
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.tables.format import TableFormat
from howdah_engine.job import Job, check_format, check_function
from howdah_engine.joins import ByColumn


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Inputs: TypeAlias = "str | os.PathLike[str] | Input | Records | ArrowStream | Sequence[Any] | None"
NamedInputs: TypeAlias = "Mapping[str, Inputs]"


class Temp(str):
    """A path from `cluster.temp()`. Jobs write it and read it as `Pairs`."""

    __slots__ = ()


@dataclass(frozen=True)
class Input:
    """An input with a format, a mapper or a key of its own. Inputs with names are joined:

        users, visits = Input("users/", Csv(), key="id"), Input("visits/", Csv(), key="user")
        cluster.run(job, {"users": users, "visits": visits}, "out/")

    That job's reducer is `reducer(key, users, visits)`. It gets a list of each input's values for
    the key, but an iterator for the last input, which should be the large one.

    Args:
        path: Anything that `Cluster.run` takes as its input.
        format: The format to read it in. The default is the job's `input_format`, or for an
            earlier job's result, the format that wrote it.
        mapper: The mapper for its records. The default is the job's `mapper`.
        key: In a join, and in place of a mapper: the column to join on, or a list of columns. The
            values are whole rows. A row whose key is or holds `None` reaches the reducer alone.
    """

    path: Inputs = None
    format: InputFormat | None = None
    mapper: Any = None
    key: str | int | Sequence[str | int] | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            check_format("format", self.format, InputFormat)
        check_function("mapper", self.mapper)
        if self.key is None:
            return
        names = self.key if isinstance(self.key, list | tuple) else [self.key]
        if not (names and all(isinstance(name, str | int) for name in names)):
            raise UsageError(
                f"key= is a column's name, or a list of them, not {self.key!r:.100}. To work a key "
                "out, give a mapper= that returns (key, value)."
            )
        if self.mapper is not None:
            raise UsageError("An Input has key= or mapper=, not both. Remove one of the two.")


def _mapper_of(input: Input) -> Any:
    if input.key is None:
        return input.mapper
    if isinstance(input.key, str | int):
        return ByColumn(input.key)
    return ByColumn(tuple(input.key) if len(input.key) > 1 else input.key[0])


@dataclass(frozen=True)
class Source:
    path: str  # It is empty for a format that reads no files.
    format: InputFormat | None
    mapper: Any
    data: Any = None  # `Records` or an Arrow stream, which has yet to get a path and a format.
    name: str = ""


def sources_of(inputs: "Inputs | NamedInputs", job: Job) -> list[Source]:
    example = '{"users": Input(a, Csv(), key="id"), "visits": Input(b, Csv(), key="user")}'
    if not isinstance(inputs, Mapping):
        inputs = {"": inputs}
    elif not (inputs and all(name and isinstance(name, str) for name in inputs)):
        raise UsageError(f"A dict as the input names the inputs of a join, as in {example}.")
    sources = [
        source
        for name, own in inputs.items()
        for source in _flatten(own, Source("", None, None, name=name), job)
    ]
    for source in sources:
        if isinstance(source.mapper, ByColumn) and not source.name:
            raise UsageError(f"key= is for the named inputs of a join, as in {example}.")
        if source.name and source.mapper is None and job.mapper is None and _has_rows(source, job):
            raise UsageError(
                f"The input {source.name!r} has rows, and nothing says what to join them on. Give "
                f"it a key= or a mapper=, as in {example}."
            )
        if source.data is not None:
            if source.format:
                raise UsageError("Data in memory has no format. Remove format= from its Input.")
            continue
        input_format = source.format or job.input_format
        if input_format.reads_files and not source.path:
            if len(sources) > 1:
                raise UsageError(
                    "One of the inputs is None or empty. If the list holds records, not paths, "
                    "write howdah.Records(items)."
                )
            raise UsageError("The job needs an input: give a file, a folder or a glob.")
        if source.path and not input_format.reads_files:
            raise UsageError(
                f"{type(input_format).__name__} reads no files, so it takes no input path, but "
                f"it was given {source.path}."
            )
    return sources


def _has_rows(source: Source, job: Job) -> bool:
    if source.data is not None:
        return has_arrow_stream(source.data)
    return isinstance(source.format or job.input_format, TableFormat)


def _flatten(inputs: Inputs, given: Source, job: Job) -> Iterator[Source]:
    match inputs:
        case [] if given.name:  # One side of a join may well have no records.
            yield replace(given, data=Records([]))
        case None | []:
            yield given
        case Input(path, own_format):
            mapper = _mapper_of(inputs) or given.mapper
            inner = replace(given, format=own_format or given.format, mapper=mapper)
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
