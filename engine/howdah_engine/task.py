"""`task`, through which a job's own code speaks to the attempt that runs it."""

import operator
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from howdah_common.errors import UsageError

if TYPE_CHECKING:
    from howdah_engine.runtime.task_state import TaskState


class _NoAttempt:
    def __getattr__(self, name: str) -> Any:
        raise UsageError(
            "`task` works only while a task runs. Use it inside the mapper or the reducer, or in "
            "its class's __init__. To test those, use howdah.testing.run(job, records)."
        )


class _InFork:
    """What a forked process counts or writes would end with it, so it may only read."""

    def __init__(self, attempt: "TaskState") -> None:
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        if name in ("counts", "write"):
            raise UsageError(
                "task.count() and task.write() work only in the task's own process. Return the "
                "result from the worker, and count or write it there."
            )
        return getattr(self._attempt, name)


class Task:
    """The running task, for use inside a mapper, a combiner or a reducer.

    For example:

        def mapper(line):
            if not line:
                task.count("empty lines")
            elif task.params["pattern"] in line:
                yield task.input_path, line
    """

    __slots__ = ("_attempt",)

    def __init__(self) -> None:
        self._attempt = cast("TaskState", _NoAttempt())

    def __reduce__(self) -> str:
        return "task"  # A pickled mapper must find the task of the process that runs it.

    def count(self, name: str, n: int = 1) -> None:
        """Add the whole number `n` to the counter `name`. A task that runs again counts once."""
        if type(n) is not int:
            n = _whole_number(name, n)
        attempt = self._attempt
        try:
            attempt.counts[name] += n
        except KeyError:
            attempt.add_counter(name)
            attempt.counts[name] += n
        attempt.has_changed = True

    def status(self, text: str) -> None:
        """Show `text` beside this attempt. It also tells the tracker that the task is not hung."""
        self._attempt.set_status(text)

    def write(self, name: str, key: Any, value: Any = None) -> None:
        """Write the record `(key, value)` to the output that `Job(outputs=...)` calls `name`."""
        self._attempt.write(name, key, value)

    @property
    def input_path(self) -> str:
        """The file that the mapper's record came from. It is empty in a reducer."""
        return self._attempt.input_path

    @property
    def attempt_id(self) -> str:
        """The id of this attempt. Each try of a task has its own."""
        return self._attempt.attempt_id

    @property
    def params(self) -> dict[str, Any]:
        """`Job(params=...)`, with any that were given for this run in their place."""
        return self._attempt.params

    @property
    def conf(self) -> Mapping[str, str]:
        """The job's properties, under Hadoop's newer names, such as `mapreduce.job.reduces`."""
        return self._attempt.conf

    @property
    def output_dir(self) -> Path:
        """A local folder. Files left in it join the output, if this attempt is the one kept."""
        return self._attempt.output_dir()


task = Task()
os.register_at_fork(after_in_child=lambda: setattr(task, "_attempt", _InFork(task._attempt)))


@contextmanager
def running(attempt: "TaskState") -> Iterator[None]:
    before, task._attempt = task._attempt, attempt
    try:
        yield
    finally:
        task._attempt = before


def _whole_number(name: str, n: Any) -> int:
    try:
        return int(operator.index(n))
    except TypeError:
        raise UsageError(
            f"A counter counts whole numbers, and {name!r} was given {n!r}. Use round()."
        ) from None
