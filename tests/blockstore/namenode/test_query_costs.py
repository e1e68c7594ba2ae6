"""An operation costs what it touches, however large the namespace is."""

from contextlib import closing

import pytest

from howdah_blockstore import client_protocol
from howdah_blockstore.namenode.namespace import leases, lookups, naming, trash
from howdah_blockstore.namenode.namespace.schema import MIGRATIONS
from howdah_blockstore.namenode.namespace.tree import Tree
from howdah_blockstore.settings import NameNodeSettings
from howdah_common.database import open_database

SETTINGS = NameNodeSettings()


def write(tree, paths):
    begin = client_protocol.Begin(paths=paths, mode="overwrite", user="ada")
    leases.begin(tree, begin, SETTINGS, ())
    lease = {"lease": begin.request_id, "replication": 3}
    block_ids = leases.allocate(
        tree, client_protocol.Allocate(sizes=[1] * len(paths), **lease)
    ).block_ids
    files = [{"path": path, "block_ids": [i]} for path, i in zip(paths, block_ids, strict=True)]
    commit = client_protocol.Commit(files=files, stored=[], block_bytes=1, permission=0, **lease)
    leases.commit(tree, commit, SETTINGS)


OPERATIONS = {
    "status": lambda t: lookups.status(t, client_protocol.OfPath(path="/big/0-5"), 3),
    "locate": lambda t: lookups.locate(t, client_protocol.Locate(paths=["/big/0-5"]), 3),
    "list": lambda t: lookups.list_folder(t, client_protocol.ListFolder(path="/small"), 3),
    "page": lambda t: lookups.list_folder(
        t, client_protocol.ListFolder(path="/big", after="0-5", limit=10), 3
    ),
    "summarize": lambda t: lookups.summarize(t, client_protocol.OfPath(path="/small"), 3),
    "overwrite": lambda t: write(t, ["/big/0-5"]),
    "rename": lambda t: naming.rename(
        t, client_protocol.Rename(source="/big", target="/small/big")
    ),
    "delete": lambda t: naming.delete(t, client_protocol.Delete(path="/small", recursive=True)),
    "setrep": lambda t: naming.set_attributes(
        t, client_protocol.SetAttributes(path="/small", recursive=True, replication=1)
    ),
    "trash": lambda t: trash.move_to_trash(
        t, client_protocol.Trash(path="/big", recursive=True, user="ada"), 1
    ),
}


@pytest.fixture(scope="module")
def trees():
    """Of a hundred files, and of thirty times as many."""
    with (
        closing(open_database(":memory:", MIGRATIONS)) as few,
        closing(open_database(":memory:", MIGRATIONS)) as many,
    ):
        for database, batches in ((few, 1), (many, 30)):
            write(Tree(database), ["/small/a", "/small/b"])
            for batch in range(batches):
                for _ in range(2):  # The second time fills the table of deletions.
                    write(Tree(database), [f"/big/{batch}-{number}" for number in range(100)])
        yield Tree(few), Tree(many)


def count_steps(tree, operation):
    """Of SQLite's virtual machine, in which a search is one step and a scan takes many."""
    steps = []
    tree.run("BEGIN")
    tree.database.set_progress_handler(lambda: steps.append(None), 1)
    operation(tree)
    tree.database.set_progress_handler(None, 1)
    tree.run("ROLLBACK")
    return len(steps)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_takes_no_more_steps_in_a_larger_namespace(trees, name):
    few, many = (count_steps(tree, OPERATIONS[name]) for tree in trees)
    assert 0 < many <= few + 20
