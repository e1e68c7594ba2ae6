"""A borrowed worker's process: a TaskTracker that lasts for as long as its client wants it.

It reads its ticket from stdin. If it cannot go on, it says why on stderr, and exits with 1.
"""

import argparse
import errno
import io
import os
import signal
import socket
import ssl
import sys
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO, NoReturn

from howdah.launch.borrowed import protocol
from howdah.launch.borrowed.landmarks import blind_spot
from howdah.launch.borrowed.scratch import scratch_folder
from howdah.launch.embedded_daemons import silence_daemons
from howdah.launch.roles import allow_many_connections
from howdah.launch.settings import CLIENT_HOST, CLIENT_PORT
from howdah_blockstore.mount import mount
from howdah_common import VERSION
from howdah_common.errors import HowdahError, Unavailable, Unreachable, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.rpc import CONNECT_TIMEOUT_S, Client
from howdah_common.http.serving import Certificate, DaemonThread, listen, url_of
from howdah_common.threads import in_thread
from howdah_engine.protocol.messages import Assignment
from howdah_engine.protocol.settings import VISIBLE_GPUS
from howdah_tasktracker.process.fork_link import ForkLink
from howdah_tasktracker.protocol import CacheAccess
from howdah_tasktracker.server import TaskTracker
from howdah_tasktracker.settings import MAP_SLOTS, NODE_GPUS, REDUCE_SLOTS, gpu_devices

OWN_MEMORY_MB = 192  # The tracker and its fork server.
LEAST_TASK_MEMORY_MB = 256
LISTING_TIMEOUT_S = 3600.0  # The client may have to list a huge input.
MACHINE = os.environ.get("SLURMD_NODENAME") or socket.gethostname()


class Ending(Future[str]):
    """Why the worker ends. The first reason counts."""

    def give(self, reason: str) -> None:
        with suppress(InvalidStateError):
            self.set_result(reason)


class Tracker(TaskTracker):
    def __init__(
        self, config: DaemonConfig, link: ForkLink, cache: CacheAccess, master: Client, end: Ending
    ) -> None:
        super().__init__(config, link, cache)
        self._master = master
        self._end = end

    def open_package(self, assignment: Assignment) -> BinaryIO:
        job_id, config = assignment.job_id, self.config
        name = protocol.JobName(job_id=job_id)
        landmarks = self._master.call(protocol.GET_LANDMARKS, name, timeout_s=LISTING_TIMEOUT_S)
        fs = mount(None, config.access, assignment.user, config.conf | assignment.conf)
        if problem := blind_spot(fs, landmarks, job_id):
            if not landmarks.is_under_way:
                raise UsageError(problem)
            self._end.give(problem)  # One latecomer must not undo the others' work.
            raise Unavailable(problem)
        return io.BufferedReader(Package(self._master, job_id), protocol.PACKAGE_CHUNK_BYTES)


