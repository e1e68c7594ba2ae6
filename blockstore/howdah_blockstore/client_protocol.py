"""What clients and the NameNode say to each other.

Paths are absolute and normalised. A request that changes the namespace is a `Change`: its id is
stored with its outcome, so a second copy gets the first answer and changes nothing more.
"""

import posixpath
import re
import secrets
from typing import Annotated, Literal, Self

from pydantic import Field

from howdah_common.errors import HowdahError
from howdah_common.messages import Message, Nothing, Rpc

MAX_BATCH = 1000  # Paths in one call, and entries in one page.
MAX_REPLICATION = 512
MAX_BLOCK_BYTES = 2 << 30
MAX_FILE_BLOCKS = 250_000

Number = Annotated[int, Field(ge=0, lt=1 << 63)]
Label = Annotated[str, Field(min_length=1, max_length=255)]
Permission = Annotated[int, Field(ge=0, le=0o7777)]
Replication = Annotated[int, Field(ge=1, le=MAX_REPLICATION)]
BlockBytes = Annotated[int, Field(ge=1, le=MAX_BLOCK_BYTES)]
# A point in a namespace's history: the random id of a NameNode's start, and a change's number.
Mark = tuple[int, int]


class Change(Message):
    request_id: Label = Field(default_factory=lambda: secrets.token_hex(12))


class Failure(Message):
    """The error of one item in a batch."""

    code: str
    message: str

    @classmethod
    def of(cls, error: HowdahError) -> Self:
        return cls(code=error.code, message=str(error))

    def error(self) -> HowdahError:
        return HowdahError.from_code(self.code, self.message)


# Reading


class Entry(Message):
    """A file or a folder. A folder has 0 for its size, replication and block size."""

    path: str
    is_folder: bool
    size_bytes: int
    owner: str
    group: str
    permission: int
    modified_ms: int
    accessed_ms: int  # Set at creation, on request and by a move into an output, not by reading.
    replication: int
    block_bytes: int
    file_id: int
    version: str  # As `howdah_common.fs.filesystem.FileStatus.version`.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class OfPath(Message):
    path: str


class ListFolder(Message):
    path: str
    after: str = ""
    limit: int = Field(MAX_BATCH, ge=1, le=MAX_BATCH)


class Page(Message):
    entries: list[Entry]
    more: bool


class Search(Message):
    """Which of a folder's entries to list."""

    path: str = Field("/", description="The folder.")
    search: str = Field("", max_length=255, description="A part of the name, in any case.")
    owner: str = Field("", max_length=255, description="The owner's whole name.")
    kind: Literal["file", "folder"] | None = Field(None, description="Only files, or folders.")
    below: bool = Field(False, description="Whether to look in its subfolders too.")
    cursor: Number = Field(0, description="A page's `next` or `previous`.")
    limit: int = Field(200, ge=1, le=MAX_BATCH, description="The most on one page.")


class Matches(Message):
    entries: list[Entry]
    total: int
    stopped_after: int | None  # How many entries it has looked at, if there were more below.


class ListFiles(Message):
    path: str
    after: str = ""  # From the last page.


class FilePage(Message):
    files: list[tuple[str, int, int]]  # As `howdah_common.fs.filesystem.ListedFile`.
    after: str | None  # Where the next page starts, if there is one.


class Summary(Message):
    folders: int  # The folder itself is one.
    files: int
    size_bytes: int
    replicated_bytes: int


class DataNodeRef(Message):
    id: Label
    name: Label
    rack: Label
    url: Annotated[str, Field(max_length=1024)]
    folder: str  # Where a reader on the same node finds the replicas.


class LocatedBlock(Message):
    id: int
    offset: int
    size_bytes: int
    nodes: list[DataNodeRef]  # Those with a good replica, the best to read from first.
    damaged: list[DataNodeRef]
    replicas: int  # Good replicas on nodes that are not being decommissioned.


class LocatedFile(Message):
    entry: Entry
    blocks: list[LocatedBlock]


class Locate(Message):
    paths: list[str] = Field(max_length=MAX_BATCH)
    version: str | None = None  # Of a single path: finds those bytes, wherever they are now.
    offset: Number = 0
    max_blocks: Number = MAX_FILE_BLOCKS
    node: str | None = None  # The reader's.


