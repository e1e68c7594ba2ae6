"""Whatever befalls a random pipeline, a resumed run gives what a fresh one does, and saves work.

For more seeds than CI tries, set HOWDAH_TEST_SEEDS=100-200.
"""

import json
import os
import random
import signal
import subprocess
from contextlib import suppress

import pytest

from tests import commandline
from tests.commandline import HOWDAH, environment, write_files
from tests.waiting import wait_until

SEEDS = range(*map(int, os.environ.get("HOWDAH_TEST_SEEDS", "2-3").split("-")))
STEPS = 6
OPTIONS = [
    *("--split-size=1k", "--overwrite", "-Dhowdah.resume.keep.after.ms=0"),
    *(f"-Dmapreduce.{kind}.speculative=false" for kind in ("map", "reduce")),
]
WORDS = ["ant", "bee", "cat", "dog", "eel", "fox"]

TOP = """
import dataclasses, functools, json, os, random, sys
import shared
from howdah import Job, task

@dataclasses.dataclass(frozen=True)
class Box:
    n: int

    def __int__(self):
        return self.n + {box}

    def __str__(self):
        return str(int(self))

def pair_of(record):
    key, value = record.split() if isinstance(record, str) else record
    return key, int(value)
"""
# Ways for a side to come by a number: what the job file defines, and the expression that gives it.
# In them @ is the side's name, and N the number.
WAYS = {
    "constant": ("", "N"),
    "global": ("G_@ = N", "G_@"),
    "helper": ("def inner_@(): return N\ndef outer_@(): return inner_@()", "outer_@()"),
    "closure": ("def make_@(n): return lambda: n\nc_@ = make_@(N)", "c_@()"),
    "default": ("@functools.cache\ndef d_@(n=N): return n", "d_@()"),
    "set": ("S_@ = {MEMBERS, 'x' * (9 + N)}", "max(map(len, S_@))"),
    "module": ("", "shared.get_@()"),
    "driver": ("", "shared.SET_@"),
    "lazy": ("def l_@():\n    import lazy_@\n    return lazy_@.VALUE", "l_@()"),
    "variable": ("", "int(os.environ['V_@'])"),
    "file": ("", "int(open('DATA/file_@').read())"),
    "listing": ("", "len(os.listdir('DATA/folder_@'))"),
    "missing": ("", "sum(os.path.exists(f'DATA/folder_@/{n}') for n in range(3))"),
    "side file": ("", "int(open('side_@').read())"),
    "parameter": ("", "task.params['@']"),
    "draw": ("", "random.randrange(99)"),
}
# Both sides of a job depend on these, whichever reads them.
OF_BOTH_SIDES = {"side file", "parameter", "draw"}
MAPPERS = [
    "def @(record):\n    key, n = pair_of(record)\n    task.count('@', n)\n    yield key, VALUE",
    "class @:\n    def __call__(self, record):\n        key, n = pair_of(record)\n"
    "        return key, VALUE",
]
REDUCERS = [
    "def @(key, values):\n    n = sum(map(int, values))\n    task.count('@', n)\n"
    "    yield key, VALUE",
    "class @:\n    def __call__(self, key, values):\n        n = int(next(values))\n"
    "        return key, VALUE",
]
SHAPES = [
    "",
    "reducer=sum, reducers=2",
    "reducer=@, reducers=2",
    "reducer=@, total_order=True, reducers=2",
    "reducer=@, partitioner=lambda key: key[0], order_values_by=int",
]
REPORT = """
    counters = {name: n for name, n in result.counters.items() if "MILLI" not in name}
    print(json.dumps([sorted(map(str, result)), counters]))
"""


