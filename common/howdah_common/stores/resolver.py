"""Gives each path its file system: the cluster's own for a plain path, and else the URL's."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import BinaryIO

from howdah_common.errors import UsageError
from howdah_common.fs.filesystem import BlockLocation, FileStatus, FileSystem, ListedFile, Span
from howdah_common.fs.urls import split_root

EXTRAS = {"s3": "s3", "gs": "gcs", "abfs": "azure", "abfss": "azure"}


class Resolver(FileSystem):
    """Passes each call to its path's file system. `scheme` is that of plain paths.

    `permit` sees every URL before it is used, and may refuse it by raising.
    """

    def __init__(self, own: FileSystem, permit: Callable[[str], None] = lambda _: None) -> None:
        self.own, self.scheme, self._permit = own, own.scheme, permit
        self._by_root: dict[str, FileSystem] = {}
        self._connecting = threading.Lock()

    def of(self, path: str) -> FileSystem:
        if path.startswith("/") or not (root := split_root(path)[0]):
            return self.own
        self._permit(path)
        if root.startswith("s3://"):  # One client serves all buckets.
            root = "s3://"
        with self._connecting:
            if root not in self._by_root:
                self._by_root[root] = _connect(root)
            return self._by_root[root]

    def close(self) -> None:
        for fs in (self.own, *self._by_root.values()):
            fs.close()

    def status(self, path: str) -> FileStatus:
        return self.of(path).status(path)

    def find(self, path: str) -> FileStatus | None:
        return self.of(path).find(path)

    def find_all(self, paths: Sequence[str]) -> Iterator[FileStatus | None]:
        for fs, group in groupby(paths, self.of):
            yield from fs.find_all(list(group))

    def children(self, folder: str) -> list[FileStatus]:
        return self.of(folder).children(folder)

    def list_files(self, folder: str) -> Iterator[ListedFile]:
        return self.of(folder).list_files(folder)

    def walk(
        self, folder: str, keep: Callable[[FileStatus], bool] = lambda _: True
    ) -> Iterator[FileStatus]:
        return self.of(folder).walk(folder, keep)

    def links(self, folder: str) -> set[str]:
        return self.of(folder).links(folder)

    def real_path(self, path: str) -> str:
        return self.of(path).real_path(path)

    def locations(self, paths: Sequence[str]) -> list[list[BlockLocation]]:
        groups = groupby(paths, self.of)
        return [blocks for fs, group in groups for blocks in fs.locations(list(group))]

    def expect(self, paths: Sequence[str]) -> None:
        for fs, group in groupby(filter(None, paths), self.of):
            fs.expect(list(group))

    def read_ahead(self, spans: Sequence[Span], memory_bytes: int = 0) -> None:
        for fs, group in groupby(spans, lambda span: self.of(span.path)):
            fs.read_ahead(list(group), memory_bytes)

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        return self.of(path).open(path, version)

    def create(self, path: str) -> BinaryIO:
        return self.of(path).create(path)

    def make_folders(self, path: str) -> None:
        self.of(path).make_folders(path)

    def delete(self, path: str) -> None:
        self.of(path).delete(path)

    def gather(self, folders: Sequence[str], staged: str) -> None:
        self.of(staged).gather(folders, staged)

    def publish(self, staged: FileStatus, output: str, overwrite: bool) -> None:
        self.of(output).publish(staged, output, overwrite)

    def check_output(self, output: str, overwrite: bool) -> None:
        self.of(output).check_output(output, overwrite)


def _connect(root: str) -> FileSystem:
    """A job on plain paths loads none of these."""
    scheme = root.partition("://")[0]
    try:
        if root == "file://":
            from howdah_common.stores.file_urls import FileUrls

            return FileUrls()
        if root == "s3://":
            from howdah_common.stores.s3 import S3

            return S3()
        from howdah_common.stores.through_fsspec import FsspecStore

        return FsspecStore(root)
    except ImportError as error:
        extra = EXTRAS.get(scheme)
        advice = f"Run: pip install 'howdah[{extra}]'" if extra else str(error)
        raise UsageError(
            f"{scheme}:// paths need a library that this machine lacks. {advice}"
        ) from None
