"""A job that one process has loaded, for the attempts that it then forks.

Each fork gets what its own load would have given it: the job's variables, what loading printed,
warned of and read, and seeds of its own.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
        changed = {name for name, _ in variables.items() ^ os.environ.items()}
        template = cls(recorder, loaded, {n: os.environ.get(n) for n in changed}, warnings, printed)
        # An attempt checks kept work against the variables from before its job was loaded.
        set_variables({name: variables.get(name) for name in changed})
        return template

    def load(self, assignment: Assignment, host: Host, warn: Callable[[str], None]) -> Loaded:
        """Call this once, in a fork."""
        set_variables(self._variables)
        seeds = PackageManifest.read(host.package_folder).seeds
        seed_task(seeds, f"{assignment.kind} {assignment.index}")
        with open(1, "wb", closefd=False) as log:
            log.write(self._printed)
        for warning in self._warnings:
            warn(warning)
        return self._loaded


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
