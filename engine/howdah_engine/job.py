"""`Job`, the description of one MapReduce job. A mistake in it is refused before any work."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, overload

from howdah_common.conf.properties import Conf, normalize
from howdah_common.errors import UsageError
from howdah_engine.folds import MAX_FOLDS, is_builtin_fold, is_fold, top
from howdah_engine.formats import InputFormat, OutputFormat, Text
from howdah_engine.joins import argument_order
from howdah_engine.protocol.settings import GPUS, REUSE

Function = Callable[..., Any]
FunctionT = TypeVar("FunctionT", bound=Function)

MAX_REDUCERS = 100_000
_MAX_INPUTS = 100

_PARAMETERS = {
    "mapper": ("record",),
    "reducer": ("key", "values"),
    "combiner": ("key", "values"),
    "partitioner": ("key",),
    "order_values_by": ("value",),
}


@overload
def batch(mapper: FunctionT, *, size: int | None = None) -> FunctionT: ...
@overload
def batch(*, size: int | None = None) -> Callable[[FunctionT], FunctionT]: ...
def batch(mapper: Any = None, *, size: int | None = None) -> Any:
    """Mark a mapper that takes many records at once, or a reducer that takes many keys.

        @batch
        def mapper(lines):
            return pyarrow.compute.utf8_length(lines), 1

    Args:
        mapper: A function or a class. It gets an Arrow string array for text, and a record batch
            for tables. It returns `(keys, values)`, each an Arrow or NumPy array, or None for no
            pairs. `values` may also be one value, which every key then gets, or a table (Arrow,
            pandas or Polars). A table alone gives its rows, with None as their key. A reducer gets
            an Arrow array of keys and a list array of each one's values, and returns the same way.
        size: How many records a call gets, as in `@batch(size=64)`. The last call for a file or a
            split gets the rest. A reducer gets at most so many keys.
    """
    if size is not None and (type(size) is not int or size < 1):
        raise UsageError(f"size is how many records a call gets, not {size!r}. Write: size=64")
    if mapper is None:
        return partial(batch, size=size)
    if not callable(mapper):
        raise UsageError(f"@batch marks a function, not {mapper!r:.100}. Write: @batch(size=64)")
    mapper._howdah_batch = size or True
    return mapper


def is_batch(mapper: object) -> bool:
    return _batch_mark(mapper) is not None


def batch_size(mapper: object) -> int | None:
    return None if (mark := _batch_mark(mapper)) is True else mark


def _batch_mark(mapper: object) -> int | None:
    """The size, or True for a `@batch` that has none."""
    call = inspect.getattr_static(mapper, "__call__", None)
    holders = mapper, getattr(mapper, "func", None), call
    marks = (getattr(holder, "_howdah_batch", None) for holder in holders)
    return next((mark for mark in marks if isinstance(mark, int)), None)


@dataclass(eq=False)
class Job:
    """What to run. Its input and output paths are given when it is run.

        def mapper(line):
            for word in line.split():
                yield word, 1

        job = Job(mapper=mapper, reducer=sum)

    The mapper, reducer and combiner each return or yield `(key, value)` pairs. Each may also be a
    class with `__call__`, of which every task makes one instance.

    Args:
        mapper: `mapper(record)`. By default a record that is a pair passes as it is, and any other
            as `(record, None)`. See also `batch`.
        reducer: `reducer(key, values)`, where `values` is an iterator that is good for one pass.
            It may be a fold, which then also combines: the builtin `sum`, `min` or `max`, one of
            `howdah.folds`, or a tuple of these for values that are tuples. With no reducer the
            job is map-only, unless it asks for an order or for reducers. See also `batch`, and for
            a join, `Input`.
        combiner: Like a reducer, but run in the maps, zero or more times. It must keep the key.
        partitioner: `partitioner(key)` returns what to hash in the key's place, such as a URL's
            host. An `int` is the partition's number, modulo `reducers`.
        reducers: How many reduce tasks to run. The default follows the input's size.
        order_values_by: `f(value)` returns a sort key. Values reach the reducer in that order.
        total_order: Whether the part files, read in name order, are to be sorted by key.
        input_format: How to read the input, such as `Csv()`. The default is `Text()`.
        output_format: How to write the output, such as `Parquet()`. The default is `Text()`.
        outputs: The format of each further output, by name. `task.write(name, key, value)` writes
            to one, in the output's folder `_name/`.
        skip_bad_records: How many records the whole job may skip because they cannot be read or
            the mapper fails on them. They are listed in the output's folder `_skipped/`.
        params: What tasks read as `task.params`.
        name: The name under which the job is shown.
        files: Side files to put in each task's working folder. `"path#name"` renames one.
        archives: Like `files`, but zip or tar files, which are unpacked.
        conf: Properties, such as `{"mapreduce.task.timeout": 60000}`.
        requirements: The libraries that tasks need, such as `["tokenizers>=0.20"]`. Each node
            installs them once, in an environment that it keeps for later jobs.
        reuse: Whether a slot's process serves task after task of this job, and keeps its globals.
            A loader with `functools.cache` then runs once in each slot.
        gpus: How many GPUs each attempt has to itself, in `CUDA_VISIBLE_DEVICES`.
    """

    mapper: Function | None = None
    reducer: Function | tuple[Function, ...] | None = None
    combiner: Function | None = None
    partitioner: Function | None = None
    reducers: int | None = None
    order_values_by: Function | None = None
    total_order: bool = False
    input_format: InputFormat = field(default_factory=Text)
    output_format: OutputFormat = field(default_factory=Text)
    outputs: Mapping[str, OutputFormat] = field(default_factory=dict)
    skip_bad_records: int = 0
    params: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    files: Sequence[str | os.PathLike[str]] = ()
    archives: Sequence[str | os.PathLike[str]] = ()
    conf: Mapping[str, Any] = field(default_factory=dict)
    requirements: Sequence[str] = ()
    reuse: bool = False
    gpus: int = 0

    def __post_init__(self) -> None:
        for role in _PARAMETERS:
            check_function(role, getattr(self, role))
        self._check_options()
        self._check_formats()
        _check_type("name", self.name, str, '"my job"')
        _check_type("params", self.params, Mapping, '{"pattern": "cat"}')
        _check_type("conf", self.conf, Mapping, '{"mapreduce.task.timeout": 60000}')
        self.params = dict(self.params)
        self.conf = normalize(self.conf)
        self.files, self.archives = _paths(self.files), _paths(self.archives)
        example = '["tokenizers>=0.20"]'
        _check_type("requirements", self.requirements, Iterable, example)
        self.requirements = _paths(self.requirements)
        for requirement in self.requirements:
            _check_type("requirements", requirement, str, example)

    @property
    def needs_reducers(self) -> bool:
        """Whether the job cannot be map-only."""
        functions = (self.reducer, self.combiner, self.partitioner, self.order_values_by)
        return self.total_order or any(function is not None for function in functions)

    @property
    def properties(self) -> Conf:
        """`conf`, with the arguments that daemons must know of."""
        own = {REUSE: self.reuse, GPUS: self.gpus}
        return normalize({**self.conf, **{name: value for name, value in own.items() if value}})

    def _check_options(self) -> None:
        _check_type("reuse", self.reuse, bool, "True")
        if type(self.gpus) is not int or self.gpus < 0:
            raise UsageError(
                f"gpus is how many whole GPUs each task needs, not {self.gpus!r}. Write: gpus=1"
            )
        if (
            self.combiner is not None
            and is_fold(self.reducer)
            and not is_builtin_fold(self.reducer)
        ):
            raise UsageError("This reducer is a fold, which combines by itself. Remove combiner=.")
        _check_type("total_order", self.total_order, bool, "True")
        if type(self.skip_bad_records) is not int or self.skip_bad_records < 0:
            raise UsageError(
                "skip_bad_records is how many records the job may skip, not "
                f"{self.skip_bad_records!r}. Write, for example: skip_bad_records=100"
            )
        if self.reducers is not None:
            self.check_reducers(self.reducers)
        if self.total_order and self.partitioner is not None:
            raise UsageError(
                "total_order=True gives each reducer a range of keys, so the job cannot also have "
                "a partitioner. Remove one of the two."
            )

    def check_reducers(self, reducers: object) -> None:
        if type(reducers) is not int or not 0 <= reducers <= MAX_REDUCERS:
            raise UsageError(
                f"reducers is how many reduce tasks to run, from 0 to {MAX_REDUCERS:,}, not "
                f"{reducers!r}. The function goes in reducer=."
            )
        if reducers == 0 and self.needs_reducers:
            raise UsageError(
                "With 0 reducers a job is map-only, so it cannot have a reducer, a combiner, a "
                "partitioner or an order. Ask for 1 or more, or remove those."
            )

    def _check_formats(self) -> None:
        check_format("input_format", self.input_format, InputFormat)
        check_format("output_format", self.output_format, OutputFormat)
        _check_type("outputs", self.outputs, Mapping, '{"errors": Text()}')
        for name, output_format in self.outputs.items():
            is_word = isinstance(name, str) and name.replace("-", "").replace("_", "").isalnum()
            if not is_word or name.lower() in ("skipped", "success"):
                raise UsageError(
                    f"{name!r} cannot name an output. Use letters, digits, - and _, but not "
                    "'skipped' or 'SUCCESS', which are howdah's own."
                )
            check_format(f"outputs[{name!r}]", output_format, OutputFormat)


@dataclass(frozen=True)
class InputOverride:
    """What one input uses in place of the job's own format and mapper."""

    format: InputFormat | None = None
    mapper: Any = None
    name: str = ""  # Each input of a join has one. Several paths may share it.


