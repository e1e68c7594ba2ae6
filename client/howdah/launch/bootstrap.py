"""Gives a borrowed machine the client's howdah.

This module is sent to that machine, so it imports only the standard library. The work is done by
the bundle's own code, in a process of its own, which leaves the other system's worker unchanged.
"""

import json
import socket
import subprocess
import sys
import tempfile
import zipfile

_PROGRAM = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    "from howdah_common.libraries.bundle import main; main(sys.argv[1])"
)


def python_for(bundle: bytes) -> str:
    """Return a Python that has the howdah in `bundle`, which is from `make_bundle()`.

    That is this Python if it has that howdah, and otherwise a cached environment on top of it.

    Raises:
        RuntimeError: With the cause and the next step.
    """
    node, own = socket.gethostname(), "{}.{}".format(*sys.version_info)
    with tempfile.NamedTemporaryFile(prefix="howdah-", suffix=".zip") as file:
        file.write(bundle)
        file.flush()
        with zipfile.ZipFile(file.name) as members:
            wanted = json.loads(members.read("howdah-bundle.json"))["python"]
        if own != wanted:
            raise RuntimeError(
                f"The client runs Python {wanted}, and {node} runs Python {own} "
                f"({sys.executable}). Run both on the same minor version."
            )
        command = [sys.executable, "-P", "-c", _PROGRAM, file.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{node}: {done.stderr.strip() or f'status {done.returncode}'}")
    return done.stdout.splitlines()[-1]
