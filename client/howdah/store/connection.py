"""Connects a user to a cluster's block store.

A store that is down from the start is told of at once, with the next step. Once it has answered,
calls wait for it through a restart, and say why they wait.
"""

from collections.abc import Callable
from functools import partial

from howdah.address import Address
from howdah.store.names import client_names
from howdah_blockstore.client import StoreClient
from howdah_blockstore.errors import SafeModeByHand
from howdah_common.conf.properties import Conf
from howdah_common.errors import Unavailable, Unreachable

PATIENCE_S = 60.0


def connect_store(address: Address, conf: Conf, notify: Callable[[str], None]) -> StoreClient:
    has_answered = False
    told: set[str] = set()

    def on_wait(error: Unavailable) -> None:
        if isinstance(error, Unreachable) and not has_answered:
            raise Unreachable(f"{error}. {address.advice}")
        if isinstance(error, SafeModeByHand):
            raise error
        if error.code not in told:
            told.add(error.code)
            notify(f"{str(error).rstrip('.')}. Waiting for up to {PATIENCE_S:.0f} s.")

    client = StoreClient(
        address.namenode,
        address.access,
        conf=conf,
        patience_s=PATIENCE_S,
        on_wait=on_wait,
        more_names=partial(client_names, address),
    )
    try:
        client.status("/")
    except BaseException:
        client.close()
        raise
    has_answered = True
    return client
