"""Takes a daemon's fixed port.

Hadoop's ports lie in the range from which Linux picks those of outgoing connections. Another
program's connection may so hold one while it is open, and for a minute after that.
"""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import psutil

from howdah_common.errors import Conflict
from howdah_common.http.serving import listen

POLL_S = 0.2


def listen_patiently(
    host: str, port: int, patience_s: float, on_notice: Callable[[str], None]
) -> socket.socket:
    """Wait for a connection that holds the port to end. A server that holds it is a `Conflict`."""
    deadline, notify_once = time.monotonic() + patience_s, cache(on_notice)
    while True:
        with suppress(Conflict):
            return listen(host, port)
        if time.monotonic() >= deadline or not _is_held_by_connection(port):
            return listen(host, port)
        notify_once(f"Waiting for port {port}, which another program's connection holds.")
        time.sleep(POLL_S)


def _is_held_by_connection(port: int) -> bool:
    try:
        sockets = psutil.net_connections("tcp")
    except psutil.AccessDenied:  # On macOS, where a connection keeps no server off its port.
        return False
    states = {each.status for each in sockets if each.laddr and each.laddr.port == port}
    return bool(states) and psutil.CONN_LISTEN not in states
