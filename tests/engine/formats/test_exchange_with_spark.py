"""Each format and codec passes between howdah and the real Spark 3.5 and 4, in both directions."""

import json
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pytest

from howdah_engine.formats import Avro, Csv, JsonLines, Orc, Parquet, SequenceFile
from howdah_engine.formats.as_text import text_of
from howdah_engine.formats.errors import BadInput
from tests.engine.formats.helpers import read, write
from tests.outside.network import private_network
from tests.outside.spark_scripts import VERSIONS, run_spark

pytestmark = [pytest.mark.xdist_group("exchange"), pytest.mark.timeout(400)]

TEXTS = ["Zürich 😀", None, "a/b=c 50%41", 'say "hi", \\ now\n', " *?[a]{b}"]
PLAIN_SCHEMA = "n bigint, `a b.c` string, half string, `städte` string"
PLAIN = [
    {"n": n, "a b.c": text and text * 40, "half": "ab"[n % 2], "städte": text}
    for n, text in enumerate(TEXTS)
]
TYPED_SCHEMA = (
    f"{PLAIN_SCHEMA}, f double, yes boolean, data binary, price decimal(38, 18), day date, "
    "at timestamp, born timestamp, tags array<string>, point struct<x: bigint, y: array<double>>"
)
VALUES = {
    "f": -1.5e300,
    "yes": True,
    "data": b"\0\xff\n",
    "price": Decimal("-12345678901234567890.05"),
    "day": date(1901, 2, 3),
    "at": datetime(2021, 2, 3, 4, 5, 6, 789012),
    "born": datetime(1961, 2, 3, 4, 5, 6),
    "tags": ["", None, "é"],
    "point": {"x": -(2**63), "y": []},
}
TYPED = [row | (dict.fromkeys(VALUES) if row["n"] == 2 else VALUES) for row in PLAIN]
PAIRS = [(f"{text}{n}" * n, {"n": n, "f": n / 8}) for n in range(60) for text in TEXTS]
WRITABLES = {
    "Text": ["", "é\t😀", "x" * 300_000],
    "BytesWritable": [b"", b"\0\xff:"],
    "NullWritable": [None, None],
    "BooleanWritable": [True, False],
    "IntWritable": [-(2**31), 0, 2**31 - 1],
    "LongWritable": [-(2**63), 2**63 - 1],
    "VIntWritable": [-113, -112, 127, 128, 2**31 - 1],
    "VLongWritable": [-(2**63), -257, 255, 256, 2**63 - 1],
    "FloatWritable": [0.5, -3.0, 1e10, float("inf")],
    "DoubleWritable": [0.1, -0.0, 1e7, 9999999.5, 1.25e-4, 0.001, -float("inf")],
}
AVRO_FIELDS = {
    "text": (["string", "null"], {"string": "é😀"}, "é😀"),
    "either": (["null", "long", "string"], {"long": -(2**63)}, -(2**63)),
    "kind": ({"type": "enum", "name": "Kind", "symbols": ["A", "B"]}, "B", "B"),
    "again": ({"type": "map", "values": "Kind"}, {"a b": "A"}, {"a b": "A"}),
    "price": (
        {"type": "fixed", "name": "F", "size": 2, "logicalType": "decimal", "precision": 4},
        "\xff\xfe",
        Decimal(-2),
    ),
    "at": (
        {"type": "long", "logicalType": "timestamp-micros"},
        0,
        datetime(1970, 1, 1, tzinfo=UTC),
    ),
    "next": (["null", "Row"], None, None),
}
DAYS = ["0001-01-01", "0100-02-28", "0100-03-01", "1500-02-28", "1582-10-04", "1582-10-15"]
FORMATS = {"parquet": Parquet, "orc": Orc, "json": JsonLines, "csv": Csv}
ROWS = {"parquet": TYPED, "orc": TYPED, "json": PLAIN, "csv": PLAIN}
HADOOP = ["default", "gzip", "bzip2", "deflate", "lz4", "snappy"]
THEIR_CODECS = {
    "parquet": ["default", "none", "gzip", "zstd", "lz4"],
    "orc": ["default", "none", "snappy", "zlib", "zstd", "lz4", "lzo"],
    "json": HADOOP,
    "csv": HADOOP,
    # Hadoop's zstd needs its native library, which pyspark lacks, and so does Spark 3's gzip.
    "sequence": ["default", "DefaultCodec", "BZip2Codec", "Lz4Codec", "SnappyCodec"],
    "avro": ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"],
}
OUR_CODECS = {
    "parquet": [None, "gzip", "zstd", "lz4"],
    "orc": [None, "deflate", "zstd", "lz4"],
    "json": [None, "gzip", "bz2", "deflate", "snappy", "hadoop-lz4"],
    "csv": [None, "snappy"],
    "sequence": [None, "deflate", "bz2", "snappy", "lz4"],
    "avro": [None, "deflate", "bz2", "xz", "zstd"],
}
AVRO_ROWS = [{name.replace(" b.", "_"): value for name, value in row.items()} for row in TYPED]


def each(codecs, *kinds):
    return pytest.mark.parametrize(("kind", "codec"), [(k, c) for k in kinds for c in codecs[k]])


def write_ours(folder, has_gzip):
    for kind, format in FORMATS.items():
        pairs = [(None, row) for row in ROWS[kind]]
        for codec in OUR_CODECS[kind]:
            write(folder / kind / str(codec), format(compression=codec), pairs)
        write(folder / kind / "partitioned", format(partition_by="städte"), pairs)
    moment = VALUES["at"].replace(tzinfo=UTC)
    write(folder / "orc/zoned", Orc(), [(None, {"at": moment, "all": [moment]})])
    for codec in OUR_CODECS["sequence"] + ["gzip"] * has_gzip:
        write(folder / "sequence" / str(codec), SequenceFile(compression=codec), PAIRS * 3)
    for name, values in WRITABLES.items():
        if not name.startswith("V"):  # PySpark has no Python values for these.
            format = SequenceFile(value=name, compression="snappy")
            write(folder / "sequence" / name, format, [("k", value) for value in values])
    for codec in OUR_CODECS["avro"]:
        write(folder / "avro" / str(codec), Avro(compression=codec), [(None, r) for r in AVRO_ROWS])


