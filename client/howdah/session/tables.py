"""Records as a table: in Arrow, in HTML and as text."""

import html
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from howdah.session.report import printable
from howdah_common.errors import UsageError
from howdah_engine.formats import InputFormat
from howdah_engine.formats.base import Batch
from howdah_engine.formats.rows import as_rows
from howdah_engine.formats.tables.format import Row

CELL_CHARACTERS = 80


def arrow_table(batches: Iterable[Batch], format: InputFormat, path: str) -> Any:
    """Columns that state their types keep them. Others get the types that their values need."""
    import pyarrow as pa

    from howdah_engine.formats.arrow.casting import conform
    from howdah_engine.formats.arrow.inference import NO_HINT, array_of
    from howdah_engine.formats.arrow.schemas import settle, widen

    try:
        parts = [b.rows() or array_of(as_rows(b.records(), format)) for b in batches if len(b)]
        if not parts:
            return pa.table({})
        kind = settle(reduce(widen, (part.type for part in parts)), NO_HINT)
        return pa.Table.from_struct_array(pa.chunked_array(conform(p, kind) for p in parts))
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(
            f"{path} does not fit Arrow's columns: {error}. Iterate over the result instead."
        ) from None


def html_table(rows: Sequence[Row], caption: str) -> str:
    names, *cells = _cells(rows, CELL_CHARACTERS)
    lines = [_html_row("th", names), *(_html_row("td", row) for row in cells)]
    # These classes keep a notebook from typesetting what stands between dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{html_text(caption)}</caption>{''.join(lines)}</table>"
    )


def html_text(text: str) -> str:
    return html.escape(printable(text))


def text_table(rows: Sequence[Row], is_aligned: bool = True) -> Iterator[str]:
    """Lines with a header: in columns whose cells are cut short, or else whole and with tabs."""
    table = _cells(rows, CELL_CHARACTERS if is_aligned else None) if rows else []
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join(map(str.ljust, row, widths)).rstrip() if is_aligned else "\t".join(row)


def _html_row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html_text(cell)}</{tag}>' for cell in cells)}</tr>"


def _cells(rows: Sequence[Row], limit: int | None) -> list[list[str]]:
    def cell(value: object) -> str:
        text = printable(str(value)).replace("\n", "\\n").replace("\t", "\\t")
        return text if limit is None or len(text) <= limit else f"{text[: limit - 3]}..."

    names = list(dict.fromkeys(name for row in rows for name in row))
    return [list(map(cell, names)), *([cell(row.get(n, "")) for n in names] for row in rows)]
