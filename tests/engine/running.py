"""Runs a job's attempts one after another in this process, with no daemon between them."""

import itertools
from collections import Counter
from pathlib import Path

from howdah_common.fs.local import LocalFileSystem
from howdah_engine.attempt.run import run_attempt
from howdah_engine.formats import Pairs
from howdah_engine.job import Definition
from howdah_engine.packaging.origins import Origins
from howdah_engine.packaging.pickling import pickle_definition
from howdah_engine.plan.splits import read_records
from howdah_engine.protocol.map_output import read_segment
from howdah_engine.protocol.messages import Assignment, Kind, Merge, Outcome
from howdah_engine.protocol.package import MANIFEST, PICKLE
from howdah_engine.runtime.host import Host

SPLIT_SIZE = "mapreduce.input.fileinputformat.split.maxsize"
SORT_MB = "mapreduce.task.io.sort.mb"
MERGE_FACTOR = "mapreduce.task.io.sort.factor"

FS = LocalFileSystem()
_numbers = itertools.count()


class Run:
    """One job. `source` is its input's text or bytes, or a list of paths."""

    def __init__(self, parent, job, source, conf=None, overrides=(), careful=False, params=None):
        self.folder = Path(parent) / f"job{next(_numbers)}"
        self.package = self.folder / "package"
        self.package.mkdir(parents=True)
        (self.package / MANIFEST).write_text("{}")
        pickled = pickle_definition(Definition(job, list(overrides)), [], Origins([]), {})
        (self.package / PICKLE).write_bytes(pickled.data)
        self.input = self.folder / "in.txt"
        if isinstance(source, str | bytes):
            self.input.write_bytes(source.encode() if isinstance(source, str) else source)
            source = [self.input]
        self.job, self.careful = job, careful
        self.output = self.folder / "out"
        conf = {name: str(value) for name, value in (conf or {}).items()}
        self.common = {
            "job_id": "job_1_0001",
            "package": "",
            "user": "ada",
            "inputs": [str(path) for path in source],
            "output": str(self.output),
            "conf": conf,
            "overrides": conf,
            "params": params or {},
        }
        self.plan = self.failure = None
        self.outcomes, self.reports, self.winners = [], [], {}
        self.counters = Counter()

    def attempt(self, kind, index=0, **changes):
        name = f"attempt_1_0001_{kind[0]}_{index:06}_{next(_numbers)}"
        self.scratch = self.folder / name
        self.scratch.mkdir()
        fields = {**self.common, "attempt_id": name, "kind": kind, "index": index}
        fields |= {"attempt_output": str(self.folder / f"{name}.out"), "careful": self.careful}
        if kind is not Kind.PLAN:
            plan = self.plan
            fields |= {"conf": plan.conf, "overrides": {}, "shared": plan.shared}
            fields |= {"maps": len(plan.splits), "reducers": plan.reducers}
            fields["combining"] = plan.combining
            fields["input_types"] = plan.input_types if kind is Kind.REDUCE else b""
            fields["split"] = plan.splits[index] if kind is Kind.MAP else None

        def fetch(on_progress):
            maps = range(len(self.plan.splits))
            on_progress(len(maps))
            segments = [read_segment(self.folder / f"map{number}", index) for number in maps]
            return [segment for segment in segments if segment.size_bytes]

        map_output = self.folder / f"map{index}"
        host = Host(FS, "node7", self.package, self.scratch, map_output, self.reports.append, fetch)
        outcome = run_attempt(Assignment(**fields | changes), host)
        outcome = Outcome.unpack(outcome.pack())
        self.outcomes.append(outcome)
        self.failure = outcome.failure
        if not outcome.failure:
            self.plan = outcome.plan or self.plan
            self.counters.update(outcome.counters)
            self.winners[kind, index] = fields["attempt_output"], outcome
        return outcome

    def task(self, kind, index):
        """As a JobTracker does, it starts a `@batch` mapper again with the limits that it found."""
        limits = []
        while True:
            outcome = self.attempt(kind, index, batch_limits=limits)
            if not (outcome.failure and outcome.failure.batch_limits):
                return outcome
            limits = limits + outcome.failure.batch_limits

    def run(self):
        if self.attempt(Kind.PLAN).failure:
            return self
        for kind, count in ((Kind.MAP, len(self.plan.splits)), (Kind.REDUCE, self.plan.reducers)):
            if any(self.task(kind, index).failure for index in range(count)):
                return self
        return self if self.merge() else self.publish()

    def merge(self):
        """If tasks found different columns, each takes on all. Returns the failure, if any."""
        found = {}
        for _, outcome in self.winners.values():
            for output, columns in outcome.columns.items():
                found.setdefault(output, []).append(columns)
        if any(len({each.written for each in columns}) > 1 for columns in found.values()):
            for (kind, index), (folder, outcome) in list(self.winners.items()):
                merge = Merge(columns=found, folder=folder, outcome=outcome)
                if outcome.columns and self.attempt(kind, index, merge=merge).failure:
                    break
        return self.failure

    def publish(self):
        FS.gather([folder for folder, _ in self.winners.values()], str(self.output))
        return self

    def files(self):
        paths = sorted(path for path in self.output.rglob("*") if path.is_file())
        return {str(path.relative_to(self.output)): path.read_bytes() for path in paths}

    def parts(self):
        """Each part's pairs, or its lines if the output is text."""
        reader = self.job.output_format.reader()
        paths = sorted(self.output.glob("part-*"))
        return [list(read_records(FS, str(path), reader)) for path in paths]

    def records(self):
        return [record for part in self.parts() for record in part]


def run(parent, job, source, conf=None, **options):
    done = Run(parent, job, source, conf, **options).run()
    assert not done.failure, f"{done.failure.message}\n{done.failure.traceback}"
    return done


def fail(parent, job, source, conf=None, **options):
    failure = Run(parent, job, source, conf, **options).run().failure
    assert failure, "The job succeeded."
    return failure


def pairs_file(path, pairs):
    """An input in `Pairs`, which keeps every type."""
    with open(path, "wb") as file:
        writer = Pairs().writer(file.write)
        for start in range(0, len(pairs), 500):
            writer.write(*map(list, zip(*pairs[start : start + 500], strict=True)))
        writer.close()
    return [path]
