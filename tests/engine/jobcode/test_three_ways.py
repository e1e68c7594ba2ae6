"""A job gives one answer with `--local`, on an embedded cluster and on a lasting one."""

import ast
import random
import subprocess
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah.launch.lasting import start_cluster, stop_cluster
from tests import commandline

MAPS = 3
# Each job gives one value for each map, and its driver prints them.
PRELUDE = f"""
import howdah

class Parts(howdah.Generated):
    def generate(self, part):
        return [part]

def show(cluster, mapper, **options):
    job = howdah.Job(mapper, input_format=Parts(parts={MAPS}), **options)
    print([value for _, value in cluster.run(job, None, cluster.temp())])
"""


@pytest.fixture(params=["local", "embedded", "lasting"])
def way(request, write, tmp_path):
    """Runs `job.py`, or a script that gets `LOCAL`. Each printed line is a Python value."""
    variables = {"REMOVED": "by the job", "TZ": "UTC"}
    if request.param == "lasting":
        variables["HOWDAH_CLUSTER"] = request.getfixturevalue("cluster_folder")
    is_local = request.param == "local"

    def run(source, *args, files={}, code=0, is_script=False):  # noqa: B006
        write({"job.py": f"LOCAL = {is_local}\n{PRELUDE}{textwrap.dedent(source)}", **files})
        command = [commandline.HOWDAH, "run", "job.py", *args, *["--local"] * is_local]
        done = subprocess.run(
            [sys.executable, "job.py"] if is_script else command,
            cwd=tmp_path,
            env=commandline.environment(**variables),
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        run.stderr = done.stderr
        return [ast.literal_eval(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture(scope="module")
def cluster_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REMOVED", "by the job")
        start_cluster(folder, 1, free_ports=True)
    yield folder
    stop_cluster(folder)


def all_differ(*jobs):
    numbers = [number for job in jobs for values in job for number in values]
    return len(set(numbers)) == len(numbers) > 0


GENERATORS = """
    import dataclasses, functools, random, secrets
    from random import random as draw, uniform
    import numpy as np
    from numpy.random import rand
    import dice

    {seeding}
    new = lambda: random.Random({seed})
    plain, method, pool = new(), new().random, {{"a": [new()]}}
    numpys = np.random.default_rng({seed}), np.random.RandomState({seed}).rand

    class Holder:
        shared = new()

    @dataclasses.dataclass(slots=True)
    class Slotted:
        own: random.Random

    def closing(own):
        return lambda: own.random()

    slotted, closure = Slotted(new()), closing(new())
    partial = functools.partial(random.Random.random, new())
    ROUND = 0

    def mapper(part, default=new()):
        assert ROUND == 1 and secrets.choice("a") == "a"
        objects = plain, pool["a"][0], Holder.shared, slotted.own, default, dice.DIE
        python = [draw(), method(), closure(), partial(), *(each.random() for each in objects)]
        return part, [*python, numpys[0].random(), numpys[1](), rand()]

    def main(cluster, args):
        global ROUND
        ROUND = 1
        plain.random()
        show(cluster, mapper)
        show(cluster, mapper)
"""


def test_unseeded_generators_differ_in_every_task_of_every_job(way):
    files = {"dice.py": "import random\nDIE = random.Random()"}
    assert all_differ(*way(GENERATORS.format(seed="", seeding=""), files=files))


def test_seeded_generators_start_as_the_file_left_them(way):
    files = {"dice.py": "import random\nDIE = random.Random(1)"}
    source = GENERATORS.format(seed=1, seeding="random.seed(1); np.random.seed(1)")
    legacy = np.random.RandomState(1).rand()
    first = [random.Random(1).random()] * 10 + [np.random.default_rng(1).random(), legacy, legacy]
    assert way(source, files=files) == [[first] * MAPS] * 2


def test_a_script_that_seeds_repeats_and_keeps_its_own_sequence(way):
    script = """
        from random import random, seed
        from numpy.random import rand, seed as seed_numpy

        for _ in range(2):
            seed(1), seed_numpy(1)
            with howdah.connect(local=LOCAL) as cluster:
                show(cluster, lambda part: (part, [random(), rand()]))
                show(cluster, lambda part: (part, [random(), rand()]))
        print(random())
    """
    *jobs, own = way(script, is_script=True)
    assert all_differ(*jobs[:2]) and jobs[:2] == jobs[2:] and own == random.Random(1).random()


SETTINGS = """
    import calendar, codecs, copyreg, csv, decimal, locale, mimetypes, os, socket, sqlite3, sys
    import time, warnings
    from os import environ
    import numpy as np

    class Money:
        pass

    class Odd(UserWarning):
        pass

    def change():
        decimal.getcontext().rounding = decimal.ROUND_UP
        os.environ.update(CURRENCY="EUR", TZ="EST5", API_TOKEN="hunter2")
        del os.environ["REMOVED"]
        time.tzset()
        locale.setlocale(locale.LC_ALL, "C.UTF-8")
        csv.field_size_limit(7)
        csv.register_dialect("pipes", delimiter="|")
        sys.setrecursionlimit(2345)
        sys.set_int_max_str_digits(0)
        socket.setdefaulttimeout(123)
        warnings.simplefilter("error", Odd)
        calendar.setfirstweekday(6)
        mimetypes.add_type("text/odd", ".odd")
        codecs.register_error("stars", lambda error: ("*", error.end))
        codecs.register(lambda name: codecs.lookup("latin-1") if name == "ours" else None)
        copyreg.pickle(Money, lambda money: (str, ("copied",)))
        sqlite3.register_adapter(Money, lambda money: "adapted")
        np.seterr(divide="raise")

    def look():
        import copy
        try:
            warnings.warn("odd", Odd)
        except Odd:
            return [
                str(round(decimal.Decimal("2.661"), 2)),
                [environ.get(name) for name in ("CURRENCY", "REMOVED")],
                time.localtime(0).tm_hour,
                locale.setlocale(locale.LC_NUMERIC),
                csv.field_size_limit(),
                next(csv.reader(["a|b"], "pipes")),
                sys.getrecursionlimit(),
                sys.get_int_max_str_digits(),
                socket.getdefaulttimeout(),
                calendar.firstweekday(),
                mimetypes.guess_type("a.odd")[0],
                "é".encode("ascii", "stars") + "é".encode("ours"),
                copy.copy(Money()),
                sqlite3.connect(":memory:").execute("SELECT ?", [Money()]).fetchone()[0],
                np.geterr()["divide"],
            ]

    def mapper(part):
        seen = look()
        assert "API_TOKEN" not in environ
        decimal.getcontext().rounding, environ["CURRENCY"] = decimal.ROUND_DOWN, "USD"
        calendar.setfirstweekday(1), csv.unregister_dialect("pipes"), warnings.resetwarnings()
        return part, seen
"""


@pytest.mark.parametrize(
    "ending",
    [
        "change()\ndef main(cluster, args): show(cluster, mapper); print(look())",
        "with howdah.connect(local=LOCAL) as c: change(); show(c, mapper); print(look())",
    ],
    ids=["job file", "script"],
)
def test_process_settings_reach_every_task_and_none_comes_back(way, ending):
    seen, own = way(textwrap.dedent(SETTINGS) + ending, is_script="connect" in ending)
    assert own[:3] == ["2.67", ["EUR", None], 19] and seen == [own] * MAPS
    assert "not sent to its tasks: API_TOKEN." in way.stderr


@pytest.mark.parametrize("lock", ["contextlib.nullcontext()", "threading.Lock()"])
def test_what_a_driver_sets_reaches_every_task_and_none_comes_back(way, lock):
    config = """
        import pathlib, re, sqlite3, threading

        class Store:
            limit = 0

            def __init__(self):
                self.lock, self.size = threading.Lock(), 0

        HERE = pathlib.Path(__file__).parent
        PATTERN, CLEAN, STORE, SEEN, DATA = re.compile("a"), str.lower, Store(), [], HERE / "a"
        PATHS, _database = {"here": HERE, "depth": 0}, None

        def database():
            global _database
            if _database is None:
                _database = sqlite3.connect(":memory:")
            return _database
    """
    source = f"""
        import contextlib, os, re, threading
        import config

        class Scale:
            factor = 1

            def __init__(self, by):
                self.by = by

        LOCK, SCALE, STEP = {lock}, Scale(1), abs

        def look():
            with LOCK, config.STORE.lock:
                assert config.PATHS["here"] == config.HERE and config.database().execute("SELECT 1")
                return [
                    *(SCALE.by, Scale.factor, STEP(1), config.PATTERN.pattern, config.CLEAN("a")),
                    *(config.STORE.size, config.Store.limit, config.PATHS["depth"]),
                    *(str(config.DATA), len(config.SEEN), hasattr(Scale, "mark")),
                ]

        def mapper(part):
            seen = look()
            config.SEEN.append(part)
            SCALE.by = Scale.factor = Scale.mark = config.STORE.size = 0
            return part, seen

        def main(cluster, args):
            global SCALE, STEP
            SCALE, Scale.factor, STEP = Scale(2), 3, lambda n: n + 3
            config.PATTERN, config.CLEAN = re.compile("b"), lambda text: text * 2
            config.STORE.size, config.Store.limit, config.PATHS["depth"] = 5, 6, 7
            config.DATA = config.pathlib.Path("/data")
            print(look())
            show(cluster, mapper)
            show(cluster, lambda part: LOCK and mapper(part))
            print(look())
    """
    right = [2, 3, 4, "b", "aa", 5, 6, 7, "/data", 0, False]
    assert way(source, files={"config.py": config}) == [right, *[[right] * MAPS] * 2, right]


@pytest.mark.parametrize("is_script", [False, True])
def test_a_name_that_is_imported_from_an_own_module_stays_that_modules_object(way, is_script):
    lookups = """
        TABLE, MISSING = {}, object()

        def load():
            TABLE["task"] = 2

        def find(key):
            return TABLE.get(key, MISSING)
    """
    source = """
        import other
        from lookups import MISSING, TABLE, find, load

        def mapper(part, absent=MISSING):
            load()
            return part, [sorted(TABLE), sorted(other.TABLE), find("a") is MISSING is absent]

        def main(cluster, args):
            TABLE["driver"] = 1
            show(cluster, mapper)

        if __name__ == "__main__":
            with howdah.connect(local=LOCAL) as cluster:
                main(cluster, [])
    """
    files = {"lookups.py": lookups, "other.py": "from lookups import TABLE"}
    right = [["driver", "task"], ["driver", "task"], True]
    assert way(source, files=files, is_script=is_script) == [[right] * MAPS]


def test_what_the_file_sets_in_a_library_holds_once_in_every_task(way, tmp_path):
    source = f"""
        import fsspec, fsspec.utils as utils, pyarrow as pa
        from fsspec import register_implementation
        from fsspec.config import conf

        class Ours:
            pass

        def louder(path):
            return original(path) + "!"

        DIGITS = 3
        fsspec.PRECISION = DIGITS
        fsspec.PRECISION += 1
        DIGITS = 9
        for key in ("a", "b"):
            conf[key] = dict(mode=key)
        original = utils.get_protocol
        utils.get_protocol = louder
        register_implementation("ours", Ours)
        pa.set_cpu_count(7)
        open({str(tmp_path / "runs")!r}, "a").write("x")

        def mapper(part):
            import fsspec
            is_ours = fsspec.get_filesystem_class("ours") is Ours
            patched = fsspec.utils.get_protocol("a://b")
            seen = [fsspec.PRECISION, fsspec.config.conf["b"], pa.cpu_count()]
            return part, [*seen, patched, is_ours]

        def main(cluster, args):
            show(cluster, mapper)
    """
    assert way(source) == [[[4, {"mode": "b"}, 7, "a!", True]] * MAPS]
    assert (tmp_path / "runs").read_text() == "x"


def test_a_task_that_runs_the_whole_file_does_not_patch_a_library_twice(way):
    source = """
        import random, fsspec
        DICE = random.Random()
        fsspec.RUNS = getattr(fsspec, "RUNS", 0) + (not LOCAL)

        def main(cluster, args):
            show(cluster, lambda part: (part, DICE and fsspec.RUNS + LOCAL))
    """
    assert way(source) == [[1] * MAPS]


def test_a_library_setting_that_tasks_do_not_repeat_is_never_passed_over(way, request):
    source = """
        import os, fsspec, httpx
        httpx.OWNER = os.getpid()
        fsspec.available_protocols()

        def main(cluster, args):
            show(cluster, lambda part: (part, fsspec.__name__))
            show(cluster, lambda part: (part, httpx.OWNER > 0))
    """
    if "local" in request.node.name:
        assert way(source) == [["fsspec"] * MAPS, [True] * MAPS]
    else:
        assert way(source, code=1) == [["fsspec"] * MAPS]
        assert "`fsspec.available_protocols`" in way.stderr and "`httpx.OWNER`" in way.stderr


def test_rows_that_a_driver_adds_to_a_database_in_memory_reach_every_task(way):
    source = """
        import sqlite3, config

        db = sqlite3.connect(":memory:")
        db.row_factory = lambda _, row: row[0]
        db.create_function("twice", 1, lambda n: 2 * n)
        db.execute("CREATE TABLE t (n)")
        db.execute("INSERT INTO t VALUES (1)")

        def mapper(part):
            own = db.execute("SELECT twice(sum(n)) FROM t").fetchone()
            db.execute("INSERT INTO t VALUES (100)")
            return part, [own, *config.CURSOR.execute("SELECT n FROM u").fetchone()]

        def main(cluster, args):
            db.execute("INSERT INTO t VALUES (2)")
            config.CURSOR.execute("CREATE TABLE u AS SELECT 7 AS n")
            show(cluster, mapper)
    """
    config = "import sqlite3\nCURSOR = sqlite3.connect(':memory:').cursor()"
    assert way(source, files={"config.py": config}) == [[[6, 7]] * MAPS]


def test_a_scripts_next_job_sees_its_new_globals(way):
    script = """
        def helper():
            return N

        with howdah.connect(local=LOCAL) as cluster:
            for N in (1, 2):
                show(cluster, lambda part: (part, helper()))
    """
    assert way(script, is_script=True) == [[1] * MAPS, [2] * MAPS]


def test_libraries_side_files_and_listed_variables_are_alike(way):
    source = """
        import os, time
        os.environ["TZ"] = "EST5"

        def mapper(part):
            import pyarrow as pa
            with open("notes.txt", "a") as notes:
                notes.write("!")
            nanosecond = pa.scalar(1, pa.timestamp("ns")).as_py().nanosecond
            return part, [open("notes.txt").read(), time.localtime(0).tm_hour, nanosecond]

        def main(cluster, args):
            show(cluster, mapper, files=["notes.txt"])
            show(cluster, lambda part: (part, hash("a")))
    """
    hashed = subprocess.check_output(
        [sys.executable, "-c", "print(hash('a'))"], env={"PYTHONHASHSEED": "0"}
    )
    seen = way(source, "-D", "mapreduce.map.env=TZ=JST-9", files={"notes.txt": "a"})
    assert seen == [[["a!", 9, 1]] * MAPS, [int(hashed)] * MAPS]


def test_pandas_that_a_task_imports_has_its_options_and_is_known_to_arrow(way):
    source = """
        def mapper(part):
            import pandas as pd, pyarrow as pa
            nulls = pa.array(pd.Series([1.0, None])).null_count
            return part, [nulls, pd.options.display.precision]

        def main(cluster, args):
            import pandas
            pandas.options.display.precision = 2
            show(cluster, mapper)
    """
    assert way(source) == [[[1, 2]] * MAPS]


def test_nanoseconds_in_parquet_are_read_alike(way, tmp_path):
    times = {"whole": [1000], "fine": [1]}
    table = pa.table({name: pa.array(each, pa.timestamp("ns")) for name, each in times.items()})
    pq.write_table(table, tmp_path / "in.parquet")
    source = f"""
        def main(cluster, args):
            names = lambda row: (tuple(type(time).__name__ for time in row.values()), None)
            job = howdah.Job(names, input_format=howdah.Parquet())
            print(list(cluster.run(job, "file://{tmp_path}/in.parquet", cluster.temp())))
    """
    assert way(source) == [[(("datetime", "Timestamp"), None)]]
