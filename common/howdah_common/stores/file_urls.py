"""This machine's files under `file:///` URLs, for a cluster whose plain paths are its store's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from howdah_common.fs.filesystem import BlockLocation, FileStatus, FileSystem, ListedFile
from howdah_common.fs.local import LocalFileSystem

PREFIX = "file://"


class FileUrls(FileSystem):
    scheme = "file"

    def __init__(self) -> None:
        self.local = LocalFileSystem()

    def status(self, path: str) -> FileStatus:
        return replace(self.local.status(_plain(path)), path=path)

    def children(self, folder: str) -> list[FileStatus]:
        children = self.local.children(_plain(folder))
        return [replace(child, path=PREFIX + child.path) for child in children]

    def list_files(self, folder: str) -> Iterator[ListedFile]:
        return self.local.list_files(_plain(folder))

    def links(self, folder: str) -> set[str]:
        return self.local.links(_plain(folder))

    def real_path(self, path: str) -> str:
        return PREFIX + self.local.real_path(_plain(path))

    def locations(self, paths: Sequence[str]) -> list[list[BlockLocation]]:
        return self.local.locations(paths)

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        return self.local.open(_plain(path), version)

    def create(self, path: str) -> BinaryIO:
        return self.local.create(_plain(path))

    def make_folders(self, path: str) -> None:
        self.local.make_folders(_plain(path))

    def delete(self, path: str) -> None:
        self.local.delete(_plain(path))

    def gather(self, folders: Sequence[str], staged: str) -> None:
        self.local.gather(list(map(_plain, folders)), _plain(staged))

    def publish(self, staged: FileStatus, output: str, overwrite: bool) -> None:
        self.local.publish(replace(staged, path=_plain(staged.path)), _plain(output), overwrite)

    def check_output(self, output: str, overwrite: bool) -> None:
        self.local.check_output(_plain(output), overwrite)


def _plain(url: str) -> str:
    return url.removeprefix(PREFIX) or "/"
