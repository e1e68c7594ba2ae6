"""Errors that the engine raises about a job or its node, and how values are shown in them."""

import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

from howdah_common.errors import HowdahError, StorageError


class JobMistake(HowdahError):
    """The job breaks a rule of the programming model, so another try cannot help."""


class BadKey(JobMistake):
    pass


class UnreadableRecord(Exception):
    """A record cannot be parsed, or lacks the column that its input is joined on."""


class LocalDiskError(StorageError):
    """The node's own disk failed or is full."""


@contextmanager
def on_local_disk(path: os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except HowdahError:
        raise
    except OSError as error:
        raise LocalDiskError(f"{os.fspath(path)}: {error.strerror or error}") from error


def show(value: object, limit: int = 200) -> str:
    """A repr of at most about `limit` characters, made quickly even of a huge value."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = short.maxlong = limit
    short.maxtuple = short.maxlist = short.maxdict = short.maxset = max(6, limit // 20)
    try:
        text = short.repr(value)
    except ValueError:  # An integer with more digits than Python will print.
        text = f"<{type(value).__name__}>"
    return text if len(text) <= limit else f"{text[:limit]}..."
