"""Tracebacks of users' code, without howdah's frames. The client imports this too."""

import traceback
from collections.abc import Iterator

# With the dot, a user's own `howdah_jobs.py` does not match. The bundled examples do not either,
# since they run under a job file's module name.
_OUR_MODULES = (
    "howdah.",
    "howdah_blockstore.",
    "howdah_common.",
    "howdah_engine.",
    "howdah_jobtracker.",
    "importlib.",
    "contextlib.",
)


def has_user_frames(error: BaseException) -> bool:
    return not all(is_ours for _, is_ours in _frames(error))


def user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    _drop_our_frames(report, error)
    return "".join(report.format()).rstrip()


def _frames(error: BaseException) -> Iterator[tuple[str, bool]]:
    """Each frame's file, and whether it is howdah's."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = f"{frame.f_globals.get('__name__')}."
        yield frame.f_code.co_filename, module.startswith(_OUR_MODULES)


def _drop_our_frames(report: traceback.TracebackException, error: BaseException) -> None:
    ours = {file for file, is_ours in _frames(error) if is_ours}
    report.stack[:] = [frame for frame in report.stack if frame.filename not in ours]
    reports = report.__cause__, report.__context__, *(report.exceptions or ())
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    errors = error.__cause__, error.__context__, *members
    for linked_report, linked in zip(reports, errors, strict=False):
        if linked_report and linked is not None:
            _drop_our_frames(linked_report, linked)
