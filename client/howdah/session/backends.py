"""Where a session's jobs run: on a lasting cluster, an embedded one, or inline for a debugger."""

import os
from typing import Protocol

from howdah.address import Address, find_cluster
from howdah.launch.embedded import take_cluster
from howdah_common.conf.properties import Conf


class Backend(Protocol):
    """A cluster that a session starts when it first needs it, and stops when it closes."""

    def start(self) -> Address: ...

    def delete_on_exit(self, path: str) -> None:
        """Remove a local path when this process ends, even if it is killed."""

    def stop(self) -> None: ...


class LastingCluster:
    """A cluster that was there before the session, and stays."""

    def __init__(self, address: Address) -> None:
        self._address = address

    def start(self) -> Address:
        return self._address

    def delete_on_exit(self, path: str) -> None:
        """Remove nothing: this cluster's jobs outlive their client, so their files must too."""

    def stop(self) -> None:
        """Leave the cluster running."""


def choose_backend(
    cluster: str | os.PathLike[str] | None = None,
    token: str | None = None,
    conf: Conf | None = None,
    local: bool = False,
) -> Backend:
    """Call this early: an embedded cluster's fork server starts loading at once."""
    address = find_cluster(cluster, token)
    if local:
        from howdah.launch.inline import InlineCluster  # It loads Arrow and NumPy.

        return InlineCluster(address, conf or {})
    if address:
        return LastingCluster(address)
    return take_cluster(conf or {})
