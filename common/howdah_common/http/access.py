"""What a process needs in order to be let in by a cluster's daemons."""

import ipaddress
import re
import ssl
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlsplit

from howdah_common.errors import UsageError

RELAY_PREFIX = "/relay/"
_TOKEN = re.compile(r"[!-~]+")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None = field(repr=False)  # None: the cluster runs with --no-auth.
    ca_file: str | None = None  # None: https peers are checked against the system's authorities.
    relay: str | None = None  # The JobTracker's URL, if the block store is reached through it.
    relays_loopback: bool = False  # Whether the daemons' loopback is another machine's.

    def __post_init__(self) -> None:
        # The HTTP client's own refusal of a header would show the token.
        if self.token and not _TOKEN.fullmatch(self.token):
            raise UsageError("The token must be one word of ASCII letters, digits and punctuation.")

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def route(self, url: str) -> str:
        """The URL to call, for the NameNode or DataNode that advertises `url`."""
        address = urlsplit(url)
        if self.relay and (self.relays_loopback or not is_loopback(address.hostname or "")):
            return self.relay + RELAY_PREFIX + address.netloc
        return url

    def tls_context(self, url: str) -> ssl.SSLContext | None:
        return _tls_context(self.ca_file) if urlsplit(url).scheme == "https" else None


@cache
def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(f"Cannot use {ca_file} as a PEM authority: {error}.") from None
