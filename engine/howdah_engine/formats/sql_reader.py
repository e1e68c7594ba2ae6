"""Cuts a query's rows into ranges of one column, and streams them.

The database picks the bounds and compares with them, so any column that it can order will do.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise, repeat
from math import ceil
from typing import Any
from urllib.parse import quote, quote_plus

import sqlalchemy as sa

from howdah_common.errors import Unavailable
from howdah_engine.formats.base import Batch, ListBatch, Piece, ReadStats, numbered
from howdah_engine.formats.batches import sized_lists
from howdah_engine.formats.errors import BadInput

ASSUMED_ROW_BYTES = 100
MAX_RANGES = 32  # Each runs the query again.
_FETCH_ROWS = 1000
_SECRET_OPTION = re.compile("pass|pwd|secret|token|odbc", re.IGNORECASE)


@dataclass(frozen=True)
class Rows:
    """The rows with `low <= split_by < high`, where `None` is no bound, or those with a NULL."""

    label: str
    low: Any = None
    high: Any = None
    nulls: bool = False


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
            column = self._split_column()
            counting = sa.select(sa.func.count(), sa.func.count(column))
            total, filled = connection.execute(counting).one()
            step = max(1, size_bytes // ASSUMED_ROW_BYTES, ceil(filled / MAX_RANGES))
            bounds = _bounds(connection, column, step) if filled > step else []
        ranges = list(pairwise([None, *bounds, None]))
        range_bytes = filled * ASSUMED_ROW_BYTES // len(ranges)
        pieces = [
            Piece("", "", 0, range_bytes, Rows(f"range {number} of {self._split_by}", low, high))
            for number, (low, high) in enumerate(ranges, 1)
        ]
        if total > filled:
            nulls = Rows(f"where {self._split_by} is NULL", nulls=True)
            pieces.insert(0, Piece("", "", 0, (total - filled) * ASSUMED_ROW_BYTES, nulls))
        return pieces

    def batches(
        self, piece: Piece, label: str, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        reach, before = stats.meter(piece), 0
        with self._connect(worked_before=True) as connection:
            streaming = connection.execution_options(yield_per=_FETCH_ROWS)
            with streaming.execute(self._select(piece.detail)) as result:
                names = list(result.keys())
                if repeated := [name for name, count in Counter(names).items() if count > 1]:
                    raise BadInput(
                        f"The query has two columns {repeated[0]!r}. Rename one with AS."
                    )
                for rows in sized_lists(map(tuple, result), batch_bytes):
                    yield _RowBatch(names, rows, numbered(label, before, "row"), stats)
                    before += len(rows)
                    reach(before * ASSUMED_ROW_BYTES)
        reach(piece.end)

    def _split_column(self) -> sa.ColumnElement[Any]:
        """The column `split_by` of the query, as a subquery."""
        return self._query.columns(sa.column(self._split_by or "")).subquery("query").c[0]

    def _select(self, rows: Rows) -> sa.Executable:
        if self._split_by is None:
            return self._query
        column = self._split_column()
        select = sa.select(sa.text("*")).where(
            column.is_(None) if rows.nulls else column.is_not(None)
        )
        # With no type, a bound reaches the driver as the driver gave it.
        if rows.low is not None:
            select = select.where(column >= sa.bindparam("low", rows.low, sa.types.NullType()))
        if rows.high is not None:
            select = select.where(column < sa.bindparam("high", rows.high, sa.types.NullType()))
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


def _bounds(connection: sa.Connection, column: sa.ColumnElement[Any], step: int) -> list[Any]:
    """Every `step`th value of the column, so that ranges are even however the values are spread."""
    position = sa.func.row_number().over(order_by=column).label("position")
    ranked = sa.select(column.label("bound"), position).where(column.is_not(None)).subquery()
    every_step = sa.select(ranked.c.bound).where((ranked.c.position - 1) % step == 0)
    found = connection.scalars(every_step.order_by(ranked.c.position))
    return [bound for bound, _ in groupby(found)][1:]
