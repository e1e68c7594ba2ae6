"""Gives a finished task's parts the job's merged columns, without running the task again.

Each task infers a table's columns from its own rows. If tasks disagree, the JobTracker merges their
columns, and starts an attempt like this for each task whose parts lack them.
"""

import shutil

from howdah_engine.attempt.manifest import COPY_BYTES, manifest_of
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Outcome
from howdah_engine.runtime.context import Context

_BYTES_WRITTEN = Counter.BYTES_WRITTEN, Counter.HDFS_BYTES_WRITTEN, Counter.FILE_BYTES_WRITTEN


def rewrite_earlier(context: Context) -> Outcome | None:
    """Return the earlier outcome with this attempt's files, or None if the task has to run."""
    merge, fs, output = context.assignment.merge, context.host.fs, context.output
    if not (merge and output and (earlier := merge.outcome) and earlier.manifest):
        return None
    if earlier.manifest.uploads:  # S3 lets nobody read an upload that is still open.
        return None
    before = earlier.manifest.files
    found = (fs.find(f"{merge.folder}/{name}") for name in before)
    if [file and file.size_bytes for file in found] != list(before.values()):
        return None
    folder = context.assignment.attempt_output
    for name, columns in earlier.columns.items():
        output.rewrite_parts(name, columns, merge.folder, before)
    rewritten = {path.removeprefix(f"{folder}/"): size for path, size in output.files.items()}
    for name in (name for name in before if name not in rewritten):
        with fs.open(f"{merge.folder}/{name}") as source, fs.create(f"{folder}/{name}") as copy:
            shutil.copyfileobj(source, copy, COPY_BYTES)
        context.progress.tick()
    files = before | rewritten
    growth = sum(files.values()) - sum(before.values())
    counters = {
        name: count + growth * (name in _BYTES_WRITTEN) for name, count in earlier.counters.items()
    }
    manifest = manifest_of(context, files)
    changes = {"manifest": manifest, "columns": output.columns, "counters": counters}
    return earlier.model_copy(update=changes)
