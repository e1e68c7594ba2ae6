"""howdah 0.1.0, installed once from its commit."""

import shutil
import subprocess
from pathlib import Path

from benchmarks.harness import WORK
from tests.release.test_stored_data import install_release

FOLDER = WORK / "release"


def howdah() -> Path:
    """The path of its command."""
    command = FOLDER / "venv" / "bin" / "howdah"
    if not command.exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        venv = install_release(FOLDER)
        subprocess.run([venv / "bin" / "python", "-m", "compileall", "-qq", venv], check=False)
    return command
