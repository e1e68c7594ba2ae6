"""A standalone Spark master with two workers, from pyspark's jars."""

import shutil
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.needs import need
from tests.outside.network import ADDRESS
from tests.outside.nodes import new_system

URL = f"spark://{ADDRESS}:7077"
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"  # It halves each start.


@contextmanager
def spark(python=sys.executable, **variables):
    """Each worker has one core and `variables`. Its tasks run `python`."""
    home = Path(
        need(shutil.which("java") and find_spec("pyspark"), "Java and pyspark").origin
    ).parent
    with new_system() as system:
        folder = system.folder
        for name in ("conf", "events"):
            (folder / name).mkdir()
        (folder / "conf/spark-defaults.conf").write_text(
            f"spark.eventLog.enabled true\nspark.eventLog.dir {folder}/events\n"
            "spark.eventLog.compress false\nspark.executor.memory 512m\nspark.ui.enabled false\n"
            f"spark.driver.extraJavaOptions {QUICK_JAVA}\n"
            f"spark.executor.extraJavaOptions {QUICK_JAVA}\n"
        )
        system.on = URL
        system.variables = {
            "SPARK_HOME": str(home),
            "SPARK_CONF_DIR": str(folder / "conf"),
            "SPARK_LOCAL_IP": ADDRESS,
            "SPARK_LOCAL_HOSTNAME": ADDRESS,
            "SPARK_LOCAL_DIRS": str(folder),
            "PYSPARK_PYTHON": str(python),
        }
        java = ["java", *QUICK_JAVA.split(), "-Xmx256m", "-cp", f"{home}/jars/*"]
        system.start("master", *java, "org.apache.spark.deploy.master.Master", "--port", 7077)
        log = folder / "master.out"
        system.await_(lambda: "ALIVE" in log.read_text())
        for name in ("w1", "w2"):
            options = ["--cores", 1, "--memory", "2g", "--work-dir", folder / name, URL]
            worker = [*java, "org.apache.spark.deploy.worker.Worker", *options]
            given = {"SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_DIRS": system.unshared} | variables
            system.start(name, *worker, is_node=True, **given)
        system.await_(lambda: log.read_text().count("Registering worker") >= 2)
        yield system
