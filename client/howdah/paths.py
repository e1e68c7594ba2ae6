"""What the paths that a user types mean: local files when embedded, else block-store paths.

A URL of any other file system stays a URL.
"""

import os
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from howdah_common.errors import UsageError
from howdah_common.fs.store_paths import SCHEME, STORE_PREFIX, is_this_machine, store_path
from howdah_common.fs.urls import is_url, normal_url, refuse_credentials, scheme_of

FILE_PREFIX = re.compile(r"file:(?://(?:(?!\.\.?/)(?P<host>[^/]+)(?=/))?|(?=/))")
_ONE_SLASH = re.compile(r"(s3[an]?|gc?s|abfss?|az):/(?!/)")

# A task that runs in this process changes its current folder, which relative paths start from.
current_folder_lock = threading.RLock()


@dataclass(frozen=True)
class Location:
    path: str  # It is absolute, or a URL.
    is_local: bool


def locate(
    typed: str | os.PathLike[str],
    user: str,
    has_store: bool,
    names: Iterable[str] = (),
    *,
    urls: bool = False,
) -> Location:
    """Resolve a typed path. `names` are the hosts that stand for the cluster in a URL.

    With a store, `logs` is the store's /user/USER/logs, and only `file:` paths are local. Other
    file systems' URLs are refused, unless the caller can use such `urls`.
    """
    text = os.fspath(typed)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is not a path.")
    refuse_credentials(text)
    if prefix := FILE_PREFIX.match(text):
        if prefix["host"] and not is_this_machine(prefix["host"]):
            raise UsageError(
                f"{text} names a file of the machine {prefix['host']}. For one of this machine, "
                "write file:///absolute/path or file://./relative/path."
            )
        return Location(_local_path(text[prefix.end() :]), is_local=True)
    if cut := _ONE_SLASH.match(text):
        raise UsageError(
            f"{text} lacks a slash: write {cut[1]}://BUCKET/PATH. Give a URL as a str, since "
            "pathlib removes that slash."
        )
    scheme = SCHEME.match(text)
    if is_url(text) and not STORE_PREFIX.match(text):
        if urls:
            return Location(normal_url(text), is_local=False)
        raise UsageError(
            f"This takes local files and the block store, not {scheme_of(text)}:// paths such as "
            f"{text}. Give one of those."
        )
    if has_store:
        return Location(store_path(text, user, names), is_local=False)
    if scheme:
        raise UsageError(
            f"{text} is a block-store path, but no cluster is set. Set HOWDAH_CLUSTER, or give a "
            "local path."
        )
    return Location(os.path.abspath(os.path.expanduser(text)), is_local=True)


def check_can_make(output: str) -> None:
    """Refuse a local output that cannot be made now, and not only once its job has run."""
    folder = os.path.dirname(output)
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        raise UsageError(
            f"The output {output} cannot be made: {folder} is not a folder that you can write to. "
            "Choose another path."
        )


def _local_path(after_scheme: str) -> str:
    """People write `file://$PWD/a b`, and `Path.as_uri` writes `a%20b`. What exists decides."""
    decoded = unquote(after_scheme, errors="surrogateescape")
    path = after_scheme
    while "%" in path and not os.path.lexists(path):
        path = os.path.dirname(path)
    is_literal = "%" in path or decoded == after_scheme
    return os.path.abspath(after_scheme if is_literal else decoded)
