"""The names by which a URL may call a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from urllib.parse import urlsplit

from howdah_blockstore import client_protocol
from howdah_common.conf.properties import Conf, normalize
from howdah_common.fs.store_paths import names_in
from howdah_common.http.access import Access, is_loopback
from howdah_common.http.rpc import Client
from howdah_common.messages import Nothing

PATIENCE_S = 10.0


class StoreNames:
    """The caller's names come first. The NameNode is asked for its own only if those fall short."""

    def __init__(
        self, namenode: str, access: Access, conf: Conf, more: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self._namenode = namenode
        self._access = access
        self._conf = conf
        self._more = more

    def __iter__(self) -> Iterator[str]:
        yield from names_in(normalize(self._conf))
        yield from self._more()
        yield from filter(self._holds_here, [self._namenode])
        yield from filter(self._holds_here, self._namenodes_own)

    def _holds_here(self, name: str) -> bool:
        """The loopback address of a cluster that is reached through a relay is not this one's."""
        is_loopback_url = "://" in name and is_loopback(urlsplit(name).hostname or "")
        return not (is_loopback_url and self._access.relays_loopback)

    @cached_property
    def _namenodes_own(self) -> list[str]:
        url = self._access.route(self._namenode)
        with closing(Client(url, self._access, "NameNode", PATIENCE_S)) as namenode:
            return namenode.call(client_protocol.NAMES, Nothing()).names
