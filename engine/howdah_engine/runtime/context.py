"""All that the parts of one attempt share: its settings, counters, output and progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

from howdah_engine.formats.base import Column, InputFormat, Piece, ReadStats
from howdah_engine.jobcode.loading import Definition
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Assignment, Counters, HotKey, Kind
from howdah_engine.protocol.position import PositionNote
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.host import Host
from howdah_engine.runtime.output import AttemptOutput
from howdah_engine.runtime.skipping import Skipping
from howdah_engine.runtime.task_state import TaskState

_MAX_COUNT = 2**63 - 1


class Context:
    """The plan attempt's has no output: what the job writes while it is sampled is dropped."""

    def __init__(self, assignment: Assignment, host: Host, definition: Definition) -> None:
        self.assignment = assignment
        self.host = host
        self.definition = definition
        self.job = job = definition.job
        settings = EngineSettings.from_conf(assignment.conf)
        self.budget = Budget.of(settings, assignment.kind, assignment.maps)
        self.task = TaskState(
            assignment.attempt_id,
            _task_conf(assignment),
            {**job.params, **assignment.params},
            job.outputs,
            self._write_named,
            host.scratch_folder,
            settings.max_counters,
        )
        self.output: AttemptOutput | None = None
        if assignment.kind is not Kind.PLAN:
            self.output = AttemptOutput(
                host.fs, assignment, job.output_format, job.outputs, host.scratch_folder, self.tick
            )
        self.note = PositionNote(host.scratch_folder if assignment.careful else None)
        self.skipping = Skipping(assignment, host, job.skip_bad_records)
        self.piece: Piece | None = None  # The one being read.
        self.position = 0  # How many records have been mapped.
        self.stats = ReadStats()
        self.warnings: list[str] = []
        self.hot_key: HotKey | None = None

        self.phase = ""
        self.fraction: Callable[[], float] = float
        self.share_of_batch: Callable[[], float] = float  # How much of it has been mapped.
        # Any value that changes as the job's code moves on. Another thread calls it.
        self.whereabouts: Callable[[], object] = float
        self.ticks = 0
        self.user_code_s = 0.0
        self.waiting_s = 0.0

        self._counters: Counters = {}
        self._scratch_numbers = count()
        self._in_user_code = False
        self._engine_error: Exception | None = None

    def add(self, counter: Counter, amount: int) -> None:
        self._counters[counter.value] = self._counters.get(counter.value, 0) + amount

    def counters(self) -> Counters:
        counts = self.task.counts.copy()
        own = {name: max(-_MAX_COUNT, min(n, _MAX_COUNT)) for name, n in counts.items()}
        return {**self._counters, **own}

    def tick(self) -> None:
        """Show that the task is not hung."""
        self.ticks += 1

    def scratch_file(self) -> Path:
        return self.host.scratch_folder / f"run-{next(self._scratch_numbers)}"

    def input_format(self, input_index: int) -> InputFormat:
        inputs = self.definition.inputs
        return (inputs[input_index].format if inputs else None) or self.job.input_format

    def write(self, keys: Column, values: Column) -> None:
        """Write records to the job's main output."""
        assert self.output
        self.output.write(keys, values)
        is_map = self.assignment.kind is Kind.MAP
        self.add(Counter.MAP_OUTPUT_RECORDS if is_map else Counter.REDUCE_OUTPUT_RECORDS, len(keys))
        self.tick()

    @contextmanager
    def user_code(self) -> Iterator[None]:
        start, self._in_user_code = perf_counter(), True
        try:
            yield
        finally:
            self.user_code_s += perf_counter() - start
            self._in_user_code = False
            # The job's code may have caught it, and gone on with a part of its data.
            if self._engine_error:
                raise self._engine_error

    @contextmanager
    def engine_code(self) -> Iterator[None]:
        """Marks the engine's own work, which the job's code may have called."""
        start, was_in_user_code, self._in_user_code = perf_counter(), self._in_user_code, False
        try:
            yield
        except Exception as error:
            self._engine_error = error
            raise
        finally:
            self._in_user_code = was_in_user_code
            if was_in_user_code:
                self.user_code_s -= perf_counter() - start

    @property
    def is_broken(self) -> bool:
        """Whether the engine's own work has failed, so that no record is to blame."""
        return self._engine_error is not None

    def _write_named(self, name: str, keys: list[Any], values: list[Any]) -> None:
        if self.output:
            with self.engine_code():
                self.output.write_named(name, keys, values)


def _task_conf(assignment: Assignment) -> dict[str, str]:
    task_id = assignment.attempt_id.rpartition("_")[0].replace("attempt", "task", 1)
    return {
        **assignment.conf,
        "mapreduce.job.id": assignment.job_id,
        "mapreduce.job.user.name": assignment.user,
        "mapreduce.job.maps": str(assignment.maps),
        "mapreduce.job.reduces": str(assignment.reducers),
        "mapreduce.task.id": task_id,
        "mapreduce.task.attempt.id": assignment.attempt_id,
        "mapreduce.task.partition": str(assignment.index),
        "mapreduce.task.ismap": str(assignment.kind is not Kind.REDUCE).lower(),
        "mapreduce.output.fileoutputformat.outputdir": assignment.output,
    }
