"""The `cluster` of a trial, which tries each job in place of running it, and prints the report."""

import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from howdah.session.cluster import Cluster, Overrides
from howdah.session.handle import JobHandle
from howdah.session.inputs import Source, Temp
from howdah.session.report import JobFailed, printable
from howdah.trial.report import Report, prints
from howdah.trial.session import TrialSession
from howdah.trial.trying import Runner
from howdah_common.errors import UsageError
from howdah_engine.job import Job
from howdah_engine.packaging.source import JobSource
from howdah_engine.plan.planning import default_reducers
from howdah_engine.protocol.messages import Kind, Overwrite
from howdah_engine.protocol.settings import EngineSettings

_REDUCES = "mapreduce.job.reduces"
_LOOKS = "cat cat_file du exists find glob head info isdir isfile ls read_text size tail walk"


class TryingCluster(Cluster):
    """A job's result is what it made of its sample, in a scratch folder. Later jobs read that."""

    _session: TrialSession

    def __init__(self, session: TrialSession, overrides: Overrides, source: JobSource) -> None:
        super().__init__(session, overrides, source)
        self.is_sound = True
        self._commanded = overrides
        self._outputs: dict[str, str] = {}  # What lies in the place of each job's own output.
        self._samples: list[str] = []  # The outputs that are not all that their jobs would write.
        self._trying = threading.Lock()

    @cached_property
    def fs(self) -> Any:
        return _ReadOnly(super().fs)

    def _submit(
        self,
        job: Job,
        sources: list[Source],
        output: str | os.PathLike[str],
        overwrite: Overwrite,
        resume: bool | None,
    ) -> JobHandle:
        with self._trying:
            if self._outputs:
                print()
            try:
                handle = self._try(job, list(map(self._moved, sources)), isinstance(output, Temp))
            except JobFailed as failed:
                self.is_sound, run = False, self._session.trials.run
                _print(prints(run))
                if (Kind.REDUCE, 0) in run.output and not run.is_whole:
                    advice = "A reducer gets only the sample's values of a key"
                    is_join = any(source.name for source in sources)
                    failed.args = (
                        f"{failed}\n\n{advice}{', so a join misses partners' * is_join}.",
                    )
                raise
            self._outputs[self._session.locate(output).path] = handle.wait().path
            return handle

    def _moved(self, source: Source) -> Source:
        path = source.path and self._session.locate(source.path).path
        for output, scratch in self._outputs.items():
            if _is_within(path, output):
                return replace(source, path=scratch + path.removeprefix(output))
        return source

    def _try(self, job: Job, sources: list[Source], is_temporary: bool) -> JobHandle:
        session, overrides, submit = self._session, self._commanded, super()._submit
        own = {_REDUCES: str(job.reducers)} if job.reducers else {}
        reducers = EngineSettings.from_conf({**job.conf, **own, **overrides.conf}).reducers
        if job.total_order and reducers != 0:  # To find its ranges, the plan would map much more.
            overrides = replace(overrides, conf=overrides.conf | {_REDUCES: "1"})
        self._overrides = overrides

        def run_job(job: Job) -> JobHandle:
            output = self.temp() if is_temporary else session.scratch_path("output")
            return submit(job, sources, output, False, False)

        trial = Runner(session.trials, job, run_job, any(s.name for s in sources)).try_job()
        size_bytes = sum(split.size_bytes for split in trial.plan.splits)
        if job.total_order:
            reducers = reducers or default_reducers(size_bytes)
        else:
            reducers = trial.plan.reducers
        follows = any(_is_within(s.path, sample) for s in sources for sample in self._samples)
        report = Report(job, trial, reducers, session.slots(), follows_a_sample=follows)
        _print(report.lines())
        self.is_sound &= not any(report.problems())
        assert trial.sample.handle
        if follows or not trial.sample.is_whole:
            self._samples.append(trial.sample.handle.wait().path)
        return trial.sample.handle


class _ReadOnly:
    """A driver may clear away its old output before it runs a job, and a trial must not let it."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs

    def __getattr__(self, name: str) -> Any:
        if name not in _LOOKS.split():
            raise UsageError(
                f"A trial changes no files, so it has no cluster.fs.{name}. To replace a job's "
                "output, pass overwrite=True to cluster.run."
            )
        return getattr(self._fs, name)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)
