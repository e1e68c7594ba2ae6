"""Gives the maps of a job that only converts tables to Parquet one schema to start from.

Each map infers types from its own rows, and one that meets only None, or only whole numbers, would
disagree with the rest. The sample holds rows that will be written, so it forces no type on them. A
job with a mapper gets none: running that in the plan could take as long as the whole job.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import pyarrow as pa

from howdah_engine.context import Context
from howdah_engine.formats import BadRecord, Csv, JsonLines, Parquet, Sql
from howdah_engine.formats.base import Batch, InputFormat, ReadStats
from howdah_engine.formats.inference import SIMPLE_TYPES
from howdah_engine.mapping import default_mapper
from howdah_engine.protocol import Split
from howdah_engine.python_stages import mapper_of
from howdah_engine.splits import read_split

_SAMPLE_BYTES = 1 << 20
_BATCHES_PER_PIECE = 4
_FILE_PIECES = 64
_QUERY_PIECES = 3  # Each runs the query again.


def first_schema(context: Context, splits: list[Split]) -> bytes:
    """Of a map-only job. It is empty unless the job is such a conversion."""
    output = context.job.output_format
    only_converts = all(
        type(context.input_format(index)) in (Csv, JsonLines, Parquet, Sql)
        and mapper_of(context.definition, index) is default_mapper
        for index in range(len(context.assignment.inputs))
    )
    if not (isinstance(output, Parquet) and not output.schema and only_converts and splits[1:]):
        return b""
    from howdah_engine.formats.parquet_writer import ParquetLayout

    layout, stated = ParquetLayout(output), dict[str, pa.DataType]()
    for format, batch in _sample(context, splits):
        if rows := [record for record in batch.records() if type(record) is not BadRecord]:
            layout.observe(rows, [None] * len(rows))
        if isinstance(format, Csv | Parquet) and pa.null() in layout.schema.types:
            types = {field.name: field.type for field in batch.arrow().schema}
            stated |= {name: kind for name, kind in types.items() if kind in SIMPLE_TYPES.values()}
    schema = pa.schema(
        field.with_type(stated.get(field.name, field.type)) if field.type == pa.null() else field
        for field in layout.schema
    )
    return bytes(schema.serialize())


def _sample(context: Context, splits: list[Split]) -> Iterator[tuple[InputFormat, Batch]]:
    """The first rows of pieces from all over the input."""
    pieces = [piece for split in splits for piece in read_split(split)]
    most = _FILE_PIECES if all(piece.path for _, piece in pieces) else _QUERY_PIECES
    pieces = pieces[:: -(-len(pieces) // most)]
    batch_bytes = _SAMPLE_BYTES // _BATCHES_PER_PIECE // len(pieces)
    for index, piece in pieces:
        format = context.input_format(index)
        batches: Any = format.batches(context.host.fs, piece, batch_bytes, ReadStats())
        with closing(batches):
            for batch in islice(batches, _BATCHES_PER_PIECE):
                context.tick()
                yield format, batch
