"""The installed package, on a host that has no checkout, for a user who is not root.

`PYTHON=python3.13 ./dev pytest tests/deploy/test_package.py` tries another Python.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from howdah.__main__ import HADOOP_COMMANDS, run
from howdah_common import VERSION
from tests.commandline import HOWDAH, howdah, output_lines, write_files
from tests.deploy.hosts import Host, Network
from tests.docs.pages import ROOT, python_of

PYTHON = os.environ.get("PYTHON", sys.executable)
USERS_PROGRAM = """
    from collections.abc import Iterator

    import howdah
    from howdah import Csv, Job, task

    def mapper(line: str) -> Iterator[tuple[str, int]]:
        task.count("lines")
        yield line, 1

    job = Job(mapper=mapper, reducer=sum, output_format=Csv())
    with howdah.connect() as cluster:
        lines: int = cluster.run(job, "in", "out").counters["lines"]
        Job(reducers="two")
"""
# Signs in as a browser does, and fetches each page that it is given.
BROWSER = """
    import sys
    from urllib.parse import urljoin
    from urllib.request import HTTPCookieProcessor, build_opener

    link, *paths = sys.argv[1:]
    browser = build_opener(HTTPCookieProcessor())
    home = browser.open(link).url
    for path in paths:
        print(browser.open(urljoin(home, path)).read().decode(errors="replace"))
"""


def uv(*args):
    done = subprocess.run([sys.executable, "-m", "uv", *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def install(requirement, venv):
    uv("venv", "--python", PYTHON, venv)
    uv("pip", "install", "--python", venv, "--constraint", ROOT / "requirements.txt", requirement)
    return venv


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from just the files that .dockerignore lets into the image."""
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "source").mkdir()
    names = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    for name in names:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / "source" / Path(name).name)
    uv("build", "--wheel", "--python", PYTHON, "--out-dir", folder, folder / "source")
    return install(next(folder.glob("*.whl")), folder / "venv")


@pytest.fixture
def git_url(tmp_path):
    return install(f"git+{ROOT.as_uri()}", tmp_path / "venv")


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_it_runs_the_main_job_and_the_dashboard(source, request, tmp_path):
    venv = request.getfixturevalue(source)
    python = (venv / "bin/python").resolve().parents[1]
    variables = {"PATH": f"{venv}/bin:/usr/bin:/bin"}
    with Network(tmp_path) as network:
        host = Host(network, "laptop", variables, read_only=[venv, python])
        files = {"job.py": python_of("README.md")[0], "in": "a b a\n", "browser.py": BROWSER}
        write_files(host.tmp, files)
        host.run("test", "!", "-e", ROOT)
        assert host.run("howdah", "--version").stdout == f"howdah {VERSION}\n"
        host.run("howdah", "run", "job.py", "in", "out")
        assert output_lines(host.tmp / "out") == ["a\t2", "b\t1"]

        host.run("howdah", "cluster", "start", "--dir", "cluster")
        host.variables["HOWDAH_CLUSTER"] = "cluster"
        said = host.run("howdah", "run", "examples:wordcount", "file:///tmp/in", "/out").stderr
        job_id = re.search(r"job_\d+_0001", said)[0]
        link = host.run("howdah", "dashboard", "--no-browser").stdout.strip()
        static = sorted((ROOT / "jobtracker/howdah_jobtracker/dashboard/static").iterdir())
        paths = ["/", f"/jobs/{job_id}", "/storage", "/files", "/rest"]
        paths += [f"/static/{file.name}" for file in static]
        pages = host.run("python", "browser.py", link, *paths).stdout
        assert job_id in pages and "<html" in pages
        host.run("howdah", "cluster", "stop")


def test_a_users_program_is_checked_against_the_wheels_types(wheel, tmp_path):
    write_files(tmp_path, {"mine.py": USERS_PROGRAM})
    options = ["--strict", "--python-executable", wheel / "bin/python", "--cache-dir", os.devnull]
    command = [sys.executable, "-m", "mypy", *options, "mine.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    [error] = re.findall(".*error:.*", said)
    assert 'Argument "reducers" to "Job" has incompatible type "str"' in error


def test_bash_completes_commands_and_options():
    script = howdah("--show-completion", "bash", _TYPER_COMPLETE_TEST_DISABLE_SHELL_DETECTION=1)

    def complete(*words):
        press_tab = f"COMP_WORDS=(howdah {' '.join(words)}); COMP_CWORD={len(words)}; "
        press_tab += f'_howdah_completion {HOWDAH}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", f"{script.stdout}\n{press_tab}"], text=True)

    assert complete("fs").split() == ["fs", "fsck"]
    assert complete("run", "--red").split() == ["--reducers"]


def test_every_commands_help_has_an_example(capsys):
    def help_of(*command):
        assert run([*command, "--help"]) == 0
        return capsys.readouterr().out

    commands = re.findall(r"^  ([a-z]+)  ", help_of().partition("Commands:")[2], re.M)
    assert {"run", "worker", *HADOOP_COMMANDS} <= set(commands)
    for command in ["cluster start", *set(commands) - {"cluster"}]:
        examples = re.sub(r"Usage:.*", "", help_of(*command.split()))
        assert re.search(r"\bhowdah [a-z]+ [^A-Z\[]", examples), command
