"""The folders that every node of a lasting cluster has, and in which it works in place."""

import os
from collections.abc import Iterable, Sequence

from howdah_common.errors import AccessDenied
from howdah_common.fs.filesystem import is_within
from howdah_common.stores.file_urls import PREFIX


def is_shared(path: str, folders: Sequence[str]) -> bool:
    """Whether a local path lies in one of `folders`, by its name and after its links."""
    return _is_named_within(path, folders) and _is_really_within(path, folders)


def can_hold_output(path: str, folders: Sequence[str]) -> bool:
    """A job works beside its output, so a shared folder itself cannot be one."""
    return is_shared(path, folders) and is_shared(os.path.dirname(path), folders)


def refuse_escape(folders: Sequence[str], url: str) -> None:
    """Raise if a link leads `url` out of the shared folders."""
    path = url.removeprefix(PREFIX)
    if path != url and _is_named_within(path, folders) and not _is_really_within(path, folders):
        raise AccessDenied(
            f"{url} is, or lies behind, a link that leads out of the cluster's shared folders. "
            "Remove the link, or have its target added to howdah.shared.folders."
        )


def _is_named_within(path: str, folders: Sequence[str]) -> bool:
    return _is_within_any(path, folders) or _is_within_any(path, map(os.path.realpath, folders))


def _is_really_within(path: str, folders: Sequence[str]) -> bool:
    return _is_within_any(os.path.realpath(path), map(os.path.realpath, folders))


def _is_within_any(path: str, folders: Iterable[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)
