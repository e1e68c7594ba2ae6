"""The tables and logs, each in a few files. `percent` is their size, of the full one."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.everyday import generators
from benchmarks.inputs import made_once

FILES = 8


def _line_items(rows: int, seed: int) -> pa.Table:
    """Sixteen columns, after those of TPC-H's `lineitem`."""
    random = np.random.default_rng(seed)

    def one_of(*choices: str) -> pa.Array:
        return pa.array(choices).take(random.integers(0, len(choices), rows))

    shipped = np.datetime64("1992-01-02") + random.integers(0, 2526, rows)
    quantity = random.integers(1, 51, rows)
    return pa.table(
        {
            "orderkey": seed * rows + np.arange(rows) // 4,
            "partkey": random.integers(1, 200_000, rows),
            "suppkey": random.integers(1, 10_000, rows),
            "linenumber": np.arange(rows) % 4 + 1,
            "quantity": quantity,
            "extendedprice": quantity * random.integers(90_000, 210_000, rows) / 100,
            "discount": random.integers(0, 11, rows) / 100,
            "tax": random.integers(0, 9, rows) / 100,
            "returnflag": one_of("A", "N", "R"),
            "linestatus": one_of("F", "O"),
            "shipdate": shipped,
            "commitdate": shipped + random.integers(-60, 60, rows),
            "receiptdate": shipped + random.integers(1, 31, rows),
            "shipinstruct": one_of("DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"),
            "shipmode": one_of("AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"),
            "comment": one_of(*(f"parcel {n} of the week's orders" for n in range(50_000))),
        }
    )


@made_once
def items_parquet(folder: Path, percent: int) -> None:
    """6 M rows."""
    for number in range(FILES):
        table = _line_items(60_000 * percent // FILES, number)
        pyarrow.parquet.write_table(table, folder / f"{number}.parquet", row_group_size=125_000)


@made_once
def items_csv(folder: Path, percent: int) -> None:
    """3 M rows."""
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    for number in range(FILES):
        table = _line_items(30_000 * percent // FILES, number)
        pyarrow.csv.write_csv(table, folder / f"{number}.csv", options)


@made_once
def events(folder: Path, percent: int) -> None:
    """2.4 M events."""
    _in_files(generators.events, folder, 24_000 * percent)


@made_once
def web_log(folder: Path, percent: int) -> None:
    """2.4 M lines."""
    _in_files(generators.log, folder, 24_000 * percent)


@made_once
def prose(folder: Path, percent: int) -> None:
    """For a trial of the word counts, which at full size read the dictionary."""
    _in_files(generators.text, folder, 60_000 * percent)


def _in_files(generate: Callable[[Path, int], None], folder: Path, records: int) -> None:
    generate(folder, records)
    [whole] = folder.iterdir()
    lines = whole.read_bytes().splitlines(keepends=True)
    whole.unlink()
    for number in range(FILES):
        share = lines[records * number // FILES : records * (number + 1) // FILES]
        whole.with_stem(str(number)).write_bytes(b"".join(share))
