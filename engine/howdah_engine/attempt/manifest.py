"""Closes an attempt's output, and lists the files that the commit is to publish."""

import gc
import io
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile

from howdah_engine.plan.growing import describe_table
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake, on_local_disk
from howdah_engine.protocol.messages import Manifest
from howdah_engine.protocol.tables import table_part
from howdah_engine.runtime.context import Context

COPY_BYTES = 1 << 20
_WRITTEN_TO = {"hdfs": Counter.HDFS_BYTES_WRITTEN, "file": Counter.FILE_BYTES_WRITTEN}


def close_output(context: Context) -> Manifest:
    """Make all that the attempt has written durable, below its `attempt_output`.

    The manifest names what was written, so that the commit notices a file that has since been lost.
    """
    output, fs = context.output, context.host.fs
    assert output is not None
    context.task.flush()
    output.close()
    for name, amount in output.counters.items():
        context.counters.add(Counter(name), amount)
    context.skipping.close()
    prefix = f"{context.assignment.attempt_output}/"
    files = output.shared_files() | output.files | context.skipping.files
    written, folder = output.bytes_written, context.task.files_folder
    for path in _finished_files(folder):
        target = f"{prefix}{path.relative_to(folder)}"
        if target in files:
            raise JobMistake(
                f"The file {path.relative_to(folder)} in task.output_dir has the name of one of "
                "the task's parts. Give it another."
            )
        with on_local_disk(path), path.open("rb") as source, fs.create(target) as copy:
            shutil.copyfileobj(source, copy, COPY_BYTES)
            files[target] = source.tell()
        written += files[target]
        context.progress.tick()
    if written:
        context.counters.add(Counter.BYTES_WRITTEN, written)
        if counter := _WRITTEN_TO.get(fs.of(context.assignment.output).scheme):
            context.counters.add(counter, written)
    return manifest_of(context, {path.removeprefix(prefix): size for path, size in files.items()})


def manifest_of(context: Context, files: dict[str, int]) -> Manifest:
    """Where the job adds to a table, it has the columns' types too, for the commit to check."""
    assignment = context.assignment
    if not assignment.table_schema:
        return Manifest(files=files)
    # All of an attempt's parts of one output have the same columns.
    parts = {part.output: (place, part) for place in files if (part := table_part(place))}
    table = describe_table(context.host.fs, assignment.attempt_output, dict(parts.values()))
    return Manifest(files=files, types=table.types)


def _finished_files(folder: Path) -> list[Path]:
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
