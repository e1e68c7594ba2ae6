"""A session's finished jobs: it keeps them, and finds them again in a later run.

A job's entry says what its output was made from, and which versions that output's files have. The
output itself stays where it is, unless it is temporary: then the entry holds a copy.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import BinaryIO

from howdah.session.report import kept_report
from howdah_common.errors import Conflict, HowdahError
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem, is_within
from howdah_common.kept.cache import CannotKeep, WorkCache
from howdah_engine.protocol.kept_tasks import kept_in
from howdah_engine.protocol.resuming import (
    FinishedJob,
    Kept,
    Origin,
    Resume,
    digest,
    output_version,
)
from howdah_jobtracker.commit.submission import files_of, version_of
from howdah_jobtracker.resources import JobState, JobStatus


@dataclass
class Run:
    """One job of a session."""

    name: str
    id: str  # No other job of the session has it.
    lineage: str
    key: str
    resume: Resume
    fs: FileSystem  # The one that holds its output.
    output: str
    is_temporary: bool
    earlier: FinishedJob | None = None
    is_restored: bool = False  # `earlier`'s files have been put at the temporary output.
    finished: FinishedJob | None = None
    kept: Kept | None = None


class Keeper:
    def __init__(self, command: str, is_lasting: bool) -> None:
        """`command` is the one that goes on, or empty in a program of the user's."""
        self._command, self._is_lasting = command, is_lasting
        self.has_one_job = False  # Then no later job can fail, or read a temporary output.
        self._lock = threading.RLock()
        self._runs: dict[str, Run] = {}  # Those that have not failed, by id.
        self._origins: dict[str, dict[str, Origin]] = {}  # By scratch folder.
        self._kept_tasks: Kept | None = None  # Of the jobs that have failed since the last began.
        self.is_reported = False

    @cached_property
    def _cache(self) -> WorkCache:
        return WorkCache()

    @property
    def slot_ms(self) -> int:
        return sum(run.finished.slot_ms for run in list(self._runs.values()) if run.finished)

    def begin(
        self, name: str, family: str, resume: Resume, fs: FileSystem, output: str, is_temp: bool
    ) -> Run:
        """Jobs of one `family`, as in a driver's loop, are told apart by their order."""
        with self._lock:
            ids = (digest(family, number) for number in itertools.count())
            own = next(each for each in ids if each not in self._runs)
            # In a notebook, a job that runs again is more likely an edit than a loop's next turn.
            lineage = own if self._command else family
            key = digest("temporary", own) if is_temp else digest("output", output)
            run = self._runs[own] = Run(name, own, lineage, key, resume, fs, output, is_temp)
            self._kept_tasks, self.is_reported = None, False
        if resume and (entry := self._cache.get(key)) and not is_temp:
            earlier = FinishedJob.unpack(entry.record)
            run.earlier = earlier if earlier.output_version == version_of(fs, output) else None
        return run

    def restore(self, run: Run) -> None:
        """Put an earlier run's temporary output in place, for the job to leave or to replace."""
        if not (run.resume and run.is_temporary) or run.fs.find(run.output):
            return
        if not ((entry := self._cache.get(run.key)) and SUCCESS_MARKER in entry.sizes):
            return
        run.is_restored = True
        for place in sorted(entry.sizes, key=lambda place: place == SUCCESS_MARKER):
            with run.fs.create(f"{run.output}/{place}") as file:
                is_sound = entry.copy(place, file.write)
            if not is_sound:
                run.is_restored = False
                run.fs.delete(run.output)
                return
        changes = {"output_version": version_of(run.fs, run.output)}
        run.earlier = FinishedJob.unpack(entry.record).model_copy(update=changes)

    def note_copies(self, fs: FileSystem, mirror: str, sources: Sequence[FileStatus]) -> None:
        """These local files have been copied to the same paths below `mirror`."""
        versions = {copy.path: copy.version for copy in fs.walk(mirror)}
        self._origins[mirror] = {
            path: Origin(version=versions[path], name=f"local:{file.path}", identity=file.version)
            for file in sources
            if (path := mirror + file.path) in versions
        }

    def note_data(self, file: FileStatus, content: str) -> None:
        """This file holds data from memory, which is the same wherever its `content` is."""
        origin = Origin(version=file.version, name=f"memory:{content}", identity=content)
        self._origins[file.path] = {file.path: origin}

    def origins_of(self, inputs: Sequence[str]) -> dict[str, Origin]:
        found: dict[str, Origin] = {}
        for folder, origins in list(self._origins.items()):
            if any(is_within(path, folder) for path in inputs):
                found |= origins
        return found

    def abandon(self, run: Run) -> None:
        self._runs.pop(run.id, None)
        if run.is_restored:
            with suppress(HowdahError):
                run.fs.delete(run.output)

    def ended(self, run: Run, status: JobStatus, ask: Callable[[], FinishedJob]) -> JobStatus:
        """Return the status, with any trouble that keeping the job has met."""
        if status.state is not JobState.SUCCEEDED:
            self.abandon(run)
            with self._lock:
                if status.kept:
                    self._kept_tasks = (self._kept_tasks or Kept()) + status.kept
            return status
        if self.has_one_job and not run.resume:
            return status
        try:
            finished, files = ask(), files_of(run.fs, run.output)
        except HowdahError:  # Perhaps only the cluster's nodes may list the output.
            return status
        version, reuse = output_version(run.output, files), status.reuse
        if reuse and reuse.is_up_to_date:
            if version != finished.output_version:
                raise Conflict(f"{run.output} changed while {status.id} checked it. Run it again.")
            run.kept = kept_in(self._cache, 0, 0)
        run.finished = finished.model_copy(update={"output_version": version})
        if run.is_temporary:
            places = {file.path.removeprefix(f"{run.output}/"): file for file in files}
            self._origins[run.output] = {
                file.path: Origin(version=file.version, name=place, identity=identity)
                for place, file in places.items()
                if (identity := finished.identities.get(place))
            }
        if not reuse:
            return status
        if self._is_lasting and run.is_temporary:  # Its nodes have kept all the tasks.
            run.kept = run.kept or Kept()
        problems = reuse.problems or self._keep(run).problems
        return status.model_copy(update={"reuse": reuse.model_copy(update={"problems": problems})})

    def report(self) -> str:
        """After a failure: keep the finished jobs if they are worth it, and say what is kept."""
        with self._lock:
            tasks = self._kept_tasks
            kept, jobs = tasks or Kept(), 0
            for run in list(self._runs.values()):
                after_ms = run.finished.keep_after_ms if run.finished else None
                if after_ms is not None and (run.kept or tasks or self.slot_ms >= after_ms):
                    kept += (own := self._keep(run))
                    jobs += bool(own.places)
            return kept_report(kept, jobs, self._command, self._is_lasting)

    def close(self) -> None:
        if "_cache" in vars(self):  # Writers trim it only now and then.
            self._cache.trim()

    def _keep(self, run: Run) -> Kept:
        finished = run.finished
        if run.kept or not (finished and finished.key and finished.keep_after_ms is not None):
            return run.kept or Kept()
        files: dict[str, Callable[[], BinaryIO]] = {}
        try:
            found = files_of(run.fs, run.output) if run.is_temporary else []
            if run.is_temporary and output_version(run.output, found) != finished.output_version:
                return Kept()  # The driver has changed it.
            for file in found:
                place = file.path.removeprefix(f"{run.output}/")
                files[place] = partial(run.fs.open, file.path, file.version)
            self._cache.put(run.key, finished.pack(), files, run.name)
            run.kept = kept_in(self._cache, 0, sum(file.size_bytes for file in found))
        except CannotKeep as error:
            run.kept = Kept(problems=[str(error)])
        except HowdahError:  # The driver has deleted it.
            return Kept()
        return run.kept
