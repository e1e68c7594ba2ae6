"""Carries the rows of an in-memory SQLite database, whose connection each task makes by itself."""

import sys
from contextlib import suppress
from typing import Any


def contents_of(item: object) -> bytes | None:
    """None, unless `item` is a connection or a cursor of a database that no file holds."""
    sqlite3 = sys.modules.get("sqlite3")
    if sqlite3 and isinstance(item, sqlite3.Connection | sqlite3.Cursor):
        with suppress(sqlite3.Error):  # It is closed, empty or another thread's.
            connection = _connection_of(item)
            _, _, file = sqlite3.Cursor(connection).execute("PRAGMA database_list").fetchall()[0]
            return None if file else bytes(connection.serialize())
    return None


def set_contents(item: object, contents: bytes) -> None:
    if contents_of(item) != contents:
        connection = _connection_of(item)
        connection.commit()  # SQLite replaces no database during a transaction.
        connection.deserialize(contents)


def _connection_of(item: object) -> Any:
    return getattr(item, "connection", item)
