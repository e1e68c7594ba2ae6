"""Gives a CSV cell or a folder's value its type. What is ambiguous is refused, not guessed."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from howdah_engine.formats.errors import shown

# What a type, or a user's function in its place, raises for a cell that it cannot read.
CELL_ERRORS = (ValueError, ArithmeticError, LookupError, TypeError)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class CellType:
    def __init__(self, kind: Any, decimal: str) -> None:
        self.kind, self._decimal = kind, decimal
        self._parse: Callable[[str], Any] = kind
        self.is_plain_number = kind is int or (kind is float and decimal == ".")
        if kind in (date, datetime, time):
            self._parse = lambda text: kind.fromisoformat(text.strip())
        elif kind is bool:
            self._parse = lambda text: _TRUTH[text.strip().lower()]
        elif kind in (float, Decimal) and decimal == ",":
            self._parse = self._parse_with_comma

    def parse(self, text: str | None) -> Any:
        """The cell's value. An empty cell is `None`."""
        if text is None:
            return None
        if self.kind is int:
            # Exports write 3 as 3.0. Three zeros are refused, since 1.000 may be a thousand.
            whole, _, fraction = text.partition(self._decimal)
            text = whole if whole.strip() and fraction in ("0", "00") else text
        return self._parse(text) if text.strip() else None

    def parse_all(self, cells: list[Any]) -> list[Any]:
        if self.kind in (int, float):  # These refuse an empty cell, so none needs a look first.
            with suppress(ValueError, TypeError):
                return list(map(self._parse, cells))
        return list(map(self.parse, cells))

    def complaint(self, column: str | int, text: str, error: Exception) -> str:
        name = getattr(self.kind, "__name__", "its type")
        if self.kind in (int, float, Decimal):
            advice = (
                f"Numbers are read with decimal={self._decimal!r} and no thousands separator. "
                "Change decimal=, or give types= a function."
            )
        elif self.kind in (date, datetime, time):
            advice = "Only the ISO form is read, as in 2024-01-31 09:30. Give types= a function."
        elif self.kind is bool:
            advice = f"It takes {', '.join(_TRUTH)}."
        else:
            advice = f"{type(error).__name__}: {error}"
        if text.startswith("#") or not any(map(str.isdigit, text)):  # Excel has #DIV/0!.
            advice = f"If that stands for no value, pass nulls=[{shown(text)}]. {advice}"
        return f"The column {column!r} holds {shown(text)}, which {name} cannot read. {advice}"

    def _parse_with_comma(self, text: str) -> Any:
        if "." in text:  # In 1.234 it would part thousands.
            raise ValueError(text)
        return self.kind(text.replace(",", "."))
