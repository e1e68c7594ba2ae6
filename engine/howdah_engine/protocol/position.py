"""A careful attempt's note of the record that it is running, which outlives a crash.

The position is in a mapped file, so noting one costs no system call.
"""

import mmap
import struct
from pathlib import Path

from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.messages import Culprit

NOWHERE = -1

_NOTE = struct.Struct("qq")
_POSITION = "position"
_CULPRIT = "culprit"


class PositionNote:
    def __init__(self, scratch_folder: Path | None) -> None:
        """With no folder, the note is kept in memory alone."""
        self._folder = scratch_folder
        nowhere = _NOTE.pack(NOWHERE, 1)
        memory: bytearray | mmap.mmap = bytearray(nowhere)
        if scratch_folder:
            with on_local_disk(scratch_folder), (scratch_folder / _POSITION).open("w+b", 0) as file:
                file.write(nowhere)
                memory = mmap.mmap(file.fileno(), len(nowhere))
        # `cell[0]` is the position, and `cell[1]` how many records from there are being run.
        self.cell = memoryview(memory).cast("q")

    def describe(self, culprit: Culprit) -> None:
        """Leave all that a report needs, before running a record that may end the process."""
        if self._folder:
            with on_local_disk(self._folder):
                draft = self._folder / f"{_CULPRIT}.new"
                draft.write_bytes(culprit.pack())
                draft.replace(self._folder / _CULPRIT)


def read_culprit(scratch_folder: Path) -> Culprit | None:
    """What the job's code was running when its attempt ended, if the attempt was careful."""
    try:
        data = (scratch_folder / _POSITION).read_bytes()
    except FileNotFoundError:
        return None
    position, rows = _NOTE.unpack(data) if len(data) == _NOTE.size else (NOWHERE, 1)
    if position == NOWHERE:
        return None
    if (scratch_folder / _CULPRIT).exists():
        culprit = Culprit.unpack((scratch_folder / _CULPRIT).read_bytes())
        if culprit.position == position:
            return culprit
    return Culprit(position=position, rows=rows)
