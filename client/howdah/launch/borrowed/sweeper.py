"""A process that waits beside a client, and clears up if that is killed.

Each line of its stdin is a JSON object: a command that withdraws the client's requests for workers,
or a URL to delete. Its argument is a folder to remove, as `leftovers` describes. A client that ends
in good order does all this itself, and kills the sweeper.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from howdah_common.errors import HowdahError
from howdah_tasktracker.local import leftovers

WORKERS_END_S = 3.0  # Until then, a task might make a removed folder again.
WITHDRAWAL_TRIES = 10


class Sweeper:
    def __init__(self, folder: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
        )
        assert self._process.stdin
        self.pipe = self._process.stdin  # The sweep begins when nobody has this open.

    def note(self, **order: object) -> None:
        print(json.dumps(order), file=self.pipe, flush=True)

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


def main(folder: str) -> None:
    orders = [json.loads(line) for line in sys.stdin]
    variables = {name: value for name, value in os.environ.items() if "SCANCEL_" not in name}
    for command in filter(None, (order.get("command") for order in orders)):
        for _ in range(WITHDRAWAL_TRIES):
            if subprocess.run(command, env=variables).returncode == 0:
                break
            time.sleep(WORKERS_END_S)
    time.sleep(WORKERS_END_S)
    leftovers.remove(Path(folder))
    for url in filter(None, (order.get("url") for order in orders)):
        from howdah_blockstore.mount import mount
        from howdah_common.http.access import Access

        with suppress(HowdahError):
            mount(None, Access(None), "").delete(url)


if __name__ == "__main__":
    main(*sys.argv[1:])
