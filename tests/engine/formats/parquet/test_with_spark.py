"""Tables that pass between howdah and the real Spark, DuckDB and Arrow."""

import json
import shutil
import subprocess
import sys
from datetime import datetime

import duckdb
import pyarrow.parquet as pq
import pytest

from howdah_engine.formats import Csv, JsonLines, Parquet
from howdah_engine.formats.errors import BadInput
from tests.commandline import environment
from tests.engine.formats.helpers import read, write
from tests.needs import need

VALUES = [
    *("Zürich", "東京", "😀", "é\u0085 \n", "", " ", None, "a b+c", "a/b\\c", "a=b", "50%", "%41"),
    *("..", "_x", "*?[a]{b}", "\"'#:", "NULL", "x._COPYING_"),
]
FORMATS = {"parquet": Parquet, "json": JsonLines, "csv": Csv}
SPARK_JOB = """
import json, sys
from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.sources.parallelPartitionDiscovery.threshold", "1000")
    .getOrCreate()
)
seen = {}
for kind in ("parquet", "json", "csv"):
    rows = spark.read.load(f"ours/{kind}", kind, header=True, multiLine=kind == "csv").collect()
    seen[kind] = [row["städte"] for row in sorted(rows, key=lambda row: int(row.n))]
spark.read.parquet("ours/parquet").write.partitionBy("städte").parquet("copied")
spark.sql("SELECT 'x' AS _c0, 1 AS n").write.partitionBy("_c0").parquet("unnamed")
spark.sql(
    "SELECT timestamp'9999-12-31' AS last, array(struct(timestamp'0001-01-01' AS t)) AS first"
).write.parquet("times")
stream = spark.readStream.schema("last timestamp").parquet("times").writeStream
stream.trigger(availableNow=True).start("streamed", checkpointLocation="state").awaitTermination()
print(json.dumps(seen))
"""
# As Spark and Hive write it, an empty text is null.
AS_OTHERS_READ = [value or None for value in VALUES]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    pairs = [(None, {"städte": value, "n": n}) for n, value in enumerate(VALUES)]
    for kind, format in FORMATS.items():
        write(folder / "ours" / kind, format(partition_by="städte"), pairs)
    return folder


@pytest.fixture(scope="module")
def spark(folder):
    """Runs all that Spark has to do in one session, and gives what it has read."""
    need(shutil.which("java"), "Java")
    env = environment(LC_ALL="C.UTF-8", SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_DIRS=folder)
    command = [sys.executable, "-c", SPARK_JOB]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    return json.loads(done.stdout.splitlines()[-1])


def values(rows):
    return [row["städte"] for row in sorted(rows, key=lambda row: row["n"])]


def test_howdah_duckdb_and_arrow_read_awkward_partitions(folder):
    table = folder / "ours/parquet"
    assert values(read(table, Parquet())) == VALUES
    assert values(pq.read_table(table).to_pylist()) == AS_OTHERS_READ
    found = duckdb.sql(f"SELECT städte FROM '{table}/*/*.parquet' ORDER BY n").fetchall()
    assert [value for (value,) in found] == AS_OTHERS_READ


@pytest.mark.parametrize("kind", FORMATS)
def test_spark_reads_awkward_partitions(spark, kind):
    assert spark[kind] == AS_OTHERS_READ


def test_sparks_awkward_partitions_are_read(spark, folder):
    assert values(read(folder / "copied", Parquet())) == AS_OTHERS_READ


@pytest.mark.parametrize("below", ["", "*", "*/*.parquet"])
def test_sparks_unnamed_columns_are_no_hidden_folders(spark, folder, below):
    assert read(folder / "unnamed" / below, Parquet()) == [{"n": 1, "_c0": "x"}]


def test_sparks_first_and_last_days_are_read(spark, folder):
    expected = {"last": datetime(9999, 12, 31), "first": [{"t": datetime(1, 1, 1)}]}
    assert read(folder / "times", Parquet()) == [expected]


def test_the_output_of_sparks_streaming_query_is_refused(spark, folder):
    with pytest.raises(BadInput, match="streamed is the output of a Spark streaming query"):
        read(folder / "streamed", Parquet())
