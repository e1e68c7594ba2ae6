"""A column of keys: the bytes that they sort by, and the keys as the job gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow as pa

from howdah_engine import columns
from howdah_engine.arrays import Numbers, take
from howdah_engine.keybytes import BYTES, STR, column_bytes, plain_key


@dataclass(frozen=True, slots=True)
class Keys:
    """Keys with equal `sort` bytes are one key, which is shown as it first came.

    Keys that are all `str`, or all `bytes`, are their own sort bytes. Those have no `shown`
    column, and the first byte that `keybytes` gives every one of them is kept once, as `tag`.
    """

    sort: pa.Array
    shown: pa.Array | None = None
    tag: bytes = b""

    @staticmethod
    def of(keys: Sequence[Any]) -> "Keys":
        """From one or more Python keys. Raises `BadKey`."""
        try:
            column = columns.column_of(keys, _refuse)
        except _NotPlain:
            column = columns.column_of([plain_key(key) for key in keys])
        return Keys.of_column(column)

    @staticmethod
    def of_column(column: pa.Array) -> "Keys":
        if pa.types.is_string(column.type):
            return Keys(column.view(pa.binary()), tag=STR)
        if pa.types.is_binary(column.type):
            return Keys(column, tag=BYTES)
        return Keys(column_bytes(column), column)

    @staticmethod
    def concat(parts: Sequence["Keys"]) -> "Keys":
        tag = parts[0].tag
        if tag and all(part.tag == tag for part in parts):
            return Keys(columns.concat([part.sort for part in parts]), tag=tag)
        return Keys(
            columns.concat([part.whole_bytes() for part in parts]),
            columns.concat([part.column() for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.sort)

    def column(self) -> pa.Array:
        if self.shown is not None:
            return self.shown
        return self.sort.view(pa.string()) if self.tag == STR else self.sort

    def whole_bytes(self) -> pa.Array:
        """Sort bytes that can be compared with those of any other `Keys`."""
        return column_bytes(self.column()) if self.tag else self.sort

    def bytes_at(self, row: int) -> bytes:
        """One row of `whole_bytes`."""
        data: bytes = self.sort[row].as_py()
        return self.tag + data

    def key_at(self, row: int) -> Any:
        return columns.values_of(self.column().slice(row, 1))[0]

    def take(self, rows: Numbers) -> "Keys":
        shown = None if self.shown is None else take(self.shown, rows)
        return Keys(take(self.sort, rows), shown, self.tag)

    def slice(self, start: int, end: int) -> "Keys":
        shown = None if self.shown is None else self.shown.slice(start, end - start)
        return Keys(self.sort.slice(start, end - start), shown, self.tag)

    def arrays(self) -> list[pa.Array]:
        return [self.sort] if self.shown is None else [self.sort, self.shown]


class _NotPlain(Exception):
    pass


def _refuse(key: object) -> NoReturn:
    raise _NotPlain
