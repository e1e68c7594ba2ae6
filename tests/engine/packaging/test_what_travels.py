"""What stays with the client, what is refused, and what a task leaves behind."""

import io
import os
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import howdah
from howdah import Job
from howdah_engine.job import Definition
from howdah_engine.packaging.build import package_job
from howdah_engine.protocol.package import PackageManifest
from tests.commandline import output_lines


@pytest.fixture(autouse=True)
def one_line(write):
    write({"in.txt": "cat\n"})


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_generator_that_no_file_makes_is_refused_by_name(make):
    dice = make()
    with pytest.raises(howdah.HowdahError, match=r"\.dice` is a .*__init__"):
        howdah.testing.run(Job(lambda _: (dice.random(), None)), [1])


def test_a_generator_inside_a_librarys_object_gets_a_stream_in_each_task(embedded, tmp_path):
    from argparse import Namespace

    model = Namespace(state=np.random.RandomState(1))
    job = Job(lambda _: (model.state.rand(), None))
    drawn = embedded.run(job, [tmp_path / "in.txt"] * 3, embedded.temp())
    assert len(set(drawn)) == 3


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("global dice; dice = random.Random(2)", "`dice` is a Random"),
        ("dice.seed(2)", "`dice` is a Random"),
        ("config.DB = sqlite3.connect('other.db')", "`DB` is a Connection"),
    ],
)
def test_what_a_driver_set_up_is_never_replaced_in_silence(run, write, change, name):
    source = f"""
        import random, sqlite3, config
        from howdah import Job

        dice = random.Random(1)

        def main(cluster, args):
            {change}
            cluster.run(Job(lambda _: (dice.random(), config.DB.total_changes)), "in.txt", "out")
    """
    write({"job.py": source, "config.py": "import sqlite3\nDB = sqlite3.connect(':memory:')"})
    assert name in run("job.py", code=1 if "config" in change else 2).stderr


