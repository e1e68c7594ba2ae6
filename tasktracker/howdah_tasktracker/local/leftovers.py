"""Removes what attempts and embedded clusters leave.

A temporary folder can hold links to other paths. Whichever process removes it removes those too.
"""

import contextlib
import os
import shutil
from pathlib import Path

_PREFIX = "leftover-"


def note(temporary: Path, path: str | os.PathLike[str]) -> None:
    (temporary / f"{_PREFIX}{os.urandom(8).hex()}").symlink_to(os.path.abspath(path))


def remove(temporary: Path) -> None:
    for link in temporary.glob(f"{_PREFIX}*"):
        remove_paths([link.readlink()])
    remove_tree(temporary)


def remove_paths(paths: list[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_dir() and not path.is_symlink():
                remove_tree(path)
            else:
                path.unlink()


def remove_tree(folder: Path) -> None:
    """Remove all that can be, including folders that a job has made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        with contextlib.suppress(OSError):
            for parent, children, _ in os.walk(folder):
                for child in (Path(parent, name) for name in children):
                    if not child.is_symlink():
                        child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
