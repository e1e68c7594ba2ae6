"""One run of an `fs` command: what its paths mean, and how it tells of those that fail.

A path that fails gets one line on stderr, and the command goes on to the others. mrjob and Luigi
match these lines, so nothing else is written there unless something is wrong.
"""

import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, cast

from howdah.fsshell.local import LocalFiles
from howdah.fsshell.remote import RemoteFiles
from howdah.hadoop_cli.tool import open_store
from howdah.paths import FILE_PREFIX, locate
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import Entry
from howdah_common import errors
from howdah_common.conf.properties import Conf
from howdah_common.errors import HowdahError, PathNotFound, Unauthorized, Unavailable
from howdah_common.fs.globs import glob
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.store_paths import STORE_PREFIX
from howdah_common.fs.urls import is_url, scheme_of, split_root
from howdah_common.stores.objects import ObjectStore
from howdah_common.stores.resolver import Resolver
from howdah_common.users import current_user

Volume = StoreClient | LocalFiles | RemoteFiles

_REASONS: dict[type[HowdahError], str] = {
    errors.PathNotFound: "No such file or directory",
    errors.PathExists: "File exists",
    errors.IsAFolder: "Is a directory",
    errors.NotAFolder: "Is not a directory",
    errors.FolderNotEmpty: "Directory is not empty",
}
_URI_START = re.compile(rf"{STORE_PREFIX.pattern}|{FILE_PREFIX.pattern}")


@dataclass(frozen=True)
class Place:
    """A path that may not exist."""

    volume: Volume
    path: str
    shown: str  # In the form that the user typed.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_stream(self) -> bool:
        return isinstance(self.volume, LocalFiles) and self.volume.is_stream(self.path)

    def find(self) -> Entry | None:
        return self.volume.find(self.path)

    def child(self, name: str) -> "Place":
        if name in ("", ".", "..") or "/" in name:  # No listing may lead out of its folder.
            raise errors.StorageError(f"{name!r} is not a file's name")
        shown = name if self.shown == "." else posixpath.join(self.shown, name)
        return Place(self.volume, posixpath.join(self.path, name), shown)

    def holding(self, entry: Entry) -> "Item":
        return Item(self.volume, self.path, self.shown, entry)


@dataclass(frozen=True)
class Item(Place):
    """A file or folder that exists."""

    entry: Entry

    def children(self) -> Iterator["Item"]:
        return (self.child(entry.name).holding(entry) for entry in self.volume.children(self.path))

    def open(self) -> BinaryIO:
        if self.entry.is_folder:
            raise errors.IsAFolder
        if isinstance(self.volume, RemoteFiles):
            return self.volume.open(self.path, self.entry.version)
        return self.volume.open(self.path)

    def delete(self, *, recursive: bool = False) -> None:
        if isinstance(self.volume, RemoteFiles) and not self.entry.is_folder:
            self.volume.delete_files([self.path])
        else:
            self.volume.delete(self.path, recursive=recursive)

    @property
    def is_link(self) -> bool:
        return isinstance(self.volume, LocalFiles) and posixpath.islink(self.path)


class Shell:
    def __init__(self, name: str, conf: Conf) -> None:
        self.name = name
        self.conf = conf
        self.user = current_user()
        self.local = LocalFiles()
        self.exit_code = 0
        self._urls = Resolver(LocalFileSystem())
        self._remotes: dict[str, RemoteFiles] = {}  # By their roots.

    @cached_property
    def store(self) -> StoreClient:
        return open_store(self.conf, self.warn)

    @property
    def is_watched(self) -> bool:
        """Whether a person reads stderr, rather than a program that parses it."""
        return sys.stderr.isatty()

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    def place(self, typed: str, *, local: bool = False) -> Place:
        """What `typed` names, taken literally. With `local`, a bare path is this machine's."""
        start = _URI_START.match(typed)
        if is_url(typed) and not start:
            return self._remote_place(typed)
        prefix = start[0] if start else ""
        default_is_local = local or self.conf.get("fs.defaultFS", "").startswith("file:")
        found = locate(typed, self.user, bool(prefix) or not default_is_local, self._names())
        tidy = re.sub("/+", "/", typed.removeprefix(prefix) or "/")
        volume = self.local if found.is_local else self.store
        return Place(volume, found.path, prefix + posixpath.normpath(tidy))

    def _remote_place(self, typed: str) -> Place:
        url = locate(typed, self.user, has_store=False, urls=True).path
        root = split_root(url)[0]
        if root not in self._remotes:
            store = cast(ObjectStore, self._urls.of(url))
            self._remotes[root] = RemoteFiles(store, self.user, self.fail)
        return Place(self._remotes[root], url, _with_scheme_of(typed, url))

    def _names(self) -> Iterator[str]:
        """As a generator, it connects to the store only for a path that has a host."""
        yield from self.store.names

    def matches(self, typed: str) -> list[Item]:
        pattern = self.place(typed)
        return [_as_typed(pattern, entry) for entry in glob(pattern.volume, pattern.path)]

    def expand(self, patterns: Iterable[str]) -> list[Item]:
        """All that the globs match. One that matches nothing is a path that fails."""
        items = []
        for typed in patterns:
            with self.about(typed):
                if not (matches := self.matches(typed)):
                    raise PathNotFound
                items += matches
        return items

    def each(self, patterns: Iterable[str], act: Callable[[Item], None]) -> None:
        for typed in patterns:
            for item in self.expand([typed]):
                with self.about(item.shown):
                    act(item)

    def walk(self, top: Item) -> Iterator[Item]:
        """`top` and all below it, parents first. Links below it are not followed."""
        pending = [top]
        while pending:
            item = pending.pop()
            yield item
            if item.entry.is_folder and (item is top or not item.is_link):
                with self.about(item.shown):
                    pending += reversed(list(item.children()))

    @contextmanager
    def about(self, shown: str) -> Iterator[None]:
        """Take an error inside as that of one path, unless the whole store is out of reach."""
        try:
            yield
        except (Unavailable, Unauthorized):
            raise
        except HowdahError as error:
            self.fail(shown, error)

    def fail(self, shown: str, error: HowdahError) -> None:
        self.exit_code = 1
        self.warn(f"`{shown}': {_REASONS.get(type(error), error)}")

    def warn(self, text: str) -> None:
        sys.stdout.flush()
        print(f"{self.name}: {text}", file=sys.stderr)


def _with_scheme_of(typed: str, url: str) -> str:
    """A script that asks about s3a:// paths looks for those in the answer."""
    return scheme_of(typed) + url.removeprefix(scheme_of(url))


def _as_typed(pattern: Place, match: Entry) -> Item:
    """A glob's match, with the URI prefix or the relative form of its pattern."""
    if match.path == pattern.path:
        return pattern.holding(match)
    if isinstance(pattern.volume, RemoteFiles):
        shown = _with_scheme_of(pattern.shown, match.path)
    elif start := _URI_START.match(pattern.shown):
        shown = start[0] + match.path
    elif pattern.shown.startswith("/"):
        shown = match.path
    else:
        shown = posixpath.relpath(match.path, pattern.volume.absolute("."))
    return replace(pattern, path=match.path, shown=shown).holding(match)
