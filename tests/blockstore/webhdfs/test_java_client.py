"""WebHDFS as Hadoop's own Java client uses it, under Spark, with a delegation token."""

import json
import shutil
import subprocess
import sys

import requests

from tests.client.stores import TOKEN, fill, stored
from tests.commandline import environment
from tests.needs import need

SPARK_JOB = """
import json, sys
from pyspark.sql import SparkSession

root = sys.argv[1]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    .config("spark.sql.files.maxPartitionBytes", "4096")
    .getOrCreate()
)
lines = spark.read.text(root + "/in")
lines.selectExpr("value", "concat('k ', length(value)) as k").coalesce(1).write.partitionBy(
    "k"
).parquet(root + "/out")
seen = {"lines": sorted(row.value for row in spark.read.parquet(root + "/out").collect())}

jvm = spark._jvm
Path = jvm.org.apache.hadoop.fs.Path
fs = Path(root).getFileSystem(spark._jsc.hadoopConfiguration())
odd = Path("/java/a+b %41;grün")
for open_file, data in ((fs.create, b"abc"), (fs.append, b"de")):
    out = open_file(odd)
    out.write(data)
    out.close()
reader = fs.open(odd)
reader.seek(3)
seen["byte"] = chr(reader.read())
seen["checksum"] = fs.getFileChecksum(odd).getAlgorithmName()
seen["length"] = fs.getContentSummary(Path("/java")).getLength()
seen["renamed"] = fs.rename(odd, Path("/java/c+d %42"))
listing, seen["listed"] = fs.listStatusIterator(Path("/java")), []
while listing.hasNext():
    seen["listed"].append(listing.next().getPath().getName())
seen["exists"] = fs.exists(odd)
spark.stop()
print(json.dumps(seen))
"""


def test_spark_reads_and_writes(cluster, store, tmp_path):
    need(shutil.which("java"), "Java")
    lines = [f"line {number}" for number in range(1000)]
    fill(store, {"/in/a b.txt": "\n".join(lines).encode()})
    issued = requests.get(
        f"{cluster.url}/webhdfs/v1/?op=GETDELEGATIONTOKEN&user.name=spark",
        headers={"Authorization": f"Bearer {TOKEN}"},
    )
    done = subprocess.run(
        [sys.executable, "-c", SPARK_JOB, cluster.url.replace("http", "webhdfs")],
        env=environment(
            HADOOP_TOKEN=issued.json()["Token"]["urlString"],
            LC_ALL="C.UTF-8",
            SPARK_LOCAL_IP="127.0.0.1",
            SPARK_LOCAL_DIRS=tmp_path,
            PYSPARK_PYTHON=sys.executable,
        ),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen.pop("lines") == sorted(lines)
    assert seen.pop("checksum") == store.checksum("/java/c+d %42").algorithm
    assert seen == {
        "byte": "d",
        "length": 5,
        "renamed": True,
        "listed": ["c+d %42"],
        "exists": False,
    }
    assert {path.split("/")[0] for path in stored(store, "/out")} == {
        "_SUCCESS",
        *(f"k=k {n}" for n in (6, 7, 8)),
    }
    assert store.status("/out/_SUCCESS").owner == "spark"
