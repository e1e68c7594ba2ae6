"""Which edits change the fingerprint of which side."""

import pytest

from howdah_engine.fingerprint.commands import MAX_SCRIPTS
from howdah_engine.protocol.package import StreamingSpec
from tests.commandline import write_files
from tests.engine.fingerprint.forks import fingerprints, pack, sides_alone

MAP, REDUCE, BOTH, NEITHER = {"map"}, {"reduce"}, {"map", "reduce"}, set()
STEPS = """
import collections, dataclasses, enum, functools, math, re
import numpy as np
import helpers
from howdah import Job, JsonLines, Text, task

LIMIT = 10
STOP = {"a", "the", "of", "and", "to", "in"}
MANY = {word: {word, "x", "y", 1.5} for word in map(str, range(100))}
SHAPE = (2, 3)
PATTERN = re.compile("[a-z]+")
FLOOR = 20
Point = collections.namedtuple("Point", "x y")

class Color(enum.Enum):
    RED = 30
    BLUE = 31

class Base:
    def inherited(self):
        return 40

@dataclasses.dataclass(frozen=True)
class Options(Base):
    depth: int = 50
    scale = 51

    @property
    def double(self):
        return 52

    @classmethod
    def made(cls):
        return 53

    @staticmethod
    def fixed():
        return 54

    @functools.cached_property
    def once(self):
        return 55

@functools.lru_cache
def cached(n=60, *, k=61):
    return n + k + 62

def adder(n):
    return lambda x: x + n

def even(n):
    return n == 0 or odd(n - 1)

def odd(n):
    return n != 0 and even(n - 70)

def unused():
    return 80

def mapper(line):  # It maps.
    import lazy
    yield line in {"p", "q", "r", "s"}, (LIMIT, STOP, MANY, PATTERN, Point, Color.RED, Options())
    yield cached(), (even(2), math.log, helpers.clean(line), helpers.TABLE, lazy.late(), line.total)

def total(key, values):
    yield key, sum(values) + FLOOR + helpers.finish()

job = Job(mapper, total, params={"p": 90}, partitioner=lambda key: 91)
"""
HELPERS = """
import threading
from pathlib import Path
TABLE = {"k": 100}
HERE = Path(__file__).parent
LOCK = threading.Lock()

def clean(line):
    return inner(line), HERE, LOCK

def inner(line):
    return 101

def finish():
    return 102
"""
FILES = {
    "helpers.py": HELPERS,
    "lazy.py": "import deeper\nWORDS = {'u', 'v', 'w'}\ndef late():  # Late.\n    return 110",
    "deeper.py": "DEEP = 111",
    "side/table.txt": "120",
}
EDITS = {
    "nothing": ("", "", NEITHER),
    "comments and lines": ("  # It maps.", "\n\n    # Other.\n", NEITHER),
    "a lazy module's comment": ("# Late.", "\n\n", NEITHER),
    "an unused function": ("80", "81", NEITHER),
    "the order of a set": ('"a", "the"', '"the", "a"', NEITHER),
    "the job's name": ("params=", "name='x', params=", NEITHER),
    "memory": ("params=", "conf={'mapreduce.map.memory.mb': 999}, params=", NEITHER),
    "a global": ("LIMIT = 10", "LIMIT = 11", MAP),
    "a global's type": ("LIMIT = 10", "LIMIT = 10.0", MAP),
    "a set": ('"the"', '"they"', MAP),
    "a constant set": ('"q"', '"qq"', MAP),
    "a pattern": ("[a-z]", "[a-y]", MAP),
    "an enum": ("31", "32", MAP),
    "a base class": ("40", "41", MAP),
    "a field's default": ("50", "0", MAP),
    "a class attribute": ("51", "0", MAP),
    "a property": ("52", "0", MAP),
    "a class method": ("53", "0", MAP),
    "a static method": ("54", "0", MAP),
    "a cached property": ("55", "0", MAP),
    "a default": ("60", "0", MAP),
    "a keyword's default": ("61", "0", MAP),
    "a cached function": ("62", "0", MAP),
    "mutual recursion": ("70", "1", MAP),
    "a library's function": ("math.log", "math.exp", MAP),
    "the partitioner": ("91", "0", MAP),
    "a module's data": ('"k": 100', '"k": 0', MAP),
    "a helper's helper": ("101", "0", MAP),
    "a lazy module": ("110", "0", MAP),
    "what a lazy module imports": ("111", "0", MAP),
    "the input format": ("params=", "input_format=JsonLines(), params=", MAP),
    "the reducer": ("sum(values)", "max(values)", REDUCE),
    "the reducer's import": ("def total(key, values):", "import json\ndef total(key, v):", REDUCE),
    "the reducer's global": ("FLOOR = 20", "FLOOR = 21", REDUCE),
    "the reducer's helper": ("102", "0", REDUCE),
    "the output format": ("params=", "output_format=JsonLines(), params=", REDUCE),
    "a fold": ("mapper, total", "mapper, sum", BOTH),
    "a parameter": ("90", "0", BOTH),
    "a side file": ("120", "121", BOTH),
    "the number of reducers": ("params=", "reducers=3, params=", BOTH),
    "a setting of the job's own": ("params=", "conf={'my.limit': 1}, params=", BOTH),
    "a process setting": ("FLOOR = 20", "FLOOR = 20; import csv; csv.field_size_limit(5)", BOTH),
    "a variable": ("FLOOR = 20", "FLOOR = 20; import os; os.environ['MODE'] = 'x'", BOTH),
    "a module's patch of a library": ("LOCK = t", "threading.TIMEOUT_MAX = 1\nLOCK = t", BOTH),
}
# Each is the job file with @ as 1, and then as 2.
ONE_OR_TWO = {
    "a closure": "def make(n): return lambda line: (n, 1)\nmapper = make(@)",
    "a partial": "import functools\nmapper = functools.partial(lambda n, line: (n, 1), @)",
    "an object": "class M:\n def __call__(s, line): return s.n, 1\nmapper = M(); mapper.n = @",
    "an attribute": "def mapper(line): return mapper.n, 1\nmapper.n = @",
    "a builtin of another module": "import math, cmath\nf = [0, math.log, cmath.log][@]\nUSE f",
    "an array's shape": "import numpy\nA = [numpy.zeros(2).reshape(@, -1)] * 99\nUSE A",
    "a large array": "import numpy\nA = numpy.zeros(3 << 20); A[-200_000] = @\nUSE A",
    "a large dict": "A = {n: [n] for n in range(999)}; A[5] = {@}\nUSE A",
    "many objects": "class P: pass\nA = [P(), P(), P()]; A[2].n = {'a', 'b', 'c', @}\nUSE A",
    "a made class": "import dataclasses\nA = dataclasses.make_dataclass('A', ['f@'])\nUSE A",
    "a counter": "import collections\nA = collections.Counter(range(999)); A[5] = @\nUSE A",
    "a table": "import pyarrow\nA = pyarrow.table({'a': [@]})\nUSE A",
    "a generator's seed": "import random\nA = random.Random(@)\nUSE A",
    "an iterator": "A = (n * @ for n in range(3))\nUSE A",
    "a database": "import sqlite3\nA = sqlite3.connect(':memory:')\n"
    "A.execute('create table t@ (a)')\nUSE A",
    "single dispatch": "import functools\n@functools.singledispatch\ndef f(x): pass\n"
    "f.register(int, lambda x: @)\nUSE f",
    "a context manager": "import contextlib\n@contextlib.contextmanager\ndef f(): yield @\nUSE f",
    "a registry": "R = []\n@R.append\ndef f(): return @\nUSE R",
    "globals()": "def f(): return @\nUSE globals()['f']",
    "eval": "def f(): return @\nUSE eval('f')",
    "subclasses": "class A: pass\nclass B(A): n = @\nUSE A.__subclasses__()",
    "a module's attribute by name": "import other\nUSE getattr(other, line)",
    "an import by name": "import importlib, other\nUSE importlib.import_module(line)",
    "a driver's value": "import fixed\ndef driver(): fixed.N = @\nUSE fixed.N",
    "a driver's value for a lazy module": "def driver():\n import fixed; fixed.N = @\n"
    "def mapper(line):\n import fixed",
    "a driver's function for a lazy module": "K = @\ndef driver():\n import fixed\n"
    " fixed.N = lambda: K\ndef mapper(line):\n import fixed",
    "a class in the input": "from howdah import Pairs\ndef f(): return @\n"
    "class A:\n def g(self): return f()\nUSE line.g()\nOPTIONS = dict(input_format=Pairs())",
}


