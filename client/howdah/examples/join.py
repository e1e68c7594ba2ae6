"""Joins two CSV tables on a column: howdah run examples:join LEFT RIGHT COLUMN OUT

The left table's rows for one key are held in memory, so put the table with few of them there.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from howdah import Csv, Input, Job, task

if TYPE_CHECKING:  # Every task imports this module, and needs none of the client.
    from howdah import Cluster

Row = dict[str, str]


def reducer(key: str, left: list[Row], right: Iterator[Row]) -> Iterator[tuple[None, Row]]:
    for row in right:
        del row[task.params["column"]]
        for match in left:
            yield None, match | {f"right_{n}" if n in match else n: row[n] for n in row}


def main(cluster: "Cluster", args: list[str]) -> None:
    if len(args) != 4:
        sys.exit(__doc__)
    left, right, column, output = args
    job = Job(reducer=reducer, input_format=Csv(), output_format=Csv(), params={"column": column})
    cluster.run(job, {"left": Input(left, key=column), "right": Input(right, key=column)}, output)
