"""A job that one process has loaded: for the attempts that it forks, or that it runs in turn.

Each gets what its own load would have given it: the job's variables, what loading warned of and
read, and seeds of its own. A fork also gets what loading printed.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from howdah_engine.attempt.load_watch import LoadWatch
from howdah_engine.attempt.preparing import Loaded, load
from howdah_engine.attempt.side_files import SideFiles
from howdah_engine.fingerprint.digests import version_of
from howdah_engine.fingerprint.reads import Recorder
from howdah_engine.jobcode.randomness import seed_task
from howdah_engine.jobcode.task_variables import set_variables
from howdah_engine.protocol.messages import Assignment
from howdah_engine.protocol.package import PackageManifest
from howdah_engine.runtime.host import Host


@dataclass(frozen=True)
class Template:
    recorder: Recorder
    _loaded: Loaded
    _variables: dict[str, str | None]  # Those that loading changed.
    _warnings: list[str]
    _printed: bytes

    @classmethod
    def make(cls, assignment: Assignment, host: Host) -> Self | None:
        """Load the job as this attempt would. Return None if forks cannot share the result."""
        assignment = assignment.model_copy(update={"split": None})  # So that any read is noted.
        side_files, variables = SideFiles(host.package_folder), dict(os.environ)
        recorder, files, watch = Recorder(assignment, host), _own_files(), LoadWatch()
        warnings: list[str] = []
        with (host.scratch_folder / "printed").open("w+b") as log:
            with _printing_to(log), recorder.watching(), watch.watching():
                loaded = load(assignment, host, warnings.append)
            log.seek(0)
            printed = log.read()
        side_files.check_unchanged()
        if not watch.is_shareable() or _own_files() != files:
            return None
        return cls(recorder, loaded, _take_back(variables), warnings, printed)

    def load(self, assignment: Assignment, host: Host, warn: Callable[[str], None]) -> Loaded:
        """Call this once for each attempt."""
        set_variables(self._variables)
        seeds = PackageManifest.read(host.package_folder).seeds
        seed_task(seeds, f"{assignment.kind} {assignment.index}")
        with open(1, "wb", closefd=False) as log:
            log.write(self._printed)
        for warning in self._warnings:
            warn(warning)
        return self._loaded


class Resident:
    """With `reuse`, the job stays loaded, with all that its attempts leave in its globals.

    So one recorder watches them all: what an attempt has read may shape every later one's result.
    """

    def __init__(self, assignment: Assignment, host: Host) -> None:
        self.recorder = Recorder(assignment, host, is_lasting=True)
        self._template: Template | None = None
        self._variables: dict[str, str] | None = None  # From before the running attempt's load.

    def load(self, assignment: Assignment, host: Host, warn: Callable[[str], None]) -> Loaded:
        self._variables = dict(os.environ)
        if self._template:
            return self._template.load(assignment, host, warn)
        warnings: list[str] = []
        loaded = load(assignment, host, warnings.append)
        self._template = Template(self.recorder, loaded, {}, warnings, b"")
        for warning in warnings:
            warn(warning)
        return loaded

    def end_attempt(self) -> None:
        if self._template and self._variables is not None:  # One that found kept work has no load.
            self._template = replace(self._template, _variables=_take_back(self._variables))
        self._variables = None


def _take_back(before: dict[str, str]) -> dict[str, str | None]:
    """Undo and return the changes to the variables: kept work is checked against those `before`."""
    changes = {name: os.environ.get(name) for name, _ in before.items() ^ os.environ.items()}
    set_variables({name: before.get(name) for name in changes})
    return changes


@contextmanager
def _printing_to(log: IO[bytes]) -> Iterator[None]:
    with ExitStack() as undo:
        for descriptor, stream in (1, sys.stdout), (2, sys.stderr):
            undo.callback(os.close, before := os.dup(descriptor))
            undo.callback(os.dup2, before, descriptor)
            undo.callback(stream.flush)
            os.dup2(log.fileno(), descriptor)
        yield


def _own_files() -> dict[Path, str]:
    """What loading leaves in the working folder would be missing from the forks' folders."""
    paths = (path for path in Path().rglob("*") if "__pycache__" not in path.parts)
    return {path: version_of(str(path)) for path in paths}
