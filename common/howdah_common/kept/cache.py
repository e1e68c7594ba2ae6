"""The cache of finished work. An *entry* is a record and some files, under a key.

The record lies in a file named by a hash of the key. It starts with the format's name and version
and a signature, and it lists the entry's files, `HASH.RANDOM`, each with its size and SHA-256. It
is written last, in one step, so a kill or a second writer never leaves half an entry. Its date is
that of the last use. Whatever is wrong with an entry, it is only a miss.
"""

import hashlib
import hmac
import math
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from howdah_common.errors import DiskFull, HowdahError, StorageError, UsageError
from howdah_common.fs.cache_folder import cache_location
from howdah_common.fs.copying import CHUNK_BYTES
from howdah_common.fs.reserves import blocks_reserve_bytes
from howdah_common.fs.urls import is_url, normal_url
from howdah_common.kept.places import Folder, Objects, Place
from howdah_common.kept.signing import SIGNATURE_BYTES, sign, user_secret
from howdah_common.messages import pack, unpack
from howdah_common.sizes import format_size, parse_size

FORMAT_VERSION = 1
# Each name's hash covers this too, so no howdah reads or replaces another version's entries.
_MAGIC = b"HWWORK\0" + bytes([FORMAT_VERSION])
_NAME = re.compile(r"([0-9a-f]{40})(\.[0-9a-f]{16})?")
_STAMP = "trimmed"  # Its date is that of the last trim by a writer.
DEFAULT_DAYS = 7.0
DAY_S = 86_400
TRIM_INTERVAL_S = 5.0
UNFINISHED_S = 3600  # Files that have had no record for this long are a killed writer's.
_FAILURES = (OSError, HowdahError)

Source = Path | Callable[[], BinaryIO]


class CannotKeep(HowdahError):
    """The cache cannot be used. That costs only the reuse."""


class KeptFile(NamedTuple):
    stored_name: str
    size_bytes: int
    digest: bytes


@dataclass
class Holding:
    """All that is stored for one key, whether it is sound or not."""

    name: str
    stored_names: list[str] = field(default_factory=list)
    size_bytes: int = 0
    used_s: float = 0.0


@dataclass(frozen=True)
class Entry:
    record: bytes
    label: str
    files: Mapping[str, KeptFile]
    place: Place

    @property
    def sizes(self) -> dict[str, int]:
        return {name: file.size_bytes for name, file in self.files.items()}

    def link(self, name: str, target: Path) -> bool:
        """Make `target` hold this file, by a link if possible. If it is not sound, return False."""
        is_sound = False
        with suppress(*_FAILURES):
            target.unlink(missing_ok=True)
            if self.place.link_out(self.files[name].stored_name, target):
                is_sound = self._check(name, partial(_open, target), lambda _: None)
            else:
                with target.open("xb") as file:
                    is_copied = self.copy(name, file.write)
                is_sound = is_copied
        if not is_sound:
            with suppress(OSError):
                target.unlink()
        return is_sound

    def copy(self, name: str, write: Callable[[bytes], object]) -> bool:
        """If this returns False, discard what was written. What `write` raises passes through."""
        return self._check(name, partial(self.place.open, self.files[name].stored_name), write)

    def _check(
        self, name: str, opener: Callable[[], BinaryIO], write: Callable[[bytes], object]
    ) -> bool:
        def chunks() -> Iterator[bytes]:
            with suppress(*_FAILURES):  # The digest then differs.
                yield from _chunks(opener)

        digest, left_bytes = hashlib.sha256(), self.files[name].size_bytes
        for chunk in chunks():
            if (left_bytes := left_bytes - len(chunk)) < 0:
                return False
            digest.update(chunk)
            write(chunk)
        return digest.digest() == self.files[name].digest


