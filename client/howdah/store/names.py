"""The names that a client knows for its cluster, beside those that the block store knows."""

from collections.abc import Iterator
from functools import partial

from howdah.address import Address, require_cluster
from howdah.conf_files import read_conf_files, site_files
from howdah_common.conf.properties import Conf
from howdah_common.conf.references import expand_variables
from howdah_common.fs.store_paths import names_in


def client_names(address: Address) -> Iterator[str]:
    yield address.url
    if address.folder:  # The cluster runs on this machine, whichever address it listens on.
        yield "localhost"
    yield from names_in(expand_variables(read_conf_files(site_files())))


def cluster_names(address: Address | None, conf: Conf) -> Iterator[str]:
    """Yield all names, for a caller with no `StoreClient`. None means `HOWDAH_CLUSTER`."""
    yield from names_in(conf)
    from howdah_blockstore.client.cluster_names import StoreNames  # Most runs never get this far.

    address = address or require_cluster()
    yield from StoreNames(address.namenode, address.access, {}, partial(client_names, address))