@pytest.fixture(scope="module", params=VERSIONS)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exchange")
    has_gzip = request.param != "3.5"
    write_ours(folder / "ours", has_gzip)
    fields = [{"name": name, "type": own[0]} for name, own in AVRO_FIELDS.items()]
    record = json.dumps({name: own[1] for name, own in AVRO_FIELDS.items()})
    plan = {
        "tables": {k: (TYPED_SCHEMA if r is TYPED else PLAIN_SCHEMA, r) for k, r in ROWS.items()},
        "codecs": THEIR_CODECS | {"sequence": THEIR_CODECS["sequence"] + ["GzipCodec"] * has_gzip},
        "days": DAYS,
        "pairs": PAIRS,
        "writables": WRITABLES,
        "avro": (json.dumps({"type": "record", "name": "Row", "fields": fields}), [record] * 3),
    }
    (folder / "plan.pickle").write_bytes(pickle.dumps(plan))
    script = Path(__file__).with_name("spark_exchange.py").read_text()
    with private_network():
        run_spark(request.param, f"{script}\nexchange(spark)\nprint('null')", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    return pickle.loads((folder / "seen.pickle").read_bytes())


def in_order(rows):
    return sorted(rows, key=lambda row: row["n"])


@pytest.mark.parametrize("suffix", ["", "-partitioned"])
@each(THEIR_CODECS, *FORMATS)
def test_sparks_tables_are_read(folder, kind, codec, suffix):
    format = Csv(types={"n": int}, escape="\\", nulls=[""]) if kind == "csv" else FORMATS[kind]()
    rows = read(folder / "theirs" / kind / (codec + suffix), format, 500)
    if kind == "json":  # Spark leaves nulls out.
        rows = [dict.fromkeys(PLAIN[0]) | row for row in rows]
    assert in_order(rows) == ROWS[kind]


@each({kind: [*codecs, "partitioned"] for kind, codecs in OUR_CODECS.items()}, *FORMATS)
def test_spark_reads_our_tables(seen, kind, codec):
    assert in_order(seen[f"ours/{kind}/{codec}"]) == ROWS[kind]


def test_spark_reads_our_moments_in_orc(seen):
    assert seen["ours/orc/zoned"] == [{"at": VALUES["at"], "all": [VALUES["at"]]}]


def test_sparks_empty_orc_is_empty_and_its_last_day_is_no_damage(folder):
    assert read(folder / "theirs/empty", Orc()) == []
    assert read(folder / "theirs/far", Orc(columns="early")) == [
        {"early": datetime(1961, 1, 1, 0, 0, 1, 250_000)}
    ]
    assert read(folder / "theirs/far", Orc(columns="local")) == [{"local": [datetime(9999, 1, 1)]}]
    with pytest.raises(BadInput, match=r"\.orc holds a timestamp outside the years 1677 to 2262"):
        read(folder / "theirs/far", Orc())


def test_sparks_early_dates_in_orc_keep_their_day(folder):
    assert read(folder / "theirs/days", Orc()) == [
        {"day": day, "nested": {"all": [day, None], "by": {day: day}}}
        for day in map(date.fromisoformat, DAYS)
    ]


def test_sparks_pairs_are_read(folder):
    found = {own.name: read(own, SequenceFile(), 999) for own in folder.glob("theirs/sequence/*")}
    assert found == dict.fromkeys([*found, *THEIR_CODECS["sequence"]], PAIRS)


def test_spark_reads_our_pairs(folder, seen):
    codecs = {own.name for own in folder.glob("ours/sequence/*")} - set(WRITABLES)
    for codec in {*codecs, *OUR_CODECS["sequence"]}:
        assert seen[f"ours/sequence/{codec}"] == PAIRS * 3, codec


@pytest.mark.parametrize("name", WRITABLES)
def test_each_writable_has_hadoops_value_and_text(folder, seen, name):
    pairs = [("k", value) for value in WRITABLES[name]]
    path = folder / "theirs/writables" / name
    assert read(path, SequenceFile(), 999) == pairs
    assert seen.get(f"ours/sequence/{name}") == (None if name.startswith("V") else pairs)
    with path.open("rb") as file:
        assert b"".join(text_of(file, name, 0)).decode() == seen[f"theirs/writables/{name}"]


def test_records_that_hadoop_compressed_one_by_one_are_read(folder):
    found = {
        own.name: read(own, SequenceFile(), 99) for own in folder.glob("theirs/records/*Codec")
    }
    pairs = [("k", text) for text in WRITABLES["Text"]]
    assert found == dict.fromkeys([*found, *THEIR_CODECS["sequence"][1:]], pairs)


@pytest.mark.parametrize("codec", THEIR_CODECS["avro"])
def test_javas_avro_is_read(folder, codec):
    row = {name: own[2] for name, own in AVRO_FIELDS.items()} | {"day": "a/b"}
    assert read(folder / "theirs/avro" / codec, Avro(), 30) == [row] * 3


@pytest.mark.parametrize("codec", OUR_CODECS["avro"])
def test_java_reads_our_avro(folder, codec):
    with (folder / "ours/avro" / str(codec) / "_copy").open("rb") as file:
        assert list(fastavro.reader(file)) == AVRO_ROWS
