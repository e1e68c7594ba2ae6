"""Finds the cluster that the user means."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from howdah_common.errors import Unreachable, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.http.access import Access, is_loopback

if TYPE_CHECKING:
    from howdah_jobtracker.client import JobClient
    from howdah_jobtracker.resources import ClusterInfo

CLUSTER_VARIABLE = "HOWDAH_CLUSTER"
TOKEN_VARIABLE = "HOWDAH_TOKEN"
TOKEN_FILE_VARIABLE = "HOWDAH_TOKEN_FILE"
CA_FILE_VARIABLE = "HOWDAH_CA_FILE"
RELAY_VARIABLE = "HOWDAH_RELAY"


@dataclass(frozen=True)
class Address:
    """How to reach a cluster."""

    url: str  # The JobTracker's URL.
    access: Access
    folder: Path | None = None  # It is set if the cluster was named by its folder.
    known_namenode: str | None = None

    @cached_property
    def info(self) -> "ClusterInfo":
        with self.asking() as client:
            return client.cluster()

    def dashboard_link(self) -> str:
        """A URL that signs one browser in. It holds a single-use ticket, and never the token."""
        with self.asking() as client:
            return client.dashboard_link()

    @contextmanager
    def asking(self) -> Iterator["JobClient"]:
        """Ask the JobTracker once, with no retries, so that a wrong address is told at once."""
        from howdah_jobtracker.client import JobClient  # `howdah fs` seldom needs it.

        try:
            with closing(JobClient(self.url, self.access)) as client:
                yield client
        except Unreachable as error:
            raise Unreachable(f"{error}. {self.advice}") from None

    @property
    def namenode(self) -> str:
        if namenode := self.known_namenode or self.info.namenode:
            return namenode
        raise UsageError(f"The cluster at {self.url} is embedded, and has no block store.")

    @property
    def advice(self) -> str:
        """The next step, when the cluster does not answer."""
        if self.folder:
            return f"Start it with `howdah cluster start --dir {self.folder}`."
        advice = f"Check that the cluster is running, and that {CLUSTER_VARIABLE} is its URL."
        if self.url.startswith("https:"):
            advice += f" {CA_FILE_VARIABLE} names the authority that signed its certificates."
        return advice


def find_cluster(
    cluster: str | os.PathLike[str] | None = None, token: str | None = None
) -> Address | None:
    """The cluster at a folder or URL, by default `HOWDAH_CLUSTER`'s. None if that is not set."""
    target = os.fspath(cluster or os.environ.get(CLUSTER_VARIABLE, ""))
    if not target:
        return None
    if target.startswith(("http://", "https://")):
        url = target.rstrip("/")
        return Address(url, _access_to(url, token.strip() if token else read_token()))
    from howdah.cluster_file import ClusterFile  # It loads pydantic, which help does without.

    folder = Path(target).expanduser().absolute()
    file = ClusterFile.read(folder)
    return Address(file.url, Access(file.token, file.ca_file), folder, file.webhdfs)


def read_token(file: Path | None = None) -> str | None:
    """Read the token from `file`, or the file `HOWDAH_TOKEN_FILE`, or else `HOWDAH_TOKEN`."""
    token = os.environ.get(TOKEN_VARIABLE, "")
    if path := file or os.environ.get(TOKEN_FILE_VARIABLE):
        with translating(path):
            token = Path(path).read_text("utf-8-sig", errors="replace")
    return token.strip() or None


def _access_to(url: str, token: str | None) -> Access:
    """A cluster on loopback whose other daemons are not is behind a published port or a tunnel."""
    relays = os.environ.get(RELAY_VARIABLE) or "auto"
    if relays not in ("auto", "always", "never"):
        raise UsageError(f"{RELAY_VARIABLE} is auto, always or never, and not {relays!r}.")
    try:
        host = urlsplit(url).hostname or ""
    except ValueError as error:
        raise UsageError(f"The cluster's address, {url}, is not a URL: {error}.") from None
    is_relayed = relays == "always" or (relays == "auto" and is_loopback(host))
    ca_file = os.environ.get(CA_FILE_VARIABLE) or None
    return Access(token, ca_file, url if is_relayed else None, relays == "always")


def require_cluster(
    cluster: str | os.PathLike[str] | None = None, token: str | None = None
) -> Address:
    if address := find_cluster(cluster, token):
        return address
    raise UsageError(
        f"No cluster is set. Start one with `howdah cluster start --dir D`, then set "
        f"{CLUSTER_VARIABLE} to D, or to a cluster's URL together with {TOKEN_VARIABLE}."
    )
