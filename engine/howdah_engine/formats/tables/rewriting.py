"""Writes a part again, once its table has turned out to need other columns."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.compression import open_input
from howdah_engine.formats.tables.format import Layout
from howdah_engine.formats.writing.parts import Part
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.messages import Columns

_COPY_BYTES = 1 << 20


def rewrite_part(
    fs: FileSystem,
    source: str,
    target: str,
    layout: Layout,
    before: Columns,
    scratch_folder: Path,
    tick: Callable[[], None],
) -> dict[str, int]:
    """Write a part's rows with the columns of `layout`. The target may be the source."""
    stored = fs.status(source)
    with on_local_disk(scratch_folder):
        copy = tempfile.TemporaryFile(dir=scratch_folder)  # noqa: SIM115
    with copy:
        whole = Piece(source, stored.version, 0, stored.size_bytes)
        with open_input(fs, whole, ReadStats()) as (file, _):
            while data := file.read(_COPY_BYTES):
                with on_local_disk(scratch_folder):
                    copy.write(data)
                    copy.flush()
                tick()
        copy.seek(0)
        if source == target:
            fs.delete(source)
        part = Part(fs, target.removesuffix(layout.format.suffix), layout.format, layout.writer)
        try:
            for keys, values in layout.read_back(copy, before):
                part.write(keys, values)
                tick()
            part.close()
        except BaseException:
            part.abort()
            raise
    return part.files
