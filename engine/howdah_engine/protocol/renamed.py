"""Loads pickles that name howdah's modules as an earlier version had them.

A pickle finds a class or function by its module. Job packages, splits, replay files and `Pairs`
files hold pickles, so whatever they can name must be listed here when it moves.
"""

import io
import pickle
from typing import Any

# By an old module, or by "module:name" for a name that left its module's other names.
NEW_MODULES = {
    "howdah.cluster": "howdah.session.cluster",
    "howdah.handle": "howdah.session.handle",
    "howdah.inputs": "howdah.session.inputs",
    "howdah.packaging.pickling": "howdah_engine.packaging.pickling",
    "howdah.report": "howdah.session.report",
    "howdah.result": "howdah.session.result",
    "howdah_common.access": "howdah_common.http.access",
    "howdah_engine.formats.base:FilelessInput": "howdah_engine.formats.reading.format",
    "howdah_engine.formats.base:Generated": "howdah_engine.formats.reading.format",
    "howdah_engine.formats.base:InputFormat": "howdah_engine.formats.reading.format",
    "howdah_engine.formats.base:OutputFormat": "howdah_engine.formats.writing.format",
    "howdah_engine.formats.binary": "howdah_engine.formats.binary.format",
    "howdah_engine.formats.csv": "howdah_engine.formats.csv.format",
    "howdah_engine.formats.csv_header": "howdah_engine.formats.csv.header",
    "howdah_engine.formats.decoding": "howdah_engine.formats.lines.decoding",
    "howdah_engine.formats.jsonlines": "howdah_engine.formats.json.format",
    "howdah_engine.formats.pairs": "howdah_engine.formats.pairs.format",
    "howdah_engine.formats.parquet": "howdah_engine.formats.parquet.format",
    "howdah_engine.formats.sql": "howdah_engine.formats.sql.format",
    "howdah_engine.formats.sql_reader": "howdah_engine.formats.sql.reader",
    "howdah_engine.formats.text": "howdah_engine.formats.text.format",
    "howdah_engine.loading": "howdah_engine.jobcode.loading",
    "howdah_engine.loading:Definition": "howdah_engine.job",
    "howdah_engine.loading:InputOverride": "howdah_engine.job",
    "howdah_engine.snapshots": "howdah_engine.columnar.snapshots",
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        moved = NEW_MODULES.get(f"{module}:{name}") or NEW_MODULES.get(module, module)
        return super().find_class(moved, name)


def loads(data: bytes | memoryview) -> Any:
    return Unpickler(io.BytesIO(data)).load()
