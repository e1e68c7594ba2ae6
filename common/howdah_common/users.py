"""Who is calling, and what their block-store paths mean."""

import getpass
import os
import posixpath
import re

# fsspec's users write howdah://data/x for /data/x, so there only a port marks a host.
STORE_PREFIX = re.compile(
    r"(?:web)?hdfs:(?://[^/]*|(?=/))|howdah:(?://(?:[^/]*:\d+(?=/|$))?|(?=/))"
)


def current_user() -> str:
    try:
        return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def home_folder(user: str) -> str:
    return f"/user/{user}"


def store_path(path: str, user: str) -> str:
    """The absolute form of `path`, `hdfs:///path` or `hdfs://host/path`. `..` stops at the root."""
    if prefix := STORE_PREFIX.match(path):
        path = "/" + path[prefix.end() :]
    return "/" + posixpath.normpath(posixpath.join(home_folder(user), path)).lstrip("/")
