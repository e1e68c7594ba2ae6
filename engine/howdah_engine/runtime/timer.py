"""Tells the job's code from the engine's, so that time and errors are charged to the right one."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class UserCodeTimer:
    def __init__(self) -> None:
        self.total_s = 0.0
        self._in_user_code = False
        self._engine_error: Exception | None = None

    @property
    def engine_has_failed(self) -> bool:
        """Whether the engine's own work has raised, so that no record is to blame."""
        return self._engine_error is not None

    def add(self, duration_s: float) -> None:
        """Count time that the job's code took in another process."""
        self.total_s += duration_s

    @contextmanager
    def user_code(self) -> Iterator[None]:
        start, self._in_user_code = perf_counter(), True
        try:
            yield
        finally:
            self.total_s += perf_counter() - start
            self._in_user_code = False
            # The job's code may have caught the error, and gone on with only a part of its data.
            if self._engine_error:
                raise self._engine_error

    @contextmanager
    def engine_code(self) -> Iterator[None]:
        """Mark work that the engine does when the job's code calls it, as for a key's values."""
        start, was_in_user_code, self._in_user_code = perf_counter(), self._in_user_code, False
        try:
            yield
        except Exception as error:
            self._engine_error = error
            raise
        finally:
            self._in_user_code = was_in_user_code
            if was_in_user_code:
                self.total_s -= perf_counter() - start
