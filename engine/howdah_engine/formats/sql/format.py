"""`Sql`: the rows of a query. The URL's password appears in no label, error or repr."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.errors import needing_extra, require
from howdah_engine.formats.reading.format import FilelessInput

if TYPE_CHECKING:
    from howdah_common.fs.filesystem import FileSystem
    from howdah_engine.formats.sql.reader import Database


class Sql(FilelessInput):
    """Reads each row of a query as a dict by column name. The job takes no input path.

    Args:
        url: An SQLAlchemy URL, such as "postgresql://user@host/database" or "sqlite:///file.db".
        query: A SELECT statement.
        split_by: A column of the query, whose ranges several maps share. Without it, one map
            reads all rows.
    """

    may_reorder = True

    def __init__(self, url: Any, query: str, split_by: str | None = None) -> None:
        if hasattr(url, "render_as_string"):  # The `str` of SQLAlchemy's URL hides the password.
            url = url.render_as_string(hide_password=False)
        require(
            isinstance(url, str) and re.match(r"[\w+]+://", url),
            "Sql takes an SQLAlchemy URL, such as postgresql://user@host/database or "
            "sqlite:///file.db, and then the query.",
        )
        # SQLAlchemy would take the rest of the password for the host, which errors show.
        require(
            not re.match(r"[\w+]+://[^:/]*:[^@]*@[^?]*@", url),
            "The URL has an @ after the one that ends its password. Write it as %40.",
        )
        require(isinstance(query, str) and query.strip(), "Sql takes a query, as text.")
        require(
            split_by is None or (isinstance(split_by, str) and split_by),
            f"split_by= takes the name of one of the query's columns, not {split_by!r}.",
        )
        self._url: str = url
        self.query, self.split_by = query, split_by
        self._folder = os.getcwd()  # Tasks run elsewhere, and an SQLite path may be relative.

    def __repr__(self) -> str:
        return f"Sql({self._name!r}, {self.query!r}, split_by={self.split_by!r})"

    def plan(self, size_bytes: int) -> Iterable[Piece]:
        return self._database().pieces(size_bytes)

    def label(self, piece: Piece) -> str:
        return f"{self._name}, {piece.detail.label}"

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        return self._database().batches(piece, self.label(piece), batch_bytes, stats)

    @property
    def _name(self) -> str:
        """The URL without its user, password and options."""
        scheme, _, rest = self._url.partition("://")
        return f"{scheme}://{re.sub(r'^[^:/]*(:[^@]*)?@', '', rest).partition('?')[0]}"

    def _database(self) -> Database:
        with needing_extra("Sql", "sql"):
            from howdah_engine.formats.sql.reader import Database
        return Database(self._url, self._name, self._folder, self.query, self.split_by)
