"""What a TaskTracker says to its attempts' processes, and to reducers on other nodes."""

import struct
from typing import Annotated

from pydantic import Field

from howdah_common.conf.properties import Conf
from howdah_common.errors import Unavailable
from howdah_common.messages import Message
from howdah_engine.protocol.messages import Assignment, Outcome, Progress

# A job's or an attempt's id. It becomes a file's name, so it holds no dot and no slash.
ID_PATTERN = r"^[A-Za-z0-9_-]{1,200}$"
Id = Annotated[str, Field(pattern=ID_PATTERN)]

SHUFFLE_PATH = "/shuffle"
MAX_MAPS_PER_REQUEST = 1000
MAX_SHUFFLE_REQUEST_BYTES = 1 << 20
# The reply holds, for each map asked for in turn: whether its output is here, the partition's
# size and its CRC32C, and then that many bytes.
SEGMENT_HEADER = struct.Struct("<?QI")


class ShuffleBusy(Unavailable):
    """The node is sound, and has no stream to spare just now."""


class ShuffleRequest(Message):
    job_id: Id
    partition: int = Field(ge=0)
    map_attempt_ids: list[Id] = Field(max_length=MAX_MAPS_PER_REQUEST)


# On the channel between a tracker and an attempt's process, each message follows its length.
FRAME_HEADER = struct.Struct("<Q")


def framed(message: Message) -> bytes:
    body = message.pack()
    return FRAME_HEADER.pack(len(body)) + body


class Orders(Message):
    """The one message that an attempt's process gets."""

    assignment: Assignment
    node: str
    node_conf: Conf
    job_folder: str
    tracker: str
    jobtracker: str
    namenode: str | None
    token: str | None = Field(repr=False)
    ca_file: str | None


class Report(Message):
    """From an attempt's process. The last one has the outcome."""

    progress: Progress | None = None
    outcome: Outcome | None = None
    peak_memory_bytes: int = 0
