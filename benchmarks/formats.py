"""Each format and compression, in and out, beside its floor: the library's reader or writer alone.

Figures are CPU seconds in one process, with no job around them.

    ./dev python -m benchmarks.formats [WORD]    # only the rows whose label holds WORD
"""

import bz2
import csv
import gc
import gzip
import json
import lzma
import pickle
import random
import shutil
import sqlite3
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyarrow import orc

from benchmarks.harness import WORK, report
from howdah_common.fs.local import LocalFileSystem
from howdah_engine import formats
from howdah_engine.formats.base import Column, ReadStats
from howdah_engine.formats.reading.format import InputFormat
from howdah_engine.formats.writing.format import OutputFormat
from howdah_engine.plan.splits import make_splits, read_split
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.runtime.output import AttemptOutput

FOLDER = WORK / "formats"
FS = LocalFileSystem()
RECORDS = 200_000
SLOW_CODEC_RECORDS = 30_000
AVRO_RECORDS = 50_000
SMALL_FILES = 20_000
BATCH_RECORDS = 10_000
BATCH_BYTES = 1 << 20
OPENERS: dict[str, Callable[..., Any]] = {
    "gzip": partial(gzip.open, compresslevel=6),
    "bz2": bz2.open,
    "xz": lzma.open,
}


@dataclass
class Case:
    label: str
    ours: Callable[[], int]  # Returns how many records it saw.
    floor: Callable[[], object]
    records: int = RECORDS


def read(path: Path | str, format: InputFormat, how: str = "records") -> int:
    count, stats = 0, ReadStats()
    for split in make_splits(FS, [(str(path), format)], {}):
        for _, piece in read_split(split):
            for batch in format.batches(FS, piece, BATCH_BYTES, stats):
                if how == "arrow":
                    batch.expect_arrow()
                assert not batch.bad_records()
                found = getattr(batch, how)()
                count += len(found[0] if how == "pairs" else found)
    return count


def write(name: str, format: OutputFormat, keys: Column, values: Column) -> int:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    assignment = Assignment.model_construct(
        kind=Kind.REDUCE, index=0, attempt_output=str(FOLDER / name)
    )
    output = AttemptOutput(FS, assignment, format, {}, FOLDER)
    for key_batch, value_batch in zip(in_batches(keys), in_batches(values), strict=True):
        output.write(key_batch, value_batch)
    output.close()
    return len(keys)


def in_batches(column: Any) -> Iterator[Any]:
    return (column[start : start + BATCH_RECORDS] for start in range(0, len(column), BATCH_RECORDS))


def part(name: str) -> Path:
    return next((FOLDER / name).iterdir())


def drain(records: Iterable[Any]) -> None:
    for _ in records:
        pass


def save(chunks: Iterable[Any], compression: str | None = None) -> None:
    with open_file(FOLDER / "floor", "wb", compression) as file:
        for chunk in chunks:
            file.write(chunk)


def open_file(path: Path, mode: str, compression: str | None) -> Any:
    if compression in ("zstd", "lz4"):
        return (pa.input_stream if mode == "rb" else pa.output_stream)(str(path), compression)
    return OPENERS.get(compression or "", open)(path, mode)


def load_lines(name: str, compression: str | None = None) -> list[str]:
    with open_file(part(name), "rb", compression) as file:
        return str(file.read(), "utf-8").split("\n")


