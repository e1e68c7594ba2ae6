"""A temporary folder that also names other paths to remove with it, whoever is left to do that."""

import os
import shutil
from pathlib import Path

_PREFIX = "leftover-"


def note(temporary: Path, path: str | os.PathLike[str]) -> None:
    (temporary / f"{_PREFIX}{os.urandom(8).hex()}").symlink_to(os.path.abspath(path))


def remove(temporary: Path) -> None:
    for link in temporary.glob(f"{_PREFIX}*"):
        path = link.readlink()
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        elif os.path.lexists(path):
            path.unlink()
    shutil.rmtree(temporary, ignore_errors=True)
