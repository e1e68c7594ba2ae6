"""Ray with a head and one more node."""

import secrets
import sys
from contextlib import contextmanager
from importlib.util import find_spec

from tests.needs import need
from tests.outside.network import ADDRESS
from tests.outside.nodes import new_system

PORT = 6379


@contextmanager
def ray(python=sys.executable, **variables):
    """Each node has one CPU and two pretended GPUs, runs `python`, and has `variables`."""
    need(find_spec("ray"), "Ray")
    with new_system() as system:
        system.on = "ray"
        system.variables = {
            "RAY_ADDRESS": f"{ADDRESS}:{PORT}",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": str(system.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        start = [python, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1"]
        start += [f"--node-ip-address={ADDRESS}", "--object-store-memory=80000000"]
        start += [f"--plasma-directory={system.folder}", "--disable-usage-stats", "--num-gpus=2"]
        roles = {
            "head": ["--head", f"--port={PORT}", "--include-dashboard=false"],
            "node": [
                f"--address={ADDRESS}:{PORT}",
                "--min-worker-port=20000",
                "--max-worker-port=20999",
            ],
        }
        for name, role in roles.items():
            system.start(name, *start, *role, is_node=True, PYTHONUNBUFFERED=1, **variables)
            log = system.folder / f"{name}.out"
            system.await_(lambda log=log: "Ray runtime started" in log.read_text())
        yield system
