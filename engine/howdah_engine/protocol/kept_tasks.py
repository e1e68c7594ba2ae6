"""A finished task on its way into the cache.

An attempt that resumes puts its own there. Any other only leaves a note of it beside its files, and
its TaskTracker puts that there if the job fails. So a run that succeeds copies nothing.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from crc32c import crc32c

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileSystem
from howdah_common.kept.cache import CannotKeep, WorkCache
from howdah_common.messages import Message
from howdah_engine.protocol.resuming import Kept

# No part has this name, since theirs are relative paths.
MAP_OUTPUT = "/map-output"
_NOTE_HEADER = struct.Struct("<II")  # The size and the checksum of the note that follows.


class FinishedTask(Message):
    key: str
    user: str
    job_name: str
    record: bytes
    is_plan: bool = False
    is_due: bool = False  # By now its job had taken long enough to be worth keeping.
    map_output: str = ""
    folder: str = ""  # The one that holds `files`.
    is_spooled: bool = False  # That folder is on the node's own disk.
    files: dict[str, int] = {}

    def leave_note(self, held_folder: Path) -> None:
        """A process's notes share a file, since making one costs a small task a twentieth more."""
        body = self.pack()
        with (held_folder / f"{os.getpid()}.notes").open("ab") as file:
            file.write(_NOTE_HEADER.pack(len(body), crc32c(body)) + body)

    def keep(self, cache: WorkCache, fs: FileSystem) -> Kept:
        # The parts are copied. A link would tie the user's output to the cache.
        files: dict[str, Path | Callable[[], BinaryIO]] = {
            place: partial(fs.open, f"{self.folder}/{place}") for place in self.files
        }
        size_bytes = sum(self.files.values())
        try:
            if self.map_output:
                files[MAP_OUTPUT] = path = Path(self.map_output)
                size_bytes += path.stat().st_size
            cache.put(self.key, self.record, files, self.job_name)
        except FileNotFoundError:  # Its attempt was stopped at the last moment.
            return Kept()
        except CannotKeep as error:
            return Kept(problems=[str(error)])
        return Kept() if self.is_plan else kept_in(cache, 1, size_bytes)


def read_notes(held_folder: Path) -> Iterator[FinishedTask]:
    """A file's notes end at one that is cut short, as when its attempt was killed."""
    for path in held_folder.glob("*.notes"):
        with suppress(OSError, HowdahError, struct.error), path.open("rb") as file:
            while header := file.read(_NOTE_HEADER.size):
                size, checksum = _NOTE_HEADER.unpack(header)
                if crc32c(body := file.read(size)) != checksum:
                    break
                yield FinishedTask.unpack(body)


def kept_in(cache: WorkCache, tasks: int, size_bytes: int) -> Kept:
    return Kept(tasks=tasks, size_bytes=size_bytes, places=[cache.location], days=cache.days)