def changed(before, after):
    assert not any(each.doubt for each in (*before, *after))
    sides = zip(("map", "reduce"), before, after, strict=True)
    return {side for side, old, new in sides if old.key() != new.key()}


def prints(fork, folder, files, conf=None, **options):
    write_files(folder, files)
    unpacked = fork.call(pack, folder, options.get("is_uploaded"), options.get("streaming"))
    return fork.call(fingerprints, unpacked, conf, variables=options.get("variables"))


@pytest.fixture(scope="module", params=["job file", "module", "upload"])
def way(request, forks, tmp_path_factory):
    """Gives the fingerprints before an edit, and after it in another folder and process."""
    files = FILES | {"job.py": STEPS}
    if request.param == "module":
        files |= {"job.py": "from steps import job", "steps.py": STEPS}
    is_uploaded = request.param == "upload"
    before = prints(forks[0], tmp_path_factory.mktemp("a") / "a", files, is_uploaded=is_uploaded)

    def edit(old, new):
        assert not old or sum(text.count(old) for text in files.values()) == 1
        edited = {name: text.replace(old, new) for name, text in files.items()}
        folder = tmp_path_factory.mktemp("b") / "b"
        return before, prints(forks[1], folder, edited, is_uploaded=is_uploaded)

    return edit


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_just_the_sides_that_reach_it(way, name):
    old, new, sides = EDITS[name]
    assert changed(*way(old, new)) == sides


