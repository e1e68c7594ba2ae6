"""The block store as the `FileSystem` of tasks and the committer."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, cast

from howdah_blockstore.client import StoreClient
from howdah_blockstore.client.bulk import batches
from howdah_blockstore.client_protocol import Entry
from howdah_blockstore.errors import FileBusy, LeaseLost
from howdah_common.errors import FolderNotEmpty, NotAFolder, PathExists, PathNotFound, Unavailable
from howdah_common.fs.filesystem import BlockLocation, FileStatus, ListedFile
from howdah_common.fs.renaming import RenamingFileSystem


class StoreFileSystem(RenamingFileSystem):
    scheme = "hdfs"

    def __init__(self, client: StoreClient) -> None:
        self.client = client

    def close(self) -> None:
        self.client.close()

    def status(self, path: str) -> FileStatus:
        return _status(self.client.status(path))

    def find_all(self, paths: Sequence[str]) -> Iterator[FileStatus | None]:
        return (_status(entry) if entry else None for entry in self.client.find_all(paths))

    def children(self, folder: str) -> list[FileStatus]:
        return list(map(_status, self.client.children(folder)))

    def list_files(self, folder: str) -> Iterator[ListedFile]:
        return self.client.list_files(folder)

    def locations(self, paths: Sequence[str]) -> list[list[BlockLocation]]:
        return [
            [
                BlockLocation(block.offset, block.size_bytes, tuple(n.name for n in block.nodes))
                for block in file.blocks
            ]
            for batch in batches(paths)
            for file in self.client.locate(batch, wait=True)
        ]

    def expect(self, paths: Sequence[str]) -> None:
        self.client.expect(paths)

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        return self.client.open(path, version)

    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self.client.create(path))

    def make_folders(self, path: str) -> None:
        self.client.make_folders(path)

    def delete(self, path: str) -> None:
        with contextlib.suppress(PathNotFound, NotAFolder):
            self.client.delete(path, recursive=True)

    def gather(self, folders: Sequence[str], staged: str) -> None:
        self.client.gather(folders, staged)

    def publish(self, staged: FileStatus, output: str, overwrite: bool) -> None:
        self.client.publish(staged.path, staged.version, output, overwrite)

    def put(self, path: str, data: bytes, *, new: bool = False) -> None:
        try:
            self.client.write(path, data, overwrite=not new)
        except (FileBusy, LeaseLost) as error:  # A writer was killed, or this one was paused.
            raise (PathExists if new else Unavailable)(str(error)) from None

    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        for source, target in moves:
            self.client.rename(source, target, overwrite=True)

    def delete_if_empty(self, folder: str) -> None:
        with contextlib.suppress(PathNotFound, NotAFolder, FolderNotEmpty):
            if self.client.status(folder).is_folder:
                self.client.delete(folder)


def _status(entry: Entry) -> FileStatus:
    return FileStatus(entry.path, entry.is_folder, entry.size_bytes, entry.version)
