"""Hadoop's property names. Either the old or the new name sets a value; howdah keeps the new."""

from collections.abc import Iterable, Mapping

from howdah_common.errors import UsageError

Conf = dict[str, str]

_FOR_BOTH_KINDS = {
    "mapred.tasktracker.{}.tasks.maximum": "mapreduce.tasktracker.{}.tasks.maximum",
    "mapred.{}.tasks": "mapreduce.job.{}s",
    "mapred.{}.max.attempts": "mapreduce.{}.maxattempts",
    "mapred.max.{}.failures.percent": "mapreduce.{}.failures.maxpercent",
    "mapred.{}.tasks.speculative.execution": "mapreduce.{}.speculative",
    "mapred.job.{}.memory.mb": "mapreduce.{}.memory.mb",
    "mapred.{}.child.java.opts": "mapreduce.{}.java.opts",
    "mapred.{}.child.env": "mapreduce.{}.env",
    "{}.output.key.value.fields.spec": "mapreduce.fieldsel.{}.output.key.value.fields.spec",
}

NEW_NAMES = {
    **{
        old.format(kind): new.format(kind)
        for old, new in _FOR_BOTH_KINDS.items()
        for kind in ("map", "reduce")
    },
    "fs.default.name": "fs.defaultFS",
    "dfs.block.size": "dfs.blocksize",
    "dfs.name.dir": "dfs.namenode.name.dir",
    "dfs.data.dir": "dfs.datanode.data.dir",
    "dfs.http.address": "dfs.namenode.http-address",
    "dfs.permissions": "dfs.permissions.enabled",
    "dfs.safemode.threshold.pct": "dfs.namenode.safemode.threshold-pct",
    "fs.checkpoint.period": "dfs.namenode.checkpoint.period",
    "io.sort.mb": "mapreduce.task.io.sort.mb",
    "io.sort.factor": "mapreduce.task.io.sort.factor",
    "io.sort.spill.percent": "mapreduce.map.sort.spill.percent",
    "key.value.separator.in.input.line": (
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    ),
    "map.input.file": "mapreduce.map.input.file",
    "map.input.start": "mapreduce.map.input.start",
    "map.input.length": "mapreduce.map.input.length",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "job.local.dir": "mapreduce.job.local.dir",
    "user.name": "mapreduce.job.user.name",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.tip.id": "mapreduce.task.id",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.work.output.dir": "mapreduce.task.output.dir",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.input.dir": "mapreduce.input.fileinputformat.inputdir",
    "mapred.job.tracker": "mapreduce.jobtracker.address",
    "mapred.jobtracker.taskScheduler": "mapreduce.jobtracker.taskscheduler",
    "mapred.tasktracker.expiry.interval": "mapreduce.jobtracker.expire.trackers.interval",
    "mapred.local.dir": "mapreduce.cluster.local.dir",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.job.priority": "mapreduce.job.priority",
    "mapred.job.queue.name": "mapreduce.job.queuename",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.input.dir.recursive": "mapreduce.input.fileinputformat.input.dir.recursive",
    "mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.compress.map.output": "mapreduce.map.output.compress",
    "mapred.map.output.compression.codec": "mapreduce.map.output.compress.codec",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.data.field.separator": "mapreduce.fieldsel.data.field.separator",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.max.tracker.failures": "mapreduce.job.maxtaskfailures.per.tracker",
    "mapred.reduce.slowstart.completed.maps": "mapreduce.job.reduce.slowstart.completedmaps",
    "mapred.reduce.parallel.copies": "mapreduce.reduce.shuffle.parallelcopies",
    "mapred.userlog.limit.kb": "mapreduce.task.userlog.limit.kb",
    "mapred.userlog.retain.hours": "mapreduce.job.userlog.retain.hours",
}


def normalize(conf: Mapping[str, object] | Iterable[tuple[str, object]]) -> Conf:
    """Give each property its new name and a text value. The last setting of one wins."""
    pairs = conf.items() if isinstance(conf, Mapping) else conf
    return {
        NEW_NAMES.get(name, name): str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in pairs
    }


def split_assignment(text: str, option: str = "-D") -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise UsageError(f"{option} takes name=value, not {text!r}.")
    return name, value
