"""The start of a file or a table, as plain text that is fit to show."""

from howdah_common.messages import Message

TABLE_LOG = "_delta_log"  # A folder that holds this is a table, and has a preview of its own.


class PreviewColumn(Message):
    name: str
    type: str


class Preview(Message):
    """It has `lines`, or else `columns` and `rows`. With a `problem`, lines are the raw start."""

    format: str = ""  # Such as "Parquet".
    lines: list[str] = []
    columns: list[PreviewColumn] = []
    rows: list[list[str | None]] = []
    has_more: bool = False  # The file has further records.
    is_clipped: bool = False  # Some line or cell is cut short, and ends in an ellipsis.
    more_columns: int = 0
    problem: str | None = None  # Why its records, or the rest of them, cannot be shown.
    is_unreadable: bool = False  # The problem is that the store did not give the file's bytes.
