"""A cluster on this machine that outlives the command: one process per daemon, in one folder.

A daemon is up if it holds its folder's lock, and only the holder of a lock is ever signalled.
Starts and stops of one cluster take turns.
"""

import fcntl
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from howdah.cluster_file import FILE_NAME, ClusterFile, DaemonEntry
from howdah.launch.members import MASTER_NODE, Member, members_of, urls_in
from howdah.launch.readiness import wait_until_ready
from howdah.launch.roles import ROLES
from howdah.launch.settings import TLS_CA, TLS_CERTIFICATE, TLS_KEY
from howdah.launch.starter import start_daemons
from howdah_blockstore.namenode.checkpoint_files import import_checkpoint
from howdah_common.conf.properties import Conf, normalize
from howdah_common.errors import Conflict, HowdahError, Unavailable, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.http.access import Access
from howdah_common.http.rpc import is_answering

HOST = "127.0.0.1"
MAX_NODES = 64
STOP_PATIENCE_S = 10.0  # After this, SIGTERM is followed by SIGKILL, which loses nothing either.
PORT_PATIENCE_S = 1.0  # A killed daemon lets go of its port a moment after its lock.
# How long a daemon waits for a connection to give its port up. Those whose address users know
# outwait the minute for which a closed connection lingers.
CONNECTION_PATIENCE_S = 5.0
KNOWN_PORT_PATIENCE_S = 65.0
POLL_S = 0.01

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class DaemonState:
    member: Member
    url: str
    pid: int | None
    is_answering: bool


def start_cluster(
    folder: Folder,
    nodes: int | None = None,
    conf: Mapping[str, object] | None = None,
    auth: bool | None = None,
    free_ports: bool = False,
    on_notice: Callable[[str], None] = lambda _: None,
) -> ClusterFile:
    """Start the daemons that are down, and return when the cluster is ready.

    What is not given stays as it was. A new cluster has one node and a token.
    """
    folder = Path(folder).expanduser().absolute()
    if nodes is not None and not 1 <= nodes <= MAX_NODES:
        raise UsageError(f"A cluster on one machine has 1 to {MAX_NODES} nodes, not {nodes}.")
    with translating(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "logs").mkdir(mode=0o700, exist_ok=True)
    with _taking_turns(folder):
        return _Start(folder, nodes, normalize(conf or {}), auth, free_ports, on_notice).run()


def stop_cluster(folder: Folder) -> int:
    """Stop the daemons, and return, once they are gone, how many were running."""
    folder = Path(folder).expanduser().absolute()
    ClusterFile.read(folder)
    with _taking_turns(folder):
        return _stop(urls_in(folder, ClusterFile.read(folder)))


def restore_namenode(folder: Path, checkpoint: Path) -> Path:
    """Give a cluster whose NameNode's folder is lost a checkpoint. Return the one that is used."""
    ClusterFile.read(folder)
    with _taking_turns(folder):
        return import_checkpoint(checkpoint, Member(folder, "namenode", MASTER_NODE).folder)


def cluster_states(folder: Folder) -> list[DaemonState]:
    folder = Path(folder).expanduser().absolute()
    cluster = ClusterFile.read(folder)
    access = Access(cluster.token, cluster.ca_file)
    with _taking_turns(folder):
        pids = {member: member.pid() for member in urls_in(folder, cluster)}
    return [
        DaemonState(member, url, pids[member], bool(pids[member]) and is_answering(url, access))
        for member, url in urls_in(folder, cluster).items()
    ]


