"""Tells whether the code that wrote a file has finished or failed.

Libraries and finalizers close files while a failure unwinds, with no word of it to the file, and
Python tells nobody how a script has ended. So a writer reads the signs itself. Some show only in
the instruction at which a frame stands.
"""

import dis
import inspect
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CAN_RELEASE = ("POP_", "STORE_")  # The instructions that end an `except` or a `with`.
_PART_OF_A_YIELD = ("YIELD_VALUE", "RESUME", "CACHE")


class Ending:
    """Made when a file is opened, since only what happens after that can be its failure."""

    def __init__(self) -> None:
        self._earlier_error = sys.exception()
        self._earlier_crash = _latest_crash()
        self._thread = threading.current_thread()
        outermost = [*_frames()][-1]
        # An inner frame would keep the file alive. The outermost holds only the script's globals.
        self._script = outermost if self._thread is threading.main_thread() else None
        # A library's own thread, such as Arrow's, leaves a file unclosed only when it fails.
        self._is_pythons = bool(self._script) or outermost.f_globals.get("__name__") == "threading"

    def failure(self, error: BaseException | None) -> BaseException | None:
        """`error`, unless it is older than the file or is a way to finish, as `sys.exit(0)` is."""
        if error is None or error is self._earlier_error:
            return None
        if isinstance(error, SystemExit):
            is_success = error.code is None or (isinstance(error.code, int) and error.code == 0)
            is_finish = is_success and not _comes_from_a_signal(error)
        else:
            is_finish = isinstance(error, GeneratorExit) and _was_awaiting_input(error)
            is_finish = is_finish and not self.is_abandoned()
        return None if is_finish and not self.failure(error.__context__) else error

    def is_abandoned(self) -> bool:
        """Whether the caller is a finalizer or an exit handler that runs after a failure."""
        frames = list(_frames())
        if any(map(_is_releasing_an_exception, frames)):
            return True
        script = self._script
        if script is None or script is frames[-1] or hasattr(sys, "ps1"):
            return False
        # A file that an exit handler or a thread closes in its own code is that code's affair.
        is_main = threading.current_thread() is threading.main_thread()
        is_ours = all(f.f_globals.get("__name__", "").startswith("howdah") for f in frames)
        return is_main and is_ours and not _has_returned(script)

    def may_have_finished(self) -> bool:
        """For a file that nobody has closed: whether there is no sign of a failure."""
        script = self._script
        return not (
            not self._is_pythons
            or threading.current_thread() is not self._thread
            or _latest_crash() is not self._earlier_crash
            or self.is_abandoned()
            or (script and script not in _frames() and not _has_returned(script))
        )

    def ignore(self, error: BaseException | None) -> None:
        self._earlier_error = error


def _frames() -> Iterator[FrameType]:
    """This thread's frames, innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _latest_crash() -> BaseException | None:
    """The last exception that nothing caught, in a script or a notebook's cell."""
    return getattr(sys, "last_value", None)


def _instructions(frame: FrameType, start: int, end: int) -> list[str]:
    return [dis.opname[code] for code in frame.f_code.co_code[max(start, 0) : end : 2]]


def _has_returned(frame: FrameType) -> bool:
    """A frame that an exception has ended stays at the instruction that raised it."""
    return _instructions(frame, frame.f_lasti, frame.f_lasti + 1)[0].startswith("RETURN_")


def _is_releasing_an_exception(frame: FrameType) -> bool:
    """An exception keeps the variables of the functions that it ended, until it is handled."""
    latest = _instructions(frame, frame.f_lasti - 4, frame.f_lasti + 1)
    return "POP_EXCEPT" in latest and latest[-1].startswith(_CAN_RELEASE)


def _was_awaiting_input(error: GeneratorExit) -> bool:
    """A generator at `row = yield` ends only by being closed. One at `yield row` is cut short."""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if not place:
        return False
    following = _instructions(place.tb_frame, place.tb_lasti, place.tb_lasti + 8)
    use = next((name for name in following if name not in _PART_OF_A_YIELD), "POP_TOP")
    return not use.startswith(("POP_TOP", "JUMP_BACKWARD", "CLEANUP_THROW"))


def _comes_from_a_signal(error: SystemExit) -> bool:
    """A signal's handler may call `sys.exit(0)` between any two writes."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in _STOP_SIGNALS]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
