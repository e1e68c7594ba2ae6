"""The names that a client knows for its cluster, beside those that the block store knows."""

from collections.abc import Iterator
from functools import partial

from howdah.address import Address, require_cluster
from howdah.hadoop_cli.generic_options import GenericOptions, parse_generic_options
from howdah.paths import locate
from howdah_common.conf.properties import Conf
from howdah_common.conf.references import expand_variables
from howdah_common.fs.store_paths import names_in
from howdah_common.users import current_user


def client_names(address: Address) -> Iterator[str]:
    yield address.url
    if address.folder:  # The cluster runs on this machine, whichever address it listens on.
        yield "localhost"
    yield from names_in(expand_variables(parse_generic_options([]).conf))  # The site files'.


def cluster_names(address: Address | None, conf: Conf) -> Iterator[str]:
    """All names, for a caller with no `StoreClient`. None stands for `HOWDAH_CLUSTER`'s."""
    yield from names_in(conf)
    from howdah_blockstore.client.cluster_names import StoreNames  # Most runs never get this far.

    address = address or require_cluster()
    yield from StoreNames(address.namenode, address.access, {}, partial(client_names, address))


def check_file_system(options: GenericOptions) -> None:
    """Refuse a command that `-fs` or `-D fs.defaultFS` aims at another file system."""
    conf = expand_variables(options.conf)
    by_property = conf["fs.defaultFS"] if "fs.defaultFS" in options.given else ""
    if uri := options.file_system or by_property:
        uri = uri.removeprefix("howdah://") or "/"
        uri = uri if ":/" in uri else f"hdfs://{uri}"  # Hadoop takes a bare host:port too.
        locate(uri, current_user(), True, cluster_names(None, conf))
