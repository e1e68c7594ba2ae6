import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.commandline import howdah
from tests.jobtracker.helpers import MANUAL
from tests.needs import need


@pytest.fixture
def run(rig):
    def run(files, **fields):
        base = f"{rig.file.url}/api/v1"
        with httpx.Client(base_url=base, headers=rig.access.headers, trust_env=False) as http:
            reply = http.post(
                "/jobs", files=files, data={"output": rig.path()} | fields, timeout=60
            )
        assert reply.status_code == 201, reply.text
        return rig.jobs.status(reply.json()["id"], wait_s=50)

    return run


def test_the_manuals_examples_print_what_it_says(rig, tmp_path):
    need(shutil.which("curl"), "curl")
    rig.store.write("/books/a.txt", b"to be or\nnot to be\n")
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    environment = {
        "HOWDAH_URL": rig.file.url,
        "HOWDAH_TOKEN": rig.access.token,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    done = subprocess.run(
        ["bash", "-eu", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == re.findall(r"    # (.*)", script), done.stderr
    counts = b"".join(rig.files("/counts").values()).decode()
    assert sorted(counts.splitlines()) == ["be\t2", "not\t1", "or\t1", "to\t2"]
    assert rig.files("/words")["part-00000"].decode().split()[:4] == ["2", "be", "1", "not"]


def test_a_zipped_folder_runs_with_its_modules_side_files_and_parameters(rig, run):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as package:
        package.writestr("project/marks.py", "MARK = '!'")
        package.writestr(
            "project/__main__.py",
            "from howdah import Job, task\nfrom marks import MARK\n"
            "job = Job(mapper=lambda line: (line + MARK, open('side').read() + task.params['p']))",
        )
    rig.store.write("/user/ada/one", b"1\n")
    files = [("package", ("job.zip", zipped.getvalue())), ("file", ("side", b"S"))]
    inputs = ["one", rig.put(b"2\n")]
    job = run(files, input=inputs, output="out", user="ada", params="p=a=b", name="mine")
    assert (job.state, job.name, job.pool) == ("SUCCEEDED", "mine", "ada"), job.error
    lines = b"".join(rig.files("/user/ada/out").values()).splitlines()
    assert sorted(lines) == [b"1!\tSa=b", b"2!\tSa=b"]


def test_a_job_that_reads_no_files_needs_no_input(rig, run):
    source = (
        "from howdah import Job\nfrom howdah_engine.formats import Generated\n"
        "class Three(Generated):\n    def generate(self, part): return ['a', 'b', 'c']\n"
        "job = Job(input_format=Three(parts=1))"
    )
    job = run({"package": ("three.py", source)})
    assert job.state == "SUCCEEDED", job.error
    assert rig.files(job.output)["part-00000"] == b"a\nb\nc\n"


@pytest.mark.parametrize(
    ("source", "has_input", "reason"),
    [
        ("main = lambda cluster, args: None", True, "job.py is a driver"),
        ("x = 1", True, "job.py defines no job"),
        ("import absent_module", True, "absent_module"),
        ("from howdah import Job\njob = Job()", False, "no input path"),
    ],
)
def test_what_only_an_import_can_tell_fails_the_job(rig, run, source, has_input, reason):
    job = run({"package": ("job.py", source)}, input=[rig.put(b"1\n")] if has_input else [])
    assert job.state == "FAILED"
    assert reason in job.error


def test_the_dashboard_command_gives_the_browser_and_the_user_a_link_each(rig, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    printed = howdah("dashboard", HOWDAH_CLUSTER=rig.folder, BROWSER=browser).stdout.strip()
    for link in (printed, (tmp_path / "opened").read_text()):
        assert rig.access.token not in link
        assert [httpx.get(link, trust_env=False).status_code for _ in range(2)] == [303, 401]


def test_a_side_file_that_the_job_names_must_be_sent(rig, run):
    source = b"from howdah import Job\njob = Job(lambda line: (line, 1), files=['lists/a#stop'])"
    files, path = [("package", ("job.py", source))], rig.put(b"1\n")
    assert "lists/a#stop, which was not sent" in run(files, input=path).error
    assert run([*files, ("file", ("stop", b""))], input=path).state == "SUCCEEDED"


def test_a_streaming_jobs_properties_mean_what_they_do_on_the_command_line(rig, run):
    conf = ["mapred.child.env=A=1", "mine=${other}", "other=2"]
    fields = {"input": rig.put(b"\n"), "output": rig.path(), "reducers": 0, "conf": conf}
    run([("file", ("m.sh", b"echo $A $mine"))], mapper="sh m.sh", **fields)
    assert rig.files(fields["output"])["part-00000"] == b"1 2\t\n"
