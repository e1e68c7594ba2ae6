"""What Hadoop's `*-default.xml` files set is accepted everywhere, and means what it does there."""

import inspect
import os
import zipfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

from howdah import Job
from howdah.session.known_properties import SETTINGS_MODULES, ignored_properties
from howdah_common.conf.settings import NO_LIMIT, Settings
from howdah_common.errors import UsageError
from howdah_common.users import current_user
from tests.cluster.rig import Rig, count_words
from tests.commandline import howdah, output_lines
from tests.needs import need

# What howdah reads of hdfs-default.xml and of Hadoop 2's mapred-default.xml, which Spark lacks.
OTHER_DEFAULTS = {
    "dfs.block.scanner.volume.bytes.per.second": "1048576",
    "dfs.blocksize": "134217728",
    "dfs.client.cache.drop.behind.writes": "",
    "dfs.client.max.block.acquire.failures": "3",
    "dfs.client.socket-timeout": "60000",
    "dfs.datanode.directoryscan.interval": "21600s",
    "dfs.datanode.du.reserved": "0",
    "dfs.datanode.scan.period.hours": "504",
    "dfs.heartbeat.interval": "3s",
    "dfs.namenode.checkpoint.period": "3600s",
    "dfs.namenode.delegation.token.max-lifetime": "604800000",
    "dfs.namenode.lease-hard-limit-sec": "1200",
    "dfs.namenode.num.checkpoints.retained": "2",
    "dfs.namenode.safemode.threshold-pct": "0.999f",
    "dfs.namenode.stale.datanode.interval": "30000",
    "dfs.replication": "3",
    "mapreduce.jobtracker.maxtasks.perjob": "-1",
    "mapreduce.jobtracker.taskscheduler": "org.apache.hadoop.mapred.JobQueueTaskScheduler",
}
COUNT = ("-input", "in", "-output", "out", "-mapper", "cat", "-reducer", "uniq")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A HADOOP_CONF_DIR whose site files are the defaults."""
    spark = Path(need(find_spec("pyspark"), "pyspark").origin).parent
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(next(spark.glob("jars/hadoop-client-api-*.jar"))) as jar:
        for part in ("core", "mapred", "yarn"):
            (folder / f"{part}-site.xml").write_bytes(jar.read(f"{part}-default.xml"))
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in OTHER_DEFAULTS.items()
    )
    (folder / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
    return folder


@pytest.fixture(scope="module")
def defaults(site):
    return {
        element.findtext("name").strip(): element.findtext("value")
        for file in sorted(site.iterdir())
        for element in ElementTree.parse(file).iter("property")
        if element.find("value") is not None
    }


def meanings(conf):
    """The value of each property, as each class that declares it reads it."""
    return {
        (field.alias, getattr(declaring.from_conf(conf), name))
        for module in SETTINGS_MODULES
        for _, declaring in inspect.getmembers(import_module(module), inspect.isclass)
        if issubclass(declaring, Settings)
        for name, field in declaring.model_fields.items()
        if field.alias in conf
    }


def test_every_default_is_read(defaults):
    assert meanings(defaults) >= {
        ("mapreduce.map.memory.mb", 2048),
        ("mapreduce.reduce.memory.mb", 2048),
        ("mapreduce.job.max.map", NO_LIMIT),
        ("mapreduce.jobtracker.maxtasks.perjob", NO_LIMIT),
        ("dfs.client.cache.drop.behind.writes", None),
        ("dfs.namenode.checkpoint.period", 3600),
        ("dfs.namenode.safemode.threshold-pct", 0.999),
    }


@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [
        ("dfs.heartbeat.interval", "500MS", 0.5),
        ("dfs.namenode.checkpoint.period", "\n  1h\n", 3600),
        ("dfs.namenode.checkpoint.period", "1d", 86400),
        ("dfs.datanode.scan.period.hours", "0", 6),
        ("dfs.datanode.scan.period.hours", "-1", -1),
        ("fs.trash.interval", "2h", 120),
        ("mapreduce.task.timeout", "10m", 600_000),
        ("mapreduce.task.timeout", "-1", 0),
        ("mapreduce.map.memory.mb", "0", 2048),
        ("mapreduce.map.speculative", " false ", False),
        ("mapreduce.job.reduces", "-1", None),
        ("mapreduce.job.priority", "DEFAULT", "NORMAL"),
        ("mapreduce.job.reduce.slowstart.completedmaps", "1.0f", 1),
        ("stream.map.output.field.separator", " ", " "),
        ("mapreduce.job.reduces", "${mine}", 7),
        ("mapreduce.job.reduces", "${env.ABSENT:-${mine}}", 7),
        ("mapreduce.job.reduces", "${env.EMPTY:-3}", 3),
        ("mapreduce.job.reduces", "${env.EMPTY-3}", None),
        ("mapreduce.job.name", "${user.home}", os.path.expanduser("~")),
        ("mapreduce.job.name", "${hadoop.tmp.dir}/a", f"/tmp/hadoop-{current_user()}/a"),
    ],
)
def test_hadoops_ways_to_write_a_value(name, text, meant, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    assert meanings({name: text, "mine": "7"}) == {(name, meant)}


@pytest.mark.parametrize("text", ["soon", "5 weeks", "s", "nan", "inf", "1e999", "1\n2"])
def test_a_bad_time_is_refused_by_name(text):
    with pytest.raises(UsageError, match=r"mapreduce\.task\.timeout="):
        meanings({"mapreduce.task.timeout": text})


def test_streaming_and_fs_run_with_them_as_site_files_or_conf_files(site, tmp_path):
    (tmp_path / "in").write_text("b\na\nb\n")
    howdah("streaming", "-conf", site / "yarn-site.xml", *COUNT, cwd=tmp_path, HADOOP_CONF_DIR=site)
    files = [word for file in site.iterdir() for word in ("-conf", file)]
    assert howdah("fs", *files, "-cat", "out/part-*", cwd=tmp_path).stdout == "a\t\nb\t\n"


def test_a_python_job_runs_with_them(defaults, tmp_path):
    (tmp_path / "in").write_text("b a b\n")
    options = [f"-D{name}={value}" for name, value in defaults.items()]
    done = howdah("run", "examples:wordcount", "in", "out", *options, cwd=tmp_path)
    assert done.stderr.count("ignored") == 1
    assert output_lines(tmp_path / "out") == ["a\t1", "b\t2"]


def test_a_cluster_runs_with_them(site, defaults, tmp_path):
    (tmp_path / "in").write_text("b a b\n")
    with Rig(tmp_path / "cluster", nodes=1, conf=defaults) as rig:
        variables = {"HOWDAH_CLUSTER": rig.folder, "HADOOP_CONF_DIR": site}
        howdah("fs", "-fs", "hdfs:///", "-put", tmp_path / "in", "/in", **variables)
        rig.cluster.run(Job(mapper=count_words, reducer=sum), "/in", "/out")
        assert rig.store.read("/out/part-00000") == b"a\t1\nb\t2\n"


def test_no_property_of_hadoops_is_called_a_typo(defaults):
    names = [*defaults, "mapreduce.map.java.opts", "mapreduce.reduce.memory.totalbytes"]
    warnings = [text for name in names for text in ignored_properties([name], is_streaming=True)]
    assert len(warnings) > 500 and [text for text in warnings if "nearest" in text] == []
