"""The process that attempts are forked from. It has imported what they need, and nothing else.

It has no threads, runs no users' code and never sees the token.
"""

import os
import resource
import socket
import sys
from pathlib import Path
from typing import NoReturn

from howdah_common.startup import loading
from howdah_tasktracker.local import leftovers
from howdah_tasktracker.process.fork_link import SERVER_VARIABLES
from howdah_tasktracker.process.forking import ForkServer


def main(descriptor: str, paths: str, temporary: str | None = None) -> NoReturn:
    with loading():
        from howdah_tasktracker.process import child

        child.preload(has_store=paths == "store")
    for name, _ in SERVER_VARIABLES.items() & os.environ.items():
        del os.environ[name]
    # Hung attempts are ended by SIGABRT, which must leave no core file.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    server = ForkServer(socket.socket(fileno=int(descriptor)), child.main)
    try:
        is_orphaned = server.serve()
    finally:
        server.kill_all()
    if is_orphaned and temporary:
        leftovers.remove(Path(temporary))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
