"""A replica on disk: `blk_<id>` holds the block's bytes, and `blk_<id>.meta` their checksums.

The `.meta` header names the block and its size, so one block's files never pass for another's.
"""

import errno
import os
import struct
from typing import NamedTuple

from howdah_blockstore.checksums import CHUNK_BYTES, sums_bytes
from howdah_blockstore.errors import BadReplica
from howdah_common.errors import Unavailable

META_VERSION = 1
PREFIX = "blk_"
META_SUFFIX = ".meta"
SHELVES = 64
MAX_READ_BYTES = 4 << 20
_HEADER = struct.Struct(">4sHIqq")


class Range(NamedTuple):
    """Part of a block. It starts on a chunk's edge, and ends on one or at the block's end."""

    block_id: int
    block_bytes: int
    offset: int
    size_bytes: int

    @classmethod
    def around(cls, block_id: int, block_bytes: int, offset: int, size_bytes: int) -> "Range":
        """The range that holds the byte at `offset`, and as many after it as one read allows."""
        start = offset - offset % CHUNK_BYTES
        end = -(-(offset + size_bytes) // CHUNK_BYTES) * CHUNK_BYTES
        return cls(
            block_id, block_bytes, start, min(end - start, MAX_READ_BYTES, block_bytes - start)
        )

    @classmethod
    def covering(cls, block_id: int, block_bytes: int) -> list["Range"]:
        offsets = range(0, block_bytes, MAX_READ_BYTES)
        return [cls.around(block_id, block_bytes, offset, MAX_READ_BYTES) for offset in offsets]


def shelf_path(folder: str, shelf: int) -> str:
    return f"{folder}/replicas/{shelf:02}"


def replica_path(folder: str, block_id: int) -> str:
    return f"{shelf_path(folder, block_id % SHELVES)}/{PREFIX}{block_id}"


def meta_header(block_id: int, block_bytes: int) -> bytes:
    return _HEADER.pack(b"hwdh", META_VERSION, CHUNK_BYTES, block_id, block_bytes)


def read_sums(folder: str, part: Range) -> bytes:
    path = replica_path(folder, part.block_id) + META_SUFFIX
    meta_bytes = _HEADER.size + sums_bytes(part.block_bytes)
    meta = _read(path, meta_bytes, 0, meta_bytes)
    if not meta.startswith(meta_header(part.block_id, part.block_bytes)):
        raise BadReplica(f"{os.path.basename(path)} is damaged, or is another block's")
    start = _HEADER.size + sums_bytes(part.offset)
    return meta[start : start + sums_bytes(part.size_bytes)]


def read_data(folder: str, part: Range) -> bytes:
    """The bytes as they are on disk. Whoever uses them checks them against `read_sums`."""
    return _read(
        replica_path(folder, part.block_id), part.block_bytes, part.offset, part.size_bytes
    )


def _read(path: str, file_bytes: int, offset: int, size_bytes: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            data = os.pread(file.fileno(), size_bytes, offset)
            found_bytes = os.fstat(file.fileno()).st_size
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):  # No fault of the replica's.
            raise Unavailable(f"Cannot open {path}: {error.strerror}") from None
        raise BadReplica(f"{os.path.basename(path)}: {error.strerror}") from None
    if found_bytes != file_bytes or len(data) != size_bytes:
        raise BadReplica(f"{os.path.basename(path)} has {found_bytes} bytes, not {file_bytes}")
    return data
