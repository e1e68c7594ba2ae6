"""Runs daemons in the foreground, for Compose, Kubernetes or a service manager.

All that can be refused is refused before a port is taken. A daemon waits for masters that are
not up yet, so they may start in any order.
"""

import logging
import math
import os
import signal
import socket
import sys
import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

from howdah.address import (
    CA_FILE_VARIABLE,
    CLUSTER_VARIABLE,
    TOKEN_VARIABLE,
    find_cluster,
    read_token,
)
from howdah.launch.ports import listen_patiently
from howdah.launch.roles import ROLES, allow_many_connections, check_tls, log_to
from howdah.launch.settings import TlsSettings
from howdah_blockstore.namenode.checkpoint_files import import_checkpoint
from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_common.fs.durable import write_durably
from howdah_common.fs.os_errors import translating
from howdah_common.http.access import Access, is_loopback
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import serve_until_signal, url_of
from howdah_jobtracker.client import JobClient

log = logging.getLogger(__name__)

NODE_FILE = "node-name"
_EVERY_ADDRESS = ("", "0.0.0.0", "::")


@dataclass(frozen=True)
class Options:
    folder: Path
    port: int | None
    host: str
    advertise: str | None
    conf: Conf
    no_auth: bool
    token_file: Path | None
    namenode: str | None = None
    jobtracker: str | None = None
    node: str | None = None
    rack: str = "/default-rack"
    checkpoint: Path | None = None


def run_in_foreground(command: str, options: Options) -> None:
    """`command` is a daemon's role, or `worker` for a DataNode and a TaskTracker together."""
    ports = {command: options.port}  # By role.
    if command == "worker":
        if "://" in (options.advertise or ""):
            raise UsageError("A worker has two ports, so --advertise takes a host name, not a URL.")
        if options.port == 65535:
            raise UsageError("A worker also takes the port after --port, so 65535 is too high.")
        ports = {"datanode": options.port, "tasktracker": options.port and options.port + 1}
    if options.no_auth and not is_loopback(options.host):
        raise UsageError(
            f"--no-auth works only on loopback, since anyone who reaches {options.host} could then "
            f"read every file and run code. Leave out --host, or set {TOKEN_VARIABLE} instead."
        )
    tls = TlsSettings.from_conf(options.conf)
    certificate = check_tls(tls)
    roles = set(ports)
    options, access = _find_masters(roles, options, tls)
    if roles & {"datanode", "tasktracker"}:
        _check_reachable(options)
    log_to(logging.StreamHandler())
    allow_many_connections()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # Until the daemons take over.

    numbers = [ROLES[role].port if port is None else port for role, port in ports.items()]
    listeners = [listen_patiently(options.host, port, math.inf, log.warning) for port in numbers]
    if "namenode" not in roles and not options.namenode:
        options = replace(options, namenode=_ask_for_namenode(str(options.jobtracker), access))
    host = options.advertise or _own_host(options.host, options.namenode)
    daemons = {}
    for role, listener in zip(ports, listeners, strict=True):
        url = host.rstrip("/") if "://" in host else url_of(listener, host, bool(certificate))
        folder = options.folder.expanduser().absolute() / (role if command == "worker" else "")
        if options.checkpoint:
            log.info("Restored %s.", import_checkpoint(options.checkpoint, folder))
        node = options.node or _stored_node_name(folder) or socket.gethostname()
        config = DaemonConfig(
            folder,
            url,
            access,
            options.conf,
            node,
            options.rack,
            url if role == "namenode" else options.namenode,
            url if role == "jobtracker" else options.jobtracker,
        )
        daemons[ROLES[role].load()(config)] = listener
        if role in ("datanode", "tasktracker"):
            # A container gets a new host name each time that it is made, and its disk does not.
            write_durably(folder / NODE_FILE, f"{node}\n".encode())
        log.info("The %s of %s serves at %s.", ROLES[role].title, node, url)
    serve_until_signal(daemons, certificate)


def _find_masters(roles: set[str], options: Options, tls: TlsSettings) -> tuple[Options, Access]:
    token = read_token(options.token_file)
    ca_file = tls.ca_file or os.environ.get(CA_FILE_VARIABLE)
    is_master = bool(roles & {"namenode", "jobtracker"})
    if not is_master and (cluster := find_cluster(options.jobtracker, token)):
        namenode = options.namenode or cluster.known_namenode
        options = replace(options, jobtracker=cluster.url, namenode=namenode)
        token, ca_file = token or cluster.access.token, ca_file or cluster.access.ca_file
    if "jobtracker" in roles and not options.namenode:
        raise UsageError("The JobTracker needs the NameNode's URL: --namenode http://HOST:50070.")
    if not options.jobtracker and ("tasktracker" in roles or not (is_master or options.namenode)):
        raise UsageError(
            f"Say which cluster to join: --jobtracker http://HOST:50030, or set {CLUSTER_VARIABLE}."
        )
    for url in filter(None, [options.namenode, options.jobtracker]):
        _check_url(url)
    if options.advertise and "://" in options.advertise:
        _check_url(options.advertise)
    if not token and not options.no_auth:
        raise UsageError(
            f"A daemon needs the cluster's token: set {TOKEN_VARIABLE}, or pass --token-file. "
            "For a new cluster, make one with `openssl rand -hex 32`."
        )
    return options, Access(None if options.no_auth else token, ca_file and os.path.abspath(ca_file))


def _check_reachable(options: Options) -> None:
    """A node that joined from loopback would fail every read and fetch from another machine."""
    master = options.jobtracker or options.namenode or ""
    is_remote = not is_loopback(urlsplit(master).hostname or "")
    if is_remote and is_loopback(options.host) and not options.advertise:
        raise UsageError(
            f"This node would listen on {options.host}, where the other machines of the cluster at "
            f"{master} cannot reach it. Pass --host 0.0.0.0."
        )


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    raise UsageError(f"{url} is not a daemon's URL, such as http://master:50070.")


def _ask_for_namenode(jobtracker: str, access: Access) -> str:
    warn_once = cache(partial(log.warning, "Waiting for the JobTracker. %s"))
    client = JobClient(jobtracker, access, math.inf, lambda error: warn_once(str(error)))
    with closing(client):
        if namenode := client.cluster().namenode:
            return namenode
    raise UsageError(f"The cluster at {jobtracker} is embedded, and takes no other nodes.")


def _own_host(bound_host: str, namenode: str | None) -> str:
    """The address at which others can reach this process."""
    if bound_host not in _EVERY_ADDRESS:
        return bound_host
    if not namenode:
        return socket.gethostname()
    warn_once = cache(partial(log.warning, "Waiting for a route to %s: %s", namenode))
    family = socket.AF_INET6 if ":" in bound_host else socket.AF_INET
    while True:
        try:
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                # This sends nothing. It only has the system choose the route to the NameNode.
                probe.connect((urlsplit(namenode).hostname, urlsplit(namenode).port or 80))
                host: str = probe.getsockname()[0]
                return socket.gethostname() if is_loopback(host) else host
        except OSError as error:
            warn_once(str(error))
            time.sleep(0.5)


def _stored_node_name(folder: Path) -> str:
    file = folder / NODE_FILE
    with translating(file):
        return file.read_text().strip() if file.exists() else ""
