"""`howdah try`: runs a job on a sample of its input, and writes nothing."""

import faulthandler
import signal
import sys
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from howdah import examples
from howdah.commands import run
from howdah_common.conf.properties import split_assignment
from howdah_common.errors import PathNotFound, UsageError
from howdah_common.startup import loading

if TYPE_CHECKING:
    from howdah_engine.job import Job

EXAMPLES = """\b
Examples:
  howdah try wordcount.py books/
  howdah try pipeline.py logs/ --job by_page
  howdah try --main pipeline.py logs/ users.csv out/
"""


def try_job(
    job: run.JobFile,
    args: Annotated[
        list[str] | None,
        typer.Argument(metavar="IN...", help="The inputs, or with --main, a driver's arguments."),
    ] = None,
    main: Annotated[
        bool, typer.Option("--main", help="Call a driver's main, and try each job that it runs.")
    ] = False,
    name: Annotated[
        str | None,
        typer.Option("--job", metavar="NAME", help="Which of a driver's top-level jobs to try."),
    ] = None,
    reducers: run.Reducers = None,
    split_size: run.SplitSize = None,
    file: run.Files = None,
    archive: run.Archives = None,
    requirements: run.Requirements = None,
    param: run.Params = None,
    define: run.Defines = None,
) -> None:
    """Run a job on a sample from all over its input, check it, and forecast the whole job."""
    if main and name is not None:
        raise UsageError(
            "--main tries all of a driver's jobs, and --job one. Pass only one of them."
        )
    conf = run.conf_of(define, reducers, split_size)
    params = dict(split_assignment(text, "--param") for text in param or [])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    faulthandler.enable(sys.__stderr__ or sys.stderr)  # A crash in the job ends this very process.
    with loading():
        from howdah.session.cluster import Overrides
        from howdah.trial.cluster import TryingCluster
        from howdah.trial.session import TrialSession
        from howdah_engine.jobcode.job_file import driver_of
        from howdah_engine.packaging.source import open_source

    with ExitStack() as stack:
        session = TrialSession(args or [], conf)
        stack.callback(session.close, kill_jobs=True)
        take_libraries = partial(session.libraries.give_every_job, requirements or [])
        source = stack.enter_context(open_source(examples.resolve(job), take_libraries))
        overrides = Overrides(conf, params, file or [], archive or [])
        cluster, driver = TryingCluster(session, overrides, source), driver_of(source.module)
        if main and not driver:
            raise UsageError(f"{job} has no main(cluster, args). Leave out --main.")
        try:
            if main and driver:
                run.drive(driver, cluster, args or [])
            else:
                cluster.run(_chosen(source.module, job, name), args, session.scratch_path("output"))
        except PathNotFound as error:
            may_be_output = not main and len(args or []) > 1
            raise UsageError(f"{error}{' A trial takes no output.' * may_be_output}") from None
        except SystemExit as exit:
            if exit.code:
                raise
    if not cluster.is_sound:
        raise typer.Exit(1)


def _chosen(module: ModuleType, typed: str, name: str | None) -> "Job":
    from howdah_engine.job import Job
    from howdah_engine.jobcode.job_file import driver_of, job_of

    jobs = {variable: job for variable, job in vars(module).items() if isinstance(job, Job)}
    if name is None and not driver_of(module):
        return job_of(module, typed)
    if name is not None and name in jobs:
        return jobs[name]
    problem = f"{typed} has no job {name!r} at its top level."
    if name is None:
        problem = (
            f"{typed} is a driver, and its main() may write files of its own. To call it all the "
            "same, and try each job that it runs, add --main and give it its usual arguments."
        )
    advice = f" To try one job alone, name it with --job: {', '.join(jobs)}."
    raise UsageError(problem + advice * bool(jobs))
