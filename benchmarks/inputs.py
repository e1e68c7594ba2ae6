"""The benchmarks' inputs, made once from seeds and from Debian's `dict-gcide` package."""

import functools
import gzip
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from benchmarks.harness import WORK, time_command

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
SORT_RECORDS = 10_000_000
TO_ASCII = bytes(range(128)).ljust(256, b"?")


def made_once(make: Callable[..., None]) -> Callable[..., Path]:
    """Turn `make(folder, *args)` into a function of `args` that returns the filled folder."""

    @functools.wraps(make)
    def cached(*args: object) -> Path:
        folder = WORK / "inputs" / "-".join([make.__name__, *map(str, args)])
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial, *args)
            partial.rename(folder)
            os.sync()  # Or the first timed run pays for writing it back.
        return folder

    return cached


def gcide() -> bytes:
    """40 MB of real text, with 5.4 M words and a few bytes that are not UTF-8."""
    if not GCIDE.exists():
        sys.exit("The benchmarks need Debian's dict-gcide: apt-get install dict-gcide")
    return gzip.decompress(GCIDE.read_bytes()) + b"\n"


@made_once
def text(folder: Path, scale: int = 1) -> None:
    """320 MB for each unit of `scale`, in files that hold the dictionary twice."""
    twice = gcide() * 2
    for number in range(4 * scale):
        (folder / f"{number:02}.txt").write_bytes(twice)


@made_once
def ascii_text(folder: Path) -> None:
    """`text` for DuckDB, which refuses its few bytes that are not UTF-8."""
    for file in text().iterdir():
        (folder / file.name).write_bytes(file.read_bytes().translate(TO_ASCII))


@made_once
def one_line(folder: Path) -> None:
    (folder / "line.txt").write_text("to be or not to be\n")


@made_once
def records(folder: Path, scale: int = 1) -> None:
    """1 GB of printable 100-byte records for each unit of `scale`, in eight files."""
    folder.rmdir()
    count = f"records={SORT_RECORDS * scale}"
    time_command(["howdah", "run", "examples:sort_generate", folder, "--param", count])


@made_once
def index(folder: Path) -> None:
    """The dictionary as numbered documents of ten lines."""
    lines = gcide().decode("ascii", "ignore").splitlines()
    documents = (" ".join(lines[start : start + 10]) for start in range(0, len(lines), 10))
    _write(folder, (f"{number}\t{document}" for number, document in enumerate(documents)))


@made_once
def join(folder: Path) -> None:
    """500,000 customers, and 4 M orders of which a few customers have many."""
    random = np.random.default_rng(1)
    owners = (500_000 * random.random(4_000_000) ** 2).astype(int).tolist()
    cents = random.integers(1, 100_000, len(owners)).tolist()
    customers = (f"customer,region{n % 17},{n},name{n * 7919 % 1_000_003}" for n in range(500_000))
    orders = (
        f"order,region{n % 17},{n},item{price % 977},{price / 100}"
        for n, price in zip(owners, cents, strict=True)
    )
    _write(folder, [*customers, *orders])


@made_once
def dedupe(folder: Path) -> None:
    """4 M visits, of which about half repeat another."""
    columns = np.random.default_rng(2).integers(0, [10**9, 100_000, 25, 40], (4_000_000, 4))
    _write(
        folder,
        (
            f"{time},{user},https://example.org/articles/{(user + page) % 5000},browser-{agent}"
            for time, user, page, agent in columns.tolist()
        ),
    )


@made_once
def secondary_sort(folder: Path) -> None:
    """4 M readings from 5,000 stations over ten years, in no order."""
    random = np.random.default_rng(3)
    times = random.permutation(4_000_000).tolist()
    columns = random.integers([0, 2010, -4000], [5000, 2020, 4000], (len(times), 3)).tolist()
    _write(
        folder,
        (
            f"station{station},{year},{time},{reading / 100}"
            for time, (station, year, reading) in zip(times, columns, strict=True)
        ),
    )


@made_once
def links(folder: Path) -> None:
    """A million links among 100,000 pages, of which a few are very popular."""
    random = np.random.default_rng(4)
    sources = random.integers(0, 100_000, 1_000_000).tolist()
    targets = (100_000 * random.random(len(sources)) ** 3).astype(int).tolist()
    _write(folder, (f"page{a} page{b}" for a, b in zip(sources, targets, strict=True)))


@made_once
def numbers(folder: Path, count: int, files: int) -> None:
    """The numbers below `count`, one to a line: 0 first, and the rest in no order."""
    rest = np.random.default_rng(5).permutation(count - 1) + 1
    _write(folder, map(str, [0, *rest.tolist()]), files)


def _write(folder: Path, lines: Iterable[str], files: int = 4) -> None:
    lines = list(lines)
    for number in range(files):
        share = lines[len(lines) * number // files : len(lines) * (number + 1) // files]
        (folder / f"{number:05}.txt").write_text("".join(f"{line}\n" for line in share))