class Locations(Message):
    files: list[LocatedFile | Failure]
    awaiting: str | None  # Set while DataNodes may still report after the NameNode's start.


class Paths(Message):
    paths: list[str]


class Names(Message):
    names: list[str]  # What the cluster is called, each a URL or a host[:port].


STATUS = Rpc("status", OfPath, Entry)
LIST = Rpc("list", ListFolder, Page)
SEARCH = Rpc("search", Search, Matches)
LIST_FILES = Rpc("list_files", ListFiles, FilePage)
SUMMARIZE = Rpc("summarize", OfPath, Summary)
LOCATE = Rpc("locate", Locate, Locations)
OPEN_FILES = Rpc("open_files", OfPath, Paths)
NAMES = Rpc("names", Nothing, Names)


# Changing names and attributes


class MakeFolders(Change):
    paths: list[str] = Field(max_length=MAX_BATCH)
    user: Label
    permission: Permission = 0o755


class Rename(Change):
    source: str
    target: str
    overwrite: bool = False


class Delete(Change):
    path: str
    recursive: bool = False


IN_A_TRASH = re.compile(r"/user/[^/]+/\.Trash(/|\Z)")


class Trash(Delete):
    """What is in a trash already is deleted for good."""

    user: Label


class Trashed(Message):
    path: str | None  # None: it is deleted for good.


class Expunge(Change):
    user: Label


class DeleteCorrupt(Change):
    """Delete a file only if it is of this version, and no DataNode can bring its block back."""

    path: str
    version: str
    block_id: Number


class SetAttributes(Change):
    path: str
    recursive: bool = False
    owner: Label | None = None
    group: Label | None = None
    permission: Permission | None = None
    modified_ms: Number | None = None
    accessed_ms: Number | None = None
    replication: Replication | None = None


class Concat(Change):
    target: str
    sources: list[str] = Field(max_length=MAX_BATCH)


class Gather(Change):
    folders: list[str]
    staged: str
    user: Label


class Publish(Change):
    staged: str
    version: str
    output: str
    overwrite: bool
    user: Label


MAKE_FOLDERS = Rpc("make_folders", MakeFolders, Nothing)
RENAME = Rpc("rename", Rename, Nothing)
DELETE = Rpc("delete", Delete, Nothing)
TRASH = Rpc("trash", Trash, Trashed)
EXPUNGE = Rpc("expunge", Expunge, Nothing)
DELETE_CORRUPT = Rpc("delete_corrupt", DeleteCorrupt, Nothing)
SET_ATTRIBUTES = Rpc("set_attributes", SetAttributes, Nothing)
CONCAT = Rpc("concat", Concat, Nothing)
GATHER = Rpc("gather", Gather, Nothing, max_request_bytes=64 << 20)
PUBLISH = Rpc("publish", Publish, Nothing)


# Writing: begin a lease, allocate and ship blocks, then commit or abort.

WriteMode = Literal["create", "overwrite", "append"]


class Begin(Change):
    """Claim `paths` under one lease, whose id is this request's."""

    paths: list[str] = Field(max_length=MAX_BATCH)
    mode: WriteMode
    user: Label


class Begun(Message):
    refused: list[Failure | None]  # One for each path.
    renew_every_s: float
    block_bytes: int  # The cluster's default.


class OfLease(Change):
    lease: Label


class Allocate(OfLease):
    """New block ids, and one pipeline for all of them."""

    sizes: list[BlockBytes] = Field(min_length=1, max_length=MAX_BATCH)
    replication: Replication | None  # None: the cluster's default.
    node: str | None = None  # The writer's.
    failed: list[str] = []  # Ids of DataNodes that have failed this writer.
    full: list[str] = []  # Ids of those that had no room for it.
    abandoned: list[Number] = []  # Blocks of a failed try.


class Allocated(Message):
    block_ids: list[int]
    pipeline: list[DataNodeRef] = []


class Receipt(Message):
    """A DataNode's word that it has synced some blocks, and when in its heartbeats that was."""

    node_id: str
    session: str
    heartbeat: int


