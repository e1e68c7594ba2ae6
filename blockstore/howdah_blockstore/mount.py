"""Gives a cluster's paths a `FileSystem`."""

import logging
from collections.abc import Callable
from functools import lru_cache

from howdah_common.conf.properties import Conf
from howdah_common.fs.local import LocalFileSystem
from howdah_common.http.access import Access
from howdah_common.stores.resolver import Resolver

log = logging.getLogger(__name__)


def mount(
    namenode: str | None,
    access: Access,
    user: str,
    conf: Conf | None = None,
    node: str | None = None,
    permit: Callable[[str], None] = lambda _: None,
) -> Resolver:
    """Plain paths lie in the block store at `namenode`, or else on this machine. URLs work too.

    Calls to the block store wait out a NameNode's restart, and log what they wait for.

    A caller on a cluster's `node` reads and writes that node's replicas first. It is a task,
    whose output, in all its replicas, would push the job's input and map output out of the cache.
    """
    if namenode is None:
        return Resolver(LocalFileSystem(), permit)
    from howdah_blockstore.client import StoreClient  # An embedded run never loads these.
    from howdah_blockstore.filesystem import StoreFileSystem
    from howdah_blockstore.settings import UNCACHED_WRITES, ClientSettings

    conf = ({UNCACHED_WRITES: "true"} if node else {}) | (conf or {})
    warn_once = lru_cache(1)(lambda cause: log.warning("Waiting for the block store. %s", cause))
    client = StoreClient(
        namenode,
        access,
        user=user,
        conf=conf,
        node=node,
        patience_s=ClientSettings.from_conf(conf).patience_s,
        on_wait=lambda error: warn_once(str(error)),
    )
    return Resolver(StoreFileSystem(client), permit)
