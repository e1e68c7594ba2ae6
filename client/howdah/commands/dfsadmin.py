"""`howdah dfsadmin`: reports on the block store, and takes its operator's decisions."""

import sys
import time
from collections.abc import Callable
from functools import cache
from urllib.parse import urlsplit

from howdah.hadoop_cli.tool import WRONG_CALL, hadoop_command, open_store, print_warning
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import NodeReport
from howdah_common.conf.properties import Conf
from howdah_common.errors import Conflict, UsageError
from howdah_common.sizes import format_size

POLL_S = 0.2
EXCLUDE_PROPERTY = "dfs.hosts.exclude"

HELP = f"""\
Usage: howdah dfsadmin [-D name=value] COMMAND

  -report [-live] [-dead] [-decommissioning]
        Print space, blocks, warnings and DataNodes.
  -safemode get | enter | leave | wait
        In safe mode the store takes no change. One that is entered by hand ends only by hand.
  -saveNamespace
        Have the SecondaryNameNode save a checkpoint now.
  -decommission NODE... [-wait]
        Copy the nodes' blocks elsewhere. -wait returns when they are safe to remove.
        A NODE is a name or a host:port, as -report prints them.
  -recommission NODE...
        Put nodes back into service.
  -refreshNodes
        Decommission the nodes in the file that {EXCLUDE_PROPERTY} names, and recommission the rest.
  -discardUnknownBlocks [-force]
        After a start on an older namespace: accept it as the true one, and delete for good the
        blocks that it does not know. Without -force, only say how many there are.

  howdah dfsadmin -decommission node3 -wait"""

_DECOMMISSION_STATUS = {
    "decommissioning": "Decommission in progress",
    "decommissioned": "Decommissioned",
}


@hadoop_command("dfsadmin", HELP)
def main(conf: Conf, words: list[str]) -> int:
    if not words:
        print(HELP, file=sys.stderr)
        return WRONG_CALL
    action = _parse(conf, words)
    with open_store(conf, print_warning) as store:
        action(store)
    return 0


def _parse(conf: Conf, words: list[str]) -> Callable[[StoreClient], None]:
    nodes = [word for word in words[1:] if word != "-wait"]
    are_nodes = nodes and not any(node.startswith("-") for node in nodes)
    match words:
        case ["-report", *kinds] if set(kinds) <= {"-live", "-dead", "-decommissioning"}:
            return lambda store: _report(store, kinds)
        case ["-safemode", "get" | "enter" | "leave" | "wait" as verb]:
            return lambda store: _safe_mode(store, verb)
        case ["-saveNamespace"]:
            return lambda store: print(f"Save namespace successful: {store.checkpoint()}")
        case ["-decommission", *_] if are_nodes:
            return lambda store: _decommission(store, nodes, wait="-wait" in words)
        case ["-recommission", *_] if are_nodes:
            return lambda store: _recommission(store, nodes)
        case ["-refreshNodes"]:
            return lambda store: _refresh_nodes(store, conf)
        case ["-discardUnknownBlocks"] | ["-discardUnknownBlocks", "-force"]:
            return lambda store: _discard_unknown(store, force="-force" in words)
    raise UsageError(f"Unknown command or wrong arguments: {' '.join(words)}")


def _bytes_text(size_bytes: int) -> str:
    return f"{size_bytes} ({format_size(size_bytes)})"


def _print_space(capacity_bytes: int, used_bytes: int, free_bytes: int) -> None:
    present_bytes = used_bytes + free_bytes
    print(f"Configured Capacity: {_bytes_text(capacity_bytes)}")
    print(f"Present Capacity: {_bytes_text(present_bytes)}")
    print(f"DFS Remaining: {_bytes_text(free_bytes)}")
    print(f"DFS Used: {_bytes_text(used_bytes)}")
    print(f"DFS Used%: {used_bytes / (present_bytes or 1):.2%}")


