"""Tracebacks of users' code that ran in the client, without howdah's frames."""

import traceback


def user_traceback(error: BaseException) -> str:
    ours = {
        frame.f_code.co_filename
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(("howdah.", "howdah_"))
    }
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [frame for frame in shown.stack if frame.filename not in ours]
    return "".join(shown.format()).rstrip()