@dataclass(frozen=True)
class Definition:
    """A job as it is submitted, with what each of its inputs overrides, if any does."""

    job: Job
    inputs: list[InputOverride] = field(default_factory=list)

    def __post_init__(self) -> None:
        job, names = self.job, self.joined
        is_python = callable(job.reducer) and not (is_fold(job.reducer) or is_batch(job.reducer))
        if names and not (is_python and job.combiner is None):
            raise UsageError(
                "A dict of inputs makes a join, which takes no fold, combiner or @batch reducer. "
                f"It needs: def reducer(key, {', '.join(names)}):"
            )
        check_function("reducer", job.reducer, ("key", *(names or ["values"])))
        if names:
            self.argument_order()

    @property
    def joined(self) -> list[str]:
        """The names of a join's inputs, in their order. Any other job has none."""
        return list(dict.fromkeys(each.name for each in self.inputs if each.name))

    def argument_order(self) -> list[int]:
        return argument_order(self.job.reducer, self.joined)

    def input_format(self, input_index: int) -> InputFormat:
        return (self.inputs[input_index].format if self.inputs else None) or self.job.input_format

    def mapper(self, input_index: int) -> Function | None:
        own = self.inputs[input_index].mapper if self.inputs else None
        return self.job.mapper if own is None else own

    @property
    def readers(self) -> list[tuple[int, int, str]]:
        """A label for each input. Those with one format, mapper and name get equal labels."""
        job = self.job
        return [
            (id(i.format or job.input_format), id(i.mapper or job.mapper), i.name)
            for i in self.inputs
        ]


