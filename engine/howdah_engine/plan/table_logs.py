"""Refuses tables in which a log says which files count.

Their folders keep deleted rows, old versions and unfinished writes, which would be read as data.
The same goes for a job's output while it is being committed step by step.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from howdah_common.errors import StorageError
from howdah_common.fs.filesystem import COMMIT_FOLDER, SUCCESS_MARKER, FileStatus, FileSystem
from howdah_engine.formats.errors import BadInput

# The name of a log's folder gives the table's kind. Where ordinary folders may have that name too,
# it also gives a pattern for a file that only such a log holds.
LOGS = {
    "_delta_log": ("a Delta Lake table", ""),
    ".hoodie": ("a Hudi table", ""),
    "_spark_metadata": ("the output of a Spark streaming query", ""),
    "metadata": ("an Iceberg table", r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?"),
    "snapshot": ("a Paimon table", r"LATEST|EARLIEST"),
}
_SOUGHT = (*LOGS, COMMIT_FOLDER)
_ACID_FOLDER = re.compile(r"(base|(delete_)?delta)_\d{7,}(_v?\d+)*")
_ACID_FILE = re.compile(r"_orc_acid_version|bucket_\d+(_\d+)?|\d{6}_\d+")


def refuse_table(fs: FileSystem, folder: str, children: Iterable[FileStatus] | None) -> None:
    """Raise if `folder` is such a table. It may be huge, so it is never listed just for this."""
    if children is None:
        children = filter(None, fs.find_all([posixpath.join(folder, name) for name in _SOUGHT]))
    is_locked = False
    with suppress(StorageError):  # A neighbour of the input may be closed to this user.
        for child in children:
            is_locked |= child.is_folder and child.name == COMMIT_FOLDER
            if child.is_folder and child.name in LOGS:
                kind, pattern = LOGS[child.name]
                if not pattern or _holds(fs, child.path, pattern):
                    raise _refusal(folder, kind)
    if is_locked:
        _refuse_mixture(fs, folder)


def refuse_changed(fs: FileSystem, folder: str, children: Sequence[FileStatus]) -> None:
    """Call this once all below `folder` is listed. A commit may have begun meanwhile."""
    marker = next((child for child in children if child.name == SUCCESS_MARKER), None)
    if marker and any(child.is_folder and "=" in child.name for child in children):
        now = fs.find(marker.path)
        if not now or now.version != marker.version:
            raise BadInput(f"{folder} was changed while the job listed it. Run the job again.")


def refuse_hive_transactions(path: str) -> None:
    """Hive keeps its log in the metastore, so only the names of a table's files give it away."""
    folder, name = posixpath.split(path)
    if _ACID_FILE.fullmatch(name) and _ACID_FOLDER.fullmatch(posixpath.basename(folder)):
        raise _refusal(posixpath.dirname(folder), "a transactional (ACID) Hive table")


def _refuse_mixture(fs: FileSystem, output: str) -> None:
    """A commit changes nothing before it has recorded its plan, but it may make a new folder."""
    names = [file.place for file in fs.list_files(f"{output}/{COMMIT_FOLDER}")]
    is_decided = any(name.endswith(".plan") for name in names)
    if is_decided or (names and not fs.find(f"{output}/{SUCCESS_MARKER}")):
        raise BadInput(
            f"{output} is in the middle of a job's commit, so it may hold a mixture of old and new "
            "files. Read it when that job has ended. If the job was cut short, run it again, which "
            "finishes the commit."
        )


def _holds(fs: FileSystem, log: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, file.name) for file in fs.children(log))


def _refusal(folder: str, kind: str) -> BadInput:
    if kind == LOGS["_delta_log"][0]:
        return BadInput(
            f"{folder} is {kind}, and only its log says which files count. Read that folder with "
            "input_format=Delta(), or in Streaming with -inputformat DeltaInputFormat."
        )
    return BadInput(
        f"{folder} is {kind}, which howdah does not read. Only its log says which files count: "
        "the others hold deleted, replaced or unfinished rows. Export it to plain files first, as "
        "with Spark or DuckDB."
    )
