"""A machine that lacks howdah gets the client's."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from howdah.launch import bootstrap
from howdah_common.libraries.bundle import DESCRIPTION, make_bundle
from tests.commandline import environment
from tests.wheels import own_settings, python_lacking, wheel_of_installed

ON_THE_WORKER = """
import runpy, sys
try:
    print(runpy.run_path(sys.argv[1])["python_for"](sys.stdin.buffer.read()))
except RuntimeError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def bundle():
    return make_bundle()


def test_a_python_that_has_this_howdah_is_used_as_it_is(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path))
    assert bootstrap.python_for(bundle) == sys.executable
    assert list(tmp_path.iterdir()) == []


def test_a_python_that_lacks_howdah_gets_it_and_what_it_needs(bundle, tmp_path):
    worker = python_lacking(tmp_path / "worker", "howdah", "mdurl")
    wheels = tmp_path / "wheels"
    variables = environment(**own_settings(tmp_path)) | {"PIP_NO_INDEX": "1"}
    variables |= {"PIP_FIND_LINKS": str(wheels)}

    def ask():
        command = [worker, "-P", "-c", ON_THE_WORKER, bootstrap.__file__]
        done = subprocess.run(command, input=bundle, env=variables, capture_output=True, check=True)
        return done.stdout.decode().strip()

    (worker.parent / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    refusal = ask()
    assert "lacks the client's howdah" in refusal
    assert "mdurl" in refusal

    wheel = wheel_of_installed(wheels, "mdurl")
    python = ask()
    program = "import howdah.commands.run as r, mdurl, pytest; print(r.__file__, mdurl.__file__)"
    files = subprocess.check_output([python, "-P", "-c", program], text=True).split()
    assert [Path(file).is_relative_to(tmp_path / "cache") for file in files] == [True, True]
    wheel.unlink()
    assert ask() == python


def test_a_python_of_another_version_is_named(bundle):
    with zipfile.ZipFile(io.BytesIO(bundle)) as members:
        description = json.loads(members.read(DESCRIPTION))
    other = io.BytesIO()
    with zipfile.ZipFile(other, "w") as members:
        members.writestr(DESCRIPTION, json.dumps(description | {"python": "3.99"}))
    with pytest.raises(RuntimeError, match=r"client runs Python 3\.99, and .* runs Python 3\."):
        bootstrap.python_for(other.getvalue())
