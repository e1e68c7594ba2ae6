"""The files that a task's code has left in `task.output_dir`."""

import gc
import io
import os
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile

from howdah_engine.protocol.errors import JobMistake, on_local_disk


def finished_files(folder: Path) -> list[Path]:
    """List the files below `folder`, after closing any that the job's code left open."""
    paths = sorted(folder.rglob("*"))
    if linked := next((path for path in paths if path.is_symlink() and path.is_dir()), None):
        raise JobMistake(
            f"{linked.relative_to(folder)} in task.output_dir is a link to a folder, which cannot "
            "join the output. Copy the folder there instead."
        )
    if files := [path for path in paths if path.is_file()]:
        with on_local_disk(folder):
            _close_writers({_identity(path.stat()) for path in files})
    return files


def _close_writers(identities: set[tuple[int, int]]) -> None:
    """Python would flush these files when the process ends, but they are copied before that."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, io.IOBase)}
    kinds.discard(SpooledTemporaryFile)  # To ask for its descriptor would move it to disk.
    writers = []
    for file in (each for each in objects if type(each) in kinds):
        with suppress(Exception):  # It is closed, or is some library's object with no descriptor.
            if _identity(os.fstat(file.fileno())) in identities and file.writable():
                writers.append(file)
    for file in sorted(writers, key=_depth):
        file.close()


def _depth(file: io.IOBase) -> int:
    """The order in which to close a file's layers: text, compressor, buffer, raw file."""
    layers = io.TextIOBase, io.BufferedWriter | io.BufferedRandom, io.RawIOBase
    return next((2 * n for n, layer in enumerate(layers) if isinstance(file, layer)), 1)


def _identity(info: os.stat_result) -> tuple[int, int]:
    return info.st_dev, info.st_ino
