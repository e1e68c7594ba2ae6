"""The `cluster` that drivers, scripts and notebooks run jobs on."""

import itertools
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from howdah.launch.borrowed.loan import loan_of
from howdah.session.backends import choose_backend
from howdah.session.display import choose_display
from howdah.session.handle import JobHandle, Watcher
from howdah.session.inputs import Inputs, NamedInputs, Source, Temp, sources_of
from howdah.session.notebook import Notebook, is_in_notebook
from howdah.session.result import Result
from howdah.session.submitter import Session, Submission
from howdah_common.conf.properties import Conf, normalize
from howdah_common.errors import PathNotFound, UsageError
from howdah_engine.formats import Pairs, Text
from howdah_engine.job import Definition, InputOverride, Job
from howdah_engine.packaging.build import package_job
from howdah_engine.packaging.source import JobSource
from howdah_engine.plan.growing import shapes_of
from howdah_engine.protocol.messages import Overwrite
from howdah_engine.protocol.resuming import Resume, digest

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


@dataclass(frozen=True)
class Overrides:
    """What the command line sets for every job, over the job's own."""

    conf: Conf = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    files: Sequence[str] = ()
    archives: Sequence[str] = ()
    overwrite: Overwrite = False
    resume: Resume = False


class Cluster:
    """A connection to a cluster, which runs jobs.

    `howdah.connect()` returns one, and a job file's `main(cluster, args)` is given one. Leaving its
    `with` block waits for the jobs that need it. Leaving by an exception kills all its jobs.

        with howdah.connect() as cluster:
            counts = cluster.run(count_words, "books/", cluster.temp())
            cluster.run(top_ten, counts, "top/")
    """

    def __init__(
        self, session: Session, overrides: Overrides, source: JobSource | None = None
    ) -> None:
        """Do not call this: use `howdah.connect()`."""
        self._session = session
        self._overrides = overrides
        self._source = source
        self._job_numbers = itertools.count()
        self._text_outputs: set[str] = set()  # Where this connection's jobs have written `Text`.

    def run(
        self,
        job: Job,
        input: "Inputs | NamedInputs",
        output: str | os.PathLike[str],
        overwrite: Overwrite = False,
        resume: bool | None = None,
    ) -> Result:
        """Run a job to its end, and return its result. An interrupt kills the job.

        Args:
            job: The job to run.
            input: A path or a glob, an earlier job's result, a data frame, `Records`, an
                `Input`, or a list of these. Any other list holds the records themselves. It is
                None for a format that reads no files. A dict names the inputs of a join.
            output: The folder to write, or `cluster.temp()`. It appears only if the job succeeds.
            overwrite: Whether to replace an earlier job's output that lies there. With
                `"partitions"`, only the `partition_by` folders that this job writes are replaced.
            resume: Whether to reuse the kept work that is still valid, and to keep this job's. An
                output that is up to date is then left as it is. The default is the connection's.

        Raises:
            JobFailed: If the job fails or is killed.
        """
        handle = self.submit(job, input, output, overwrite, resume)
        try:
            return handle.wait()
        except KeyboardInterrupt:
            self._session.kill_if_reachable(handle)
            raise

    def submit(
        self,
        job: Job,
        input: "Inputs | NamedInputs",
        output: str | os.PathLike[str],
        overwrite: Overwrite = False,
        resume: bool | None = None,
    ) -> JobHandle:
        """Start a job, and return a handle on it at once. The parameters are those of `run`."""
        if not isinstance(job, Job):
            raise UsageError(f"Expected a Job, not {job!r:.100}. Write: Job(mapper=..., ...)")
        if not isinstance(output, str | os.PathLike):
            raise UsageError(f"The output is a path or cluster.temp(), not {output!r:.100}.")
        sources = list(map(self._stored, sources_of(input, job)))
        job = replace(job, name=job.name or self._default_name(job))
        try:
            return self._submit(job, sources, output, overwrite, resume)
        except PathNotFound as error:
            if self._session.keeper.has_one_job or not isinstance(input, list):
                raise
            advice = "If the list holds records, not paths, write howdah.Records(items)."
            raise PathNotFound(f"{error} {advice}") from None

    def _submit(
        self,
        job: Job,
        sources: list[Source],
        output: str | os.PathLike[str],
        overwrite: Overwrite,
        resume: bool | None,
    ) -> JobHandle:
        overrides = self._overrides
        job = replace(
            job,
            output_format=Pairs() if isinstance(output, Temp) else job.output_format,
            files=[*job.files, *overrides.files],
            archives=[*job.archives, *overrides.archives],
        )
        definition = Definition(job, [InputOverride(s.format, s.mapper, s.name) for s in sources])
        conf = {**job.properties, **overrides.conf}  # The plan attempt needs the job's conf too.
        submission = Submission(
            write_package=partial(self._write_package, definition, next(self._job_numbers)),
            inputs=[source.path for source in sources],
            output=os.fspath(output),
            name=job.name,
            overwrite=_overwrite(job, output, overwrite, overrides.overwrite),
            conf=conf,
            params=overrides.params,
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            output_reader=job.output_format.reader,
            readers=definition.readers,
            logged=[
                n
                for n, each in enumerate(definition.inputs)
                if (each.format or job.input_format).reads_log
            ],
            resume=overrides.resume if resume is None else resume and (overrides.resume or True),
            family=self._family(job),
            is_temporary=isinstance(output, Temp),
            advice=self._advice(sources, job, conf),
        )
        handle = self._session.submit(submission)
        if type(job.output_format) is Text:
            self._text_outputs.add(self._session.locate(output, conf).path)
        return handle

    def temp(self) -> Temp:
        """Return a new output path, in `Pairs()` format, that goes when this connection closes."""
        return Temp(self._session.scratch_path("temp"))

    @cached_property
    def fs(self) -> "AbstractFileSystem":
        """The files that this cluster's paths name, as an fsspec file system."""
        if self._session.has_store:
            from howdah.fsspec import HowdahFileSystem

            return HowdahFileSystem(self._session.address, conf=self._session.conf)
        from howdah.fsspec.local import EmbeddedFileSystem

        return EmbeddedFileSystem(auto_mkdir=True)

    @property
    def url(self) -> str:
        """The URL of the dashboard and the REST API."""
        return self._session.address.url

    def close(self) -> None:
        """Wait for the jobs that need this connection, then remove its temporary outputs."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        is_clean_exit = error is None or (isinstance(error, SystemExit) and not error.code)
        self._session.close(kill_jobs=not is_clean_exit)

    def _stored(self, source: Source) -> Source:
        if source.data is None:
            return source
        return Source(*self._session.store(source.data), source.mapper, name=source.name)

    def _advice(self, sources: list[Source], job: Job, conf: Conf) -> str:
        """A driver that has swapped `temp()` for a path now gets lines where it got pairs."""
        for source in sources if self._text_outputs else ():
            is_text = source.path and type(source.format or job.input_format) is Text
            if is_text and self._session.locate(source.path, conf).path in self._text_outputs:
                return (
                    f"An earlier job wrote {source.path} as text, so this job's records are "
                    "lines, not (key, value) pairs. To keep pairs and their types, give that "
                    "job output_format=Pairs(), or cluster.temp() as its output, and pass its "
                    "result to this one."
                )
        return ""

    def _family(self, job: Job) -> str:
        source = self._source
        place = "" if not source or source.is_whole_folder else str(source.file)
        return digest(place, job.name, getattr(job.mapper, "__qualname__", ""))

    def _write_package(self, definition: Definition, number: int, file: IO[bytes]) -> None:
        folder = self._source.file.parent if self._source else Path()
        libraries = self._session.libraries.of_job(definition.job.requirements, folder)
        package_job(definition, self._source, number, file, libraries)

    def _default_name(self, job: Job) -> str:
        if source := self._source:
            names = (name for name, value in vars(source.module).items() if value is job)
            variable = next(names, "job")
            return source.name if variable == "job" else f"{source.name}.{variable}"
        return getattr(job.mapper, "__name__", "job").replace("<lambda>", "job")


def _overwrite(job: Job, output: object, own: Overwrite, commanded: Overwrite) -> Overwrite:
    """Where a driver and the command line differ over a table, the way that deletes less wins."""
    if isinstance(own, str) and own != "partitions":
        raise UsageError(f'overwrite= takes True, False or "partitions", not {own!r:.100}.')
    is_table = bool(getattr(job.output_format, "partition_by", None))
    if commanded == "partitions" and not is_table and (own is True or isinstance(output, Temp)):
        commanded = False
    if "partitions" in (own, commanded):
        shapes_of(job)
        return "partitions"
    return bool(own or commanded)


def connect(
    cluster: str | os.PathLike[str] | None = None,
    *,
    token: str | None = None,
    conf: Mapping[str, Any] | None = None,
    local: bool = False,
    progress: bool | None = None,
    resume: bool = False,
    on: Any = None,
    workers: int | None = None,
    worker_options: Sequence[str] | Mapping[str, Any] | None = None,
) -> Cluster:
    """Connect to a cluster. If none is named, start an embedded one on local files.

    Args:
        cluster: The cluster's folder or URL. The default is `HOWDAH_CLUSTER`.
        token: The token of a cluster that is named by URL. The default is the one in the file
            `HOWDAH_TOKEN_FILE`, or else `HOWDAH_TOKEN`.
        conf: Properties, such as `{"mapreduce.job.reduces": 4}`. They override each job's own.
        local: Whether to run the tasks in this process, one at a time, so that a debugger works.
        progress: Whether to report each job's progress on stderr, as `howdah run` does. A
            notebook shows it in the cell, and does so by default.
        resume: Whether jobs reuse the kept work that is still valid, and keep their own.
        on: The system to borrow machines from until the connection closes: "slurm", "ray",
            "spark", "spark://HOST:7077" or a SparkSession.
        workers: How many workers to borrow: by default 2, or one for each node of the Slurm
            allocation that this program runs in.
        worker_options: What to ask that system for, such as `{"partition": "short"}`.
    """
    settings = normalize(conf or {})
    watcher: Watcher | None = choose_display() if progress else None
    if progress is not False and is_in_notebook():
        watcher = Notebook(shows_link=bool(progress))  # Saved notebooks get passed around.
    backend = choose_backend(cluster, token, settings, local, loan_of(on, workers, worker_options))
    session = Session(backend, settings, watcher)
    try:
        session.fs  # noqa: B018 - a cluster that cannot be reached is told of here, not later.
    except BaseException:
        session.close()
        raise
    return Cluster(session, Overrides(settings, resume=bool(resume)))
