"""The parts of one attempt, bundled for its stages. None of them is ever replaced."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

from howdah_engine.formats.base import Column
from howdah_engine.job import Definition
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.protocol.position import PositionNote
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.counters import AttemptCounters
from howdah_engine.runtime.host import Host
from howdah_engine.runtime.output import AttemptOutput
from howdah_engine.runtime.progress import InputCursor, ProgressMeter, UserCodeTimer
from howdah_engine.runtime.skipping import Skipping
from howdah_engine.runtime.task_state import TaskState


class Context:
    def __init__(
        self,
        assignment: Assignment,
        host: Host,
        definition: Definition,
        warnings: list[str],
        input_type: Callable[["Context"], Any],
    ) -> None:
        """`input_type` gives the Arrow type of the input's rows, should an output ask for it."""
        job, folder = definition.job, host.scratch_folder
        settings = EngineSettings.from_conf(assignment.conf)
        self.assignment: Final = assignment
        self.host: Final = host
        self.definition: Final = definition
        self.job: Final = job
        self.warnings: Final = warnings
        self.key_kinds: Final[dict[str, set[str]]] = {}  # See `Outcome`.
        self.budget: Final = Budget.of(settings, assignment.kind, assignment.maps)
        self.counters: Final = AttemptCounters()
        self.progress: Final = ProgressMeter()
        self.timer: Final = UserCodeTimer()
        self.scratch: Final = folder
        self.position_note: Final = PositionNote(folder if assignment.careful else None)
        self.skipping: Final = Skipping(assignment, host, job.skip_bad_records)
        self.output: AttemptOutput | None = None  # What a plan's sample writes is dropped.
        if assignment.kind is not Kind.PLAN:
            tick, row_type = self.progress.tick, partial(input_type, self)
            self.output = AttemptOutput(
                host.fs, assignment, job.output_format, job.outputs, folder, tick, row_type
            )
        write = self.timer.engine_code()(self.output.write_named) if self.output else None
        self.task: Final = TaskState(
            assignment.attempt_id, task_conf(assignment), assignment.params, job, folder, write
        )
        self.input: Final = InputCursor(self.task)
        self.input.stats.skips = self.skipping.is_on

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def write(self, keys: Column, values: Column) -> None:
        """Write records to the job's main output, and count them."""
        assert self.output
        if self.host.trial:
            self.host.trial.wrote(keys, values)
        self.output.write(keys, values)
        is_map = self.assignment.kind is Kind.MAP
        counter = Counter.MAP_OUTPUT_RECORDS if is_map else Counter.REDUCE_OUTPUT_RECORDS
        self.counters.add(counter, len(keys))
        self.progress.tick()


def task_conf(assignment: Assignment) -> dict[str, str]:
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
