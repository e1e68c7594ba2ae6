"""The parts of one attempt, bundled for its stages. `attempt/preparing.py` builds them."""

from dataclasses import dataclass, field

from howdah_engine.formats.base import Column
from howdah_engine.job import Definition, Job
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.protocol.position import PositionNote
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.counters import AttemptCounters
from howdah_engine.runtime.host import Host
from howdah_engine.runtime.input import InputCursor
from howdah_engine.runtime.output import AttemptOutput
from howdah_engine.runtime.progress import ProgressMeter
from howdah_engine.runtime.scratch import ScratchSpace
from howdah_engine.runtime.skipping import Skipping
from howdah_engine.runtime.task_state import TaskState
from howdah_engine.runtime.timer import UserCodeTimer


@dataclass(frozen=True, slots=True)
class Context:
    assignment: Assignment
    host: Host
    definition: Definition
    budget: Budget
    progress: ProgressMeter
    timer: UserCodeTimer
    scratch: ScratchSpace
    task: TaskState
    input: InputCursor
    output: AttemptOutput | None  # A plan has none: what the job writes when sampled is dropped.
    position_note: PositionNote
    skipping: Skipping
    counters: AttemptCounters = field(default_factory=AttemptCounters)
    warnings: list[str] = field(default_factory=list)

    @property
    def job(self) -> Job:
        return self.definition.job

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def write(self, keys: Column, values: Column) -> None:
        """Write records to the job's main output, and count them."""
        assert self.output
        self.output.write(keys, values)
        is_map = self.assignment.kind is Kind.MAP
        counter = Counter.MAP_OUTPUT_RECORDS if is_map else Counter.REDUCE_OUTPUT_RECORDS
        self.counters.add(counter, len(keys))
        self.progress.tick()
