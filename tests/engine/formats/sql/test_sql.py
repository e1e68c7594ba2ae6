import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from howdah_common.errors import FileChanged, HowdahError, Unavailable
from howdah_engine.formats import Sql
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.splits import read_split
from tests.engine.formats.helpers import FS, places_of, read, splits_of
from tests.needs import need
from tests.waiting import wait_until

PASSWORD = "s3cr/et"
TABLE = 'CREATE TABLE t (id integer, "Name" text, price real, day date, unset integer)'
ROWS = [
    (
        n,
        None if n % 7 == 0 else "aAé_"[n % 4] + str(n % 5),
        None if n % 9 == 0 else 1.1**n,
        f"2024-01-{n % 3 + 1:02}",
        None,
    )
    for n in range(60)
]


@pytest.fixture(scope="module")
def postgresql():
    """A real server, which listens on a socket in its own folder alone."""
    found = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))
    programs = Path(need(found, "PostgreSQL")).resolve().parent
    # PostgreSQL refuses to run as root, and pytest's own folder is closed to other users.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, "nobody")
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        setup = "-D data -U me -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([programs / "initdb", *setup.split()], check=True, **options)
        command = [programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder]
        with subprocess.Popen(command, **options) as server:
            try:
                status = [programs / "pg_isready", "-q", "-h", folder, "-U", "me"]
                wait_until(lambda: subprocess.run(status, check=False).returncode == 0)
                with psycopg.connect(
                    host=folder, user="me", password=PASSWORD, dbname="postgres"
                ) as db:
                    db.execute(TABLE)
                    db.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s, %s, %s)", ROWS)
                yield f"postgresql+psycopg://me:s3cr%2Fet@/postgres?host={folder}"
            finally:
                server.terminate()


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute(TABLE)
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", ROWS)
    return f"sqlite:///{tmp_path}/a.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("split_by", ["id", "Name", "price", "day", "unset"])
def test_every_row_is_read_once_whatever_it_is_split_by(url, split_by):
    whole = read("", Sql(url, "SELECT * FROM t ORDER BY id"))
    assert [(row["id"], row["Name"]) for row in whole] == [row[:2] for row in ROWS]
    format = Sql(url, "SELECT * FROM t", split_by=split_by)
    for size in (None, 900):
        assert sorted(read("", format, size), key=lambda row: row["id"]) == whole
    assert len(splits_of("", format, 900)) >= (1 if split_by == "unset" else 3)


def test_ranges_are_even_on_skewed_values(url):
    format = Sql(url, "SELECT price FROM t WHERE price > 0", split_by="price")
    ranges = [place.split(", ")[1] for place in places_of("", format, 1000)]
    assert max(map(ranges.count, ranges)) <= 11


@pytest.mark.parametrize("split_by", [None, "id"])
@pytest.mark.parametrize("ending", [";\n", " -- why :not"])
def test_a_query_is_run_as_it_is_written(url, split_by, ending):
    query = f"SELECT id, ' :a 5% ::b \\:c' AS text FROM t WHERE id % 40 = 1{ending}"
    expected = [{"id": n, "text": " :a 5% ::b \\:c"} for n in (1, 41)]
    assert read("", Sql(url, query, split_by), 1) == expected


def test_postgresql_splits_by_its_own_types(postgresql):
    for column in ("md5(id::text)::uuid", "id > 9", "id / 3.0", "'NaN'::float8", "id::text::bytea"):
        format = Sql(postgresql, f"SELECT id, {column} AS c FROM t", split_by="c")
        assert sorted(row["id"] for row in read("", format, 2000)) == list(range(60))


@pytest.mark.parametrize(
    ("query", "split_by", "words"),
    [
        ("SELECT * FROM absent", None, "absent"),
        ("SELECT id FROM t", "Absent", "Absent"),
        ("SELECT id, price AS id FROM t", None, "two columns 'id'"),
    ],
)
def test_a_wrong_query_is_named(url, query, split_by, words):
    with pytest.raises(BadInput, match=words):
        read("", Sql(url, query, split_by))


