"""Cuts a query's rows into ranges of one column, and streams them.

The database picks the bounds and compares with them, so any column that it can order will do.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, repeat
from math import ceil
from operator import itemgetter
from typing import Any
from urllib.parse import quote, quote_plus

import sqlalchemy as sa

from howdah_common.errors import FileChanged, Unavailable
from howdah_engine.formats.base import Batch, Piece, ReadStats, numbered
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.reading.batches import ListBatch, sized_lists
from howdah_engine.formats.sql.versions import (
    FETCH_ROWS,
    SUBQUERY,
    Checksum,
    database_hash,
    hash_rows,
    last_write,
    range_sums,
)

ASSUMED_ROW_BYTES = 100
MAX_RANGES = 32  # Each runs the query again.
_LAST = itemgetter(-1)
_SECRET_OPTION = re.compile("pass|pwd|secret|token|odbc", re.IGNORECASE)


@dataclass(frozen=True)
class Rows:
    """The rows with `low <= split_by < high`, where `None` is no bound, or those with a NULL."""

    label: str
    low: Any = None
    high: Any = None
    nulls: bool = False
    every: bool = False  # The range holds all rows, with a NULL or not.
    top: Any = None  # The largest value that the plan saw. Rows that are added above it stay out.
    sum: Checksum | None = None  # It covers the rows as the plan saw them.
    last_write: object = None


class _RowBatch(ListBatch):
    def __init__(
        self, names: list[str], rows: list[Any], place: Callable[[int], str], stats: ReadStats
    ) -> None:
        super().__init__(rows, place, stats)
        self._names = names

    def records(self) -> list[Any]:
        return list(map(dict, map(zip, repeat(self._names), super().records())))


class Database:
    def __init__(self, url: str, name: str, folder: str, query: str, split_by: str | None) -> None:
        self._url, self._name, self._folder, self._split_by = url, name, folder, split_by
        # A colon would start a parameter, and a comment at the end would swallow what follows.
        self._query = sa.text(query.rstrip("; \t\r\n").replace(":", r"\:") + "\n")
        self._secrets: list[str] = []

    def pieces(self, size_bytes: int) -> list[Piece]:
        with self._connect() as connection:
            if self._split_by is None:
                return [Piece("", "", 0, size_bytes, Rows("all rows"))]
            written = last_write(connection)
            if connection.dialect.name == "postgresql":  # All that follows sees one snapshot.
                connection.rollback()
                connection.execution_options(isolation_level="REPEATABLE READ")
            column = self._split_column()
            counting = sa.select(sa.func.count(), sa.func.count(column))
            total, filled = connection.execute(counting).one()
            step = max(1, size_bytes // ASSUMED_ROW_BYTES, ceil(filled / MAX_RANGES))
            bounds = _bounds(connection, column, step) if filled > step else []
            if total == filled and not bounds:  # One statement reads one version.
                everything = Rows("all rows", every=True)
                return [Piece("", "", 0, total * ASSUMED_ROW_BYTES, everything)]
            descending = sa.select(column).where(column.is_not(None)).order_by(column.desc())
            top = connection.scalar(descending.limit(1))
            last = len(bounds) + 1
            cases = [
                (column.is_(None), 0),
                *((column < _bound(b), n) for n, b in enumerate(bounds, 1)),
            ]
            number = sa.case(*cases, (column <= _bound(top), last), else_=last + 1)
            sums = range_sums(connection, column.table, number)
        if above := sums.get(last + 1):  # They came meanwhile, or the driver has rounded `top`.
            sums[last].add(above.rows, above.hashes)
            top = None
        name, range_bytes = self._split_by, filled * ASSUMED_ROW_BYTES // last
        ranges = [
            (Rows(f"range {n} of {name}", low, high, top=top, sum=sums[n]), range_bytes)
            for n, (low, high) in enumerate(pairwise([None, *bounds, None]), 1)
        ]
        if 0 in sums:
            nulls = Rows(f"where {name} is NULL", nulls=True, sum=sums[0])
            ranges.insert(0, (nulls, (total - filled) * ASSUMED_ROW_BYTES))
        return [Piece("", "", 0, size, replace(rows, last_write=written)) for rows, size in ranges]

    def batches(
        self, piece: Piece, label: str, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        wanted: Rows = piece.detail
        reach, before, found = stats.meter(piece), 0, Checksum()
        with self._connect(worked_before=True) as connection:
            hashed = None if wanted.sum is None else database_hash(connection)
            options = {"yield_per": FETCH_ROWS}
            with connection.execute(
                self._select(wanted, hashed), execution_options=options
            ) as result:
                names = list(result.keys())[: None if hashed is None else -1]
                if repeated := [name for name, count in Counter(names).items() if count > 1]:
                    raise BadInput(
                        f"The query has two columns {repeated[0]!r}. Rename one with AS."
                    )
                for rows in sized_lists(map(tuple, result), batch_bytes):
                    if wanted.sum is not None:
                        hashes = (
                            hash_rows(connection, rows) if hashed is None else sum(map(_LAST, rows))
                        )
                        found.add(len(rows), hashes)
                    yield _RowBatch(names, rows, numbered(label, before, "row"), stats)
                    before += len(rows)
                    reach(before * ASSUMED_ROW_BYTES)
            if not _is_unchanged(connection, wanted, found):
                raise FileChanged(
                    f"The rows of {label} changed while the job ran, so its maps would mix two "
                    "versions. Run it again, read a copy of the table, or leave out split_by=, so "
                    "that one map reads one version. A query that calls now() or random() may "
                    "change too."
                )
        reach(piece.end)

    def _split_column(self) -> Any:
        """The column `split_by` of the query, as a subquery."""
        return self._query.columns(sa.column(self._split_by or "")).subquery(SUBQUERY).c[0]

    def _select(self, rows: Rows, hashed: sa.ColumnElement[Any] | None) -> sa.Executable:
        if self._split_by is None:
            return self._query
        column = self._split_column()
        select = sa.select(sa.text("*"), *([] if hashed is None else [hashed]))
        select = select.select_from(column.table)
        if not rows.every:
            select = select.where(column.is_(None) if rows.nulls else column.is_not(None))
        if rows.low is not None:
            select = select.where(column >= _bound(rows.low))
        if rows.high is not None:
            select = select.where(column < _bound(rows.high))
        elif rows.top is not None:
            select = select.where(column <= _bound(rows.top))
        return select.order_by(column)

    @contextmanager
    def _connect(self, worked_before: bool = False) -> Iterator[sa.Connection]:
        """A lost connection is worth another attempt, and so is one that the plan could make."""
        connection = None
        try:
            with sa.create_engine(
                self._parsed_url(), poolclass=sa.NullPool
            ).connect() as connection:
                yield connection
        except ModuleNotFoundError as error:
            raise BadInput(f"{self._name} needs {error.name}. Install it on every node.") from None
        except sa.exc.SQLAlchemyError as error:
            reason = " ".join(str(getattr(error, "orig", None) or error).split()).rstrip(".")
            for secret in self._secrets:
                reason = reason.replace(secret, "***")
            refused = worked_before and connection is None
            if refused or getattr(error, "connection_invalidated", False):
                raise Unavailable(f"The connection to {self._name} failed: {reason}.") from None
            raise BadInput(
                f"{self._name} cannot be read: {reason}. Check the URL, the query and split_by=."
            ) from None

    def _parsed_url(self) -> sa.URL:
        try:
            url = sa.make_url(self._url)
        except ValueError:  # Its text may hold a part of the password.
            raise BadInput("Sql's URL has a port that is no number.") from None
        options = [
            value
            for name, values in url.normalized_query.items()
            if _SECRET_OPTION.search(name)
            for value in values
        ]
        plain = filter(None, [url.password, *options])
        self._secrets = [
            form for each in plain for form in (each, quote(each, ""), quote_plus(each))
        ]
        path = url.database
        if (
            url.get_backend_name() == "sqlite"
            and path
            and not path.startswith((":memory:", "file:"))
        ):
            if not os.path.exists(path):  # It is no side file, which would lie right here.
                path = os.path.join(self._folder, path)
            if not os.path.exists(path):  # SQLite would make an empty one.
                raise BadInput(f"The database {path} does not exist. Check the URL.")
            url = url.set(database=path)
        return url


def _is_unchanged(connection: sa.Connection, planned: Rows, found: Checksum) -> bool:
    if planned.sum is None or planned.sum == found:
        return True
    is_quiet = planned.last_write is not None and planned.last_write == last_write(connection)
    return is_quiet and planned.sum.rows == found.rows


def _bound(value: Any) -> sa.BindParameter[Any]:
    """With no type, a bound reaches the driver as the driver gave it."""
    return sa.bindparam(None, value, sa.types.NullType())


def _bounds(connection: sa.Connection, column: sa.ColumnElement[Any], step: int) -> list[Any]:
    """Every `step`th value of the column, so that ranges are even however the values are spread."""
    position = sa.func.row_number().over(order_by=column).label("position")
    ranked = sa.select(column.label("bound"), position).where(column.is_not(None)).subquery()
    every_step = sa.select(ranked.c.bound).where((ranked.c.position - 1) % step == 0)
    found = connection.scalars(every_step.order_by(ranked.c.position))
    return [bound for bound, _ in groupby(found)][1:]
