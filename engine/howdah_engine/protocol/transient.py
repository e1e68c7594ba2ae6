"""Tells the errors that may pass by themselves: those of networks, services and disks.

Libraries' errors are known by their classes' names, so that none of them need be imported.
"""

import re
from contextlib import suppress

from howdah_common.errors import AccessDenied, HowdahError, StorageError, Unavailable

FIRST_PAUSE_S = 1.0
MAX_PAUSE_S = 10.0

_PASSING = re.compile(
    r"OSError$|Time[oO]ut|TimedOut|DeadlineExceeded|Connect|Disconnect|Network|Transport"
    r"|Unavailable|IncompleteRead|BadStatusLine|ProtocolError|PayloadError|OperationalError"
    r"|RpcError|Throttl|RateLimit|TooManyRequests"
)
# These are OSErrors that say what is wrong with a name or with the data.
_LASTING = re.compile(
    r"(FileNotFound|FileExists|IsADirectory|NotADirectory|Permission|UnidentifiedImage)Error"
    r"|BadGzipFile|ValueError"
)
_BUSY_STATUSES = (408, 425, 429)


def pause_s(failures: int) -> float:
    """How long to wait after that many failures."""
    return min(FIRST_PAUSE_S * 2.0 ** min(failures - 1, 30), MAX_PAUSE_S)


def is_transient(error: BaseException) -> bool:
    """Whether `error`, or any error that led to it, may not come again."""
    chain, seen = [error], set()
    while chain:
        if id(link := chain.pop()) in seen:
            continue
        seen.add(id(link))
        if _may_pass(link):
            return True
        chain += [cause for cause in (link.__cause__, link.__context__) if cause is not None]
        if isinstance(link, BaseExceptionGroup):
            chain += link.exceptions
    return False


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, HowdahError):  # Its status and its code are howdah's own.
        return isinstance(error, StorageError | Unavailable) and not isinstance(error, AccessDenied)
    if status := _http_status(error):
        return status >= 500 or status in _BUSY_STATUSES or "Throttl" in str(error.args)
    names = [kind.__name__ for kind in type(error).__mro__]
    return any(map(_PASSING.search, names)) and not any(map(_LASTING.fullmatch, names))


def _http_status(error: BaseException) -> int | None:
    with suppress(Exception):  # Any of these may be a property of the job's own.
        response = getattr(error, "response", None)
        if isinstance(response, dict):  # From boto3.
            found = [response["ResponseMetadata"]["HTTPStatusCode"]]
        else:
            names = ("status_code", "status", "code")
            found = [getattr(each, name, None) for each in (response, error) for name in names]
        return next((n for n in found if isinstance(n, int) and 400 <= n < 600), None)
    return None