class Pipeline:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        pick = self.random.choice
        self.stages = range(pick([1, 2, 2, 3]))
        self.shapes = [pick(SHAPES) for _ in self.stages]
        self.is_temporary = [pick([True, True, False]) for _ in self.stages]
        self.templates, self.numbers = {}, {}
        for stage, shape in enumerate(self.shapes):
            for side, templates in [("m", MAPPERS), *[("r", REDUCERS)] * ("@" in shape)]:
                value = "Box(VALUE)" if "sum" not in shape and pick([0, 0, 1]) else "VALUE"
                self.templates[f"{side}{stage}"] = pick(templates).replace("VALUE", value)
                self.numbers |= {(f"{side}{stage}", w): 0 for w in self.random.sample([*WAYS], 4)}
        self.box, self.code, self.bug, self.history = 0, "code", None, []
        self.inputs = [self.write_input(f"{name}0") for name in "bdf"]
        for side in self.templates:
            (folder / f"data/folder_{side}").mkdir(parents=True)
            write_files(folder, {f"data/file_{side}": "0", f"side_{side}": "0"})
        self.expect_no_reuse()

    def write_input(self, name):
        lines = [f"{self.random.choice(WORDS)} {self.random.randrange(10)}\n" for _ in range(5)]
        write_files(self.folder, {f"in/{name}": "".join(lines)})
        return self.folder / "in" / name

    def write_code(self):
        """Comments, lines, the order of definitions and that of sets are new each time."""
        blocks, shared, files = [], [], {}
        main = "def main(cluster, args):\n    result = 'in'\n"
        for side, template in self.templates.items():
            terms = ["n", *["1 // 0"] * (side == self.bug)]
            for way, (definition, term) in WAYS.items():
                if (side, way) in self.numbers:
                    blocks.append(self._filled(definition, side, way))
                    terms.append(self._filled(term, side, way))
            blocks.append(template.replace("@", side).replace("VALUE", " + ".join(terms)))
            shared.append(self._filled("SET_@ = 0\ndef get_@(): return N", side, "module"))
            files[f"lazy_{side}.py"] = self._commented([self._filled("VALUE = N", side, "lazy")])
        for stage, shape in enumerate(self.shapes):
            sides = [side for side in self.templates if side[1] == str(stage)]
            params = {side: self.numbers.get((side, "parameter")) for side in sides}
            seed = sum(self.numbers.get((side, "draw"), 0) for side in sides)
            options = f"params={params}, files={[f'side_{side}' for side in sides]}"
            job = f"Job(m{stage}, {options}, {shape.replace('@', f'r{stage}')})"
            output = "cluster.temp()" if self.is_temporary[stage] else f"args[0] + '/{stage}'"
            main += "".join(self._filled("    shared.SET_@ = N\n", s, "driver") for s in sides)
            main += f"    random.seed({seed})\n    result = cluster.run({job}, result, {output})"
            main += REPORT
        files["job.py"] = TOP.format(box=self.box) + self._commented([*blocks, main])
        write_files(self.folder / self.code, files | {"shared.py": self._commented(shared)})

    def _filled(self, text, side, way):
        members = ", ".join(map(repr, self.random.sample(WORDS, len(WORDS))))
        text = text.replace("N", str(self.numbers.get((side, way), 0))).replace("_@", f"_{side}")
        text = text.replace("'@'", repr(side)).replace("MEMBERS", members)
        return text.replace("DATA", str(self.folder / "data"))

    def _commented(self, blocks):
        return "".join(
            f"\n# {self.random.random()}\n" * self.random.randint(1, 3) + b for b in blocks
        )

    def command(self, output, *options):
        self.write_code()
        numbers = {f"V_{s}": n for (s, way), n in self.numbers.items() if way == "variable"}
        variables = {
            "HOWDAH_CACHE_DIR": self.folder / "cache",
            "TMPDIR": self.folder,
            "PYTHONDONTWRITEBYTECODE": 1,  # Python misses an edit that is made within a second.
            "PYTHONHASHSEED": self.random.randrange(99),
        }
        return ["run", *OPTIONS, *options, f"{self.code}/job.py", output], variables | numbers

    def run(self, output, *options, code=0):
        arguments, variables = self.command(output, *options)
        done = commandline.howdah(*arguments, cwd=self.folder, code=code, **variables)
        self.history.append(done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def expect_no_reuse(self):
        self.first_stale, self.stale_inputs = 0, len(self.inputs)

    def expect_rerun(self, side):
        """`first_stale` counts sides: 0 is the first job's map side, and 1 its reduce side."""
        self.first_stale = min(self.first_stale, 2 * int(side[1]) + (side[0] == "r"))
        if side == "m0":
            self.expect_no_reuse()

    def check(self):
        resumed, fresh = (
            self.run("out", "--resume"),
            self.run("fresh", "-Dhowdah.resume.keep=false"),
        )
        story = "\n".join(map(str, self.history))
        assert len(resumed) == len(self.stages)
        for stage, ((records, counters), expected) in enumerate(zip(resumed, fresh, strict=True)):
            reused = [counters.pop(f"REUSED_{kind}", 0) for kind in ("MAPS", "REDUCES")]
            assert (records, of_results(counters)) == (expected[0], of_results(expected[1])), story
            tasks = [expected[1].get(f"TOTAL_LAUNCHED_{kind}", 0) for kind in ("MAPS", "REDUCES")]
            whole = max(0, self.first_stale - 2 * stage)
            assert tasks[0] and reused[:whole] == tasks[:whole], story
            assert stage or reused[0] >= len(self.inputs) - self.stale_inputs, story
        self.first_stale, self.stale_inputs, self.history = 2 * len(self.stages), 0, []

    def edit(self):
        side, way = self.random.choice(list(self.numbers))
        number = self.numbers[side, way] = (
            self.numbers[side, way] + self.random.choice([1, 2])
        ) % 3
        self.history.append(f"{side}'s {way} is {number}")
        if way in ("file", "side file"):
            name = f"data/file_{side}" if way == "file" else f"side_{side}"
            rewrite(self.folder / name, str(number))
        elif way in ("listing", "missing"):
            path = self.folder / f"data/folder_{side}/{number}"
            path.unlink() if path.exists() else path.touch()
        elif way == "closure":  # A call at the file's top might change a class in a job's input.
            self.expect_rerun("m1")
        self.expect_rerun(f"m{side[1]}" if way in OF_BOTH_SIDES else side)

    def edit_class(self):
        self.box = 1 - self.box
        self.expect_no_reuse()

    def move_code(self):
        self.code += "2"

    def change_input(self):
        path, how = self.random.choice(self.inputs), self.random.choice(["add", "rewrite", "drop"])
        self.history.append(how)
        if how == "rewrite":
            text = path.read_text()
            rewrite(path, f"{text[:4]}{(int(text[4]) + 1) % 10}{text[5:]}")
        elif how == "drop" and len(self.inputs) > 1:
            self.inputs.remove(path), path.unlink()
        else:
            self.inputs.append(
                self.write_input(f"{self.random.choice('ace')}{self.random.random()}")
            )
        self.first_stale = 0
        self.stale_inputs += 1
        if ("m0", "draw") in self.numbers:  # A task's draws depend on its number.
            self.expect_no_reuse()

    def damage_cache(self):
        for path in sorted(self.folder.glob("cache/work-*/*")):
            if self.random.random() < 0.2 and (data := bytearray(path.read_bytes())):
                data[self.random.randrange(len(data))] ^= 1
                damaged = self.random.choice([data, data[: len(data) // 2], None])
                path.unlink() if damaged is None else rewrite(path, damaged)
        self.expect_no_reuse()

    def damage_output(self):
        if parts := [path for path in sorted(self.folder.glob("out/*/part-*")) if path.read_text()]:
            path = self.random.choice(parts)
            rewrite(path, "z" + path.read_text()[1:])
            self.expect_rerun(f"m{int(path.parent.name) + 1}")

    def fail(self):
        self.bug = self.random.choice(list(self.templates))
        self.run("out", *(options := self.random.choice([[], ["--resume"]])), code=1)
        if not options:  # It ran every task again, so later jobs have new inputs.
            self.first_stale = min(self.first_stale, 2)
        self.bug = None

    def keep_finished(self):
        self.edit()
        self.run("out", "--keep-finished")

    def kill(self):
        self.edit()
        arguments, variables = self.command("out", "--resume")
        wanted = len(list(self.folder.glob("cache/work-*/*"))) + self.random.randint(1, 8)
        options = {"cwd": self.folder, "env": environment(**variables), "start_new_session": True}
        with subprocess.Popen([HOWDAH, *arguments], **options) as client:
            wait_until(
                lambda: (
                    client.poll() is not None
                    or len(list(self.folder.glob("cache/work-*/*"))) >= wanted
                )
            )
            with suppress(ProcessLookupError):
                os.killpg(client.pid, self.random.choice([signal.SIGKILL, signal.SIGINT]))


def rewrite(path, content):
    """In place, and at the same modification time."""
    before = path.stat()
    path.write_text(content) if isinstance(content, str) else path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def of_results(counters):
    """The others tell how tasks were run, or count the letters of paths."""
    of_the_run = ("TOTAL_LAUNCHED", "SPLIT_RAW", "NUM_", "DATA_LOCAL", "OTHER_LOCAL", "RACK_")
    return {name: n for name, n in counters.items() if not name.startswith(of_the_run)}


EVENTS = [
    *[Pipeline.edit] * 6,
    *[Pipeline.change_input] * 3,
    *(Pipeline.move_code, Pipeline.edit_class, Pipeline.damage_cache, Pipeline.damage_output),
    *(Pipeline.fail, Pipeline.keep_finished, Pipeline.kill),
]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_resumed_run_equals_a_fresh_one(tmp_path, seed):
    pipeline = Pipeline(tmp_path, seed)
    pipeline.run("out", "--resume")
    pipeline.first_stale, pipeline.stale_inputs = 2 * len(pipeline.stages), 0
    for _ in range(STEPS):
        for event in pipeline.random.choices(EVENTS, k=pipeline.random.choice([1, 1, 2])):
            pipeline.history.append(event.__name__)
            event(pipeline)
        pipeline.check()
