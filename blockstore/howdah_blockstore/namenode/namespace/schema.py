"""The namespace's database. Names are UTF-8 in blobs, which sort as Python's strings do."""

import sqlite3

from howdah_blockstore.client_protocol import Mark

DATABASE_NAME = "namespace.db"
ROOT_ID = 1
RETIRED = 2  # `datanodes.leaving` is 0, 1, or this for a leaving node that is no longer awaited.

MIGRATIONS = [
    f"""
    CREATE TABLE store (cluster_id TEXT NOT NULL, safe_mode_by_hand INTEGER NOT NULL);
    INSERT INTO store VALUES ('cluster-' || lower(hex(randomblob(8))), 0);

    -- For each start of a NameNode that changed anything, the number of its last change.
    CREATE TABLE history (start INTEGER PRIMARY KEY, last_change INTEGER NOT NULL);
    INSERT INTO history VALUES (random(), 0);

    CREATE TABLE inodes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        parent INTEGER NOT NULL,
        name BLOB NOT NULL,
        is_folder INTEGER NOT NULL,
        owner TEXT NOT NULL,
        grp TEXT NOT NULL,
        permission INTEGER NOT NULL,
        modified_ms INTEGER NOT NULL,
        accessed_ms INTEGER NOT NULL,
        replication INTEGER NOT NULL,  -- 0: the default, which follows the number of nodes.
        block_bytes INTEGER NOT NULL,
        size_bytes INTEGER NOT NULL,
        lineage INTEGER NOT NULL,  -- Random. It stays while the file's bytes are only added to.
        UNIQUE (parent, name)
    );
    INSERT INTO inodes VALUES (
        {ROOT_ID}, 0, x'', 1, 'howdah', 'supergroup', {0o755},
        strftime('%s') * 1000, strftime('%s') * 1000, 0, 0, 0, 0
    );

    CREATE TABLE blocks (
        file INTEGER, start INTEGER, id INTEGER NOT NULL, size_bytes INTEGER NOT NULL,
        PRIMARY KEY (file, start)
    ) WITHOUT ROWID;

    CREATE TABLE leases (id TEXT PRIMARY KEY, mode TEXT NOT NULL, user TEXT NOT NULL);
    CREATE TABLE claims (
        parent INTEGER, name BLOB, lease TEXT NOT NULL, path BLOB NOT NULL,
        PRIMARY KEY (parent, name)
    ) WITHOUT ROWID;
    CREATE INDEX claims_by_lease ON claims (lease);
    CREATE TABLE pending (id INTEGER PRIMARY KEY, lease TEXT NOT NULL, size_bytes INTEGER NOT NULL);
    CREATE INDEX pending_by_lease ON pending (lease);

    -- The only grounds on which the last replica of a block is ever deleted.
    CREATE TABLE deletions (number INTEGER PRIMARY KEY, block INTEGER NOT NULL UNIQUE);

    CREATE TABLE outcomes (
        number INTEGER PRIMARY KEY, request_id TEXT NOT NULL UNIQUE,
        failed INTEGER NOT NULL, reply BLOB NOT NULL
    );
    CREATE TABLE datanodes (id TEXT PRIMARY KEY, ref BLOB NOT NULL, leaving INTEGER NOT NULL)
    """
]


def latest_mark(database: sqlite3.Connection) -> Mark:
    start, change = database.execute("SELECT start, max(last_change) FROM history").fetchone()
    return start, change
