"""What a block-store path means, and whether a URL is this cluster's.

Names are only compared. No host is ever resolved or called, since it may be anyone's.
"""

import posixpath
import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import urlsplit

from howdah_common.errors import UsageError
from howdah_common.users import home_folder

ALIASES = "howdah.store.aliases"
SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
# fsspec's users write howdah://data/x for /data/x, so there only a port marks a host.
STORE_PREFIX = re.compile(
    r"(?:web)?hdfs:(?://([^/]*)|(?=/))|howdah:(?://([^/]*:\d+(?=/|$))?|(?=/))"
)
_HADOOP_PORTS = (None, 8020, 9000)  # Scripts for Hadoop name a NameNode's host with these.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def store_path(path: str, user: str, names: Iterable[str] = ()) -> str:
    """The absolute form of `path`, `hdfs:///path` or `hdfs://host/path`. `..` stops at the root.

    The host must be among the cluster's `names`, each a URL or a `host[:port]`. They are read only
    as far as is needed.
    """
    if host := host_of(path):
        check_host(host, names)
    if prefix := STORE_PREFIX.match(path):
        path = "/" + path[prefix.end() :]
    elif SCHEME.match(path):
        raise UsageError(f"{path} is not in the block store. Copy it there with `howdah fs -put`.")
    return "/" + posixpath.normpath(posixpath.join(home_folder(user), path)).lstrip("/")


def host_of(path: str) -> str | None:
    """The `host[:port]` of a block-store URL, if it has one."""
    prefix = STORE_PREFIX.match(path)
    return (prefix[1] or prefix[2]) if prefix else None


def check_host(host: str, names: Iterable[str]) -> None:
    if wanted := _split(host):
        for known in filter(None, map(_split, names)):
            if _is_same_machine(wanted[0], known[0]) and wanted[1] in (known[1], *_HADOOP_PORTS):
                return
    host = host.rpartition("@")[2]  # What comes before may be a password.
    raise UsageError(
        f"{host} is not a name of this cluster. To reach another cluster, set HOWDAH_CLUSTER to "
        f"it. If this one is meant, leave the host out, as in hdfs:///path, or add the name with "
        f"the setting {ALIASES}={host}, or make it the host of fs.defaultFS."
    )


def names_in(conf: Mapping[str, str]) -> Iterator[str]:
    """The names that settings give to the cluster."""
    yield conf.get("fs.defaultFS", "")
    yield from conf.get(ALIASES, "").replace(",", " ").split()


def is_this_machine(host: str) -> bool:
    return host.lower() in (*_LOOPBACK, socket.gethostname().lower())


def _is_same_machine(wanted: str, known: str) -> bool:
    return wanted == known or (wanted in _LOOPBACK and is_this_machine(known))


def _split(name: str) -> tuple[str, int | None] | None:
    try:
        parts = urlsplit(name if "://" in name else f"//{name}")
        is_plain = parts.hostname and not (parts.query or parts.fragment)
        return (str(parts.hostname).removesuffix("."), parts.port) if is_plain else None
    except ValueError:
        return None
