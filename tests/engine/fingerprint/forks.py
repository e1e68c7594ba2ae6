"""Runs calls in forks of one process, as a tracker does: each loads a job afresh."""

import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from howdah_common.fs.local import LocalFileSystem
from howdah_engine.attempt import preloading
from howdah_engine.attempt.map_task import run_map
from howdah_engine.attempt.preparing import prepare
from howdah_engine.fingerprint.reads import changed_read, recording
from howdah_engine.fingerprint.sides import Sides
from howdah_engine.job import Definition
from howdah_engine.packaging.build import package_job
from howdah_engine.packaging.source import open_source
from howdah_engine.plan.planning import make_plan
from howdah_engine.protocol import package
from howdah_engine.protocol.messages import Assignment, Kind, Plan
from howdah_engine.runtime.host import Host
from howdah_engine.task import running


class Forks:
    def __init__(self, hash_seed):
        self.process = subprocess.Popen(
            [sys.executable, "-B", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[3],
            env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
        )

    def call(self, function, *arguments, variables=None):
        pickle.dump((function, arguments, variables or {}), self.process.stdin)
        self.process.stdin.flush()
        result, error = pickle.load(self.process.stdout)
        assert not error, error
        return result

    def close(self):
        self.process.communicate()


def serve():
    preloading.preload()
    replies = os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        function, arguments, variables = pickle.load(sys.stdin.buffer)
        if not os.fork():
            try:
                os.environ.update(variables)
                replies.write(pickle.dumps((function(*arguments), None)))
            except BaseException:  # noqa: BLE001
                replies.write(pickle.dumps((None, traceback.format_exc())))
            os._exit(0)
        os.wait()


def pack(folder, is_uploaded=False, streaming=None):
    """Package `job.py`, with the side files in `side/`. Its `driver()`, if any, runs first."""
    os.chdir(folder)
    into = Path(tempfile.mkdtemp(dir=folder.parent))
    side_files = [package.SideFile(path, path.name) for path in sorted(folder.glob("side/*"))]
    with open(into / "zip", "wb") as file:
        if streaming:
            manifest = package.PackageManifest(streaming=streaming)
            package.write_package(file, manifest, {}, side_files)
        elif is_uploaded:
            code = {f"code/{path.name}": path for path in folder.glob("*.py")}
            package.write_package(file, package.PackageManifest(entry="job.py"), code, side_files)
        else:
            with open_source("job.py") as source:
                getattr(source.module, "driver", int)()
                source.module.job.files = [each.source for each in side_files]
                package_job(Definition(source.module.job), source, 0, file)
    package.unpack_package(into / "zip", into / "package")
    (into / "input").touch()
    return into / "package"


def _attempt(unpacked, kind, **fields):
    folder = Path(tempfile.mkdtemp(dir=unpacked.parent))
    work, scratch, source = folder / "work", folder / "scratch", unpacked.parent / "input"
    work.mkdir(), scratch.mkdir()
    package.fill_work_folder(unpacked, work)
    os.chdir(work)
    names = dict.fromkeys(["job_id", "attempt_id", "package", "user"], folder.name)
    places = {"output": f"{folder}/out", "attempt_output": f"{folder}/out"}
    fields = {"index": 0, "conf": {}, "inputs": [str(source)], **names, **places, **fields}
    host = Host(LocalFileSystem(), "node", unpacked, scratch, folder / "map", id, list)
    return Assignment(kind=kind, **fields), host


def fingerprints(unpacked, conf=None):
    context, make_stages = prepare(*_attempt(unpacked, Kind.PLAN, conf=conf or {}))
    with running(context.task):
        return Sides(context).of(make_plan(context, make_stages))


def first_split(unpacked):
    (unpacked.parent / "input").write_text("a\nb\n")
    return make_plan(*prepare(*_attempt(unpacked, Kind.PLAN))).splits[0]


def reads_of_map(unpacked, split):
    assignment, host = _attempt(unpacked, Kind.MAP, split=split)
    with recording(assignment, host) as recorder:
        context, make_stages = prepare(assignment, host)
        with running(context.task):
            run_map(context, make_stages)
    return recorder.reads


def recheck(unpacked, reads, fields):
    return changed_read(reads, *_attempt(unpacked, Kind.MAP, **fields))


def sides_alone(unpacked):
    context, _ = prepare(*_attempt(unpacked, Kind.PLAN))
    return Sides(context).of(Plan(name="", conf={}, splits=[], reducers=1))