class _Start:
    """One call of `start_cluster`."""

    def __init__(
        self,
        folder: Path,
        nodes: int | None,
        conf: Conf,
        auth: bool | None,
        free_ports: bool,
        on_notice: Callable[[str], None],
    ) -> None:
        self._folder = folder
        self._free_ports = free_ports
        self._on_notice = on_notice
        self._before = before = ClusterFile.read(folder) if (folder / FILE_NAME).exists() else None
        self._urls = urls_in(folder, before) if before else {}
        self._started: list[Member] = []
        self._since = time.monotonic()

        had_nodes = sum(member.role == "datanode" for member in self._urls)
        nodes = nodes or had_nodes or 1
        if nodes < had_nodes:
            raise UsageError(
                f"The cluster in {folder} has {had_nodes} nodes, and fewer could lose blocks. "
                "Leave --nodes out, or start a new cluster in another folder."
            )
        self._members = members_of(folder, nodes)
        for name in conf.keys() & {TLS_CERTIFICATE, TLS_KEY, TLS_CA}:
            conf[name] = conf[name] and os.path.abspath(conf[name])
        # An empty value takes a stored setting away.
        merged = {**(before.conf if before else {}), **conf}
        self._conf = {name: value for name, value in merged.items() if value}
        self._token = before.token if before else None
        if auth is False:
            self._token = None
        elif auth or not before:
            self._token = self._token or secrets.token_hex(32)
        self._is_changed = not before or (before.conf, before.token) != (self._conf, self._token)
        if self._is_changed and self._is_running():
            raise Conflict(
                f"The cluster in {folder} is running with other settings. To change them, first "
                f"run `howdah cluster stop --dir {folder}`."
            )

    def run(self) -> ClusterFile:
        """A start that fails is undone. One that is only slow, or is interrupted, is not."""
        try:
            while not (failures := self._start_what_is_down()):
                if self._is_ready():
                    return self._record()
        except HowdahError as error:
            if not isinstance(error, Unavailable):
                self._undo()
            raise
        member, failure = next(iter(failures.items()))
        message = f"The {member.name} cannot start: {failure}"
        if self._is_changed or any(member.is_master for member in failures):
            self._undo()
        else:  # One node's trouble is no reason to keep the others' data and slots from use.
            message += "\nThe other daemons are running."
        raise type(failure)(message)

    def _start_what_is_down(self) -> dict[Member, HowdahError]:
        self._since = time.monotonic()
        down = [member for member in self._members if member not in self._urls or not member.pid()]
        died = {member: _last_log_line(member) for member in down if member in self._started}
        failures = died or self._launch(down)
        self._record()
        return failures

    def _is_ready(self) -> bool:
        access = Access(self._token, self._conf.get(TLS_CA))
        notices = wait_until_ready(self._urls, access, self._since, self._started)
        for notice in notices or []:
            self._on_notice(notice)
        return notices is not None

    def _is_running(self) -> bool:
        return any(member.pid() for member in self._urls)

    def _launch(self, members: list[Member]) -> dict[Member, HowdahError]:
        if not members:
            return {}
        scheme = "https" if TLS_CERTIFICATE in self._conf else "http"
        with ExitStack() as ports:
            listeners = {}
            for member in members:
                listener = ports.enter_context(self._listen(member))
                listeners[member] = listener.fileno()
                self._urls[member] = f"{scheme}://{HOST}:{listener.getsockname()[1]}"
            cluster = self._record()  # It comes first, so that `stop` finds every daemon that runs.
            failures = start_daemons(cluster, listeners)
        self._started += [member for member in members if member not in failures]
        return failures

    def _listen(self, member: Member) -> socket.socket:
        old_port = urlsplit(self._urls.get(member, "")).port
        takes_default = not self._free_ports and member in members_of(self._folder, 1)
        port = old_port or (ROLES[member.role].port if takes_default else 0)
        is_known = member.role in ("namenode", "jobtracker")
        deadline = time.monotonic() + (PORT_PATIENCE_S if old_port else 0)
        while True:
            with suppress(OSError):
                return socket.create_server((HOST, port), backlog=2048)
            if time.monotonic() >= deadline:
                break
            time.sleep(POLL_S)
        from howdah.launch.ports import listen_patiently  # It loads uvicorn, and is seldom needed.

        with suppress(Conflict):
            patience_s = KNOWN_PORT_PATIENCE_S if is_known else CONNECTION_PATIENCE_S
            return listen_patiently(HOST, port, patience_s, self._on_notice)
        if old_port:
            if is_known and self._is_running():
                raise Conflict(
                    f"Another program has taken port {port}, where the running daemons look for "
                    f"the {member.name}. Free it, or stop the cluster and start it again."
                )
            self._on_notice(f"Another program has taken port {port}, so the {member.name} moves.")
        return socket.create_server((HOST, 0), backlog=2048)

    def _record(self) -> ClusterFile:
        daemons = [
            DaemonEntry(
                role=member.role,
                node=member.node,
                pid=member.pid() or 0,
                url=self._urls[member],
                dir=str(member.folder),
            )
            for member in self._members
        ]
        cluster = ClusterFile(
            url=self._urls[Member(self._folder, "jobtracker", MASTER_NODE)],
            webhdfs=self._urls[Member(self._folder, "namenode", MASTER_NODE)],
            token=self._token,
            ca_file=self._conf.get(TLS_CA),
            conf=self._conf,
            daemons=daemons,
        )
        cluster.write(self._folder)
        return cluster

    def _undo(self) -> None:
        _stop(self._started)
        if self._before:
            self._before.write(self._folder)
        else:
            (self._folder / FILE_NAME).unlink(missing_ok=True)


def _last_log_line(member: Member) -> HowdahError:
    lines = member.log_file.read_text(errors="replace").splitlines()
    return HowdahError(f"{' '.join(lines[-1:])} (the end of {member.log_file})")


def _stop(members: Iterable[Member]) -> int:
    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    processes = []
    for member in members:
        with suppress(psutil.NoSuchProcess):
            if pid := member.pid():
                try:
                    process = psutil.Process(pid)
                    process.terminate()
                    process.resume()  # A paused daemon cannot act on a signal.
                except psutil.AccessDenied:
                    raise Conflict(f"The {member.name}, pid {pid}, is another user's.") from None
                processes.append(process)
    deadline = time.monotonic() + STOP_PATIENCE_S
    for process in processes:
        while is_alive(process):
            if time.monotonic() > deadline:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(POLL_S)
    return len(processes)


@contextmanager
def _taking_turns(folder: Path) -> Iterator[None]:
    with translating(folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