class Stored(Message):
    block_ids: list[Number]
    receipts: list[Receipt]


class WrittenFile(Message):
    path: str
    block_ids: list[Number] = Field(max_length=MAX_FILE_BLOCKS)
    # An append keeps the file up to this block boundary, provided it is still of this version.
    keep_bytes: Number = 0
    version: str | None = None
    truncates: bool = False


class Commit(OfLease):
    """Make the files visible and end the lease. A claimed path that is left out is given up."""

    files: list[WrittenFile] = Field(max_length=MAX_BATCH)
    stored: list[Stored]
    replication: Replication | None
    block_bytes: BlockBytes
    permission: Permission
    trash: bool = False  # Whether a file that is replaced goes to the writer's trash.


class Committed(Message):
    refused: list[Failure | None]  # One for each file.


class Renew(Message):
    leases: list[str]


BEGIN = Rpc("begin", Begin, Begun)
ALLOCATE = Rpc("allocate", Allocate, Allocated)
COMMIT = Rpc("commit", Commit, Committed, max_request_bytes=128 << 20)
ABORT = Rpc("abort", OfLease, Nothing)
RENEW = Rpc("renew", Renew, Nothing)


# Running the store

NodeState = Literal["live", "stale", "dead", "decommissioning", "decommissioned"]


class NodeReport(DataNodeRef):
    state: NodeState
    capacity_bytes: int
    used_bytes: int
    free_bytes: int
    blocks: int
    silent_s: float | None  # None: not heard from since the NameNode started.
    blocks_to_move: int  # What keeps a decommissioning node from being safe to remove.
    unknown_blocks: int


class Report(Message):
    cluster_id: str
    safe_mode: str | None  # Why it is on, and what ends it.
    warnings: list[str]  # Whatever else an operator should act on, fit to show.
    risks: list[str] = []  # What puts data at risk, and what to do about it.
    refused: list[str]  # Why DataNodes of other clusters were turned away.
    nodes: list[NodeReport]
    capacity_bytes: int  # These three are over the live nodes, and count a shared disk once.
    used_bytes: int
    free_bytes: int
    default_replication: int
    block_bytes: int
    trash_minutes: float
    blocks: int
    under_replicated_blocks: int
    last_replica_blocks: int = 0  # Those of them that are down to one.
    missing_blocks: int  # No good replica.
    damaged_replicas: int
    unknown_blocks: int  # Held by DataNodes and absent from this namespace; kept aside.
    deletions_held: bool  # Until `discard_unknown_blocks`, or a start on the right folder.
    pending_deletions: int
    open_leases: int


class SetSafeMode(Change):
    on: bool


class SetDecommissioned(Change):
    node: str  # Its name, id, URL or host:port.
    on: bool


class Count(Message):
    count: int


class Balance(Message):
    threshold_percent: float = Field(gt=0, le=100)


class BalanceRound(Message):
    left_bytes: int  # 0: every node is within the threshold.
    moving_bytes: int  # 0 with bytes left: no block can be moved.


class CheckpointMade(Message):
    path: str  # On the SecondaryNameNode's machine.


REPORT = Rpc("report", Nothing, Report)
SET_SAFE_MODE = Rpc("set_safe_mode", SetSafeMode, Nothing)
SET_DECOMMISSIONED = Rpc("set_decommissioned", SetDecommissioned, Nothing)
DISCARD_UNKNOWN = Rpc("discard_unknown", Change, Count)
BALANCE = Rpc("balance", Balance, BalanceRound)
CHECKPOINT = Rpc("checkpoint", Nothing, CheckpointMade)


# The SecondaryNameNode's side


class AwaitCheckpoint(Message):
    """Held open until an operator asks for a checkpoint, or for `hold_s`."""

    cluster_id: str | None  # These three are of its newest checkpoint, if it has one.
    mark: Mark | None
    path: str
    hold_s: float = Field(ge=0, le=30)


class CheckpointNeed(Message):
    changed: bool
    asked_for: bool


AWAIT_CHECKPOINT = Rpc("await_checkpoint", AwaitCheckpoint, CheckpointNeed)
NAMESPACE_PATH = "/namespace"  # GET gives a copy of the database.
