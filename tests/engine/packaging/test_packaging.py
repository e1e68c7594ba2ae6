import io
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from howdah_common.errors import LimitExceeded, UsageError
from howdah_engine.packaging.modules import files_below, imports_in_file, own_modules
from howdah_engine.protocol import archives
from tests.commandline import environment, output_lines


@pytest.fixture(autouse=True)
def one_line(write):
    write({"in.txt": "cat\n"})


def test_only_the_modules_that_a_job_imports_travel(write, tmp_path):
    write(
        {
            "job.py": "import top, json\ndef f():\n from pack.inner import x\n import space.a\n",
            "top.py": "import deep\n",
            "deep.py": "",
            "pack/__init__.py": "",
            "pack/inner.py": "",
            "pack/table.txt": "",
            "space/a.py": "",
            "space/big.csv": "",
            "unused.py": "",
        }
    )
    assert sorted(own_modules(tmp_path, imports_in_file(tmp_path / "job.py"))) == [
        "deep.py",
        "pack/__init__.py",
        "pack/inner.py",
        "pack/table.txt",
        "space/a.py",
        "top.py",
    ]


def test_a_job_runs_with_modules_that_it_imports_inside_functions(run, write, tmp_path):
    source = """
        import upper
        from howdah import Job

        def mapper(line):
            from late import twice
            return upper.shout(line), twice(line)

        job = Job(mapper)
    """
    write(
        {
            "src/csv.py": source,
            "src/upper.py": "def shout(text): return text.upper()\n",
            "src/late.py": "def twice(text): return text * 2\n",
        }
    )
    run("src/csv.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["CAT\tcatcat"]


@pytest.mark.parametrize("name", ["app", "inside.zip", "around.zip"])
def test_a_folder_or_zip_travels_whole_with_its_dependencies(run, write, tmp_path, name):
    source = """
        import importlib
        from pathlib import Path
        from howdah import Job

        def mapper(line):
            data = Path(__file__).with_name("data.txt")
            assert "app" not in data.parts, "the client's own folder is not there on a cluster"
            return importlib.import_module("vendored").NAME, data.read_text()

        job = Job(mapper)
    """
    write(
        {"app/__main__.py": source, "app/vendored/__init__.py": "NAME = 'v'", "app/data.txt": "d"}
    )
    shutil.make_archive(tmp_path / "inside", "zip", tmp_path / "app")
    shutil.make_archive(tmp_path / "around", "zip", tmp_path, "app")
    run(name, "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["v\td"]


def test_side_files_and_archives_lie_in_the_working_folder(run, write, tmp_path):
    source = """
        from pathlib import Path
        from howdah import Job

        def mapper(line):
            return None, [Path(p).read_text() for p in ("a.txt", "other", "dir/c", "unpacked/c")]

        job = Job(mapper, files=["a.txt"])
    """
    write({"src/job.py": source, "src/a.txt": "A", "b.txt": "B", "dir/c": "C"})
    shutil.make_archive(tmp_path / "c", "gztar", tmp_path / "dir")
    side_files = ["--file", "b.txt#other", "--file", "dir", "--archive", "c.tar.gz#unpacked"]
    run("src/job.py", "in.txt", "out", *side_files)
    assert output_lines(tmp_path / "out") == ["A\tB\tC\tC"]


def test_globals_classes_and_caches_travel_as_they_were(run, write, tmp_path):
    source = """
        import dataclasses, functools, os
        from howdah import Job

        CLIENT = os.getpid()

        @dataclasses.dataclass
        class Point:
            x: int

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        def mapper(line):
            return CLIENT != os.getpid(), Point(fibonacci(60))

        job = Job(mapper, lambda key, points: (key, [type(p) is Point and p.x for p in points]))
    """
    write({"job.py": source})
    run("job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["True\t1548008755920"]


def test_a_global_that_cannot_travel_is_made_again_in_each_task(run, write, tmp_path):
    source = """
        import sqlite3
        from howdah import Job

        database = sqlite3.connect(":memory:")

        def mapper(line):
            return line, database.execute("SELECT upper(?)", [line]).fetchone()

        job = Job(mapper)
    """
    write({"job.py": source})
    run("job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["cat\tCAT"]


def test_a_script_ships_its_functions_classes_and_modules(write, tmp_path):
    script = """
        import collections, howdah

        Word = collections.namedtuple("Word", "text")

        def mapper(line):
            import helper
            return 1, Word(helper.mark(line))

        with howdah.connect() as cluster:
            words = cluster.run(howdah.Job(mapper), "in.txt", cluster.temp())
            texts = cluster.run(howdah.Job(lambda pair: (pair[1].text, None)), words, "out")
            print(list(words), list(texts))
    """
    write({"src/script.py": script, "src/helper.py": "def mark(text): return text + '!'\n"})
    done = python("src/script.py", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("[(1, Word(text='cat!'))] ['cat!']\n", "")


def zip_of(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, "x" * 100)
    return data.getvalue()


def tar_with_a_link_to(target):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, target
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("link/escaped"))
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.zip", zip_of("../escaped")),
        ("a.zip", zip_of("a", "a/b")),
        ("a.zip", b"not a zip"),
        ("a.tar", tar_with_a_link_to("..")),
        ("a.tgz", b"\x1f\x8b cut"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_is_damaged_or_leads_outside_is_refused(write, tmp_path, name, data):
    write({name: data})
    with pytest.raises(UsageError, match=name):
        archives.unpack_archive(tmp_path / name, tmp_path / "unpacked", name)
    assert not (tmp_path / "escaped").exists()


def test_an_archive_that_expands_too_far_is_refused_before_it_is_unpacked(
    write, tmp_path, monkeypatch
):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 150)
    write({"a.zip": zip_of("a", "b")})
    with pytest.raises(LimitExceeded):
        archives.unpack_archive(tmp_path / "a.zip", tmp_path / "unpacked", "a.zip")
    assert not list((tmp_path / "unpacked").iterdir())


def test_values_of_slotted_nested_and_local_classes_come_back(run, write):
    source = """
        import dataclasses
        from howdah import Job

        @dataclasses.dataclass(frozen=True, slots=True)
        class Slotted:
            x: tuple[int, ...] | None

        class Outer:
            @dataclasses.dataclass
            class Inner:
                x: int

        Inner = Outer.Inner

        def main(cluster, args):
            @dataclasses.dataclass
            class Local:
                x: int

            def mapper(line):
                return [(line, kind(1)) for kind in (Slotted, Inner, Local)]

            pairs = cluster.run(Job(mapper, reducers=1), "in.txt", cluster.temp())
            assert list(pairs) == mapper("cat"), list(pairs)
    """
    write({"job.py": source})
    run("job.py")


@pytest.mark.parametrize("lock", ["contextlib.nullcontext()", "threading.Lock()"])
def test_data_that_a_driver_sets_in_its_own_modules_reaches_the_tasks(run, write, lock):
    config = """
        import dataclasses, pathlib, random

        @dataclasses.dataclass
        class Options:
            depth: int = 0

        LIMIT, WORDS, OPTIONS, MISSING = 0, [], Options(), object()
        HERE, CHANCE = pathlib.Path(__file__).parent, random.Random()

        def describe(default=MISSING):
            assert default is MISSING and HERE == pathlib.Path(__file__).parent
            return LIMIT, WORDS, OPTIONS.depth
    """
    source = f"""
        import contextlib, threading
        import config
        from howdah import Job

        config.WORDS.append("at import")
        LOCK, ROUND = {lock}, 0

        def mapper(line):
            with LOCK:
                return config.CHANCE.random(), (ROUND, *config.describe())

        def main(cluster, args):
            global ROUND
            ROUND, config.LIMIT, config.OPTIONS.depth = 1, 2, 3
            [(chance, seen)] = cluster.run(Job(mapper), "in.txt", cluster.temp())
            print(seen, chance == config.CHANCE.random())
    """
    write({"job.py": source, "config.py": config})
    assert run("job.py").stdout == "(1, 2, ['at import'], 3) False\n"


def python(*args, cwd):
    return subprocess.run(
        [sys.executable, *args], cwd=cwd, env=environment(), capture_output=True, text=True
    )


def test_a_relative_import_inside_a_function_ships_its_package(write, tmp_path):
    script = """
        import howdah

        def mapper(line):
            from .words import shout
            return shout(line), None

        with howdah.connect() as cluster:
            cluster.run(howdah.Job(mapper), "in.txt", "out")
    """
    write({"app/__init__.py": "", "app/run.py": script, "app/words.py": "shout = str.upper"})
    assert python("-m", "app.run", cwd=tmp_path).stderr == ""
    assert output_lines(tmp_path / "out") == ["CAT"]


def test_a_program_that_ends_without_waiting_is_told_of_its_job(tmp_path):
    code = "import howdah; howdah.connect().submit(howdah.Job(), 'in.txt', 'out')"
    assert "Nobody waited for job_" in python("-c", code, cwd=tmp_path).stderr


@pytest.mark.parametrize(("name", "library"), [("app/__main__.py", "lib"), ("app", "app/vendor")])
def test_modules_travel_from_a_folder_that_the_job_file_puts_on_the_path(
    run, write, tmp_path, name, library
):
    source = f"""
        import os, sys
        sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "{library}"))
        import shared
        from howdah import Job

        job = Job(shared.mapper)
    """
    write({"app/__main__.py": source, f"{library}/shared.py": "def mapper(x): return x, 2"})
    run(name, "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["cat\t2"]


def test_links_that_lead_in_a_circle_are_followed_once(write, tmp_path):
    write({"app/a/one": "", "app/b/two": ""})
    for link, target in {"here": ".", "up": "..", "a/b": "../b", "b/a": "../a"}.items():
        (tmp_path / "app" / link).symlink_to(target)
    found = [str(path.relative_to(tmp_path / "app")) for path in files_below(tmp_path / "app")]
    assert found == ["a/one", "a/b/two", "b/two", "b/a/one"]


def test_a_file_that_was_not_sent_gets_a_hint(run, write):
    write({"job.py": "from howdah import Job\njob = Job(lambda line: open('in.txt'))\n"})
    assert "--file" in run("job.py", "in.txt", "out", code=1).stderr


def test_a_task_imports_only_what_it_uses_and_gets_its_data_then(write, tmp_path):
    script = """
        import howdah
        from app import config, jobs, only_the_client

        config.LIMIT = 2
        with howdah.connect() as cluster:
            print(list(cluster.run(howdah.Job(jobs.mapper), "in.txt", cluster.temp())))
    """
    jobs = """
        import sys

        def mapper(line):
            from app import config
            return config.LIMIT, "app.only_the_client" in sys.modules
    """
    modules = {"__init__": "", "config": "LIMIT = 1", "jobs": jobs, "only_the_client": "N = 1"}
    write({"script.py": script} | {f"app/{name}.py": text for name, text in modules.items()})
    done = python("script.py", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("[(2, False)]\n", "")


def test_a_module_whose_functions_travel_whole_can_still_be_imported(write, tmp_path):
    script = """
        import sys, howdah
        sys.path.append("lib")
        from app.jobs import mapper

        with howdah.connect() as cluster:
            print(list(cluster.run(howdah.Job(mapper), "in.txt", cluster.temp())))
    """
    jobs = "MARK = '!'\ndef mapper(line):\n from app.words import mark\n return line, mark\n"
    modules = {"__init__": "", "jobs": jobs, "words": "from app.jobs import MARK as mark"}
    write({"script.py": script} | {f"lib/app/{name}.py": text for name, text in modules.items()})
    done = python("script.py", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("[('cat', '!')]\n", "")


def test_a_mapper_may_hand_its_functions_to_spawned_processes(run, write, tmp_path):
    job = """
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        from howdah import Job

        def shout(word):
            return word.upper()

        def mapper(line):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                return line, pool.submit(shout, line).result()

        job = Job(mapper)
    """
    write({"job.py": job})
    run("job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["cat\tCAT"]
