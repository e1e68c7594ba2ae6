"""A network of a test's own, from which nothing can call out."""

import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager

from tests.needs import need

ADDRESS = "10.77.0.1"  # Slurm and Ray want one address besides loopback.
CLONE_NEWNET = 0x40000000
SET_UP = f"""
link set lo up
link add near type veth peer name far
address add {ADDRESS}/24 dev near
link set near up
link set far up
"""


@contextmanager
def private_network():
    """Move this thread into a new network, and with it each thread and process that it starts."""
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for a network namespace")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        need(libc.unshare(CLONE_NEWNET) == 0, "the right to make a network namespace")
        try:
            subprocess.run(["ip", "-batch", "-"], input=SET_UP, text=True, check=True)
            yield ADDRESS
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0
