"""What the tests' Slurm, Ray and Spark share: daemons that stand for other machines."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.outside.network import private_network
from tests.waiting import wait_until


@dataclass
class System:
    folder: Path  # All that the system stores and logs lies here.
    on: str = ""  # The value for --on.
    variables: dict = field(default_factory=dict)  # What its users have in their environment.
    daemons: list = field(default_factory=list)

    @property
    def unshared(self):
        """A folder that each node has for itself, as real nodes have their /tmp."""
        return self.folder / "unshared"

    def start(self, name, *command, is_node=False, **variables):
        if is_node:
            hiding = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.unshared]
            command = ["unshare", "--mount", *hiding, *command]
        with (self.folder / f"{name}.out").open("ab") as log:
            daemon = subprocess.Popen(
                list(map(str, command)),
                env=os.environ | self.variables | {n: str(v) for n, v in variables.items()},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.daemons.append(daemon)

    def call(self, *command):
        variables = os.environ | self.variables
        return subprocess.run(command, env=variables, capture_output=True, text=True).stdout

    def await_(self, condition):
        wait_until(lambda: any(d.poll() is not None for d in self.daemons) or condition(), 120)
        logs = "\n".join(log.read_text()[-2000:] for log in self.folder.glob("*.out"))
        assert all(daemon.poll() is None for daemon in self.daemons), logs

    def processes(self):
        """All that run in this system's network, but for this process."""
        network, found = os.readlink("/proc/thread-self/ns/net"), []
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/net") == network:
                    found.append(process)
        return [process for process in found if process.pid != os.getpid()]


@contextmanager
def new_system():
    # The path is short, since Unix sockets lie below it.
    with private_network(), tempfile.TemporaryDirectory(prefix="h-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        system = System(Path(folder))
        system.unshared.mkdir()
        try:
            yield system
        finally:
            # Only what was started in here is in this network, and some of it has no parent left.
            while running := system.processes():
                for process in running:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            for daemon in system.daemons:
                daemon.wait()
