import pytest

from howdah_common.database import open_database, transaction
from howdah_common.errors import DiskFull, StorageError

FIRST = ["CREATE TABLE notes (text)"]
SECOND = [*FIRST, "ALTER TABLE notes ADD COLUMN stars DEFAULT 0"]


def test_an_older_database_is_migrated_and_a_newer_one_refused(tmp_path):
    path = tmp_path / "notes.db"
    open_database(path, FIRST).execute("INSERT INTO notes VALUES ('a')")
    assert open_database(path, SECOND).execute("SELECT * FROM notes").fetchall() == [("a", 0)]
    with pytest.raises(StorageError, match="format version 2"):
        open_database(path, FIRST)


def test_a_damaged_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "notes.db"
    path.write_bytes(b"junk" * 1000)
    with pytest.raises(StorageError, match="damaged"):
        open_database(path, FIRST)
    assert path.read_bytes() == b"junk" * 1000


def test_a_full_disk_undoes_the_whole_transaction(tmp_path):
    database = open_database(tmp_path / "notes.db", FIRST)
    database.execute("PRAGMA max_page_count=4")
    with pytest.raises(DiskFull, match="notes"), transaction(database, "notes"):
        database.executemany("INSERT INTO notes VALUES (?)", [("a",), ("b" * 100_000,)])
    assert database.execute("SELECT * FROM notes").fetchall() == []
