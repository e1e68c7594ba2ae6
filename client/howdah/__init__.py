"""Classic Hadoop for Python. Names load on first use, which keeps the command quick to start."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from howdah_common import VERSION as __version__

if TYPE_CHECKING:
    from howdah import folds, testing
    from howdah.session.cluster import Cluster, connect
    from howdah.session.handle import JobHandle
    from howdah.session.inputs import Input
    from howdah.session.memory import Records
    from howdah.session.report import JobFailed
    from howdah.session.result import Result
    from howdah_common.errors import HowdahError
    from howdah_engine.formats import (
        Avro,
        BadRecord,
        Csv,
        Delta,
        FixedLength,
        Generated,
        InputFormat,
        JsonLines,
        KeyValue,
        Orc,
        OutputFormat,
        Pairs,
        Parquet,
        PartWriter,
        SequenceFile,
        Sql,
        Text,
        WholeFile,
    )
    from howdah_engine.job import Job, batch
    from howdah_engine.task import task

__all__ = [
    "Avro",
    "BadRecord",
    "Cluster",
    "Csv",
    "Delta",
    "FixedLength",
    "Generated",
    "HowdahError",
    "Input",
    "InputFormat",
    "Job",
    "JobFailed",
    "JobHandle",
    "JsonLines",
    "KeyValue",
    "Orc",
    "OutputFormat",
    "Pairs",
    "Parquet",
    "PartWriter",
    "Records",
    "Result",
    "SequenceFile",
    "Sql",
    "Text",
    "WholeFile",
    "__version__",
    "batch",
    "connect",
    "folds",
    "task",
    "testing",
]

_FORMATS = "howdah_engine.formats"
_MODULES = {
    "Cluster": "howdah.session.cluster",
    "HowdahError": "howdah_common.errors",
    "Input": "howdah.session.inputs",
    "Job": "howdah_engine.job",
    "JobFailed": "howdah.session.report",
    "JobHandle": "howdah.session.handle",
    "Records": "howdah.session.memory",
    "Result": "howdah.session.result",
    "batch": "howdah_engine.job",
    "connect": "howdah.session.cluster",
    "task": "howdah_engine.task",
}


def _load(module: str) -> Any:
    """httpx imports rich, which draws a random number. A seeded script must not lose that one."""
    random = sys.modules.get("random")
    if random is None or module in sys.modules:
        return import_module(module)
    state = random.getstate()
    try:
        return import_module(module)
    finally:
        random.setstate(state)


if not TYPE_CHECKING:  # So that a type checker still finds a misspelt name.

    def __getattr__(name: str) -> Any:
        if name in ("folds", "testing"):
            return _load(f"howdah.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'howdah' has no attribute {name!r}")
        return getattr(_load(_MODULES.get(name, _FORMATS)), name)

    def __dir__() -> list[str]:
        return __all__
