"""A cluster for one client: a JobTracker and a TaskTracker in its own process, on local files.

It prints nothing, and leaves nothing behind, even if the client is killed. This module imports
little, so that the fork server is already loading while the daemons load here.
"""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from howdah_common.errors import DiskFull
from howdah_common.fs.reserves import TMPDIR_ADVICE
from howdah_tasktracker.local import leftovers
from howdah_tasktracker.process.fork_link import LOAD_S3, ForkLink

if TYPE_CHECKING:
    from howdah.address import Address


class EmbeddedCluster:
    def __init__(self, conf: Mapping[str, object] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="howdah-"))
        self.conf = conf or {}
        self._stopping = ExitStack()
        self._stopping.callback(leftovers.remove, self.folder)
        self._link = ForkLink(self.folder, None, has_store=False, temporary=self.folder)
        self._stopping.callback(self._link.stop)
        # It then loads while this process does. A wrong guess costs only time.
        if any(word.startswith(("s3://", "s3a://", "s3n://")) for word in sys.argv):
            self._link.load({LOAD_S3})

    def start(self) -> "Address":
        from howdah.launch.embedded_daemons import start_daemons

        try:
            return start_daemons(self.folder, self.conf, self._link, self._stopping)
        except DiskFull as error:
            raise DiskFull(f"{error} {TMPDIR_ADVICE}") from None

    def delete_on_exit(self, path: str | os.PathLike[str]) -> None:
        """Remove `path` when the cluster ends, even if that is by this process's death."""
        leftovers.note(self.folder, path)

    def stop(self) -> None:
        self._stopping.close()


_made_ahead: list[EmbeddedCluster] = []


@contextmanager
def head_start() -> Iterator[None]:
    """Let the fork server load while a command does. If no job takes it, it stops again."""
    _made_ahead.append(EmbeddedCluster())
    try:
        yield
    finally:
        if _made_ahead:
            _made_ahead.pop().stop()


def take_cluster(conf: Mapping[str, object]) -> EmbeddedCluster:
    """The cluster that has a head start, or else a new one."""
    cluster = _made_ahead.pop() if _made_ahead else EmbeddedCluster()
    cluster.conf = conf
    return cluster