def line_cases(texts: list[str], numbers: list[int]) -> Iterator[Case]:
    def save_lines(count: int, compression: str | None = None) -> None:
        batches = zip(in_batches(texts[:count]), in_batches(numbers), strict=False)
        lines = (map("{}\t{}\n".format, keys, values) for keys, values in batches)
        save(("".join(batch).encode() for batch in lines), compression)

    def load_array(separator: str) -> None:
        options = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
        pyarrow.csv.read_csv(part("text"), options, pyarrow.csv.ParseOptions(delimiter=separator))

    text, arrays = formats.Text(), (pa.array(texts), pa.array(numbers))
    tsv = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    table = pa.table(list(arrays), ["key", "value"])
    yield Case(
        "Text out", partial(write, "text", text, texts, numbers), partial(save_lines, RECORDS)
    )
    yield Case(
        "Text out, Arrow",
        partial(write, "text", text, *arrays),
        partial(pyarrow.csv.write_csv, table, FOLDER / "floor", tsv),
    )
    yield Case("Text in", partial(read, FOLDER / "text", text), partial(load_lines, "text"))
    yield Case(
        "Text in, Arrow", partial(read, FOLDER / "text", text, "arrow"), partial(load_array, "|")
    )
    yield Case(
        "KeyValue in",
        partial(read, FOLDER / "text", formats.KeyValue()),
        lambda: drain(line.partition("\t") for line in load_lines("text")),
    )
    yield Case(
        "KeyValue in, Arrow",
        partial(read, FOLDER / "text", formats.KeyValue(), "pairs"),
        partial(load_array, "\t"),
    )
    strays = [line + "\udcef" * (number % 1000 == 0) for number, line in enumerate(texts)]
    write("strays", text, strays, numbers)
    yield Case(
        "Text in, Arrow, some bytes not UTF-8",
        partial(read, FOLDER / "strays", text, "arrow"),
        lambda: pa.array(part("strays").read_text(errors="replace").split("\n")),
    )
    for name in ("gzip", "bz2", "xz", "zstd", "lz4"):
        count = SLOW_CODEC_RECORDS if name in OPENERS else RECORDS
        out = partial(write, name, formats.Text(compression=name), texts[:count], numbers[:count])
        yield Case(f"Text out, {name}", out, partial(save_lines, count, name), count)
        ours = partial(read, FOLDER / name, text)
        yield Case(f"Text in, {name}", ours, partial(load_lines, name, name), count)


def table_cases(rows: list[dict[str, Any]]) -> Iterator[Case]:
    def save_csv() -> None:
        with open(FOLDER / "floor", "w", newline="") as file:
            csv.DictWriter(file, rows[0]).writerows(rows)

    def load_csv(convert: Callable[[dict[str, str]], Any] | None = None) -> None:
        with open(part("Csv"), newline="") as file:
            drain(map(convert, csv.DictReader(file)) if convert else csv.DictReader(file))

    def load_parquet() -> None:
        drain(batch.to_pylist() for batch in pq.ParquetFile(part("Parquet")).iter_batches(10_000))

    floors: dict[type[Any], tuple[Callable[[], object], ...]] = {
        formats.JsonLines: (
            lambda: save("\n".join(map(json.dumps, each)).encode() for each in in_batches(rows)),
            lambda: drain(map(json.loads, load_lines("JsonLines")[:-1])),
            lambda: pyarrow.json.read_json(part("JsonLines")),
        ),
        formats.Csv: (save_csv, load_csv, lambda: pyarrow.csv.read_csv(part("Csv"))),
        formats.Parquet: (
            lambda: pq.write_table(pa.Table.from_pylist(rows), FOLDER / "floor"),
            load_parquet,
            lambda: pq.ParquetFile(part("Parquet")).read(),
        ),
    }

    def save_parquet_by_day() -> None:
        shutil.rmtree(FOLDER / "floors", ignore_errors=True)
        pq.write_to_dataset(pa.Table.from_pylist(rows), FOLDER / "floors", ["day"])

    keys = [None] * len(rows)
    for table, (save_floor, records_floor, arrow_floor) in floors.items():
        name, folder = table.__name__, FOLDER / table.__name__
        yield Case(f"{name} out", partial(write, name, table(), keys, rows), save_floor)
        by_day = partial(write, "days", table(partition_by="day"), keys, rows)
        yield Case(
            f"{name} out, partition_by",
            by_day,
            save_parquet_by_day if table is formats.Parquet else save_floor,
        )
        yield Case(f"{name} in", partial(read, folder, table()), records_floor)
        yield Case(f"{name} in, Arrow", partial(read, folder, table(), "arrow"), arrow_floor)
    yield Case(
        "Csv in, types",
        partial(read, FOLDER / "Csv", formats.Csv(types={"n": int, "price": float})),
        partial(load_csv, lambda row: (int(row["n"]), float(row["price"]))),
    )
    with open(part("Csv"), "rb") as file:
        (FOLDER / "bare").write_bytes(file.read().replace(b"0,d", b'0,5" d'))
    yield Case("Csv in, bare quotes", partial(read, FOLDER / "bare", formats.Csv()), load_csv)

    with closing(sqlite3.connect(FOLDER / "db")) as database:
        database.execute("CREATE TABLE t (n INTEGER PRIMARY KEY, day, price, text)")
        database.executemany("INSERT INTO t VALUES (:n, :day, :price, :text)", rows)
        database.commit()
        database.row_factory = sqlite3.Row
        sql = formats.Sql(f"sqlite:///{FOLDER}/db", "SELECT * FROM t", split_by="n")
        yield Case(
            "Sql in", partial(read, "", sql), lambda: drain(map(dict, database.execute(sql.query)))
        )


