"""Where an attempt stands in the job's input: the piece that it reads, and how far it has come."""

from collections.abc import Callable

from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.runtime.task_state import TaskState


class InputCursor:
    def __init__(self, task: TaskState) -> None:
        self._task = task
        self.piece: Piece | None = None
        self.stats = ReadStats()  # The input's format keeps these up to date.
        self._bytes_before_batch = 0
        self._share_of_batch: Callable[[], float] = lambda: 0

    def move_to(self, piece: Piece) -> None:
        self.piece, self._task.input_path = piece, piece.path

    def follow_batch(self, share: Callable[[], float]) -> None:
        """Until `finish_batch`, `share` tells how much of the current batch has been mapped."""
        self._share_of_batch = share

    def finish_batch(self) -> None:
        self._share_of_batch, self._bytes_before_batch = lambda: 0, self.stats.bytes_read

    def bytes_mapped(self) -> float:
        before = self._bytes_before_batch
        return before + self._share_of_batch() * (self.stats.bytes_read - before)
