import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.commandline import environment, output_lines
from tests.docs.pages import ROOT, blocks_of


def test_the_readmes_first_command_installs_only_howdah_and_only_once(tmp_path):
    for name in ["dev", *re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)]:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, tmp_path / Path(name).name)

    def shell(command):
        options = {"cwd": tmp_path, "env": environment(PYTHON=sys.executable), "text": True}
        done = subprocess.run(command, shell=True, capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    assert "Setting up" in shell(blocks_of("README.md")[0].code.splitlines()[0]).stderr
    assert "Apache\t4" in output_lines(tmp_path / "counts")
    installed = set(shell(".venv/bin/python -m pip list").stdout.split())
    assert installed & {"pyarrow", "playwright", "pyspark", "pytest", "ruff"} == {"pyarrow"}
    assert shell("./dev howdah --version").stderr == ""
