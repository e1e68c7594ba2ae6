"""Step one of a transfer: find what would fail, then choose the daemon for step two."""

import random
from collections.abc import Sequence
from urllib.parse import urlsplit

from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import DataNodeRef
from howdah_blockstore.errors import BlockMissing
from howdah_blockstore.webhdfs.namespace import blocks_in_range, existing_file
from howdah_blockstore.webhdfs.query import Query
from howdah_blockstore.webhdfs.transfers import CreateOptions, check_offset
from howdah_common.http.access import Access
from howdah_common.http.rpc import is_answering

PROBE_TIMEOUT_S = 1.0
MAX_PROBES = 3


def check_transfer(store: StoreClient, query: Query) -> Sequence[DataNodeRef]:
    """Return the DataNodes that hold the first bytes to be read, if any."""
    if query.op == "CREATE":
        CreateOptions.of(query)  # As in Hadoop, an existing file is told of only in step two.
        return []
    entry = existing_file(store, query.path)
    if query.op == "APPEND":
        return []
    check_offset(query, entry.size_bytes)
    blocks = blocks_in_range(store, query)
    if lost := next((block for block in blocks if not block.nodes and not block.damaged), None):
        raise BlockMissing(
            f"No live DataNode holds blk_{lost.id} of {query.path}. Start any DataNode that is "
            "down; `howdah fsck /` lists what is lost."
        )
    return blocks[0].nodes if blocks else []


def choose_datanode(
    store: StoreClient, access: Access, query: Query, holders: Sequence[DataNodeRef]
) -> str | None:
    """The URL of one that answers now: a client has no second choice if it has just died."""
    nodes = list(holders)
    if not nodes:
        nodes += (node for node in store.report().nodes if node.state == "live")
        random.shuffle(nodes)
    excluded = query.words("excludedatanodes")
    urls = [node.url for node in nodes if urlsplit(node.url).netloc not in excluded]
    return next((u for u in urls[:MAX_PROBES] if is_answering(u, access, PROBE_TIMEOUT_S)), None)
