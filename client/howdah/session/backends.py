"""Where a session's jobs run: on a lasting, embedded or borrowed cluster, or inline."""

import os
from typing import Protocol

from howdah.address import Address, find_cluster
from howdah.launch.borrowed.loan import Loan
from howdah.launch.embedded import take_cluster
from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError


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
    loan: Loan | None = None,
) -> Backend:
    """Call this early: an embedded cluster's fork server starts loading at once."""
    if loan:
        if cluster or local:
            other = "--local" if local else "a cluster"
            raise UsageError(f"Jobs cannot run both with {other} and on borrowed machines.")
        from howdah.launch.borrowed.cluster import BorrowedCluster

        return BorrowedCluster(loan, conf or {})
    address = find_cluster(cluster, token)
    if local:
        from howdah.launch.inline import InlineCluster  # It loads Arrow and NumPy.

        return InlineCluster(address, conf or {})
    if address:
        return LastingCluster(address)
    return take_cluster(conf or {})
