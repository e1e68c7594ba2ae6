"""Names the file on which Arrow's ORC reader crashes, for commands that read one themselves.

A task has its TaskTracker for that. Python cannot outlive the crash, so a shell waits beside it,
and speaks if its input ends without a line.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.orc.format import Orc


@contextmanager
def watching(path: str) -> Iterator[None]:
    message = f"howdah: Reading {path!r} crashed or was killed. A damaged ORC file can cause that."
    command = ["/bin/sh", "-c", 'read -r _ || printf "%s\\n" "$1" >&2', "sh", message]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE)
    try:
        yield
    finally:
        watcher.communicate(b"\n")


class WatchedOrc(Orc):
    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        with watching(piece.path):
            yield from super().batches(fs, piece, batch_bytes, stats)
