"""Turns an exception into a `Failure`: whose fault it is, and the user's part of its traceback."""

import errno
import os
import traceback
import zlib
from bdb import BdbQuit
from typing import Any, NamedTuple

from howdah_common.errors import DiskFull, HowdahError, StorageError, Unavailable
from howdah_common.fs.reserves import disk_advice
from howdah_engine.columnar.snapshots import pickle_value
from howdah_engine.protocol import renamed
from howdah_engine.protocol.errors import JobMistake, LocalDiskError, UnreadableRecord, show
from howdah_engine.protocol.map_output import DamagedMapOutput
from howdah_engine.protocol.messages import Cause, Culprit, Failure
from howdah_engine.protocol.package import CODE
from howdah_engine.protocol.transient import is_transient
from howdah_engine.runtime.host import Host
from howdah_engine.runtime.tracebacks import has_user_frames, user_traceback

# These mean that someone at a terminal wants the process to stop.
INTERRUPTS = (KeyboardInterrupt, BdbQuit)

MAX_RECORD_CHARACTERS = 2000
MAX_MESSAGE_CHARACTERS = 4000
MAX_TRACEBACK_CHARACTERS = 20_000
MAX_REPLAY_BYTES = 4 << 20


class Call(NamedTuple):
    """The arguments of one call of the job's code, kept so that it can be replayed."""

    role: str
    argument: Any  # A record, a batch or a key.
    values: list[Any] | None = None
    input_index: int = 0
    input_path: str = ""

    def pack(self) -> bytes:
        """The result is empty if the call is too large for a report, or does not pickle."""
        try:
            data = zlib.compress(pickle_value(tuple(self)), 1)
        except JobMistake:
            return b""
        return data if len(data) <= MAX_REPLAY_BYTES else b""

    @staticmethod
    def unpack(data: bytes) -> "Call":
        return Call(*renamed.loads(zlib.decompress(data)))


class Blamed(Exception):
    """Carries an error, with the record or key that it happened on."""

    def __init__(self, error: BaseException, culprit: Culprit, skippable: bool = False) -> None:
        self.error, self.culprit, self.skippable = error, culprit, skippable


class Failed(Exception):
    """Ends the attempt with a failure that is already worded."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def culprit_for_key(position: int, call: Call) -> Culprit:
    shown = call.argument if call.values is None else (call.argument, call.values)
    return Culprit(
        position=position,
        place=f"the key {show(call.argument)}",
        record=show(shown, MAX_RECORD_CHARACTERS),
        replay=call.pack(),
    )


def is_about_one_record(error: BaseException) -> bool:
    """Whether the record may be at fault, so that the task can safely go on without it."""
    return _cause_of(error) in (Cause.EXCEPTION, Cause.MEMORY) and not isinstance(
        error, (HowdahError, *INTERRUPTS)
    )


def describe_failure(error: BaseException, host: Host) -> Failure:
    if isinstance(error, Failed):
        return error.failure
    culprit, skippable = None, False
    if isinstance(error, Blamed):
        culprit, skippable = error.culprit, error.skippable
        error = error.error
    error = _original(error)
    cause = _cause_of(error)
    return Failure(
        cause=cause,
        message=message_of(error, host),
        traceback="" if cause is Cause.NODE else _traceback(error, host),
        culprit=None if cause is Cause.NODE else culprit,
        skippable=skippable and is_about_one_record(error),
        transient=cause is Cause.EXCEPTION and is_transient(error),
        blameless=isinstance(error, DiskFull),
    )


def message_of(error: BaseException, host: Host) -> str:
    error = _original(error)
    return _shortened(_message(error, _cause_of(error), host), MAX_MESSAGE_CHARACTERS)


def _original(error: BaseException) -> BaseException:
    if isinstance(error.__cause__, StopIteration) and not has_user_frames(error):
        return error.__cause__  # A generator of ours turned it into a RuntimeError.
    return error


def _cause_of(error: BaseException) -> Cause:
    if isinstance(error, LocalDiskError | DamagedMapOutput) or _is_out_of_room(error):
        return Cause.NODE
    if isinstance(error, StorageError | Unavailable):  # The file system may yet recover.
        return Cause.EXCEPTION
    if isinstance(error, HowdahError | ModuleNotFoundError):
        return Cause.JOB
    return Cause.MEMORY if isinstance(error, MemoryError) else Cause.EXCEPTION


def _is_out_of_room(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _message(error: BaseException, cause: Cause, host: Host) -> str:
    node = host.node
    if cause is Cause.NODE:
        origin = error.__cause__ if isinstance(error, LocalDiskError) else error
        advice = f". {disk_advice(host.fs.scheme == 'file')}" if _is_out_of_room(origin) else ""
        return f"A disk failed the task on {node}. {error}{advice}"
    if isinstance(error, DiskFull):
        return f"There is no room for the job's output. {error}"
    if isinstance(error, HowdahError | UnreadableRecord):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"The job imports {error.name!r}, which {node} does not have. Install it there, in the "
            "tracker's Python, or put it in the job's package, beside the job file."
        )
    if isinstance(error, SystemExit):
        return f"The job's code called sys.exit({error.code!r}). Return or raise instead."
    text = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, TypeError | AttributeError) and "OnePassValues" in text:
        return f"{text}. A key's values are an iterator. Write: values = list(values)"
    if isinstance(error, FileNotFoundError) and not os.path.isabs(str(error.filename or "/")):
        return f"{text}. A task has a folder of its own: send it files with --file or files=[...]."
    return text


def _traceback(error: BaseException, host: Host) -> str:
    if isinstance(error, DiskFull):  # No line of code is to blame.
        return ""
    if has_user_frames(error):
        text = user_traceback(error)
    elif isinstance(
        error, HowdahError | UnreadableRecord | ImportError | MemoryError | SyntaxError
    ):
        return ""
    else:  # With none of the user's frames it is a bug in howdah, and is shown whole.
        text = "".join(traceback.format_exception(error))
    return _shortened(
        text.replace(f"{host.package_folder / CODE}{os.sep}", ""), MAX_TRACEBACK_CHARACTERS
    )


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
