"""Finds an Avro file's blocks, which fastavro then decodes.

Its own reader cannot start in the middle, checks no Snappy checksum and believes any length.
A block is the count of its records, its length, its data and the file's marker, with which the
header ends too. A piece has the blocks that follow the markers that start in it.
"""

import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import fastavro
from fastavro.schema import SchemaParseException

from howdah_engine.formats.avro.schemas import arrow_schema, without_defaults
from howdah_engine.formats.blocks import expand, read_exactly
from howdah_engine.formats.compression import decompress_block
from howdah_engine.formats.errors import BadInput, damaged, shown
from howdah_engine.formats.reading.sync import MARKER_BYTES, seek_marker
from howdah_engine.formats.tables.table_file import TableFile

CODECS = {"snappy": "snappy", "deflate": "deflate", "bzip2": "bz2", "xz": "xz", "zstandard": "zstd"}
MAX_EMPTY_RECORDS = 1 << 20  # In one block. Any other record takes at least a byte.
# fastavro has no error of its own for bad data.
_ERRORS = (EOFError, OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError)


@contextmanager
def open_avro(file: BinaryIO, path: str) -> Iterator["AvroFile"]:
    try:
        yield AvroFile(file, path)
    except (*_ERRORS, AttributeError, SchemaParseException) as error:
        raise damaged(path, "Avro", error) from None


class AvroFile(TableFile):
    """`schema` has no columns unless the file holds records. A type that Arrow lacks is null."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self.name, self._file = path, file
        if file.read(4) != b"Obj\1":
            raise ValueError("it does not start as Avro does")
        metadata: dict[bytes, bytes] = {}
        while count := self._long():
            if count < 0:
                self._long()
            metadata.update((self._sized(), self._sized()) for _ in range(abs(count)))
        self._first, self._marker = file.tell(), read_exactly(file, MARKER_BYTES)
        self._codec = metadata.get(b"avro.codec", b"null").decode()
        if self._codec not in ("null", *CODECS):
            raise BadInput(
                f"{path} is Avro in the codec {shown(self._codec)}, which howdah does not read. "
                f"Write it with one of {', '.join(CODECS)}."
            )
        stated = without_defaults(json.loads(metadata[b"avro.schema"]))
        # A block is laid out as the items of an array are. The record lets fastavro parse it once.
        block = {"name": "records", "type": {"type": "array", "items": stated}}
        self._block = fastavro.parse_schema({"type": "record", "name": "_", "fields": [block]})
        schema, self.is_typed = arrow_schema(stated)
        self.schema = schema.with_metadata(metadata)

    def blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """The count of each block's records, and their bytes."""
        file = self._file
        if not seek_marker(file, self._marker, max(start, self._first), end):
            return
        file.read(MARKER_BYTES)
        while file.tell() - MARKER_BYTES < end and (first := file.read(1)):
            count, stored = self._long(first), self._sized()
            if read_exactly(file, MARKER_BYTES) != self._marker:
                raise ValueError("a sync marker is wrong")
            data = self._decompress(stored)
            if not 0 <= count <= max(len(data), MAX_EMPTY_RECORDS) or (data and not count):
                raise ValueError(f"a block of {len(data)} bytes claims {count} records")
            if count:
                yield count, data

    def decode(self, blocks: list[tuple[int, bytes]]) -> list[Any]:
        array = io.BytesIO()
        fastavro.schemaless_writer(array, "long", sum(count for count, _ in blocks))
        array.writelines([*(data for _, data in blocks), b"\0"])
        array.seek(0)
        try:
            decoded: Any = fastavro.schemaless_reader(array, self._block, None)
        except (ValueError, OverflowError) as error:
            raise BadInput(
                f"{self.name} holds a value that Python cannot, such as a year beyond 9999 or text "
                f"that is not UTF-8, unless the file is damaged ({error})."
            ) from None
        if array.read(1):
            raise ValueError("a block holds more than its records")
        records: list[Any] = decoded["records"]
        return records

    def _decompress(self, stored: bytes) -> bytes:
        if self._codec == "null":
            return stored
        if self._codec != "snappy":
            return decompress_block(stored, CODECS[self._codec], is_bare=True)
        data = bytes(expand(stored[:-4], "snappy"))
        if zlib.crc32(data).to_bytes(4) != stored[-4:]:
            raise ValueError("a block's checksum is wrong")
        return data

    def _long(self, data: bytes = b"") -> int:
        while not data or (data[-1] > 127 and len(data) < 10):
            data += read_exactly(self._file, 1)
        number: Any = fastavro.schemaless_reader(io.BytesIO(data), "long", None)
        return int(number)

    def _sized(self) -> bytes:
        return read_exactly(self._file, self._long())
