"""Digests of values and of files."""

import hashlib
import os
import stat
from functools import partial
from pathlib import Path
from typing import Any

import crc32c

_BLOCK_BYTES = 1 << 20
_HASHED_BYTES = 16 << 20


class Digest:
    """A file that only hashes. Past its first MiBs it hashes blocks' checksums, which is faster."""

    def __init__(self) -> None:
        self._hash, self._size_bytes = hashlib.sha256(), 0

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        for start in range(0, len(view), _BLOCK_BYTES):
            block = view[start : start + _BLOCK_BYTES]
            self._size_bytes += len(block)
            is_bulk = self._size_bytes > _HASHED_BYTES and len(block) == _BLOCK_BYTES
            self._hash.update(crc32c.crc32c(block).to_bytes(4) if is_bulk else block)

    def text(self) -> str:
        return self._hash.hexdigest()[:32]


def digest_of(*plain: object) -> str:
    """Each value must be one that its `repr` shows in full."""
    return hashlib.sha256(ascii(plain).encode()).hexdigest()[:32]


def content_of(path: Path) -> str:
    if not path.is_file():
        return os.readlink(path) if path.is_symlink() else ""
    digest = Digest()
    with path.open("rb") as file:
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            digest.write(block)
    return digest.text()


def version_of(path: str) -> str:
    """A regular file's version. Of anything else, only what kind of thing it is."""
    try:
        info = os.lstat(path)
        if stat.S_ISLNK(info.st_mode):
            target = os.path.realpath(path)
            return f"{target} {'' if os.path.islink(target) else version_of(target)}"
    except (OSError, ValueError):
        return ""
    if not stat.S_ISREG(info.st_mode):
        return stat.filemode(info.st_mode)[0]
    return f"{info.st_ino}-{info.st_size}-{info.st_mtime_ns}/{info.st_ctime_ns}"
