"""Joins two CSV tables on a column: howdah run examples:join LEFT RIGHT COLUMN OUT

The left table's rows for one key are held in memory, so put the table with few of them there.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from howdah import Csv, Input, Job

if TYPE_CHECKING:  # Every task imports this module, and needs none of the client.
    from howdah import Cluster

Row = dict[str, str]
LEFT, RIGHT = 0, 1


def reducer(key: str, values: Iterator[tuple[int, Row]]) -> Iterator[tuple[None, Row]]:
    left_rows = []
    for side, row in values:  # In input order, so the left table's come first.
        if side == LEFT:
            left_rows.append(row)
        else:
            for left_row in left_rows:
                renamed = {
                    f"right_{name}" if name in left_row else name: field
                    for name, field in row.items()
                }
                yield None, left_row | renamed


def main(cluster: "Cluster", args: list[str]) -> None:
    if len(args) != 4:
        sys.exit(__doc__)
    left, right, column, output = args
    inputs = [
        Input(left, mapper=lambda row: (row[column], (LEFT, row))),
        Input(right, mapper=lambda row: (row.pop(column), (RIGHT, row))),
    ]
    cluster.run(Job(reducer=reducer, input_format=Csv(), output_format=Csv()), inputs, output)
