"""pandas stores an index of evenly spaced numbers as a note in the footer, and as no column."""

import json
from contextlib import suppress

import pyarrow as pa


def range_indexes(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Those that have a name. As in pandas, a note that does not fit the rows is out of date."""
    found = {}
    with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
        for index in json.loads((schema.metadata or {})[b"pandas"])["index_columns"]:
            if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None:
                numbers = range(index["start"], index["stop"], index["step"])
                if len(numbers) == rows and str(index["name"]) not in schema.names:
                    found[str(index["name"])] = numbers
    return found
