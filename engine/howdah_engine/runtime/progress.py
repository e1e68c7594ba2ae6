"""How far an attempt has come, whether it still moves, and where its time goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.runtime.task_state import TaskState

# A probe returns any value that changes while the job's code moves on, such as how many of a
# batch's records are left. It shows that a task is alive, at no cost for each record.
Probe = Callable[[], object]


class ProgressMeter:
    """Another thread reads this."""

    def __init__(self) -> None:
        self.phase = ""
        # The job's code is handed a batch at a time. This tells what share of it all it has taken.
        self.share_taken: Callable[[], float] = lambda: 1
        self._fraction: Callable[[], float] = lambda: 0
        self._probe: Probe = lambda: None
        self._ticks = 0

    def start_phase(self, phase: str, fraction: Callable[[], float] | None = None) -> None:
        """From now on `fraction`, if it is given, tells how much of the whole task is done."""
        self.phase, self._fraction = phase, fraction or self._fraction

    def tick(self) -> None:
        """Show that the task is not hung."""
        self._ticks += 1

    @contextmanager
    def watching(self, probe: Probe) -> Iterator[None]:
        """Watch `probe` for a while, and then the earlier one again."""
        earlier, self._probe = self._probe, probe
        try:
            yield
        finally:
            self._probe = earlier

    def fraction(self) -> float:
        return min(1.0, self._fraction())

    def activity(self) -> object:
        """A value that stays the same only while the task stands still."""
        return self._ticks, self._probe()


class InputCursor:
    """The piece of the input that an attempt reads, and how much it has mapped."""

    def __init__(self, task: TaskState) -> None:
        self._task = task
        self.piece: Piece | None = None
        self.total_bytes = 0  # The size of all its pieces.
        self.needed_columns: frozenset[object] | None = None  # The mapper reads no others.
        self.stats = ReadStats()  # The input's format keeps these up to date.
        self.batch_records = 0  # Those of the batch that is being mapped.
        self._bytes_before_batch = 0
        self._share: Callable[[], float] = lambda: 0

    def move_to(self, piece: Piece) -> None:
        self.piece, self._task.input_path = piece, piece.path

    def start_batch(self, share: Callable[[], float]) -> None:
        """Until `finish_batch`, `share` tells how much of the current batch has been mapped."""
        self._share = share

    def finish_batch(self) -> None:
        self._share, self._bytes_before_batch = lambda: 0, self.stats.bytes_read
        self.batch_records = 0

    def records_left(self) -> float:
        return self.batch_records * (1 - self._share())

    def bytes_mapped(self) -> float:
        before = self._bytes_before_batch
        return before + self._share() * (self.stats.bytes_read - before)


class UserCodeTimer:
    """Tells the job's code from the engine's, to charge time and errors to the right one."""

    def __init__(self) -> None:
        self.total_s = 0.0  # Streaming adds the time that it waits for a command.
        self._in_user_code = False
        self.engine_error: Exception | None = None  # If it is set, no record is to blame.

    @contextmanager
    def user_code(self) -> Iterator[None]:
        start, self._in_user_code = perf_counter(), True
        try:
            yield
        finally:
            self.total_s += perf_counter() - start
            self._in_user_code = False
            # The job's code may have caught the error, and gone on with only a part of its data.
            if self.engine_error:
                raise self.engine_error

    @contextmanager
    def engine_code(self) -> Iterator[None]:
        """Mark work that the engine does when the job's code calls it, as for a key's values."""
        start, was_in_user_code, self._in_user_code = perf_counter(), self._in_user_code, False
        try:
            yield
        except Exception as error:
            self.engine_error = error
            raise
        finally:
            self._in_user_code = was_in_user_code
            if was_in_user_code:
                self.total_s -= perf_counter() - start
