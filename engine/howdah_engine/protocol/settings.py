"""The properties that the engine reads."""

from typing import Annotated

from howdah_common.conf.settings import Settings, setting, unset_by

MemoryLimit = Annotated[int, unset_by(r"0|-\d+")]


class EngineSettings(Settings):
    sort_mb: int = setting(
        "mapreduce.task.io.sort.mb",
        256,
        "The memory in MiB that a map or a reduce may use to sort and merge. More data goes "
        "through the local disk. A task uses at most half of its memory limit for this.",
        ge=1,
        le=2047,
    )
    merge_factor: int = setting(
        "mapreduce.task.io.sort.factor",
        1000,
        "The most sorted runs that are merged at once. Fewer are, if memory is short.",
        ge=2,
    )
    compiles: bool = setting(
        "howdah.compile",
        True,
        "Whether a job's Python functions run as column operations, where the result is the same.",
    )
    compile_min_bytes: int = setting(
        "howdah.compile.min.bytes",
        1 << 20,
        "A task with less input than this compiles nothing, since that would not pay. With 0, "
        "a task compiles all that it can, even if that is slower.",
        ge=0,
    )
    max_counters: int = setting(
        "mapreduce.job.counters.max",
        120,
        "How many counters of its own a task may have. One more fails the job.",
        ge=0,
        le=10_000,
    )
    reducers: Annotated[int | None, unset_by("-1")] = setting(
        "mapreduce.job.reduces",
        None,
        "How many reduce tasks run. By default one for an input of up to 4 MiB, and otherwise "
        "two for every 256 MiB, rounded up to a power of two.",
        ge=0,
    )
    max_map_attempts: int = setting(
        "mapreduce.map.maxattempts", 4, "Failed attempts of one map that fail the job.", ge=1
    )
    map_memory_mb: MemoryLimit = setting(
        "mapreduce.map.memory.mb",
        2048,
        "A map that uses more MiB than this is killed. -1 and 0 are the default.",
    )
    reduce_memory_mb: MemoryLimit = setting(
        "mapreduce.reduce.memory.mb",
        2048,
        "A reduce that uses more MiB than this is killed. -1 and 0 are the default.",
    )

    def compiles_for(self, input_bytes: int) -> bool:
        return self.compiles and input_bytes >= self.compile_min_bytes


REUSE = "howdah.job.reuse"
GPUS = "howdah.job.gpus"
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


class ProcessSettings(Settings):
    reuse: bool = setting(
        REUSE, False, "Whether a slot's process serves task after task, as with `Job(reuse=True)`."
    )
    gpus: int = setting(
        GPUS, 0, "How many GPUs each attempt has to itself, as with `Job(gpus=1)`.", ge=0
    )


class VariableSettings(Settings):
    map_env: str = setting(
        "mapreduce.map.env",
        "",
        "Environment variables for maps, as A=1,B=$HOME/b. mapreduce.map.env.A sets just one.",
    )
    reduce_env: str = setting(
        "mapreduce.reduce.env", "", "Environment variables for reduces, in the same way."
    )
    child_env: str = setting(
        "mapred.child.env", "", "The default of both mapreduce.map.env and mapreduce.reduce.env."
    )
