"""What a task reads as it runs is noted, and checked again."""

import os
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commandline import write_files
from tests.engine.fingerprint.forks import first_split, pack, reads_of_map, recheck

JOB = """
import glob, multiprocessing, os, random, sqlite3, subprocess, sys, tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import pyarrow.parquet as pq
from howdah import Job, task
D = {folder!r}
def mapper(line):
    {body}
job = Job(mapper)
"""


def rewrite(data):
    """At the same size and modification time."""
    before = (data / "a").stat()
    (data / "a").write_text("N = 2")
    os.utime(data / "a", ns=(before.st_atime_ns, before.st_mtime_ns))


def add_file(data):
    (data / "new").touch()


def insert(data):
    with closing(sqlite3.connect(data / "db")) as database, database:
        database.execute("create table if not exists t (a)")
        database.execute("insert into t values (1)")


def add_part(data):
    (data / "table").mkdir(exist_ok=True)
    pq.write_table(pa.table({"a": [1]}), data / "table" / str(len(os.listdir(data / "table"))))


def relink(data):
    (data / "latest").unlink()
    (data / "latest").symlink_to(data)


def edit_library(data):
    (data / "editable.py").write_text("N = 1")


# What the mapper does, a change after that, and the reason that is then given.
CASES = {
    "a file": ("open(D + '/a').read()", rewrite, "the file D/a"),
    "in a thread": ("ThreadPoolExecutor().submit(Path(D, 'a').read_text).result()", rewrite, "D/a"),
    "at import": ("import own", rewrite, "the file D/a"),
    "in a module named like howdah's": ("import howdah_own; howdah_own.read()", rewrite, "D/a"),
    "by its own link": ("os.symlink(D + '/a', line), open(line)", rewrite, "the file D/a"),
    "a size": ("os.path.getsize(D + '/a')", rewrite, "the file D/a"),
    "a missing file": ("Path(D, 'new').exists()", add_file, "the file D/new"),
    "a failed open": ("try: open(D + '/new')\n    except OSError: pass", add_file, "D/new"),
    "a listing": ("os.listdir(D)", add_file, "the folder D"),
    "a glob": ("glob.glob(D + '/*')", add_file, "the folder D"),
    "a database": ("sqlite3.connect(D + '/db')", insert, "the database D/db"),
    "its URI": ("sqlite3.connect(f'file:{D}/db?mode=ro', uri=True)", insert, "database D/db"),
    "a table": ("pq.read_table(D + '/table')", add_part, "the folder D/table"),
    "a program's argument": ("subprocess.run(['cat', D + '/a'])", rewrite, "the file D/a"),
    "a shell's file": ("os.system(f'wc < {D}/a')", rewrite, "the file D/a"),
    "a shell's variable": ("os.system('echo $MODE')", {"variables": {"MODE": "x"}}, "MODE"),
    "a link": ("Path(D, 'latest').resolve()", relink, "the file D/latest"),
    "a file that was not made": (
        "try: open(D + '/a', 'x')\n    except OSError: open(D + '/a')",
        rewrite,
        "the file D/a",
    ),
    "an editable library": ("sys.path.append(D); import editable", edit_library, "editable.py"),
    "a variable": ("os.getenv('MODE')", {"variables": {"MODE": "x"}}, "the variable MODE"),
    "all variables": ("dict(os.environ)", {"variables": {"MODE": "x"}}, "environment variables"),
    "its number": ("task.conf['mapreduce.task.partition']", {"index": 1}, "numbers"),
    "its id": ("task.attempt_id", {"index": 1}, "numbers"),
    "a setting": ("task.conf.get('dfs.x')", {"conf": {"dfs.x": "1"}}, "the setting dfs.x"),
    "seeded draws": ("random.random()  # seed", {"index": 1}, "numbers"),
    "unseeded draws": ("random.random()", {"index": 1}, ""),
    "another variable": ("os.getenv('OTHER')", {"variables": {"MODE": "x"}}, ""),
    "another file": ("open(D + '/a').read(), os.path.isdir(D)", add_file, ""),
    "a log": ("open(D + '/a', 'a').write('x')", rewrite, ""),
    "its own files": (
        "with tempfile.TemporaryDirectory() as d: open(d + '/x', 'w'), open(d + '/x')\n"
        "    Path(__file__).resolve().parent.exists(), os.listdir()",
        add_file,
        "",
    ),
}


def record(fork, folder, body):
    data = folder / "data"
    write_files(data, {"a": "N = 1", "editable.py": "N = 0"})
    insert(data), add_part(data), (data / "latest").symlink_to("table")
    job = JOB.format(folder=str(data), body=body)
    read = f"open('{data}/a').read()"
    modules = {"own.py": read, "howdah_own.py": f"def read(): {read}"}
    write_files(folder / "job", {"job.py": job, **modules})
    unpacked = fork.call(pack, folder / "job")
    return data, unpacked, fork.call(reads_of_map, unpacked, fork.call(first_split, unpacked))


@pytest.mark.parametrize("name", CASES)
def test_a_read_holds_until_its_subject_changes(forks, tmp_path, name):
    body, change, reason = CASES[name]
    data, unpacked, reads = record(forks[0], tmp_path, body)
    assert forks[0].call(recheck, unpacked, reads, {}) == ""
    fields = dict(change) if isinstance(change, dict) else change(data) or {}
    variables = fields.pop("variables", None)
    found = forks[0].call(recheck, unpacked, reads, fields, variables=variables)
    assert reason in found.replace(str(data), "D") and bool(found) == bool(reason)


def test_a_task_that_reads_nothing_depends_on_nothing(forks, tmp_path):
    assert record(forks[0], tmp_path, "yield line, 1")[2] == {}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_what_other_processes_read_is_unknown(forks, tmp_path, method):
    body = f"p = multiprocessing.get_context({method!r}).Process(target=int); p.start(); p.join()"
    assert record(forks[0], tmp_path, body)[2] is None