class Package(io.RawIOBase):
    def __init__(self, master: Client, job_id: str) -> None:
        self._master = master
        self._job_id = job_id
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        query = protocol.PackageQuery(job_id=self._job_id, offset=self._offset)
        data = self._master.call(protocol.READ_PACKAGE, query).data[: len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def share_out(cores: int, memory_mb: int) -> tuple[int, int]:
    """Return the slots of each kind, and a task's memory, which is 0 if there is no limit."""
    if not memory_mb:
        return cores, 0
    slots = min(cores, (memory_mb - OWN_MEMORY_MB) // LEAST_TASK_MEMORY_MB)
    if slots < 1:
        raise UsageError(
            f"A worker was granted {memory_mb} MiB of memory, and needs "
            f"{OWN_MEMORY_MB + LEAST_TASK_MEMORY_MB} MiB or more. Ask for it with --worker-option."
        )
    return slots, (memory_mb - OWN_MEMORY_MB) // slots


def find_client(ticket: protocol.Ticket) -> tuple[str, str]:
    """Return the address at which the client answers, and this node's own on the way to it."""
    tls, causes = ssl.create_default_context(cadata=ticket.authority), []
    for host in ticket.hosts:
        try:
            plain = socket.create_connection((host, ticket.port), CONNECT_TIMEOUT_S)
            with tls.wrap_socket(plain, server_hostname=host) as connection:
                return host, connection.getsockname()[0]
        except OSError as error:
            causes.append(f"{host} ({error.strerror or error})")
    raise Unreachable(
        f"{MACHINE} cannot reach the client on port {ticket.port} of {', '.join(causes)}. Run "
        f"howdah on a machine of the cluster, or set {CLIENT_HOST} and {CLIENT_PORT}."
    )


def await_dismissal(master: Client, node: str, address: tuple[str, int]) -> str:
    presence, heard_at = protocol.Presence(node=node), time.monotonic()
    while time.monotonic() - heard_at < protocol.SILENCE_S:
        try:
            if not master.call(protocol.STAY, presence, timeout_s=2 * protocol.HOLD_S).is_wanted:
                return ""
            heard_at = time.monotonic()
        except HowdahError:
            time.sleep(0.2)
            with socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET) as probe:
                probe.settimeout(CONNECT_TIMEOUT_S)
                with suppress(OSError):
                    if probe.connect_ex(address) == errno.ECONNREFUSED:  # Its process is gone.
                        break
    return "It lost touch with the client."


def work(grant: argparse.Namespace, stack: ExitStack, end: Ending) -> None:
    ticket = protocol.Ticket.model_validate_json(sys.stdin.readline())
    if grant.attached:
        in_thread(lambda: os.read(0, 1)).add_done_callback(lambda _: end.give("Its task ended."))
    slots, task_memory_mb = share_out(grant.cores, grant.memory_mb)
    host, own_address = find_client(ticket)
    farewell = stack.enter_context(ExitStack())  # It comes last, once the disk is clear.
    folder = stack.enter_context(scratch_folder(ticket.scratch or grant.scratch, MACHINE))
    authority, certificate = folder / "authority.pem", folder / "certificate.pem"
    with translating(folder):
        authority.write_text(ticket.authority)
        link = ForkLink(folder, None, has_store=False, temporary=folder)
    stack.callback(link.stop)

    url = f"https://{f'[{host}]' if ':' in host else host}:{ticket.port}"
    arrival = protocol.Arrival(
        password=ticket.password,
        machine=MACHINE,
        address=own_address,
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        version=VERSION,
        task_memory_mb=task_memory_mb,
    )
    with closing(Client(url, Access(None, str(authority)), "client")) as stranger:
        welcome = stranger.call(protocol.JOIN, arrival)
    access, node = Access(welcome.token, str(authority)), welcome.node
    master = Client(url, access, "client")
    farewell.callback(take_leave, master, node, end)
    with translating(folder):
        certificate.write_text(welcome.certificate)

    listener = listen(own_address)
    conf = {MAP_SLOTS: str(slots), REDUCE_SLOTS: str(slots)} | welcome.conf
    # Slurm and Ray name the GPUs that they grant. The machine's other ones are not this worker's.
    granted = gpu_devices(os.environ.get(VISIBLE_GPUS, ""))
    conf.setdefault(NODE_GPUS, ",".join(granted[grant.place :: grant.sharers]))
    own_url = url_of(listener, tls=True)
    config = DaemonConfig(folder / "tasktracker", own_url, access, conf, node, jobtracker=url)
    tls = Certificate(str(certificate), str(certificate))
    daemon = Tracker(config, link, welcome.cache, master, end)
    tracker = DaemonThread(daemon, listener, tls)
    stack.callback(tracker.stop)
    tracker.ended.add_done_callback(lambda ended: end.give(f"It failed: {ended.exception()}"))
    in_thread(lambda: end.give(await_dismissal(master, node, (host, ticket.port))))
    if end.result():  # It was not dismissed, so its jobs may be about to end unfinished.
        daemon.keep_all()


def take_leave(master: Client, node: str, end: Ending) -> None:
    if end.done():  # Otherwise an error is on its way to stderr.
        with suppress(HowdahError):
            master.call(
                protocol.LEAVE, protocol.Farewell(node=node, cause=end.result()), timeout_s=2
            )


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, required=True)
    parser.add_argument("--memory-mb", type=int, default=0, help="0 means no limit.")
    parser.add_argument("--sharers", type=int, default=1, help="Workers that see the same GPUs.")
    parser.add_argument("--place", type=int, default=0, help="This one's number among those.")
    parser.add_argument("--scratch", default="", help="The system's folder for temporary files.")
    parser.add_argument("--attached", action="store_true", help="End when stdin closes.")
    end = Ending()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: end.give("It was cancelled, preempted or out of time."))
    silence_daemons()
    allow_many_connections()
    try:
        with ExitStack() as stack:
            work(parser.parse_args(), stack, end)
    except HowdahError as error:
        sys.exit(str(error))
    sys.exit(end.result() or 0)


if __name__ == "__main__":
    main()
