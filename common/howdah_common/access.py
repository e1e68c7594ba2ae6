"""What a process needs in order to be let in by a cluster's daemons."""

import ssl
from dataclasses import dataclass, field
from functools import cache


@dataclass(frozen=True)
class Access:
    token: str | None = field(repr=False)  # None: the cluster runs with --no-auth.
    ca_file: str | None = None  # None: https peers are checked against the system's authorities.

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def tls_context(self, url: str) -> ssl.SSLContext:
        return _tls_context(self.ca_file, url.startswith("https:"))


@cache
def _tls_context(ca_file: str | None, needed: bool) -> ssl.SSLContext:
    if needed:
        return ssl.create_default_context(cafile=ca_file)
    # Loading the authorities takes 100 ms. This context trusts nobody; plain HTTP ignores it.
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
