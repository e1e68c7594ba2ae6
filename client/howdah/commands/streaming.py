"""`howdah streaming`: Hadoop Streaming, with its options, its log and its exit codes."""

import signal
import sys

from howdah.hadoop_cli.job_log import STREAM_JOB, HadoopLog, log
from howdah.hadoop_cli.streaming_options import USAGE, StreamingOptions, parse_streaming_options
from howdah.hadoop_cli.streaming_submission import SideFileNotFound, submission_of
from howdah.launch.embedded import take_cluster
from howdah.session.backends import Backend, LastingCluster, choose_backend
from howdah.session.going_on import command_that_goes_on
from howdah.session.report import JobFailed
from howdah.session.submitter import Session
from howdah_common.errors import HowdahError, PathExists, PathNotFound, UsageError

FAILED = 1
FILE_NOT_FOUND = 2
NOT_LAUNCHED = 5
INTERRUPTED = 6


def main(args: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = parse_streaming_options(args) if args else None
        if options is None:
            print(USAGE, file=sys.stdout if args else sys.stderr)
            code = 0 if args else FAILED
        else:
            code = _run(options)
    except KeyboardInterrupt:
        code = INTERRUPTED
    except UsageError as error:
        code = _fail(FAILED, f"{error}\nTry -help for more information")
    except HowdahError as error:
        code = _fail(NOT_LAUNCHED, f"Error Launching job : {error}")
    if code:
        print("Streaming Command Failed!", file=sys.stderr)
    return code


def _run(options: StreamingOptions) -> int:
    session = Session(_backend(options), options.conf, HadoopLog(), command_that_goes_on())
    session.keeper.has_one_job = True
    try:
        code = _submit(options, session)
    except BaseException:
        session.close(kill_jobs=True)
        raise
    session.close()
    return code


def _backend(options: StreamingOptions) -> Backend:
    if not options.loan and options.conf.get("fs.defaultFS", "").startswith("file:"):
        return take_cluster(options.conf)
    return choose_backend(conf=options.conf, loan=options.loan)


def _submit(options: StreamingOptions, session: Session) -> int:
    for warning in options.warnings:
        session.watcher.warn(warning)
    submission = submission_of(options, session)
    if options.values.keys() & {"-verbose", "-debug"}:
        for name, value in sorted(submission.conf.items()):
            print(f"STREAM: {name}={value}")
    try:
        handle = session.submit(submission)
    except SideFileNotFound as error:
        return _fail(FILE_NOT_FOUND, f"Error launching job , bad input path : {error}")
    except PathNotFound as error:
        raise PathNotFound(f"Input path does not exist: {error}") from None
    except PathExists:
        raise PathExists(
            f"Output directory {options.output} already exists, or a running job is writing it. "
            "Remove it, or choose another."
        ) from None
    if "-background" in options.values:
        if isinstance(session.backend, LastingCluster) and not session.has_scratch:
            log("INFO", STREAM_JOB, "Job is running in background.")
            return 0
        session.watcher.warn("-background is ignored: a job on local files needs this command.")
    try:
        handle.wait()
    except PathExists as error:
        raise PathExists(
            str(error).replace(
                "Choose another path or pass --overwrite", "Remove it, or choose another"
            )
        ) from None
    except JobFailed as error:
        if error.kept:
            session.watcher.warn(error.kept)
        return _fail(FAILED, "Job not successful!")
    log("INFO", STREAM_JOB, f"Output directory: {options.output}")
    return 0


def _fail(code: int, message: str) -> int:
    log("ERROR", STREAM_JOB, message)
    return code