def _report(store: StoreClient, kinds: list[str]) -> None:
    report = store.report()
    if report.safe_mode:
        print(f"Safe mode is ON\n{report.safe_mode}")
    for warning in dict.fromkeys(report.warnings + report.refused):
        print(f"WARNING: {warning}")
    _print_space(report.capacity_bytes, report.used_bytes, report.free_bytes)
    print(f"Blocks: {report.blocks}")
    print(f"Under replicated blocks: {report.under_replicated_blocks}")
    print(f"Corrupt replicas: {report.damaged_replicas}")
    print(f"Missing blocks: {report.missing_blocks}")
    print(f"Unknown blocks: {report.unknown_blocks}")
    print(f"Pending deletion blocks: {report.pending_deletions}")
    print(f"Cluster ID: {report.cluster_id}")
    for risk in report.risks:
        print(f"At risk: {risk}")
    print("\n" + "-" * 49)
    sections = {
        "live": [node for node in report.nodes if node.state != "dead"],
        "dead": [node for node in report.nodes if node.state == "dead"],
        "decommissioning": [node for node in report.nodes if node.state == "decommissioning"],
    }
    for kind, nodes in sections.items():
        if nodes and (not kinds or f"-{kind}" in kinds):
            print(f"{kind.capitalize()} datanodes ({len(nodes)}):\n")
            for node in nodes:
                _print_node(node)


def _print_node(node: NodeReport) -> None:
    print(f"Name: {urlsplit(node.url).netloc} ({node.name})")
    print(f"Hostname: {node.name}")
    print(f"Rack: {node.rack}")
    print(f"Decommission Status : {_DECOMMISSION_STATUS.get(node.state, 'Normal')}")
    if node.state == "decommissioning":
        print(f"Blocks still to copy: {node.blocks_to_move}")
    _print_space(node.capacity_bytes, node.used_bytes, node.free_bytes)
    print(f"Num of Blocks: {node.blocks}")
    silence = "none since the NameNode started" if node.silent_s is None else None
    print(f"Last contact: {silence or f'{node.silent_s:.0f} s ago'}\n")


def _safe_mode(store: StoreClient, verb: str) -> None:
    if verb in ("enter", "leave"):
        store.set_safe_mode(verb == "enter")
    reason = store.report().safe_mode
    if reason and verb != "enter":
        print_warning(reason)
    while reason and verb == "wait":
        time.sleep(POLL_S)
        reason = store.report().safe_mode
    print(f"Safe mode is {'ON' if reason else 'OFF'}")


def _decommission(store: StoreClient, nodes: list[str], wait: bool) -> None:
    for node in nodes:
        store.decommission(node)
        print(f"Decommissioning {node}", flush=True)
    if not wait:
        print("Keep it running until `howdah dfsadmin -report` shows it as Decommissioned.")
        return
    warn_once = cache(print_warning)
    while True:
        report = store.report()
        leaving = [node for node in report.nodes if _names_of(node) & set(nodes)]
        if not (busy := [node for node in leaving if node.state != "decommissioned"]):
            break
        if dead := [node.name for node in busy if node.state == "dead"]:
            raise Conflict(f"{', '.join(dead)} went down. Start it, or check `howdah fsck /`.")
        news = [
            f"Waiting until the blocks of {node.name} have their replicas elsewhere."
            for node in busy
        ]
        for line in filter(None, [*news, report.safe_mode, *report.warnings]):
            warn_once(line)
        time.sleep(POLL_S)
    for left in leaving:
        print(f"{left.name} is decommissioned, and safe to remove")


def _recommission(store: StoreClient, nodes: list[str]) -> None:
    for node in nodes:
        store.recommission(node)
        print(f"{node} is in service")


def _names_of(node: NodeReport) -> set[str]:
    return {node.name, node.id, node.url, urlsplit(node.url).netloc}


def _refresh_nodes(store: StoreClient, conf: Conf) -> None:
    if not (path := conf.get(EXCLUDE_PROPERTY)):
        raise UsageError(
            f"-refreshNodes needs -D {EXCLUDE_PROPERTY}=FILE, or that property in a site file. "
            "-decommission NODE needs no file"
        )
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            excluded = {word for line in file for word in line.partition("#")[0].split()}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}") from None
    nodes = [(n, _names_of(n) | {urlsplit(n.url).hostname or ""}) for n in store.report().nodes]
    for unknown in sorted(excluded.difference(*(names for _, names in nodes))):
        print_warning(f"{path} lists {unknown}, which is no DataNode of this cluster.")
    for node, names in nodes:
        (store.decommission if names & excluded else store.recommission)(node.id)
    print("Refresh nodes successful")


def _discard_unknown(store: StoreClient, force: bool) -> None:
    report = store.report()
    if not report.unknown_blocks and not report.deletions_held:
        print("There are no unknown blocks")
    elif force:
        print(f"Discarding {store.discard_unknown_blocks()} unknown blocks")
    else:
        raise Conflict(
            f"DataNodes hold {report.unknown_blocks} blocks that this namespace does not know. If "
            "the NameNode has a newer folder, start it on that one, and their files come back. To "
            "delete them for good, add -force."
        )
