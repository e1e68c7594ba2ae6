"""A file system in memory, whose calls a simulation can cut off at any point."""

import io
import itertools
import posixpath

from howdah_common.errors import PathExists, PathNotFound
from howdah_common.fs.filesystem import FileStatus, FileSystem, ListedFile, is_within


def size_of(data):
    return len(data or ())


class MemoryFiles(FileSystem):
    scheme = "file"

    def __init__(self):
        self.files = {}  # Contents by path.
        self.folders = {}  # Versions by path.
        self.after_change = lambda: None  # May raise, as a lost reply or a crash would.
        self._versions = itertools.count()

    def below(self, folder):
        return {path: data for path, data in self.files.items() if is_within(path, folder)}

    def write(self, path, data):
        self._make(posixpath.dirname(path))
        self.files[path] = data

    def _make(self, folder):
        while folder != "/" and folder not in self.folders:
            self.folders[folder] = str(next(self._versions))
            folder = posixpath.dirname(folder)

    def status(self, path):
        if path not in self.files and path not in self.folders:
            raise PathNotFound(path)
        return FileStatus(path, path in self.folders, 0, self.folders.get(path, ""))

    def list_files(self, folder):
        files = self.below(folder).items()
        return [ListedFile(path[len(folder) + 1 :], size_of(data), 0) for path, data in files]

    def create(self, path):
        if path in self.files:
            raise PathExists(path)
        self.write(path, None)
        self.after_change()
        return io.BytesIO()

    def make_folders(self, path):
        self._make(path)
        self.after_change()

    def remove(self, folder):
        for table in (self.files, self.folders):
            for path in [path for path in table if is_within(path, folder)]:
                del table[path]

    def restore(self, snapshot, folder):
        """Put `folder` back as it was, as a checkpoint does."""
        self.remove(folder)
        for table, old in zip((self.files, self.folders), snapshot, strict=True):
            table.update({path: data for path, data in old.items() if is_within(path, folder)})

    def snapshot(self):
        return self.files.copy(), self.folders.copy()

    def delete(self, path):
        self.remove(path)
        self.after_change()

    def gather(self, folders, staged):
        for folder in folders:
            for path in self.below(folder):
                target = staged + path.removeprefix(folder)
                if path not in self.files:
                    raise PathNotFound(path)
                if target in self.files:
                    raise PathExists(target)
                self.write(target, self.files.pop(path))
                self.after_change()

    def publish(self, staged, output, overwrite):
        if self.folders.get(output) != staged.version:
            self.check_output(output, overwrite)
            swaps = {staged.path: output, output: staged.path}
            self.files = {_swapped(path, swaps): data for path, data in self.files.items()}
            self.folders = {_swapped(path, swaps): data for path, data in self.folders.items()}
        self.after_change()

    def _unused(self, *args):
        raise AssertionError("A commit reads no file, and lists no single folder.")

    children = locations = open = _unused


def _swapped(path, swaps):
    source = next((folder for folder in swaps if is_within(path, folder)), None)
    return swaps[source] + path.removeprefix(source) if source else path
