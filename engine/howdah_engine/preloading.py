"""Does once, in a fork server, what every attempt would otherwise do for itself."""

import sys

import pyarrow as pa

from howdah_engine import formats, python_stages  # noqa: F401


def preload() -> None:
    """It starts no thread, so the process stays safe to fork."""
    formats.preload()
    # Arrow looks for pandas once, when it first converts a Python value. Importing it would cost
    # each attempt 0.2 s and 50 MB, so it is hidden for that moment.
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.scalar(0).cast(pa.float64())  # The first cast also builds a table of all casts.
    finally:
        sys.meta_path.remove(finder)


def show_pandas_to_arrow() -> None:
    """Make Arrow look again, if the job has imported pandas."""
    if "pandas" in sys.modules:
        pa.array([0]).to_pandas()


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
