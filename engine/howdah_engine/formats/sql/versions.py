"""Tells whether a range of a query's rows is still as the plan saw it.

A snapshot cannot outlive the plan's process, so each map reads in a statement of its own. The plan
therefore sums a hash of every row, for all ranges in one statement, and each map sums the rows that
it reads. If all sums agree, the job has read the plan's version, whatever has happened since.
"""

import marshal
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any
from zlib import crc32

import sqlalchemy as sa

FETCH_ROWS = 1000
SUBQUERY = "howdah_query"
_MARSHAL_VERSION = 2  # Later ones give other bytes if an object is shared.


@dataclass
class Checksum:
    rows: int = 0
    hashes: int = 0

    def add(self, rows: int, hashes: int) -> None:
        self.rows += rows
        self.hashes += hashes


def database_hash(connection: sa.Connection) -> sa.ColumnElement[Any] | None:
    """A hash of the subquery's row, if the database can make one. The plan then fetches no rows."""
    if connection.dialect.name != "postgresql":
        return None
    return sa.literal_column(f"hashtextextended(ROW({SUBQUERY}.*)::text, 0)")


def hash_rows(connection: sa.Connection, rows: Iterable[tuple[Any, ...]]) -> int:
    """The sum of the rows' hashes, for any other database."""
    if connection.dialect.name == "sqlite":  # Its values are all plain, and this is much faster.
        encoded = map(marshal.dumps, rows, repeat(_MARSHAL_VERSION))
    else:
        encoded = map(str.encode, map(ascii, rows))
    # CRCs are linear, so two changes could cancel out, were each not mixed by a tuple's hash.
    return sum(map(hash, zip(map(crc32, encoded))))


def range_sums(
    connection: sa.Connection, subquery: sa.Subquery, number: sa.ColumnElement[int]
) -> defaultdict[int, Checksum]:
    """The sum of each range, where `number` is the range that a row lies in."""
    sums = defaultdict[int, Checksum](Checksum)
    if (hashed := database_hash(connection)) is not None:
        rows = sa.select(number.label("n"), hashed.label("h")).select_from(subquery).subquery()
        grouped = sa.select(rows.c.n, sa.func.count(), sa.func.sum(rows.c.h)).group_by(rows.c.n)
        for each, count, total in connection.execute(grouped):
            sums[each].add(count, int(total))
    else:
        select = sa.select(sa.text("*"), number).select_from(subquery)
        result = connection.execute(select.execution_options(yield_per=FETCH_ROWS))
        for fetched in result.partitions():
            for each, alike in groupby(map(tuple, fetched), itemgetter(-1)):
                own = [row[:-1] for row in alike]
                sums[each].add(len(own), hash_rows(connection, own))
    return sums


def last_write(connection: sa.Connection) -> object:
    """Something that changes with any write to the database, or None if it has no such thing.

    While it stays the same, sums differ only since the query calls `now()`, `random()` or the like.
    """
    if connection.dialect.name == "postgresql":
        return connection.scalar(sa.text("SELECT txid_current_snapshot()::text"))
    if connection.dialect.name != "sqlite":
        return None
    paths = [row.file for row in connection.execute(sa.text("PRAGMA database_list"))]
    files = [os.stat(p) for path in paths for p in (path, f"{path}-wal") if os.path.exists(p)]
    # A reader makes an empty log for itself.
    return [(file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in files if file.st_size]
