"""Starts a fork server, and holds the socket to it. It runs first, so it imports little.

To ask for a process, send one byte with two descriptors: the process's channel and its log. The
server answers with `EVENT` records. It ends, with all its processes, when the socket closes.
A request to load a part comes with no descriptors, and gets no answer.
"""

import contextlib
import operator
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

# Whether the process has ended (else it has just started), its pid, exit code and peak memory.
# A fork that failed is a start with the pid 0, and the error's number in place of the exit code.
EVENT = struct.Struct("<?iiQ")
LOG_NAME = "forkserver.log"
# Parts that not every job needs. They would cost each process a quarter second, and 50 ms.
LOAD_S3, LOAD_COMPILER = b"s", b"c"

_DEFAULT_VARIABLES = {
    # No library may start threads before the fork, and there is a slot for each core anyway.
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
}
# Has glibc ask for huge pages, as Arrow's allocator does: it halves a task's page faults. This is
# for the server and its forks alone, and not for the programs that a job starts.
SERVER_VARIABLES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class ForkLink:
    def __init__(
        self,
        folder: Path,
        token: str | None,
        has_store: bool,
        temporary: Path | None = None,
        python: str = sys.executable,
    ) -> None:
        """`temporary` is removed, as `leftovers` describes, if this process dies."""
        self._python = python
        self.log_file = folder / LOG_NAME
        self._variables = _DEFAULT_VARIABLES | SERVER_VARIABLES | inheritable_variables(token)
        self._variables["PYTHONHASHSEED"] = "0"
        self._options = [
            "store" if has_store else "local",
            *([str(temporary)] if temporary else []),
        ]
        self.start()

    def start(self) -> None:
        ours, theirs = blocking_pair()
        module = "howdah_tasktracker.process.fork_server"
        with theirs, self.log_file.open("wb") as log:
            self._process = subprocess.Popen(
                [self._python, "-P", "-m", module, str(theirs.fileno()), *self._options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env=self._variables,
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
            )
        self.socket = ours
        self._loaded: set[bytes] = set()

    def load(self, parts: set[bytes]) -> bool:
        """Have the server load these for its later processes. Return whether any was new."""
        if new := parts - self._loaded:
            with contextlib.suppress(ConnectionError):  # The next fork finds the server dead.
                self.socket.sendall(b"".join(new))
            self._loaded |= new
        return bool(new)

    def last_words(self) -> str:
        return self.log_file.read_text(errors="replace").strip().rpartition("\n")[2]

    def stop(self) -> int:
        """End the server and its processes, and return its exit code. A repeat does no harm."""
        self._process.terminate()
        with contextlib.suppress(OSError):
            # Its end of the socket closes as it exits, which is sooner than a timed wait notices.
            self.socket.settimeout(5)
            while self.socket.recv(1 << 16):
                pass
        self._process.kill()
        self.socket.close()
        return self._process.wait()


def blocking_pair() -> tuple[socket.socket, socket.socket]:
    """Two joined sockets that block, even if a driver has called `socket.setdefaulttimeout`."""
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
    return pair


def inheritable_variables(token: str | None) -> dict[str, str]:
    """This process's environment, less the token, and meaning the same in any folder."""
    # A short token may be a part of any text by chance.
    holds_token = operator.contains if len(token or "") >= 16 else operator.eq
    variables = {
        name: value
        for name, value in os.environ.items()
        if name != "HOWDAH_TOKEN" and not (token and holds_token(value, token))
    }
    # An empty entry means the current folder, and is nearly always an accident.
    entries = filter(None, variables.pop("PYTHONPATH", "").split(os.pathsep))
    if path := os.pathsep.join(map(os.path.abspath, entries)):
        variables["PYTHONPATH"] = path
    return variables
