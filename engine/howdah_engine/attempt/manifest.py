"""Closes an attempt's output, and lists the files that the commit is to publish."""

import shutil

from howdah_engine.attempt.output_dir import finished_files
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake, on_local_disk
from howdah_engine.protocol.messages import Manifest
from howdah_engine.runtime.context import Context

COPY_BYTES = 1 << 20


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
    for path in finished_files(folder):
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
        counter = Counter.HDFS_BYTES_WRITTEN if fs.scheme == "hdfs" else Counter.FILE_BYTES_WRITTEN
        context.counters.add(counter, written)
    return Manifest(files={path.removeprefix(prefix): size for path, size in files.items()})
