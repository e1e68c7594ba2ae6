"""The standard counters, with Hadoop's names and groups.

In a `Counters` dict a standard counter has its internal name, such as "MAP_INPUT_RECORDS".
"""

from enum import StrEnum, auto
from typing import NamedTuple, Self

from howdah_engine.protocol.messages import Counters

MAX_NAME_CHARACTERS = 200


class Group(NamedTuple):
    name: str
    display_name: str


_HADOOP = "org.apache.hadoop.mapreduce."
FILE_SYSTEM = Group(f"{_HADOOP}FileSystemCounter", "File System Counters")
JOB = Group(f"{_HADOOP}JobCounter", "Job Counters ")
FRAMEWORK = Group(f"{_HADOOP}TaskCounter", "Map-Reduce Framework")
INPUT = Group(f"{_HADOOP}lib.input.FileInputFormatCounter", "File Input Format Counters ")
OUTPUT = Group(f"{_HADOOP}lib.output.FileOutputFormatCounter", "File Output Format Counters ")
HOWDAH = Group("howdah", "howdah")
USER = Group("User", "User")


class Counter(StrEnum):
    group: Group
    display_name: str

    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> str:
        return name

    def __new__(cls, name: str, group: Group = USER, display_name: str = "") -> Self:
        member = str.__new__(cls, name)
        member._value_, member.group, member.display_name = name, group, display_name
        return member

    FILE_BYTES_READ = auto(), FILE_SYSTEM, "FILE: Number of bytes read"
    FILE_BYTES_WRITTEN = auto(), FILE_SYSTEM, "FILE: Number of bytes written"
    HDFS_BYTES_READ = auto(), FILE_SYSTEM, "HDFS: Number of bytes read"
    HDFS_BYTES_WRITTEN = auto(), FILE_SYSTEM, "HDFS: Number of bytes written"

    # The JobTracker keeps these.
    NUM_FAILED_MAPS = auto(), JOB, "Failed map tasks"
    NUM_FAILED_REDUCES = auto(), JOB, "Failed reduce tasks"
    NUM_KILLED_MAPS = auto(), JOB, "Killed map tasks"
    NUM_KILLED_REDUCES = auto(), JOB, "Killed reduce tasks"
    TOTAL_LAUNCHED_MAPS = auto(), JOB, "Launched map tasks"
    TOTAL_LAUNCHED_REDUCES = auto(), JOB, "Launched reduce tasks"
    OTHER_LOCAL_MAPS = auto(), JOB, "Other local map tasks"
    DATA_LOCAL_MAPS = auto(), JOB, "Data-local map tasks"
    RACK_LOCAL_MAPS = auto(), JOB, "Rack-local map tasks"
    SLOTS_MILLIS_MAPS = auto(), JOB, "Total time spent by all maps in occupied slots (ms)"
    SLOTS_MILLIS_REDUCES = auto(), JOB, "Total time spent by all reduces in occupied slots (ms)"

    MAP_INPUT_RECORDS = auto(), FRAMEWORK, "Map input records"
    MAP_OUTPUT_RECORDS = auto(), FRAMEWORK, "Map output records"
    MAP_OUTPUT_BYTES = auto(), FRAMEWORK, "Map output bytes"
    MAP_OUTPUT_MATERIALIZED_BYTES = auto(), FRAMEWORK, "Map output materialized bytes"
    SPLIT_RAW_BYTES = auto(), FRAMEWORK, "Input split bytes"
    COMBINE_INPUT_RECORDS = auto(), FRAMEWORK, "Combine input records"
    COMBINE_OUTPUT_RECORDS = auto(), FRAMEWORK, "Combine output records"
    REDUCE_INPUT_GROUPS = auto(), FRAMEWORK, "Reduce input groups"
    REDUCE_SHUFFLE_BYTES = auto(), FRAMEWORK, "Reduce shuffle bytes"
    REDUCE_INPUT_RECORDS = auto(), FRAMEWORK, "Reduce input records"
    REDUCE_OUTPUT_RECORDS = auto(), FRAMEWORK, "Reduce output records"
    SPILLED_RECORDS = auto(), FRAMEWORK, "Spilled Records"
    SHUFFLED_MAPS = auto(), FRAMEWORK, "Shuffled Maps "
    FAILED_SHUFFLE = auto(), FRAMEWORK, "Failed Shuffles"  # The JobTracker's.
    MERGED_MAP_OUTPUTS = auto(), FRAMEWORK, "Merged Map outputs"
    CPU_MILLISECONDS = auto(), FRAMEWORK, "CPU time spent (ms)"

    BYTES_READ = auto(), INPUT, "Bytes Read"
    BYTES_WRITTEN = auto(), OUTPUT, "Bytes Written"

    REUSED_MAPS = "REUSED_MAPS", HOWDAH, "Reused map tasks"
    REUSED_REDUCES = "REUSED_REDUCES", HOWDAH, "Reused reduce tasks"
    COMPILED_MAPS = auto(), HOWDAH, "Compiled map tasks"
    COMPILED_REDUCES = auto(), HOWDAH, "Compiled reduce tasks"
    SKIPPED_RECORDS = auto(), HOWDAH, "Skipped records"
    GUARDED_CELLS = auto(), HOWDAH, "CSV cells written after an apostrophe"
    UNREAD_INPUT_BYTES = auto(), HOWDAH, "Input bytes that a command left unread"
    # Sorted runs that a map wrote because its buffer was full. 0 if its output fitted.
    SPILLS = auto(), HOWDAH, "Spills"
    # Merges whose result went back to disk, because there were too many runs for one.
    EXTRA_MERGES = auto(), HOWDAH, "Extra merges"
    # Wall-clock times. The second is part of the first, which leaves out waiting for maps.
    TASK_MILLISECONDS = auto(), HOWDAH, "Time at work (ms)"
    USER_CODE_MILLISECONDS = auto(), HOWDAH, "Time in the job's own code (ms)"


class Line(NamedTuple):
    name: str
    display_name: str
    value: int


def is_standard(name: str) -> bool:
    return name in Counter.__members__


def without_times(counters: Counters) -> Counters:
    """Work that is reused counts all that it counted, but takes no time."""
    times = Counter.CPU_MILLISECONDS, Counter.TASK_MILLISECONDS, Counter.USER_CODE_MILLISECONDS
    return counters | {name.value: 0 for name in times if name in counters}


def by_group(counters: Counters) -> dict[Group, list[Line]]:
    """Counters as Hadoop lists them: the standard ones in its order, then the job's own."""
    groups: dict[Group, list[Line]] = {}
    for counter in Counter:
        if counter in counters:
            line = Line(counter.value, counter.display_name, counters[counter])
            groups.setdefault(counter.group, []).append(line)
    for full_name in sorted(name for name in counters if not is_standard(name)):
        group_name, comma, name = full_name.partition(",")
        group, name = (Group(group_name, group_name), name) if comma else (USER, full_name)
        groups.setdefault(group, []).append(Line(name, name, counters[full_name]))
    return groups
