"""A job's libraries, through the `howdah` command, on an embedded cluster and with --local."""

import functools
import os
import re
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

from tests.commandline import environment, howdah, output_lines, write_files
from tests.wheels import make_wheel, own_settings, serving, wheel_of_installed

LOGIN = "ada:hunter2-hunter2"
BUILD_BACKEND = """
import pathlib, sys
sys.path.insert(0, {root!r})
from tests.wheels import make_wheel

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files = {{"project.py": pathlib.Path("source.py").read_text()}}
    return make_wheel(pathlib.Path(wheel_directory), "project", files=files).name
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    make_wheel(wheels, "tiny", "1.0", ["leaf<2", "howdah", "numpy"])
    for version in ("1.0", "2.0"):
        make_wheel(wheels, "leaf", version)
    make_wheel(wheels, "howdah", "99", files={"howdah/__init__.py": "raise SystemExit('no')"})
    make_wheel(wheels, "numpy", "1.0")
    wheel_of_installed(wheels, "typer", "99.0")
    with serving(wheels, LOGIN) as index:
        yield index


@pytest.fixture
def command(tmp_path, index):
    (tmp_path / "in.txt").write_text("a\n")
    settings = own_settings(tmp_path) | {"PIP_INDEX_URL": index.url(), "TMPDIR": tmp_path}
    return functools.partial(howdah, cwd=tmp_path, **settings)


def job_file(folder, body, options="", top=""):
    lines = [textwrap.dedent(top), "from howdah import Job", "def mapper(line):", f"    {body}"]
    (folder / "job.py").write_text("\n".join([*lines, f"job = Job(mapper, {options})\n"]))


def block(*lines):
    return "".join(f"# {line}\n" for line in ("/// script", *lines, "///"))


def test_tasks_get_the_jobs_libraries_and_keep_the_nodes(command, tmp_path, index):
    body = "import tiny, leaf, pytest; return [(tiny.VERSION, leaf.VERSION)]"
    job_file(tmp_path, body, "requirements=['tiny', 'howdah']")
    index.asked.clear()
    first = command("run", "job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["1.0\t1.0"]
    assert "Waiting for the job's libraries to be installed" in first.stderr
    assert [path for path in index.asked if "howdah" in path or "numpy" in path] == []

    index.asked.clear()
    assert "Waiting" not in command("run", "job.py", "in.txt", "local", "--local").stderr
    assert output_lines(tmp_path / "local") == ["1.0\t1.0"]
    assert index.asked == []
    [cache] = (tmp_path / "cache").iterdir()
    assert cache.stat().st_mode & 0o777 == 0o700


def test_a_script_block_serves_the_files_top_and_its_driver(command, tmp_path):
    top = block('requires-python = ">=3.11"', 'dependencies = ["howdah", "leaf==1.0"]')
    driver = """
        import leaf
        from howdah import Job

        def main(cluster, args):
            def mapper(line):
                import tiny
                return [(leaf.VERSION, tiny.VERSION)]

            cluster.run(Job(mapper, requirements=["tiny"]), "in.txt", "out")
    """
    (tmp_path / "job.py").write_text(top + textwrap.dedent(driver))
    command("run", "job.py")
    assert output_lines(tmp_path / "out") == ["1.0\t1.0"]


def test_installed_libraries_need_no_index_and_no_home(command, tmp_path, index):
    top = block('dependencies = ["howdah", "pytest>=7"]') + "import pytest"
    job_file(tmp_path, "return [(line, pytest.__name__)]", top=top)
    index.asked.clear()
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": "", "HOWDAH_CACHE_DIR": ""}
    command("run", "job.py", "in.txt", "out", **homeless)
    assert output_lines(tmp_path / "out") == ["a\tpytest"]
    assert index.asked == []


def test_a_script_that_connects_by_itself_has_its_blocks_libraries(tmp_path, index):
    job_file(
        tmp_path, "import leaf; return [(line, leaf.VERSION)]", top=block('dependencies = ["leaf"]')
    )
    with (tmp_path / "job.py").open("a") as script:
        script.write("import howdah\nwith howdah.connect() as c: c.run(job, 'in.txt', 'out')")
    (tmp_path / "in.txt").write_text("a\n")
    variables = environment(**own_settings(tmp_path) | {"PIP_INDEX_URL": index.url()})
    subprocess.run([sys.executable, "job.py"], cwd=tmp_path, env=variables, check=True)
    assert output_lines(tmp_path / "out") == ["a\t2.0"]


def test_another_version_of_howdahs_own_dependency_is_the_one_that_runs(command, tmp_path):
    body = "import typer as t; return [('/cache/' in t.__file__, AT_TOP)]"
    top = "import typer; AT_TOP = '/cache/' in typer.__file__"
    job_file(tmp_path, body, top=block('dependencies = ["typer==99.0"]') + top)
    command("run", "job.py", "in.txt", "out")
    assert [line.lower() for line in output_lines(tmp_path / "out")] == ["true\ttrue"]
    assert list(tmp_path.glob("howdah-*")) == []

    job_file(tmp_path, body, "requirements=['typer==99.0']", top)
    refusal = command("run", "job.py", "in.txt", "local", "--local", code=1).stderr
    assert "has loaded another version of typer" in refusal


def test_local_files_travel_and_credentials_do_not(command, tmp_path, index):
    make_wheel(tmp_path / "app/wheels", "linked")
    make_wheel(tmp_path / "app/vendor", "named", requires=["leaf"])
    files = {
        "app/__main__.py": """
            import leaf, linked, named, project
            from howdah import Job

            def mapper(line):
                raise ValueError(f"leaf {leaf.VERSION}, {project.WORD}")

            job = Job(mapper)
        """,
        "app/requirements.txt": f"""
            --index-url {index.url()}
            -f ./wheels  # A comment.
            -r vendor/more.txt
            -e ../project
            linked
        """,
        "app/pip.conf": f"[global]\nindex-url = {index.url()}",
        "app/vendor/more.txt": "./named-1.0-py3-none-any.whl\n-c bounds.txt",
        "app/vendor/bounds.txt": "leaf<2",
        "project/source.py": "WORD = 'first'",
        "project/backend.py": BUILD_BACKEND.format(root=str(Path(__file__).parents[3])),
        "project/pyproject.toml": """
            [build-system]
            requires = []
            build-backend = "backend"
            backend-path = ["."]
        """,
    }
    write_files(tmp_path, files)
    run = ("run", "app", "in.txt", "out", "--requirements", "app/requirements.txt")
    assert "leaf 1.0, first" in command(*run, code=1, PIP_INDEX_URL="").stderr
    (tmp_path / "project/source.py").write_text("WORD = 'second'")
    report = command(*run, code=1, PIP_INDEX_URL="", PIP_CONFIG_FILE="app/pip.conf").stderr
    assert "leaf 1.0, second" in report

    [replay] = re.findall(r"howdah replay (\S+)", report)
    with zipfile.ZipFile(replay) as package:
        assert sum(name.startswith("libraries/") for name in package.namelist()) == 3
    for file in [Path(replay), *filter(Path.is_file, (tmp_path / "cache").rglob("*.json"))]:
        assert b"hunter2" not in file.read_bytes()
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ada password hunter2-hunter2")
    elsewhere = {"HOWDAH_CACHE_DIR": tmp_path / "other", "NETRC": tmp_path / "netrc"}
    replayed = command("replay", replay, code=1, stdin="q\n", PIP_INDEX_URL="", **elsewhere)
    assert "leaf 1.0, second" in replayed.stderr


def test_streaming_commands_find_the_environments_python(command, tmp_path):
    files = {
        "map.py": "#!/usr/bin/env python3\nimport leaf; print('a', leaf.VERSION)",
        "reduce.py": "import sys, leaf, numpy; print(*sys.stdin.read().split()[:2], leaf.VERSION)",
        "requirements.txt": "leaf",
    }
    write_files(tmp_path, files)
    options = "-input in.txt -output out -mapper map.py --requirements requirements.txt"
    command("streaming", *options.split(), "-reducer", "python reduce.py")
    assert [line.strip() for line in output_lines(tmp_path / "out")] == ["a 2.0 2.0"]


@pytest.mark.parametrize(
    ("top", "options", "cause"),
    [
        ("", "requirements=['absent']", "absent was not found"),
        ("", "requirements=['numpy<2']", "howdah==.* depends on numpy>="),
        ("", "requirements=['howdah==99']", "do not resolve"),
        ("import leaf", "requirements=['leaf']", "comes too late. List it in a `# /// script`"),
        (block('requires-python = "<3"'), "", "requires Python <3, and howdah runs on Python 3"),
    ],
)
def test_a_mistake_is_named_before_any_work(command, tmp_path, top, options, cause):
    job_file(tmp_path, "return []", options, top)
    message = command("run", "job.py", "in.txt", "out", code=2).stderr
    assert re.search(cause, message), message
    assert not re.search("Running|hunter2|howdah_common", message)