def test_the_parts_say_what_changed_and_whether_it_is_code(way):
    (before, _), (after, _) = way("101", "0")
    assert after.changes(before) == ["the mapper changed"]
    assert after.key(with_code=False) == before.key(with_code=False)
    _, (after, _) = way("90", "0")
    assert after.changes(before) == ["the parameters changed"]
    assert after.key(with_code=False) != before.key(with_code=False)


@pytest.mark.parametrize("name", ONE_OR_TWO)
def test_whatever_a_mapper_reaches_is_seen(forks, tmp_path, name):
    source = "from howdah import Job\nOPTIONS = {}\n" + ONE_OR_TWO[name]
    source = source.replace("USE ", "def mapper(line): return 1, ")
    source += "\njob = Job(mapper, **OPTIONS)"
    found = []
    for number, (fork, n) in enumerate(zip((*forks, forks[0]), "112", strict=True)):
        job = source.replace("\n@", "\n\0").replace("@", n).replace("\0", "@")
        other = f"N = {n}" if "other" in job else ""
        files = {"job.py": job, "other.py": other, "fixed.py": "N = 0"}
        found.append(prints(fork, tmp_path / str(number), files))
    assert "map" in changed(found[0], found[2])
    if "function for a lazy" not in name:
        assert not changed(found[0], found[1])


def test_a_library_is_seen_by_its_version_and_by_the_files_that_it_is_given(forks, tmp_path):
    site, model = tmp_path / "site-packages", tmp_path / "model.bin"
    write_files(tmp_path, {"model.bin": "1", "site-packages/lib-1.0.dist-info/RECORD": ""})
    job = f"""
        import sys, pyarrow
        from howdah import Job
        sys.path.append({str(site)!r})
        job = Job(lambda line: pyarrow.OSFile({str(model)!r}).read(), sum)
    """
    found = []
    for change in (int, lambda: model.write_text("2"), (site / "new-2.dist-info").mkdir):
        change()
        found.append(prints(forks[0], tmp_path / "job", {"job.py": job}, is_uploaded=True)[0])
    assert found[1].changes(found[0]) == ["a file that the job names changed"]
    assert found[2].changes(found[1]) == ["the installed libraries changed"]


@pytest.mark.parametrize(
    "globals_, path",
    [
        ("P = Path(FOLDER, 'model.bin')", "str(P)"),
        ("P = Path(FOLDER)", "str(P / 'model.bin')"),
        ("P = FOLDER", "f'{P}/model.bin'"),
        ("P, NAME = FOLDER, 'model.bin'", "f'{P}/{NAME}'"),
    ],
)
def test_a_librarys_file_may_be_named_in_pieces(forks, tmp_path, globals_, path):
    job = f"""
        import pyarrow.fs
        from pathlib import Path
        from howdah import Job
        {globals_.replace("FOLDER", repr(str(tmp_path)))}
        job = Job(lambda line: pyarrow.fs.LocalFileSystem().open_input_file({path}).read(), sum)
    """
    found = []
    for name in "model.bin", "other.bin", "model.bin":
        write_files(tmp_path, {name: str(len(found))})
        found.append(prints(forks[0], tmp_path / "job", {"job.py": job})[0])
    assert found[1].changes(found[0]) == []
    assert found[2].changes(found[1]) == ["a file that the job names changed"]


