"""The commands that set attributes: -setrep, -chmod, -chown and -chgrp."""

import re
import stat
import time
from collections.abc import Callable
from functools import reduce
from operator import or_

from howdah.fsshell.command import Flags, command, whole_number
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Shell
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import MAX_REPLICATION, Entry
from howdah_common.errors import UsageError

REPLICATION_POLL_S = 0.2

_CLAUSE = re.compile(r"([ugoa]*)([-+=])([rwxXt]*)")
_WHO = {"u": 0o700, "g": 0o070, "o": 0o1007, "a": 0o1777}
_WHAT = {"r": 0o444, "w": 0o222, "x": 0o111, "X": 0o111, "t": stat.S_ISVTX}


@command("setrep", "[-R] [-w] REPLICAS PATH...", example="-w 2 logs")
def setrep(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Set the replication of files, and of all files below directories. -w waits until the replicas
    are there.
    """
    replication = whole_number(words[0], "The replication", 1, MAX_REPLICATION)
    changed: list[Item] = []

    def change(top: Item) -> None:
        if not isinstance(top.volume, StoreClient):
            kind = "Local files" if top.volume is shell.local else "Objects"
            raise UsageError(f"{kind} have no replicas")
        top.volume.set_attributes(top.path, recursive=True, replication=replication)
        for item in shell.walk(top):
            if not item.entry.is_folder:
                print(f"Replication {replication} set: {item.shown}")
                changed.append(item)

    shell.each(words[1:], change)
    for item in changed if "w" in flags else ():
        with shell.about(item.shown):
            print(f"Waiting for {item.shown} ...", end="", flush=True)
            _await_replicas(shell.store, item.path, replication)
            print(" done")


def _await_replicas(store: StoreClient, path: str, replication: int) -> None:
    while counts := {block.replicas for block in store.locate([path])[0].blocks} - {replication}:
        nodes = sum(node.state == "live" for node in store.report().nodes)
        if min(counts) < replication and nodes < replication:
            raise UsageError(f"{replication} replicas need as many DataNodes, and {nodes} are live")
        if 0 in counts:
            raise UsageError("A block has no good replica to copy. Run `howdah fsck`")
        time.sleep(REPLICATION_POLL_S)


def _mode_changer(mode: str) -> Callable[[Entry], int]:
    """Parse `mode` into a function that gives an entry's new permission.

    Clauses apply in turn: `u+x,go-w` takes 0o666 to 0o766, and then to 0o744.
    """
    if re.fullmatch("[01]?[0-7]{3}", mode):
        return lambda _: int(mode, 8)
    clauses = [clause.groups() for text in mode.split(",") if (clause := _CLAUSE.fullmatch(text))]
    if len(clauses) != mode.count(",") + 1:
        raise UsageError(f"mode '{mode}' is neither octal, as 750, nor symbolic, as u+x,go-w")

    def changed(entry: Entry) -> int:
        permission = entry.permission
        for who, operator, what in clauses:
            if not entry.is_folder and not permission & 0o111:
                what = what.replace("X", "")
            mask = reduce(or_, (_WHO[letter] for letter in who or "a"))
            bits = mask & reduce(or_, (_WHAT[letter] for letter in what), 0)
            permission &= ~(mask if operator == "=" else bits)
            permission |= 0 if operator == "-" else bits
        return permission

    return changed


def _each_below(shell: Shell, flags: Flags, paths: list[str], act: Callable[[Item], None]) -> None:
    def change(top: Item) -> None:
        for item in shell.walk(top) if "R" in flags else [top]:
            if item is top or not item.is_link:
                with shell.about(item.shown):
                    act(item)

    shell.each(paths, change)


@command("chmod", "[-R] MODE PATH...", example="-R go-w,u+X logs")
def chmod(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Set modes, octal or symbolic, with -R for all below. The store keeps modes and owners, but
    does not enforce them.
    """
    changed = _mode_changer(words[0])

    def change(item: Item) -> None:
        permission = changed(item.entry)
        if permission != item.entry.permission or isinstance(item.volume, RemoteFiles):
            item.volume.set_attributes(item.path, permission=permission)

    _each_below(shell, flags, words[1:], change)


@command("chown", "[-R] OWNER[:GROUP] PATH...", example="ada:staff logs")
def chown(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Set owners and groups."""
    names = re.fullmatch(r"([^\s:]+)?(?::([^\s:]+)?)?", words[0])
    if not names:
        raise UsageError(f"'{words[0]}' does not match [OWNER][:[GROUP]]")
    owner, group = names.groups()

    def change(item: Item) -> None:
        item.volume.set_attributes(item.path, owner=owner, group=group)

    _each_below(shell, flags, words[1:], change)


@command("chgrp", "[-R] GROUP PATH...", example="staff logs")
def chgrp(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Set groups."""
    chown(shell, flags, [f":{words[0]}", *words[1:]])
