"""Reads the start of a file or a table in whichever format it is, and never unpickles.

What it gives is small, but what it takes to get there is up to the file. So run it under limits.
"""

from collections.abc import Sequence
from typing import Any

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats import InputFormat, Pairs
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.detection import format_of, format_of_table
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.rows import as_rows, gives_lines
from howdah_engine.formats.tables.typed_format import TypedInput
from howdah_engine.plan.splits import all_pieces
from howdah_engine.protocol.previews import Preview, PreviewColumn

RECORDS = 100
COLUMNS = 100
LINE_CHARACTERS = 1000
CELL_CHARACTERS = 200
RAW_BYTES = 512
BATCH_BYTES = 64 << 10
_PICKLES = (
    "This is a Pairs file, which holds pickles, and reading those can run any code. If you trust "
    "whoever wrote it, use `howdah head --unpickle`."
)


def raw_preview(fs: FileSystem, file: FileStatus) -> Preview:
    """The first bytes, for a file that no format can read."""
    with fs.open(file.path, file.version) as stored:
        start, has_more = stored.read(RAW_BYTES), file.size_bytes > RAW_BYTES
    if b"\0" not in start:
        return Preview(lines=start.decode("utf-8-sig", "replace").splitlines(), has_more=has_more)
    lines = []
    for offset in range(0, len(start), 16):
        row = start[offset : offset + 16]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{offset:08x}  {row.hex(' '):<47}  {letters}")
    return Preview(lines=lines, has_more=has_more)


def preview(fs: FileSystem, file: FileStatus) -> Preview:
    """Raise `BadInput` if not even the first record can be read."""
    pieces: Sequence[Piece]
    if file.is_folder and (format := format_of_table(fs, file.path)):
        pieces = all_pieces(fs, file.path, format)
    elif isinstance(format := format_of(fs, file), Pairs):
        return Preview(format="Pairs", problem=_PICKLES)
    else:
        pieces = format.pieces(fs, file, max(1, file.size_bytes))
    records: list[Any] = []
    types, problem = {}, None
    stats = ReadStats()
    for batch in (b for piece in pieces for b in format.batches(fs, piece, BATCH_BYTES, stats)):
        if (typed := batch.rows()) is not None:
            types = {field.name: str(field.type) for field in typed.type}
        wanted, bad = RECORDS + 1 - len(records), batch.bad_records()
        good = min([*bad, wanted])
        records += batch.records()[:good]
        if good < wanted and bad:
            problem = f"{batch.place(good)}: {bad[good].message}"
        if problem or len(records) > RECORDS:
            break
    if problem and not records:
        raise BadInput(problem)
    if not records and pieces and isinstance(format, TypedInput) and format.states_types:
        types = {field.name: str(field.type) for field in format.schema_of(fs, pieces[0])}
    shown = _lines(file, records) if gives_lines(format) else _table(records, format, types)
    facts = {"format": type(format).__name__, "problem": problem}
    return shown.model_copy(update=facts | {"has_more": bool(problem) or len(records) > RECORDS})


def _lines(file: FileStatus, records: Sequence[str]) -> Preview:
    lines = [_clipped(line, LINE_CHARACTERS) for line in records[:RECORDS]]
    if any("\0" in line for line in lines):
        raise BadInput(f"{file.path} is not text, nor in another format that howdah can tell.")
    return Preview(lines=lines, is_clipped=any(len(line) > LINE_CHARACTERS for line in lines))


def _table(records: Sequence[Any], format: InputFormat, types: dict[str, str]) -> Preview:
    rows = as_rows(records[:RECORDS], format)
    names = list(dict.fromkeys([*types, *(name for row in rows for name in row)]))
    columns = []
    for name in names[:COLUMNS]:
        seen = {type(row[name]).__name__ for row in rows if row.get(name) is not None}
        kind = types.get(name) or " or ".join(sorted(seen)) or "null"
        columns.append(PreviewColumn(name=_cell(name), type=_cell(kind)))
    cells = [
        [None if row.get(name) is None else _cell(row[name]) for name in names[:COLUMNS]]
        for row in rows
    ]
    return Preview(
        columns=columns,
        rows=cells,
        is_clipped=any(len(cell or "") > CELL_CHARACTERS for row in cells for cell in row),
        more_columns=len(names) - len(columns),
    )


def _cell(value: object) -> str:
    return _clipped(str(value), CELL_CHARACTERS)


def _clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"
