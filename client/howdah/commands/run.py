"""`howdah run`: runs a job file's job or its driver."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from inspect import iscoroutinefunction, isgeneratorfunction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from howdah import examples
from howdah.launch.borrowed.loan import loan_of
from howdah.launch.embedded import EmbeddedCluster
from howdah.session.backends import Backend, LastingCluster, choose_backend
from howdah.session.going_on import command_that_goes_on, resume_of
from howdah_common.conf.properties import Conf, normalize, split_assignment
from howdah_common.errors import HowdahError, PathExists, PathNotFound, UsageError
from howdah_common.sizes import parse_size
from howdah_common.startup import loading
from howdah_engine.runtime.tracebacks import user_traceback

if TYPE_CHECKING:
    from howdah.session.cluster import Cluster

EXAMPLES = """\b
Examples:
  howdah run wordcount.py books/ counts/
  howdah run examples:grep logs/ errors/ --param pattern=ERROR
  howdah run clean.py /shared/raw/ /shared/clean/ --on slurm --workers 40
  howdah run pipeline.py --overwrite -- --day 2027-01-02
"""

# `howdah try` takes these too.
JobFile = Annotated[
    str,
    typer.Argument(help="A .py file, a folder or .zip with __main__.py, or examples:NAME."),
]
Reducers = Annotated[int | None, typer.Option(min=0, help="How many reduce tasks.")]
SplitSize = Annotated[
    str | None, typer.Option(metavar="SIZE", help="The input of one map, such as 1m.")
]
Files = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH[#NAME]", help="A side file for the tasks' working folder."),
]
Archives = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH[#NAME]", help="A zip or tar file to unpack there."),
]
Requirements = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="The libraries that the job needs, listed as for pip."),
]
Params = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Sets task.params[NAME].")
]
Defines = Annotated[
    list[str] | None,
    typer.Option("-D", metavar="NAME=VALUE", help="Sets a property, by its old or new name."),
]


def run(
    job: JobFile,
    args: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IN... OUT]",
            help="Inputs and output, or a driver's arguments (put its options after --).",
        ),
    ] = None,
    reducers: Reducers = None,
    split_size: SplitSize = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier job's output, on success.")
    ] = False,
    overwrite_partitions: Annotated[
        bool,
        typer.Option(
            "--overwrite-partitions", help="Replace only the partitions that the job writes."
        ),
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Reuse kept work that is still valid, and keep more.")
    ] = False,
    keep_finished: Annotated[
        bool,
        typer.Option("--keep-finished", help="Resume, also with tasks that earlier code finished."),
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Print the job's id, and leave it running.")
    ] = False,
    local: Annotated[
        bool, typer.Option("--local", help="Run the tasks in this process, for pdb.")
    ] = False,
    on: Annotated[
        str | None,
        typer.Option(
            metavar="SYSTEM", help="Borrow machines: slurm, ray, spark or spark://HOST:PORT."
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="How many workers to borrow.")
    ] = None,
    worker_option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="What to ask that system for: partition=short."),
    ] = None,
    file: Files = None,
    archive: Archives = None,
    requirements: Requirements = None,
    param: Params = None,
    define: Defines = None,
) -> None:
    """Run a job. With no HOWDAH_CLUSTER set, it runs on local files, on an embedded cluster."""
    conf = conf_of(define, reducers, split_size)
    params = dict(split_assignment(text, "--param") for text in param or [])
    loan = loan_of(on, workers, worker_option)
    if overwrite and overwrite_partitions:
        raise UsageError(
            "--overwrite replaces a whole table, and --overwrite-partitions keeps the partitions "
            "that the job does not write. Pass only one of them."
        )
    replacing: bool | Literal["partitions"] = "partitions" if overwrite_partitions else overwrite
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:
        with ExitStack() as until_connected:
            with loading():  # The other subcommands, and all help, do without these.
                backend = choose_backend(conf=conf, local=local, loan=loan)
                until_connected.callback(backend.stop)
                from howdah.session.cluster import Cluster, Overrides
                from howdah.session.display import choose_display
                from howdah.session.submitter import Session
                from howdah_engine.jobcode.job_file import driver_of, job_of
                from howdah_engine.packaging.source import open_source

                if isinstance(backend, EmbeddedCluster):
                    import_module("howdah.launch.embedded_daemons")  # It loads faster in here.
            session = Session(
                backend, conf, choose_display(allow_bars=not local), command_that_goes_on()
            )
            take_libraries = partial(session.libraries.give_every_job, requirements or [])
            source = stack.enter_context(open_source(examples.resolve(job), take_libraries))
            driver = driver_of(source.module)
            session.keeper.has_one_job = not driver
            if detach:
                _check_detachable(backend, bool(driver), args or [])
            resuming = resume_of(resume, keep_finished)
            overrides = Overrides(conf, params, file or [], archive or [], replacing, resuming)
            cluster = stack.enter_context(Cluster(session, overrides, source))
            until_connected.pop_all()
        try:
            if driver:
                drive(driver, cluster, args or [])
                return
            the_job = job_of(source.module, job)
            if len(args or []) < 1 + the_job.input_format.reads_files:
                raise UsageError(f"Give the job its input and output: howdah run {job} IN... OUT")
            *inputs, output = args or []
            if detach:
                print(cluster.submit(the_job, inputs, output).id)
            else:
                cluster.run(the_job, inputs, output)
        except (PathNotFound, PathExists) as error:
            raise UsageError(str(error)) from None


def conf_of(define: Defines, reducers: Reducers, split_size: SplitSize) -> Conf:
    conf = normalize(map(split_assignment, define or []))
    if reducers is not None:
        conf["mapreduce.job.reduces"] = str(reducers)
    if split_size is not None:
        conf["mapreduce.input.fileinputformat.split.maxsize"] = str(_size(split_size))
    return conf


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise UsageError(f"Bad --split-size {text}: {error}.") from None


def _check_detachable(backend: Backend, is_driver: bool, paths: list[str]) -> None:
    if not isinstance(backend, LastingCluster):
        raise UsageError(
            "--detach needs a cluster that outlives this command. Start one with `howdah cluster "
            "start --dir D`, and set HOWDAH_CLUSTER to D."
        )
    if is_driver:
        raise UsageError("--detach cannot leave a driver running: its main() runs in this command.")
    if any(path.startswith("file:") for path in paths):
        raise UsageError(
            "--detach cannot use file:// paths, which this command copies and then clears away. "
            "Use `howdah fs -put` and `howdah fs -get`."
        )


def drive(driver: Callable[..., Any], cluster: "Cluster", args: list[str]) -> None:
    if iscoroutinefunction(driver) or isgeneratorfunction(driver):
        raise UsageError("main(cluster, args) must be a plain function, with no async or yield.")
    try:
        code = driver(cluster, args)
    except (HowdahError, BrokenPipeError):
        raise
    except Exception as error:  # noqa: BLE001 - the user's driver may raise anything.
        print(user_traceback(error), file=sys.stderr)
        code = 1
    if type(code) is int and code:
        sys.exit(code)