def test_a_database_gives_maps_no_key(forks, tmp_path):
    job = """
        from howdah import Job, Sql
        job = Job(lambda row: row, sum, input_format=Sql("sqlite:///a.db", "select 1"))
    """
    write_files(tmp_path / "job", {"job.py": job})
    maps, reduces = forks[0].call(sides_alone, forks[0].call(pack, tmp_path / "job"))
    assert "not a file" in maps.doubt and not reduces.doubt


@pytest.mark.parametrize("statement", ["'attach ? as other'", "ATTACH"])
def test_a_side_that_attaches_a_database_is_in_doubt(forks, tmp_path, statement):
    job = f"""
        import sqlite3
        from howdah import Job

        ATTACH = "ATTACH DATABASE ? AS other"

        def mapper(path):
            sqlite3.connect(":memory:").execute({statement}, [path])

        job = Job(mapper=mapper, reducer=lambda key, values: [(key, "attach")])
    """
    maps, reduces = prints(forks[0], tmp_path / "job", {"job.py": job})
    assert "attaches" in maps.doubt and not reduces.doubt


SCRIPTS = {
    "side/map.py": "import os, shared  # Maps.\nprint(os.environ['MODE'], 1)",
    "side/shared.py": "N = 2",
    "side/red.sh": "echo 3",
    "side/table.txt": "4",
}


@pytest.mark.parametrize(
    "old, new, sides",
    [
        ("# Maps.", "\n\n", NEITHER),
        ("'], 1", "'], 0", MAP),
        ("python3 map.py", "python3 map.py -v", MAP),
        ("fast", "slow", MAP),
        ("N = 2", "N = 0", BOTH),
        ("echo 3", "echo 0", REDUCE),
        ("sh red.sh", "sh red.sh -v", REDUCE),
        ("sh red.sh", "aggregate", BOTH),
        ("4", "0", BOTH),
        (";", ",", BOTH),
    ],
)
def test_streaming_commands_and_their_scripts(forks, tmp_path, old, new, sides):
    def of(fork, folder, edit):
        return prints(
            fork,
            folder,
            {name: edit(text) for name, text in SCRIPTS.items()},
            {"stream.map.output.field.separator": edit(";")},
            streaming=StreamingSpec(mapper=edit("python3 map.py"), reducer=edit("sh red.sh")),
            variables={"MODE": edit("fast"), "UNREAD": folder.name},
        )

    after = of(forks[1], tmp_path / "b", lambda text: text.replace(old, new))
    assert changed(of(forks[0], tmp_path / "a", str), after) == sides


UNSHIPPED = {
    "own/map.py": "import helper, far\nopen(f'{helper.HERE}/rates.csv')",
    "own/helper.py": "import os, tools.text\nos.getenv('MODE')",
    "own/tools/__init__.py": "",
    "own/tools/text.py": "N = 1",
    "own/rates.csv": "1",
    "own/unused.py": "N = 1",
    "lib/far.py": "N = 1",
    "bin/shrink": "#!/bin/sh\nuniq",
}


def test_streaming_scripts_that_run_where_they_lie(forks, tmp_path):
    write_files(tmp_path, UNSHIPPED)
    (tmp_path / "bin/shrink").chmod(0o755)
    places = {"PYTHONPATH": f"{tmp_path}/lib", "PATH": f"{tmp_path}/bin:/usr/bin"}
    mapper = f"python3 {tmp_path}/own/map.py"
    spec = StreamingSpec(mapper=mapper, reducer="sh -c 'cat | shrink'", environment=places)

    def now(**variables):
        return prints(
            forks[0], tmp_path / "job", {"job.py": ""}, streaming=spec, variables=variables
        )

    before = now()
    assert changed(before, now(MODE="slow")) == MAP
    for name, text in UNSHIPPED.items():
        (tmp_path / name).write_text(f"{text}\nN = 2")
        sides = {"own/unused.py": NEITHER, "bin/shrink": REDUCE}.get(name, MAP)
        assert changed(before, before := now()) == sides, name

    many = [f"m{number}" for number in range(MAX_SCRIPTS)]
    write_files(tmp_path / "lib", {f"{name}.py": "" for name in many})
    (tmp_path / "lib/far.py").write_text(f"import {', '.join(many)}")
    assert "too many scripts" in now()[0].doubt
