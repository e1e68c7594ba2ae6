"""Gives a cluster's paths a `FileSystem`."""

from howdah_common.conf.properties import Conf
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_common.http.access import Access


def mount(
    namenode: str | None,
    access: Access,
    user: str,
    conf: Conf | None = None,
    node: str | None = None,
) -> FileSystem:
    """The block store at `namenode`, or this machine's files for an embedded cluster.

    A caller on a cluster's `node` reads and writes that node's replicas first. It is a task,
    whose output, in all its replicas, would push the job's input and map output out of the cache.
    """
    if namenode is None:
        return LocalFileSystem()
    from howdah_blockstore.filesystem import StoreFileSystem  # An embedded run never loads it.
    from howdah_blockstore.settings import UNCACHED_WRITES

    if node:
        conf = {UNCACHED_WRITES: "true", **(conf or {})}
    return StoreFileSystem(namenode, access, user=user, conf=conf, node=node)
