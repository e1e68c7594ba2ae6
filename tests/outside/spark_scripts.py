"""Runs a PySpark script on one core, under Spark 3.5 or under the pinned Spark 4."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.commandline import environment
from tests.needs import need
from tests.outside.spark import QUICK_JAVA

VERSIONS = ("3.5", "4")
# One environment holds one pyspark, so `.ci/run` installs the older in a folder of its own.
SPARK_3 = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "howdah-ci-spark3"
DEFAULTS = f"""
spark.master local[1]
spark.ui.enabled false
spark.ui.showConsoleProgress false
spark.driver.host 127.0.0.1
spark.driver.bindAddress 127.0.0.1
spark.driver.extraJavaOptions {QUICK_JAVA} -Duser.timezone=UTC
spark.sql.shuffle.partitions 1
spark.sql.sources.parallelPartitionDiscovery.threshold 1000
"""
PRELUDE = """
import json, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
assert spark.version.startswith({version!r}), spark.version
"""


def run_spark(version, script, *args, cwd=None, **variables):
    """The script has `spark`, `json` and `sys`. The last line that it prints is returned, as JSON.

    `args` are its `sys.argv[1:]`, and `variables` are added to its environment.
    """
    need(shutil.which("java"), "Java")
    if version == "3.5":
        need((SPARK_3 / "pyspark").is_dir(), f"pyspark 3.5 in {SPARK_3}, where .ci/run puts it")
        variables |= {"PYTHONPATH": SPARK_3, "SPARK_HOME": SPARK_3 / "pyspark"}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "spark-defaults.conf").write_text(DEFAULTS)
        usual = {
            "LC_ALL": "C.UTF-8",
            "TZ": "UTC",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_CONF_DIR": scratch,
            "SPARK_LOCAL_DIRS": scratch,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
        }
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE.format(version=version) + script, *map(str, args)],
            cwd=cwd or scratch,
            env=environment(**usual | variables),
            capture_output=True,
            text=True,
        )
    without_frames = re.sub(r"\n\tat .*", "", done.stderr)
    assert done.returncode == 0, without_frames[-5000:]
    return json.loads(done.stdout.splitlines()[-1])
