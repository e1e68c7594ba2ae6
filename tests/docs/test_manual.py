import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from howdah.launch.lasting import stop_cluster
from tests.commandline import HOWDAH, environment, howdah, output_lines, write_files
from tests.docs import settings_page
from tests.docs.pages import ROOT, blocks_of, python_of, python_under

PAGES = sorted(
    str(page.relative_to(ROOT)) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)


def test_the_tutorial_prints_what_it_shows(tmp_path):
    script, shown = [], []
    for block in blocks_of("docs/tutorial.md"):
        if block.language == "python":
            name = re.findall(r"as\s`(\w+\.py)`", block.lead_in)[-1]
            (tmp_path / name).write_text(block.code)
        for line in block.code.splitlines():
            if block.language == "sh" or line.startswith("$ "):
                script.append(line.removeprefix("$ "))
            elif block.language == "console":
                shown.append(line)
    env = environment(PATH=f"{Path(HOWDAH).parent}{os.pathsep}{os.environ['PATH']}")
    try:
        done = subprocess.run(
            ["bash", "-ec", "\n".join(script)],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
        )
    finally:
        if (tmp_path / "cluster").exists():
            stop_cluster(tmp_path / "cluster")
    assert (done.returncode, done.stdout.splitlines()) == (0, shown), done.stderr


JOIN = python_under("docs/writing-jobs.md", "Joins")  # It runs with the recipes.
COUNTS = ["a\t1", "bb\t2"]
JOBS = zip(
    [*python_of("README.md"), *(c for c in python_of("docs/writing-jobs.md") if c != JOIN)],
    [
        COUNTS,
        COUNTS,
        ["longest\t4\ta bb"],
        ["2\t1\t1.0\tbb", "4\t1\t2.0\ta bb"],
        ["2\t1", "4\t1"],
        ["a\t1.0", "b\t2.0"],
        ["a bb\t0.0", "bb\t0.0"],
        ["1\t1", "2\t1"],
    ],
    strict=True,
)


@pytest.mark.parametrize(("source", "expected"), list(JOBS), ids=lambda _: "")
def test_the_manuals_jobs_run(tmp_path, source, expected):
    write_files(tmp_path, {"job.py": source, "in.txt": "a bb\nbb\n"})
    howdah("run", "job.py", "in.txt", "out", cwd=tmp_path)
    assert output_lines(tmp_path / "out") == expected


def test_the_manuals_tests_pass_in_a_project_of_their_own(tmp_path):
    write_files(tmp_path, {"test_mine.py": "\n".join(python_of("docs/debugging.md"))})
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", "scratch"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.render(), settings_page.__doc__


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", (ROOT / page).read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = (ROOT / page).parent / target if target else ROOT / page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
