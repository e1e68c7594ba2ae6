"""Versioned SQLite databases. A commit is durable, and a damaged database is never reset."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from howdah_common.errors import DiskFull, StorageError


def open_database(
    path: Path, migrations: Sequence[str], *, durable: bool = True
) -> sqlite3.Connection:
    """Open `path`, whose format version is the number of `migrations` (SQL scripts) applied.

    The connection commits only through `transaction`, and one thread at a time may use it.
    `durable=False` is for state that ends with its process.
    """
    with _translating(path):
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise StorageError(
                    f"{path} has format version {version}, and this howdah knows versions up to "
                    f"{len(migrations)}. Upgrade howdah; the file is unchanged."
                )
            connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'OFF'}")
            connection.execute("PRAGMA fullfsync=ON")
            connection.execute("PRAGMA journal_mode=WAL")
            for number, script in enumerate(migrations[version:], start=version + 1):
                connection.executescript(f"BEGIN; {script}; PRAGMA user_version={number}; COMMIT")
        except BaseException:
            connection.close()
            raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, name: str | Path) -> Iterator[None]:
    """Commit what the block does, or none of it. Errors call the database `name`."""
    with _translating(name):
        connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")


@contextmanager
def _translating(name: str | Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            raise DiskFull(f"The disk that holds {name} is full. Make room on it.") from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise StorageError(
                f"{name} is damaged ({error}). It is left as it is: restore it from a backup."
            ) from error
        if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise StorageError(f"Cannot write {name}: {error}. Check its disk.") from error
        raise