def test_a_connection_that_the_job_file_gives_a_module_is_made_in_each_task(run, write, tmp_path):
    source = """
        import sqlite3, config
        from howdah import Job

        config.DB = sqlite3.connect(":memory:")
        job = Job(lambda line: config.DB.execute("SELECT upper(?), 1", [line]).fetchone())
    """
    write({"job.py": source, "config.py": "DB = None"})
    run("job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["CAT\t1"]


def test_a_file_that_seeds_may_read_what_only_the_client_has(run, write, tmp_path):
    source = """
        import random
        from howdah import Job

        random.seed(1)
        WORD = random.choice(open("in.txt").read().split())
        job = Job(lambda line: (WORD, None))
    """
    write({"job.py": source})
    assert "FileNotFoundError" in run("job.py", "in.txt", "out").stderr
    assert output_lines(tmp_path / "out") == ["cat"]


def test_no_secret_variable_enters_a_package(monkeypatch):
    secrets = {
        "AWS_PROFILE": "hunter2",
        "AZURE_CLIENT_ID": "hunter2",
        "DATABASE": "postgresql://ada:hunter2@db",
        "DB_PASSWORD": "hunter2-hunter2-hunter2",
        "HOWDAH_RELAY": "hunter2",
        "NOTE": "it is hunter2-hunter2-hunter2",
    }
    for name, value in {**secrets, "AWS_REGION": "eu-west-1"}.items():
        monkeypatch.setenv(name, value)
    variables, package = os.environ, io.BytesIO()
    package_job(Definition(Job(lambda _: variables.get("HOME"))), None, 0, package)
    with zipfile.ZipFile(package) as members:
        manifest = PackageManifest.model_validate_json(members.read("manifest.json"))
    assert manifest.secret_variables == list(secrets)
    assert manifest.variables["AWS_REGION"] == "eu-west-1"
    assert not [value for value in manifest.variables.values() if "hunter2" in (value or "")]
    assert os.environ["PATH"].encode() not in package.getvalue()


def test_a_task_that_changes_a_shared_side_file_fails_the_job(run, write):
    source = """
        from howdah import Job
        job = Job(lambda line: (open("big", "a").write(line), None), files=["big"])
    """
    write({"job.py": source, "big": bytes(2 << 20)})
    assert "changed the side file big" in run("job.py", "in.txt", "out", code=1).stderr


@pytest.mark.parametrize("pool", ["ThreadPool", "get_context('fork').Pool"])
def test_a_write_from_a_worker_is_refused_and_not_lost(run, write, pool):
    source = f"""
        from multiprocessing import get_context
        from multiprocessing.pool import ThreadPool
        from howdah import Job, Text, task

        def work(line):
            task.write("more", line, task.attempt_id)

        job = Job(lambda line: {pool}(1).apply(work, [line]), outputs={{"more": Text()}})
    """
    write({"job.py": source})
    assert "only in the" in run("job.py", "in.txt", "out", code=1).stderr


def test_a_plain_jobs_tasks_do_not_import_pandas(run, write, tmp_path):
    source = """
        import sys, pandas, tools.used
        from howdah import Job, Parquet

        def reducer(key, values):
            return "pandas" in sys.modules, any(values)

        job = Job(lambda row: (1, "pandas" in sys.modules), reducer, input_format=Parquet())
    """
    write({"job.py": source, "tools/used.py": "", "tools/unused.py": "UNIT = 'ns'"})
    pq.write_table(pa.table({"n": [1]}), tmp_path / "in.parquet")
    run("job.py", "in.parquet", "out")
    assert output_lines(tmp_path / "out") == ["False\tFalse"]


def test_a_unit_test_leaves_imports_as_they_were(write, tmp_path, monkeypatch):
    jobs = "def mapper(line):\n from zoo import config\n return line, config.LIMIT"
    write({"zoo/__init__.py": "", "zoo/config.py": "LIMIT = 1", "zoo/jobs.py": jobs})
    monkeypatch.syspath_prepend(tmp_path)
    howdah.testing.run(Job(), [1])  # Libraries add hooks of their own as they load.
    from zoo import config, jobs

    config.LIMIT = 2
    before = list(sys.meta_path), list(sys.path), jobs.mapper
    try:
        assert howdah.testing.run(Job(jobs.mapper), ["a"]) == [("a", 2)]
        assert (sys.meta_path, sys.path, jobs.mapper) == before
        assert sys.modules["zoo.config"] is config
    finally:
        for name in ("zoo", "zoo.config", "zoo.jobs"):
            del sys.modules[name]


def test_objects_that_the_driver_left_alone_stay_the_tasks_own(run, write, tmp_path):
    helper = """
        import collections, functools, logging, sys, threading

        class Registry:
            members = {"stop": frozenset("abcdef"), "key": lambda word: word}

        @functools.singledispatch
        def size(item):
            return 0

        OUT, LOG, LOCAL = sys.stdout, logging.getLogger("a"), threading.local()
        MISSING, COUNTS, MEMBERS = object(), collections.defaultdict(lambda: 0), Registry.members
        __made = dict(globals())

        def replaced():
            return [name for name, value in __made.items() if globals()[name] is not value]
    """
    source = "import helper, howdah\njob = howdah.Job(lambda line: (str(helper.replaced()), None))"
    write({"job.py": source, "helper.py": helper})
    run("job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["[]"]


def test_objects_of_a_packages_unused_modules_stay_with_the_client(run, write, tmp_path):
    box = "class Box:\n    def __init__(self, text):\n        self.text = text\nBOX = Box('')\n"
    job = """
        import howdah, app.unused
        from app import used
        from app.used import read

        def main(cluster, args):
            used.BOX.text, app.unused.BOX.text = "needed", "private" * 2
            job = howdah.Job(lambda line: (read(), None))
            cluster.run(job, "in", "out")
            cluster.run(howdah.Job(lambda line: read() / 0), "in", "failed")
    """
    used = box + "def read():\n    return BOX.text\n"
    write({"app/__init__.py": "", "app/used.py": used, "app/unused.py": box, "job.py": job})
    write({"in": "x\n"})
    report = run("job.py", code=1).stderr
    assert output_lines(tmp_path / "out") == ["needed"]
    package = Path(re.search(r"howdah replay (\S+)", report)[1]).read_bytes()
    assert b"privateprivate" not in package


def test_cached_functions_of_a_scripts_own_module_travel(write, tmp_path):
    helpers = """
        import functools

        @functools.cache
        def shout(word):
            return word.upper()

        def repeater():
            return functools.cache(lambda word: 2 * word)
    """
    script = """
        import howdah
        from helpers import repeater, shout

        twice = repeater()
        with howdah.connect() as cluster:
            for function in (shout, twice):
                job = howdah.Job(lambda line: (function(line), None))
                print(*cluster.run(job, howdah.Records(["cat"]), cluster.temp()))
    """
    write({"helpers.py": helpers, "script.py": script})
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed == "('CAT', None)\n('catcat', None)\n"