def check_format(argument: str, value: object, kind: type) -> None:
    if isinstance(value, type) and issubclass(value, kind):
        raise UsageError(f"{argument} takes an instance. Write: {argument}={value.__name__}()")
    if not isinstance(value, kind):
        raise UsageError(
            f"{argument} must be an {kind.__name__}, such as Text() or JsonLines(), not {value!r}."
        )


def check_function(role: str, function: object, parameters: Sequence[str] = ()) -> None:
    """Raise unless the engine can call `function` as the job's `role`.

    A reducer's `parameters` follow from its inputs. Until those are known, it may have more.
    """
    most_extra = _MAX_INPUTS if role == "reducer" and not parameters else 0
    parameters = parameters or _PARAMETERS[role]
    if function is None or (role in ("reducer", "combiner") and _check_fold(role, function)):
        return
    line = f"def {role}({', '.join(parameters)}):"
    if not callable(function):
        raise UsageError(f"The {role} must be a function, not {function!r}. Write: {line}")
    name = getattr(function, "__name__", type(function).__name__)
    if role not in ("mapper", "reducer") and is_batch(function):
        raise UsageError(f"Only a mapper or a reducer can be @batch, not the {role} {name}.")
    if isinstance(function, type) and role in ("mapper", "reducer", "combiner"):
        parameters = ("self", *parameters)
        method = f"def __call__({', '.join(parameters)}):"
        if not any("__call__" in vars(base) for base in function.__mro__):
            if function.__module__ == "builtins":
                raise UsageError(f"{name} cannot be the {role}. Write a function: {line}")
            raise UsageError(f"The {role} class {name} cannot be called. Give it: {method}")
        if not _accepts(function, 0):
            raise UsageError(
                f"The {role} class {name} is made with no arguments, and can read task.params. "
                "Write: def __init__(self):"
            )
        if role == "combiner" and hasattr(function, "close"):
            raise UsageError(f"A combiner gives pairs only for its key. Remove {name}.close().")
        function, line = function.__call__, method
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"The {role} {name} cannot be async. Write: {line}")
    if not any(_accepts(function, len(parameters) + extra) for extra in range(most_extra + 1)):
        raise UsageError(
            f"The {role} {name}{inspect.signature(function)} has the wrong parameters. "
            f"Write: {line}"
        )


def _check_fold(role: str, function: object) -> bool:
    """Return whether it is a fold, and raise if it is meant as one but cannot be the `role`."""
    if function is top or (isinstance(function, tuple | list) and not is_fold(function)):
        raise UsageError(
            f"The {role} {function!r} is neither a fold nor a tuple of folds. Write, for example: "
            "reducer=(folds.count, sum, folds.top(10))"
        )
    if isinstance(function, tuple) and len(function) > MAX_FOLDS:
        raise UsageError(f"A tuple holds at most {MAX_FOLDS} folds, not {len(function)}.")
    if role == "combiner" and is_fold(function) and not is_builtin_fold(function):
        raise UsageError(
            "Of the folds, only sum, min or max can be a combiner. Make this one the reducer, "
            "and it combines by itself."
        )
    return is_fold(function)


def _accepts(function: Function, count: int) -> bool:
    try:
        # A decorator's wrapper may take other arguments than the function that it wraps.
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some builtins have no signature.
        pass
    return True


def _paths(paths: Any) -> list[Any]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _check_type(argument: str, value: object, kind: type, example: str) -> None:
    if not isinstance(value, kind):
        raise UsageError(
            f"{argument} cannot be {value!r}. Write, for example: {argument}={example}"
        )
