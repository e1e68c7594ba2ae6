"""The properties that Hadoop's commands act on themselves, before any job is submitted."""

from howdah_common.conf.settings import Settings, setting


class CommandSettings(Settings):
    default_fs: str = setting(
        "fs.defaultFS",
        "",
        "`file:///` makes `howdah fs` and `howdah streaming` use local files, whatever cluster is "
        "set. The host of any other value is taken as a name of the cluster that HOWDAH_CLUSTER "
        "points to.",
    )
    job_name: str = setting("mapreduce.job.name", "", "The name that a job is shown under.")
