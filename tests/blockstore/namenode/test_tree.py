"""Random operations on the namespace's tables, which must stay whole and in step with memory."""

from contextlib import suppress
from random import Random

import pytest

from howdah_blockstore import client_protocol
from howdah_blockstore.namenode.blocks.core import BlockManager
from howdah_blockstore.namenode.namespace import leases, lookups, naming, trash
from howdah_blockstore.namenode.namespace.schema import MIGRATIONS, ROOT_ID
from howdah_blockstore.namenode.namespace.tree import BELOW, Tree
from howdah_blockstore.settings import NameNodeSettings
from howdah_common.database import open_database, transaction
from howdah_common.errors import HowdahError

SETTINGS = NameNodeSettings()


def operate(tree, random, begun):
    def path():
        return "/" + "/".join(random.choices(["a", "b", "_SUCCESS"], k=random.randint(0, 3)))

    def version(path):
        return inode.version if (inode := tree.find(path)) else ""

    one, other, flag = path(), path(), random.random() < 0.7
    mine = {"user": "u"}
    match random.randrange(14):
        case 0:
            naming.make_folders(tree, client_protocol.MakeFolders(paths=[one, other], **mine))
        case 1:
            naming.rename(tree, client_protocol.Rename(source=one, target=other, overwrite=flag))
        case 2:
            naming.delete(tree, client_protocol.Delete(path=one, recursive=flag))
        case 3:
            trash.move_to_trash(tree, client_protocol.Trash(path=one, recursive=flag, **mine), 1)
        case 4:
            trash.expire(tree, tree.now_ms - 20)
        case 5:
            naming.concat(tree, client_protocol.Concat(target=one, sources=[other]))
        case 6:
            naming.gather(tree, client_protocol.Gather(folders=[one, path()], staged=other, **mine))
        case 7:
            places = {"staged": one, "version": version(one), "output": other}
            naming.publish(tree, client_protocol.Publish(**places, overwrite=flag, **mine))
        case 8:
            naming.set_attributes(
                tree, client_protocol.SetAttributes(path=one, recursive=flag, replication=2)
            )
        case 9 | 10:
            mode = random.choice(["create", "overwrite", "append"])
            begin = client_protocol.Begin(paths=[one, other], mode=mode, **mine)
            leases.begin(tree, begin, SETTINGS, lapsed=[lease for lease, _ in begun[:1]])
            allocate = client_protocol.Allocate(
                lease=begin.request_id, sizes=[1, 2, 3], replication=None
            )
            *first, last = leases.allocate(tree, allocate).block_ids
            files = [
                client_protocol.WrittenFile(
                    path=p, block_ids=ids, version=version(p), keep_bytes=int(flag)
                )
                for p, ids in [(one, first), (other, [last])]
            ]
            begun.append((begin.request_id, files))
        case _ if begun:
            lease, files = begun.pop(random.randrange(len(begun)))
            layout = {"replication": None, "block_bytes": 4, "permission": 0}
            leases.commit(
                tree,
                client_protocol.Commit(lease=lease, files=files, stored=[], **layout),
                SETTINGS,
            )


def check(tree, core):
    assert set(tree.column(f"{BELOW} SELECT id FROM below", ROOT_ID)) == set(
        tree.column("SELECT id FROM inodes")
    )
    folders = "SELECT id FROM inodes WHERE is_folder"
    for stray in (
        f"inodes WHERE id != {ROOT_ID} AND parent NOT IN ({folders})",
        f"claims WHERE parent NOT IN ({folders}) OR lease NOT IN (SELECT id FROM leases)",
        "blocks WHERE file NOT IN (SELECT id FROM inodes WHERE NOT is_folder)",
        "blocks WHERE id IN (SELECT block FROM deletions)",
        "inodes WHERE size_bytes != (SELECT total(size_bytes) FROM blocks WHERE file = inodes.id)",
        "blocks AS b WHERE start != "
        "(SELECT total(size_bytes) FROM blocks WHERE file = b.file AND start < b.start)",
    ):
        assert not tree.column(f"SELECT 1 FROM {stray}"), stray
    saved = lookups.load(tree)
    in_memory = [
        (key, block.size_bytes, block.replication) for key, block in core.map.blocks.items()
    ]
    assert sorted(saved.blocks) == sorted(in_memory) and set(saved.leases) == core.leases.keys()


@pytest.mark.parametrize("seed", range(5))
def test_no_sequence_of_operations_breaks_the_namespace(seed):
    database, random, begun = open_database(":memory:", MIGRATIONS), Random(seed), []
    core = BlockManager(SETTINGS, lookups.load(Tree(database)), random, 0)
    for now_ms in range(1000):
        tree = Tree(database, now_ms)
        with suppress(HowdahError):
            with transaction(database, "namespace"):
                operate(tree, random, begun)
            for event in tree.events:
                core.handle(event, 0)
        check(tree, core)
    assert tree.column("SELECT 1 FROM deletions")
    database.close()