def typed_cases(rows: list[dict[str, Any]]) -> Iterator[Case]:
    types = {"n": "long", "day": "string", "price": "double", "text": "string"}
    fields = [{"name": name, "type": ["null", kind]} for name, kind in types.items()]
    schema, few = {"type": "record", "name": "Row", "fields": fields}, rows[:AVRO_RECORDS]

    def save_avro() -> None:
        with open(FOLDER / "floor", "wb") as file:
            fastavro.writer(file, schema, few, "snappy")

    def load_avro() -> Iterator[Any]:
        with open(part("Avro"), "rb") as file:
            yield from fastavro.reader(file)

    avro, count = formats.Avro(), len(few)
    yield Case("Avro out", partial(write, "Avro", avro, [None] * count, few), save_avro, count)
    yield Case("Avro in", partial(read, FOLDER / "Avro", avro), lambda: drain(load_avro()), count)
    yield Case(
        "Avro in, Arrow",
        partial(read, FOLDER / "Avro", avro, "arrow"),
        lambda: pa.Table.from_pylist(list(load_avro())),
        count,
    )
    yield Case(
        "Orc out",
        partial(write, "Orc", formats.Orc(), [None] * len(rows), rows),
        lambda: orc.write_table(pa.Table.from_pylist(rows), FOLDER / "floor", compression="snappy"),
    )
    for start in range(0, len(rows), len(rows) // 4):
        table = pa.Table.from_pylist(rows[start : start + len(rows) // 4])
        write_deltalake(FOLDER / "Delta", table, mode="append")
    floors: dict[InputFormat, Callable[[], pa.Table]] = {
        formats.Orc(): lambda: orc.ORCFile(part("Orc")).read(),
        formats.Delta(): lambda: DeltaTable(FOLDER / "Delta").to_pyarrow_dataset().to_table(),
    }
    for format, load in floors.items():
        name = type(format).__name__
        ours = partial(read, FOLDER / name, format)
        yield Case(f"{name} in", ours, partial(load_records, load))
        yield Case(f"{name} in, Arrow", partial(ours, "arrow"), load)


def load_records(load: Callable[[], pa.Table]) -> None:
    drain(batch.to_pylist() for batch in load().to_batches(BATCH_RECORDS))


def hadoop_cases(texts: list[str], numbers: list[int]) -> Iterator[Case]:
    """No library reads these containers, so the floor is a bare loop that checks nothing."""

    def load_pairs() -> Iterator[tuple[str, int]]:
        data = part("seq").read_bytes()
        at = data.index(b"\xff" * 4)
        while at < len(data):
            length, key_length = struct.unpack_from(">ii", data, at)
            if length >= 0:
                [value] = struct.unpack_from(">q", data, at + 8 + key_length)
                yield data[at + 9 : at + 8 + key_length].decode(), value
            at += 20 if length < 0 else 8 + length

    def load_blocks(name: str, codec: str) -> None:
        data, at, blocks = part(name).read_bytes(), 0, []
        while at < len(data):
            plain, stored = struct.unpack_from(">ii", data, at)
            blocks.append(pa.decompress(data[at + 8 : (at := at + 8 + stored)], plain, codec))
        b"".join(blocks).decode().split("\n")

    for name, compression in (("seq", None), ("seq-snappy", "snappy")):
        write(name, formats.SequenceFile(compression=compression), texts, numbers)
        ours = partial(read, FOLDER / name, formats.SequenceFile())
        label = "SequenceFile in" + ", snappy blocks" * bool(compression)
        yield Case(label, ours, lambda: drain(load_pairs()))
    for name, codec in (("snappy", "snappy"), ("hadoop-lz4", "lz4_raw")):
        write(name, formats.Text(compression=name), texts, numbers)
        ours = partial(read, FOLDER / name, formats.Text())
        yield Case(f"Text in, {name}", ours, partial(load_blocks, name, codec))


def binary_cases(texts: list[str], rows: list[dict[str, Any]]) -> Iterator[Case]:
    data = random.Random(2).randbytes(100 * RECORDS)
    keys, values = map(list, zip(*struct.iter_unpack("10s90s", data), strict=True))
    fixed, pairs = formats.FixedLength(100, key=10), formats.Pairs()
    arrays = pa.array(keys), pa.array(values)
    yield Case(
        "FixedLength out",
        partial(write, "fixed", fixed, keys, values),
        lambda: save(map(bytes.__add__, keys, values)),
    )
    yield Case(
        "FixedLength in",
        partial(read, FOLDER / "fixed", fixed),
        lambda: drain(struct.iter_unpack("10s90s", part("fixed").read_bytes())),
    )
    for name, format in (("FixedLength", fixed), ("Pairs", pairs)):
        yield Case(
            f"{name} out, Arrow", partial(write, name, format, *arrays), partial(save, [data])
        )
        ours = partial(read, FOLDER / name, format, "pairs")
        yield Case(f"{name} in, Arrow", ours, lambda: part("fixed").read_bytes())
    batches = list(zip(in_batches(texts), in_batches(rows), strict=True))
    pickles = list(map(pickle.dumps, batches))
    yield Case(
        "Pairs out",
        partial(write, "pairs", pairs, texts, rows),
        lambda: save(map(pickle.dumps, batches)),
    )
    yield Case(
        "Pairs in",
        partial(read, FOLDER / "pairs", pairs),
        lambda: drain(map(pickle.loads, pickles)),
    )


def small_file_cases(texts: list[str]) -> Iterator[Case]:
    folder = FOLDER / "small"
    folder.mkdir()
    for number in range(SMALL_FILES):
        (folder / f"{number:05}").write_text(f"n,text\n{number},{texts[number]}\n")

    def load_texts() -> None:
        drain(path.read_text().split("\n") for path in sorted(folder.iterdir()))

    def load_tables() -> None:
        for path in sorted(folder.iterdir()):
            with path.open(newline="") as file:
                drain(csv.DictReader(file))

    for format, floor, records in (
        (formats.Text(), load_texts, 2),
        (formats.Csv(), load_tables, 1),
        (formats.WholeFile(), load_texts, 1),
    ):
        label = f"{type(format).__name__} in, {SMALL_FILES:,} small files"
        yield Case(label, partial(read, folder, format), floor, records * SMALL_FILES)


def cpu_seconds(work: Callable[[], object]) -> tuple[float, object]:
    """The better of two runs, so that imports do not count, and the result."""
    gc.freeze()  # A task has no such heap of test data for the collector to go through.
    times = []
    for _ in range(2):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def main(word: str = "") -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlué", k=chance.randint(2, 9))) for _ in range(9999)]
    texts = [" ".join(chance.choices(words, k=8)) for _ in range(RECORDS)]
    rows = [
        {"n": n, "day": f"d{n % 30}", "price": n / 8, "text": text + ", etc." * (n % 10 == 0)}
        for n, text in enumerate(texts)
    ]
    for cases in (
        line_cases(texts, list(range(RECORDS))),
        table_cases(rows),
        typed_cases(rows),
        hadoop_cases(texts, list(range(RECORDS))),
        binary_cases(texts, rows),
        small_file_cases(texts),
    ):
        for case in cases:
            if word in case.label:
                (seconds, records), (floor_seconds, _) = map(cpu_seconds, (case.ours, case.floor))
                assert records == case.records, f"{case.label} saw {records} records"
                floor = f"floor {floor_seconds / case.records * 1e9:,.0f}"
                ratio = f"{floor}, so {seconds / floor_seconds:.2f}x"
                report("formats", case.label, seconds / case.records * 1e9, "ns/record", ratio)
            elif " out" in case.label:
                case.ours()  # A later case reads what it writes.
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(*sys.argv[1:])
