"""The shim's `hdfs getconf`, with which scripts ask for a property or for the NameNode."""

import sys
from contextlib import closing
from urllib.parse import urlsplit

from howdah.address import find_cluster, require_cluster
from howdah.hadoop_cli.tool import WRONG_CALL, hadoop_command, open_store, print_warning
from howdah.session.known_properties import default_of
from howdah_common.conf.properties import NEW_NAMES, Conf
from howdah_common.errors import UsageError

HELP = "Usage: hdfs getconf -confKey KEY | -namenodes | -nnRpcAddresses"


@hadoop_command("getconf", HELP)
def main(conf: Conf, words: list[str]) -> int:
    match [word.lower() for word in words[:1]] + words[1:]:
        case ["-confkey", key]:
            if (value := _value(conf, NEW_NAMES.get(key, key))) is None:
                print(f"Configuration {key} is missing.", file=sys.stderr)
                return WRONG_CALL
            print(value)
        case ["-namenodes"]:
            print(urlsplit(require_cluster().namenode).hostname)
        case ["-nnrpcaddresses"]:
            print(urlsplit(require_cluster().namenode).netloc)
        case _:
            raise UsageError(HELP)
    return 0


def _value(conf: Conf, name: str) -> object:
    """As a command would see it: from the site files, or else the cluster, or else by default."""
    if name in conf:
        return conf[name]
    address = find_cluster()
    if name == "fs.defaultFS":
        return f"hdfs://{urlsplit(address.namenode).netloc}" if address else "file:///"
    if address and name in ("dfs.replication", "dfs.blocksize", "fs.trash.interval"):
        with closing(open_store(conf, print_warning)) as store:
            report = store.report()
        return {
            "dfs.replication": report.default_replication,
            "dfs.blocksize": report.block_bytes,
            "fs.trash.interval": f"{report.trash_minutes:g}",
        }[name]
    return default_of(name)