class WorkCache:
    """One user's entries, in a folder or an object store. Processes and threads may share it."""

    def __init__(self, location: str = "", secret: str | None = None) -> None:
        self.location = cache_location(location)
        self._given_secret = secret
        self.days, self._max_bytes, self._refusal = DEFAULT_DAYS, None, ""
        try:
            if is_url(self.location):
                typed, self.location = self.location, "HOWDAH_CACHE_DIR"  # It may hold a secret.
                self.location = normal_url(typed)
            self.days, self._max_bytes = _bounds()
        except UsageError as error:
            self._refusal = str(error)

    def put(
        self, key: str, record: bytes, files: Mapping[str, Source] = {}, label: str = ""
    ) -> None:
        """Make or replace an entry. A `Path` is linked if possible, so it must never change."""
        name, written = _name_of(key), list[str]()
        with self._explaining("Work cannot be kept in"):
            self._make_way()
            try:
                kept, size_bytes, room_bytes = {}, len(record), self._room_bytes()
                for file_name, source in files.items():
                    written.append(f"{name}.{secrets.token_hex(8)}")
                    kept[file_name] = self._store(source, written[-1], room_bytes, size_bytes)
                    size_bytes += kept[file_name].size_bytes
                _check_room(size_bytes, room_bytes)
                earlier, body = self._load(name), pack([record, label, kept])
                self._place.write(name, _MAGIC + sign(self._secret, name, body) + body)
            except BaseException:
                with suppress(*_FAILURES):
                    self._place.delete(written)
                raise
        if earlier:
            with suppress(*_FAILURES):
                self._place.delete(file.stored_name for file in earlier.files.values())

    def get(self, key: str) -> Entry | None:
        """This counts as a use. An entry's files are checked only as they are read."""
        return self._load(_name_of(key), is_use=True)

    def trim(self, reserved_bytes: int = 0) -> None:
        """Remove what is too old, and then the longest unused until the rest is within bounds."""
        with suppress(*_FAILURES):
            if not (holdings := self._holdings()):
                return
            kept_bytes, now_s = sum(held.size_bytes for held in holdings), time.time()
            limit_bytes, doomed = self._limit_bytes(kept_bytes - reserved_bytes), []
            for held in holdings:
                life_s = self.days * DAY_S if held.name in held.stored_names else UNFINISHED_S
                if kept_bytes > limit_bytes or now_s - held.used_s > life_s:
                    doomed += held.stored_names
                    kept_bytes -= held.size_bytes
            self._place.delete(doomed)

    def give_way(self, folder: Path, reserved_bytes: int) -> None:
        """A job is filling the disk of `folder`, and must leave so much of it free."""
        with suppress(*_FAILURES):
            if not is_url(self.location) and self._place.shares_disk(folder):
                self.trim(reserved_bytes)

    def contents(self) -> list[tuple[str | None, Holding]]:
        """All that is stored, the longest unused first. What cannot be used has no label."""
        with self._explaining("Kept work cannot be listed in"):
            entries = ((self._load(held.name), held) for held in self._holdings())
            return [(entry.label if entry else None, held) for entry, held in entries]

    def clear(self) -> list[Holding]:
        with self._explaining("Kept work cannot be removed from"):
            holdings = self._holdings()
            self._place.delete(name for held in holdings for name in held.stored_names)
            return holdings

    @cached_property
    def _secret(self) -> str:
        return self._given_secret or user_secret()

    @cached_property
    def _place(self) -> Place:
        if self._refusal:
            raise UsageError(self._refusal)
        if not is_url(self.location):
            return Folder(Path(self.location, f"work-{os.getuid()}"))
        from howdah_common.fs.local import LocalFileSystem
        from howdah_common.stores.objects import ObjectStore
        from howdah_common.stores.resolver import Resolver

        store = cast(ObjectStore, Resolver(LocalFileSystem()).of(self.location))
        # Users of different machines may have one number, so the key tells them apart.
        return Objects(store, f"{self.location}/work-{sign(self._secret, '', b'').hex()[:16]}")

    @contextmanager
    def _explaining(self, lead: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            advice = " Set HOWDAH_CACHE_DIR to a folder of your own that has room."
            is_explained = "HOWDAH_" in cause or not isinstance(error, OSError)
            raise CannotKeep(
                f"{lead} {self.location}: {cause}.{'' if is_explained else advice}"
            ) from None

    def _load(self, name: str, is_use: bool = False) -> Entry | None:
        try:
            data, used_s = self._place.read(name)
            start = len(_MAGIC) + SIGNATURE_BYTES
            head = _MAGIC + sign(self._secret, name, data[start:])
        except _FAILURES:
            return None
        if not hmac.compare_digest(data[:start], head) or time.time() - used_s > self.days * DAY_S:
            return None
        if is_use:
            with suppress(*_FAILURES):  # A cache that is read-only still serves.
                self._place.touch(name, data)
        record, label, files = unpack(data[start:])
        return Entry(record, label, {n: KeptFile(*file) for n, file in files.items()}, self._place)

    def _store(self, source: Source, name: str, room_bytes: float, used_bytes: int) -> KeptFile:
        digest, size_bytes = hashlib.sha256(), 0

        def read(write: Callable[[bytes], object]) -> None:
            nonlocal size_bytes
            for chunk in _chunks(partial(_open, source) if isinstance(source, Path) else source):
                size_bytes += len(chunk)
                _check_room(used_bytes + size_bytes, room_bytes)
                digest.update(chunk)
                write(chunk)

        if isinstance(source, Path) and self._place.link_in(source, name):
            read(lambda _: None)
        else:
            with self._place.create(name) as file:
                read(file.write)
        return KeptFile(name, size_bytes, digest.digest())

    def _make_way(self) -> None:
        """Trimming lists everything, so the writers take turns at it."""
        self._place.prepare()
        with suppress(*_FAILURES):
            if abs(time.time() - self._place.read(_STAMP)[1]) < TRIM_INTERVAL_S:
                return
        self.trim()
        self._place.write(_STAMP, b"")

    def _room_bytes(self) -> float:
        """The most that one more entry may take."""
        if not (disk := self._place.disk()):
            return self._limit_bytes(0)
        if (spare_bytes := disk[0] - blocks_reserve_bytes(disk[1])) <= 0:
            raise DiskFull(f"its disk is full, with {format_size(disk[0])} free")
        return min(spare_bytes, self._limit_bytes(0))

    def _limit_bytes(self, more_free_bytes: int) -> float:
        if not (disk := self._place.disk()):
            return math.inf if self._max_bytes is None else self._max_bytes
        free_bytes = max(0, disk[0] + more_free_bytes)
        return free_bytes / 10 if self._max_bytes is None else min(self._max_bytes, free_bytes / 2)

    def _holdings(self) -> list[Holding]:
        found: dict[str, Holding] = {}
        for file in sorted(self._place.files()):  # So a record is removed before its files.
            if match := _NAME.fullmatch(file.name):
                held = found.setdefault(match[1], Holding(match[1]))
                held.stored_names.append(file.name)
                held.size_bytes += file.size_bytes
                held.used_s = max(held.used_s, file.written_s)
        return sorted(found.values(), key=lambda held: held.used_s)


def _bounds() -> tuple[float, int | None]:
    days, size = os.environ.get("HOWDAH_CACHE_DAYS"), os.environ.get("HOWDAH_CACHE_SIZE")
    if days and not re.fullmatch(r"\d{1,6}(\.\d+)?", days):
        raise UsageError(f"HOWDAH_CACHE_DAYS is {days}. Write a number, such as 7 or 0.5.")
    try:
        return float(days or DEFAULT_DAYS), parse_size(size) if size else None
    except ValueError as error:
        raise UsageError(f"HOWDAH_CACHE_SIZE is {size}: {error}.") from None


def _check_room(size_bytes: int, room_bytes: float) -> None:
    if size_bytes > room_bytes:
        raise StorageError(
            f"it has room for only {format_size(room_bytes)}. Raise HOWDAH_CACHE_SIZE, or set "
            "HOWDAH_CACHE_DIR to a larger disk"
        )


def _name_of(key: str) -> str:
    return hashlib.sha256(_MAGIC + pack(key)).hexdigest()[:40]


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def _chunks(opener: Callable[[], BinaryIO]) -> Iterator[bytes]:
    with opener() as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
