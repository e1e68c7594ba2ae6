"""A package's side files, in an attempt's working folder.

An attempt gets its own copy of a small one. A node's attempts share a large one, so one that
changes it fails the job: the others would read what it wrote.
"""

import os
import shutil
from itertools import islice
from pathlib import Path

from howdah_common.errors import UsageError
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.package import FILES

MAX_COPIED_BYTES = 1 << 20
MAX_COPIED_FILES = 32
MAX_WATCHED_FILES = 1000  # The limit is for each side folder. Every attempt must stat them.


class SideFiles:
    def __init__(self, package_folder: Path) -> None:
        """Replace the current folder's links to small side files with copies. Watch the rest."""
        self._folder = package_folder / FILES
        self._shared: dict[str, tuple[int, int]] = {}
        with on_local_disk(Path.cwd()):
            for side_file in self._folder.iterdir() if self._folder.is_dir() else ():
                stamps, link = _stamps(side_file), Path(side_file.name)
                size_bytes = sum(size for size, _ in stamps.values())
                if len(stamps) > MAX_COPIED_FILES or size_bytes > MAX_COPIED_BYTES:
                    self._shared |= stamps
                elif link.is_symlink():
                    link.unlink()
                    if side_file.is_dir():
                        shutil.copytree(side_file, link, symlinks=True)
                    else:
                        shutil.copy2(side_file, link)

    def check_unchanged(self) -> None:
        for path, stamp in self._shared.items():
            if not os.path.lexists(path) or _stamp(path) != stamp:
                raise UsageError(
                    f"A task changed the side file {os.path.relpath(path, self._folder)}, which "
                    "is so large that tasks share it. Copy it to another name first, with "
                    "shutil.copy(), and change the copy."
                )


def _stamps(side_file: Path) -> dict[str, tuple[int, int]]:
    below = (
        os.path.join(parent, name)
        for parent, _, names in os.walk(side_file)
        if not parent.endswith("__pycache__")  # Python writes there as it imports.
        for name in names
    )
    paths = islice(below, MAX_WATCHED_FILES) if side_file.is_dir() else [str(side_file)]
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_size, status.st_mtime_ns
