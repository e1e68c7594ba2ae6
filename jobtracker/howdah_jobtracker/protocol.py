"""What the JobTracker, its TaskTrackers and their reducers say to each other.

A heartbeat states all that a tracker has, and its reply all that should differ. So a lost, late or
doubled message is put right by the next one.
"""

from enum import StrEnum

from howdah_common.messages import Message, Nothing, Rpc
from howdah_engine.protocol.messages import Assignment, Outcome, Progress
from howdah_engine.protocol.resuming import Kept

MAX_HOLD_S = 3.0


class AttemptReport(Message):
    attempt_id: str
    progress: Progress = Progress()
    outcome: Outcome | None = None  # Set once its process has ended, until it is acknowledged.
    peak_memory_bytes: int = 0


class NodeLoad(Message):
    cores: int = 0
    load_average: float = 0.0
    memory_bytes: int = 0
    memory_free_bytes: int = 0
    disk_bytes: int = 0
    disk_free_bytes: int = 0


class Heartbeat(Message):
    node: str
    # New at each start and each rejoin. A tracker's attempts and map output end with it.
    incarnation: str
    # Rises within an incarnation. A later heartbeat releases one that is being held, and the
    # tracker ignores the reply to any but its latest.
    sequence: int
    url: str
    rack: str
    python: str
    map_slots: int  # A plan attempt takes a map slot.
    reduce_slots: int
    gpus: int = 0
    attempts: list[AttemptReport] = []  # All that are running, or ended and not acknowledged.
    jobs: list[str] = []  # Jobs whose package or map output is on this tracker.
    kept: dict[str, Kept | None] = {}  # By job, for each that it is to keep. None: under way.
    load: NodeLoad = NodeLoad()
    hold_s: float = 0.0  # How long the reply may wait for something to say, up to MAX_HOLD_S.


class HeartbeatReply(Message):
    # An attempt that the next heartbeat lacks is sent again. A tracker starts each id only once.
    launch: list[Assignment] = []
    kill: list[str] = []  # The tracker reports each as ended once its processes are gone.
    acknowledged: list[str] = []  # Outcomes that are stored, and need not be sent again.
    keep: list[str] = []  # Jobs that have failed, whose finished tasks are to be kept.
    purge: list[str] = []  # Jobs that have ended. Their logs stay.
    rejoin: bool = False  # This incarnation was declared lost: drop all, and take a new one.


# A map's index, its attempt and its tracker's URL. Each reducer hears of each map, and a `Message`
# apiece would cost several times as much.
FinishedMap = tuple[int, str, str]


class FinishedMapsQuery(Message):
    attempt_id: str  # The reduce that asks.
    cursor: str = ""  # From the last reply; "" for all.
    hold_s: float = 0.0


class FinishedMaps(Message):
    """A map may be named again, with a newer attempt, which then replaces the one before."""

    maps: list[FinishedMap]
    cursor: str


class FetchProblem(StrEnum):
    DAMAGED = "damaged"  # The tracker answered, but the output is missing or fails its checksum.
    UNREACHABLE = "unreachable"


class FetchFailure(Message):
    attempt_id: str  # The reduce that complains.
    map_attempt_ids: list[str]
    problem: FetchProblem
    message: str


class LogQuery(Message):
    attempt_id: str
    offset: int = 0  # Negative: from the end.
    limit_bytes: int = 1 << 20


class LogChunk(Message):
    data: bytes
    next_offset: int
    # While an attempt runs on past its log's limit, these follow the last chunk: a notice of the
    # gap, and the latest output. They are stored, and get offsets, only when the attempt ends.
    live_end: bytes = b""
    left_out_bytes: int = 0

    @property
    def is_last(self) -> bool:
        return bool(self.live_end or not self.data)


# A plan of 200,000 splits rides on a heartbeat.
HEARTBEAT = Rpc("heartbeat", Heartbeat, HeartbeatReply, max_request_bytes=512 << 20)
FINISHED_MAPS = Rpc("finished_maps", FinishedMapsQuery, FinishedMaps)
FETCH_FAILED = Rpc("fetch_failed", FetchFailure, Nothing)
# The one call that trackers serve for the JobTracker.
READ_LOG = Rpc("read_log", LogQuery, LogChunk)
