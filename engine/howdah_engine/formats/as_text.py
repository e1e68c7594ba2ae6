"""Binary formats' records as text, for Streaming's commands and for `howdah fs -text`."""

import json
import re
import sys
from collections.abc import Iterator
from datetime import date, time
from typing import Any, BinaryIO

from howdah_engine.formats.avro.format import Avro
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.lines.signatures import AVRO_MAGIC, ORC_MAGIC, SEQUENCE_MAGIC
from howdah_engine.formats.orc.format import Orc
from howdah_engine.formats.orc.watched import watching

_BATCH_BYTES = 1 << 20


def json_lines(records: list[Any]) -> list[bytes]:
    """As in Avro's own JSON, each byte of a `bytes` is one character."""
    try:
        return [_to_json(record).encode(errors="surrogateescape") for record in records]
    except TypeError:
        return json_lines(list(map(_with_text_keys, records)))


def text_of(file: BinaryIO, path: str, size_bytes: int) -> Iterator[bytes] | None:
    """The lines of a SequenceFile, an Avro file or an ORC file. Any other gives None."""
    start = file.read(32)
    file.seek(0)
    if re.match(SEQUENCE_MAGIC, start):
        return _pairs(file, path)
    if start.startswith(AVRO_MAGIC):
        return _lines(_avro_records(file, path))
    if re.match(ORC_MAGIC, start, re.DOTALL):
        return _lines(_orc_rows(file, Piece(path, "", 0, size_bytes, size_bytes)))
    return None


def _pairs(file: BinaryIO, path: str) -> Iterator[bytes]:
    from howdah_engine.formats.sequence.file import SequenceReader, reading

    with reading(path):
        reader = SequenceReader(file)
        for raw in reader.batches(0, sys.maxsize, _BATCH_BYTES):
            columns = zip((reader.key, reader.value), raw, strict=True)
            texts = (map(own.text, own.decode_all(column)) for own, column in columns)
            yield "".join(map("{}\t{}\n".format, *texts)).encode(errors="surrogateescape")


def _avro_records(stored: BinaryIO, path: str) -> Iterator[list[Any]]:
    file: Any
    with Avro().open(stored, path) as file:
        yield from (file.decode([block]) for block in file.blocks(0, sys.maxsize))


def _orc_rows(stored: BinaryIO, whole: Piece) -> Iterator[list[Any]]:
    from howdah_engine.formats.tables.typed_batch import RowBatch

    with watching(whole.path), Orc().open(stored, whole.path) as file:
        for before, batch in file.batches(whole, file.schema.names, _BATCH_BYTES, ReadStats()):
            yield RowBatch(batch, whole.path, before, None).records()


def _lines(batches: Iterator[list[Any]]) -> Iterator[bytes]:
    return (b"\n".join([*json_lines(records), b""]) for records in batches)


def _plain(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _with_text_keys(item) for key, item in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode
