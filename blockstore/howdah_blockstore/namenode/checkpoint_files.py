"""Checkpoints: whole copies of the namespace, and a NameNode's way back from one."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from howdah_blockstore.client_protocol import Mark
from howdah_blockstore.namenode.namespace.schema import DATABASE_NAME, MIGRATIONS, latest_mark
from howdah_common.errors import Conflict, StorageError, UsageError
from howdah_common.fs.durable import sync_path
from howdah_common.fs.folder_lock import FolderLock
from howdah_common.fs.os_errors import translating


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    cluster_id: str
    mark: Mark


def checkpoint_path(folder: Path, number: int) -> Path:
    return folder / f"checkpoint-{number:010}.db"


def list_checkpoints(folder: Path) -> list[Path]:
    """List a folder's checkpoints, oldest first."""
    return sorted(folder.glob(f"checkpoint-{'[0-9]' * 10}.db"))


def inspect_checkpoint(path: Path) -> Checkpoint:
    """Read the whole file, and raise unless it is a sound namespace."""
    uri = f"{path.absolute().as_uri()}?immutable=1"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > len(MIGRATIONS):
                raise StorageError(f"{path} was written by a newer howdah. Upgrade howdah.")
            [verdict] = database.execute("PRAGMA quick_check(1)").fetchone()
            if verdict == "ok":
                [cluster_id] = database.execute("SELECT cluster_id FROM store").fetchone()
                return Checkpoint(path, cluster_id, latest_mark(database))
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    raise StorageError(f"{path} is not a sound checkpoint ({verdict}). Use an earlier one.")


def import_checkpoint(source: Path, namenode_folder: Path) -> Path:
    """Give a NameNode's folder that holds no files the namespace of a checkpoint.

    `source` is a checkpoint, or a SecondaryNameNode's folder, whose newest is used and returned.
    """
    found = list_checkpoints(source) if source.is_dir() else [source]
    if not found or not found[-1].exists():
        raise UsageError(f"{source} holds no checkpoint. Name a SecondaryNameNode's folder.")
    checkpoint = inspect_checkpoint(found[-1])
    target = namenode_folder / DATABASE_NAME
    lock = FolderLock(namenode_folder, "import of a checkpoint")
    try:
        # SQLite would apply a log that has outlived its database to the new one.
        has_log = target.with_name(f"{DATABASE_NAME}-wal").exists()
        if not _is_empty(target) if target.exists() else has_log:
            raise Conflict(
                f"{namenode_folder} already holds a namespace, which a checkpoint never replaces. "
                "Start without --import-checkpoint, or move that folder aside."
            )
        with translating(namenode_folder):
            incoming = target.with_suffix(".incoming")
            shutil.copyfile(checkpoint.path, incoming)
            sync_path(incoming)
            os.replace(incoming, target)
            sync_path(namenode_folder)
    finally:
        lock.release()
    return checkpoint.path


def _is_empty(path: Path) -> bool:
    """Closing the database also folds its log in, so none is left to apply to its successor."""
    try:
        with closing(sqlite3.connect(path)) as database:
            return not database.execute("SELECT 1 FROM inodes WHERE NOT is_folder").fetchone()
    except sqlite3.DatabaseError:
        return False
