"""WebHDFS as Hadoop's own Java client uses it, under Spark, with a delegation token."""

import pytest

from tests.client.stores import delegation_token, fill, stored
from tests.outside.spark_scripts import VERSIONS, run_spark

SPARK_JOB = """
root = sys.argv[1]
spark.conf.set("spark.sql.files.maxPartitionBytes", "4096")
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
seen["blocks"] = [
    [block.getOffset(), block.getLength(), len(block.getHosts())]
    for block in fs.getFileBlockLocations(Path("/in/a b.txt"), 0, 1 << 30)
]
seen["used"] = fs.getQuotaUsage(Path("/java")).getFileAndDirectoryCount()
seen["is link"] = fs.getFileLinkStatus(Path("/java")).isSymlink()

stream = spark.readStream.text(root + "/in").writeStream.trigger(availableNow=True)
stream.start(root + "/streamed", "text", checkpointLocation=root + "/state").awaitTermination()
seen["streamed"] = spark.read.text(root + "/streamed").count()
print(json.dumps(seen))
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_spark_reads_and_writes(cluster, store, version):
    lines = [f"line {number}" for number in range(1000)]
    fill(store, {"/in/a b.txt": "\n".join(lines).encode()})
    blocks = store.locate(["/in/a b.txt"])[0].blocks
    root, token = cluster.url.replace("http", "webhdfs"), delegation_token(cluster, "spark")
    seen = run_spark(version, SPARK_JOB, root, HADOOP_TOKEN=token)
    assert seen.pop("blocks") == [
        [each.offset, each.size_bytes, len(each.nodes)] for each in blocks
    ]
    assert seen.pop("lines") == sorted(lines)
    assert seen.pop("checksum") == store.checksum("/java/c+d %42").algorithm
    assert seen == {
        "byte": "d",
        "length": 5,
        "renamed": True,
        "listed": ["c+d %42"],
        "exists": False,
        "used": 2,
        "is link": False,
        "streamed": len(lines),
    }
    assert {path.split("/")[0] for path in stored(store, "/out")} == {
        "_SUCCESS",
        *(f"k=k {n}" for n in (6, 7, 8)),
    }
    assert store.status("/out/_SUCCESS").owner == "spark"
