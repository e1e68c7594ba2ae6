"""Does once, in a fork server, what every attempt would otherwise do for itself."""

import sys
from importlib import import_module

import pyarrow as pa

from howdah_engine import formats
from howdah_engine.formats.lines.signatures import refuse_other_formats
from howdah_engine.jobcode.import_hook import when_loaded
from howdah_engine.kernels.arrays import show_pandas_to_arrow
from howdah_engine.python import stages  # noqa: F401


def preload() -> None:
    """It starts no thread, so the process stays safe to fork."""
    formats.preload()
    refuse_other_formats("", b"", is_wide=False, nul_is_text=False)  # This compiles its patterns.
    # Arrow imports pandas when it first converts a Python value, and has no switch for that. It
    # would cost each attempt 0.2 s and 50 MB, so Arrow hears of pandas only once something uses it.
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.scalar(0).cast(pa.float64())  # The first cast also builds a table of all casts.
    finally:
        sys.meta_path.remove(finder)
    when_loaded(["pandas"], lambda _: show_pandas_to_arrow())


def preload_compiler() -> None:
    """With the readers of the tables that it takes. A job with little input needs none of them."""
    modules = ["python.compiled_mapper", "python.compiled_reducer"]
    modules += [f"formats.{name}.reader" for name in ("csv", "json", "parquet")]
    for module in modules:
        import_module(f"howdah_engine.{module}")


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
