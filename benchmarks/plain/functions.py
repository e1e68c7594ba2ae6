"""The functions that howdah and its peers all run. Daft's environment has no howdah to import."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import NamedTuple

CUTOFF = date(1998, 9, 2)
REQUEST = re.compile(r'(\S+) \S+ \S+ \[[^\]]+\] "(\S+) (\S+) [^"]*" (\d{3}) (\d+|-)')


def words(line):
    for word in line.split():
        yield word, 1


def lower_words(line):
    for word in line.lower().split():
        yield word, 1


def add_up(word, counts):
    yield word, sum(counts)


def shipped(row):
    if row["shipdate"] <= CUTOFF:
        revenue = row["extendedprice"] * (1 - row["discount"])
        yield (row["returnflag"], row["linestatus"]), (1, row["quantity"], revenue)


def summarize(key, values):
    count, quantity, revenue = 0, 0, 0.0
    for one, items, amount in values:
        count += one
        quantity += items
        revenue += amount
    yield key, (count, quantity, revenue / count)


def large_orders(row):
    if int(row["quantity"]) >= 25:
        yield row["shipmode"], float(row["extendedprice"])


def viewers(event):
    if event["type"] == "view":
        yield event["user"]["country"], event["user"]["id"]


def count_distinct(country, users):
    yield country, len(set(users))


def bytes_served(line):
    match = REQUEST.match(line)
    if match and match[4] == "200":
        yield match[3], int(match[5])


class Task(NamedTuple):
    """What a peer needs to know of a job."""

    format: str
    mapper: Callable
    reducer: Callable | None = None  # With none, the values are added up.
    columns: tuple[str, ...] = ()  # A peer reads only these, where it can.
    keys_of: Callable | None = None  # A script would feed these to a `Counter`, for the mapper.

    def group(self, records: Iterable) -> dict:
        """Map some records, and give each key's sum so far, or else its list of values."""
        mapper, groups = self.mapper, defaultdict(list if self.reducer else int)
        if self.reducer:
            for record in records:
                for key, value in mapper(record):
                    groups[key].append(value)
        else:
            for record in records:
                for key, value in mapper(record):
                    groups[key] += value
        return groups

    def finish(self, groups: Iterable[tuple], output: Path) -> None:
        """Merge the items of what `group` gave, reduce them, and write the lines of the result."""
        merged = defaultdict(list if self.reducer else int)
        for key, part in groups:
            merged[key] += part
        pairs = merged.items()
        if self.reducer:
            pairs = (pair for group in pairs for pair in self.reducer(*group))
        output.mkdir()
        lines = "".join([f"{as_line(pair)}\n" for pair in pairs])
        (output / "part").write_text(lines, errors="surrogateescape")


def as_line(pair: tuple) -> str:
    key, value = pair
    if type(key) is tuple:
        key = "\t".join(key)
    if type(value) is tuple:
        value = "\t".join(map(str, value))
    return f"{key}\t{value}"


TASKS = {
    "word_count": Task("text", words, keys_of=str.split),
    "textbook": Task("text", lower_words, keys_of=lambda line: line.lower().split()),
    "parquet": Task(
        "parquet",
        shipped,
        summarize,
        ("shipdate", "extendedprice", "discount", "returnflag", "linestatus", "quantity"),
    ),
    "csv": Task("csv", large_orders, columns=("quantity", "shipmode", "extendedprice")),
    "json": Task("json", viewers, count_distinct),
    "log": Task("text", bytes_served),
}
