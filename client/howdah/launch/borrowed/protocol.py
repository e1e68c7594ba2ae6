"""What a borrowed worker and its client say to each other, besides a TaskTracker's heartbeats.

The system that starts a worker is told only a ticket, which works once. The worker trades it, over
TLS, for the token and a key. So nothing that the system stores or shows opens the cluster.
"""

from pydantic import Field

from howdah_common.conf.properties import Conf
from howdah_common.messages import Message, Nothing, Rpc
from howdah_tasktracker.protocol import CacheAccess

HOLD_S = 5.0
SILENCE_S = 30.0  # After this long, a worker and its client each give the other up.
PACKAGE_CHUNK_BYTES = 4 << 20


class Ticket(Message):
    hosts: list[str]  # The client is at one of these.
    port: int
    authority: str  # The run's own, as PEM.
    scratch: str
    password: str = Field("", repr=False)


class Arrival(Message):
    password: str = Field(repr=False)
    machine: str
    address: str
    python: str
    version: str
    task_memory_mb: int  # 0: the system set no limit.


class Welcome(Message):
    node: str
    token: str = Field(repr=False)
    certificate: str = Field(repr=False)  # As PEM, with its key.
    conf: Conf
    cache: CacheAccess  # The client's.


class Presence(Message):
    node: str


class Stay(Message):
    is_wanted: bool


class Farewell(Message):
    node: str
    cause: str


class JobName(Message):
    job_id: str


class Landmarks(Message):
    """What the client sees of a job's paths, and so what each worker must see."""

    inputs: dict[str, str]  # By path: a file's version, or "" for a folder.
    output: str
    is_under_way: bool = False


class PackageQuery(Message):
    job_id: str
    offset: int


class PackageChunk(Message):
    data: bytes


JOIN = Rpc("join", Arrival, Welcome, max_request_bytes=4096)  # It alone needs no token.
STAY = Rpc("stay", Presence, Stay)  # It is held open until the worker is to go.
LEAVE = Rpc("leave", Farewell, Nothing)
GET_LANDMARKS = Rpc("get_landmarks", JobName, Landmarks)
READ_PACKAGE = Rpc("read_package", PackageQuery, PackageChunk)
