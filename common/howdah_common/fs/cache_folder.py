"""Where a user's caches lie: that of libraries, and that of finished work."""

import os
import stat
from pathlib import Path

from howdah_common.fs.urls import is_url


def default_cache_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "howdah")


def cache_location(named: str = "") -> str:
    """An absolute path, or an object store's URL."""
    named = (named or os.environ.get("HOWDAH_CACHE_DIR", "")).removeprefix("file://")
    if is_url(named):
        return named
    return os.path.abspath(os.path.expanduser(named) or default_cache_folder())


def make_private(folder: Path) -> None:
    """Several users may share the folder's parent, and none of them may supply another's files."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if stat.S_IMODE(own_status(folder).st_mode) & 0o077:
        folder.chmod(0o700)


def own_status(path: Path) -> os.stat_result:
    if (status := path.lstat()).st_uid != os.getuid():
        raise PermissionError(f"{path} belongs to another user")
    return status