def test_a_lost_connection_is_worth_another_attempt(postgresql):
    with pytest.raises(Unavailable, match=r"The connection to .* failed"):
        read("", Sql(postgresql, "SELECT pg_terminate_backend(pg_backend_pid())"))


def test_a_relative_sqlite_path_is_from_where_the_job_was_made(sqlite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    present, absent = (Sql(f"sqlite:///{name}", "SELECT id FROM t") for name in ("a.db", "b.db"))
    (tmp_path / "task").mkdir()
    monkeypatch.chdir(tmp_path / "task")
    assert len(read("", present)) == 60
    with pytest.raises(BadInput, match=r"b\.db does not exist"):
        read("", absent)
    assert not list(tmp_path.rglob("b.db"))


def test_the_password_is_never_shown(postgresql):
    options = postgresql.partition("?")[2]
    for url in (postgresql, f"postgresql+psycopg://me@/postgres?{options}&password=s3cr%2Fet"):
        format = Sql(url, "SELECT id FROM t", split_by="id")
        assert "s3cr" not in f"{format!r} {splits_of('', format)} {places_of('', format)}"
    failing = [
        postgresql.replace("%2Fet", "-wrong"),
        postgresql.replace("%2Fet", "@et"),
        postgresql.replace("psycopg", "absent"),
        postgresql.replace("psycopg", "pg8000"),
        postgresql.replace("%2Fet@", ""),
        postgresql.replace("/postgres?", "/absent?"),
    ]
    for url in failing:
        with pytest.raises(HowdahError) as caught:
            read("", Sql(url, "SELECT 1"))
        assert "s3cr" not in "".join(traceback.format_exception(caught.value))


@pytest.fixture
def live(url):
    """Runs statements on a table `live` of 60 rows, as another program would."""

    def execute(*statements):
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            for statement in statements:
                connection.execute(sa.text(statement))

    execute("CREATE TABLE live AS SELECT id, id AS k, 'old' AS state FROM t")
    yield execute
    execute("DROP TABLE live")


def read_around(change, format, size=2000):
    """Make the change once the first map has read its rows."""
    rows = []
    for number, split in enumerate(splits_of("", format, size)):
        [(_, piece)] = read_split(split)
        rows += [r for batch in format.batches(FS, piece, 99, ReadStats()) for r in batch.records()]
        if not number:
            change()
    return rows


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE live SET k = 50 WHERE id = 1",
        "UPDATE live SET k = 1 WHERE id = 50",
        "UPDATE live SET k = 59 - k",
        "UPDATE live SET k = NULL WHERE id = 50",
        "UPDATE live SET k = 1000 WHERE id = 50",
        "UPDATE live SET state = 'new'",
        "DELETE FROM live WHERE id IN (1, 50)",
    ],
)
def test_maps_never_mix_two_versions(url, live, change):
    with pytest.raises(FileChanged, match=r"range \d of k changed while the job ran"):
        read_around(lambda: live(change), Sql(url, "SELECT * FROM live", split_by="k"))


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO live VALUES (60, 60, 'new'), (61, NULL, 'new')",
        "UPDATE live SET k = 2 WHERE id = 1",
        "UPDATE live SET state = 'new'",
        "UPDATE live SET k = k",
    ],
)
def test_a_change_that_no_map_sees_leaves_the_first_version(url, live, change):
    rows = read_around(lambda: live(change), Sql(url, "SELECT id, k FROM live", split_by="k"))
    assert rows == [{"id": n, "k": n} for n in range(60)]


def test_a_column_that_differs_in_every_run_is_no_change(url, live):
    rows = read("", Sql(url, "SELECT id, random() AS r FROM live", split_by="id"), 2000)
    assert [row["id"] for row in rows] == list(range(60))


def test_a_split_column_that_differs_in_every_run_is_refused(url):
    with pytest.raises(FileChanged, match=r"random\(\)"):
        read("", Sql(url, "SELECT a.id, random() AS r FROM t a, t b", split_by="r"), 20_000)


def test_a_largest_value_that_the_driver_rounds_is_still_read(postgresql):
    query = "SELECT id, (id - 57.9)::real AS c FROM t"
    assert len(read("", Sql(postgresql, query, split_by="c"), 2000)) == 60
