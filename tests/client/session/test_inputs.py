"""Awkward local inputs give Python and Streaming jobs one answer, embedded and on a cluster."""

import functools
import shutil
import subprocess

import pytest

from howdah.launch.lasting import start_cluster, stop_cluster
from tests import commandline
from tests.commandline import HOWDAH, environment, output_lines


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    start_cluster(folder, 1, {}, free_ports=True)
    yield folder
    stop_cluster(folder)


@pytest.fixture(params=["embedded", "lasting"])
def where(request):
    is_lasting = request.param == "lasting"
    return {"HOWDAH_CLUSTER": request.getfixturevalue("cluster")} if is_lasting else {}


@pytest.fixture(params=["python", "streaming"])
def job(request, where, tmp_path):
    """Runs a job that copies its inputs' lines to `out`, and gives what it has printed."""
    (tmp_path / "copying.py").write_text("import howdah\njob = howdah.Job()")

    def run(*paths, fails=False):
        *inputs, output = (f"file://{tmp_path}/{path}" for path in (*paths, "out"))
        words = ["run", "copying.py", *inputs, output]
        if request.param == "streaming":
            words = ["streaming", *(word for path in inputs for word in ("-input", path))]
            words += ["-output", output, "-mapper", "cat", "-numReduceTasks", "0"]
        done = subprocess.run(
            [HOWDAH, *words], cwd=tmp_path, env=environment(**where), capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, done.stderr
        return " ".join(done.stderr.split())

    return run


def test_each_file_is_read_once_and_what_is_passed_over_is_named(job, write, tmp_path):
    write({"in/day1/a": "a\n", "in/_c0=x/b": "b\n", "hidden/_data": "c\n", "more/d": "d\n"})
    for name, target in {"in/latest": "day1", "more/link": "d", "again": "more/d"}.items():
        (tmp_path / name).symlink_to(target)
    printed = job("in/*", "hidden", "more/*", "again")
    assert sorted(map(str.strip, output_lines(tmp_path / "out"))) == ["a", "b", "d"]
    assert "in/latest is not read again" in printed and "Everything in the input" in printed


@pytest.mark.parametrize(
    ("name", "words"),
    [("gone", "in/gone is a link"), ("_delta_log/0.json", "Delta"), ("b.lzo", "LZO")],
)
def test_an_input_that_would_give_a_wrong_answer_is_refused(job, write, tmp_path, name, words):
    write({"in/a": "a\n", f"in/{name}": "b\n"})
    if name == "gone":
        (tmp_path / "in/gone").unlink()
        (tmp_path / "in/gone").symlink_to("nowhere")
    printed = job("in", fails=True)
    assert words in printed and "Traceback" not in printed and not (tmp_path / "out").exists()


def test_a_folder_that_is_put_into_the_store_has_each_day_once(cluster, write, tmp_path):
    command = functools.partial(commandline.howdah, "fs", cwd=tmp_path, HOWDAH_CLUSTER=cluster)
    write({"in/day1/a": "a\n", "in/_old/day0/b": "b\n"})
    (tmp_path / "in/current").symlink_to("day1")
    (tmp_path / "in/first").symlink_to("_old/day0")
    assert "`in/current' is left out" in command("-put", "-p", "in", "/put").stderr
    command("-moveFromLocal", "in", "/moved")
    assert command("-cat", "/{put,moved}/*/[ab]").stdout.split() == ["a", "b"] * 2
    assert not (tmp_path / "in").exists()


@pytest.mark.parametrize("kind", ["python", "streaming"])
def test_an_input_that_is_rewritten_with_its_old_time_fails_the_job(write, tmp_path, kind):
    """The job's own mapper rewrites it, with most of it still to be read."""
    rewrite = f"cp -p {tmp_path}/new {tmp_path}/in"
    job = f"""
        import functools, os, howdah
        rewrite = functools.cache(lambda: os.system("{rewrite}"))
        job = howdah.Job(lambda line: (line, rewrite()))
    """
    lines = {name: f"{name:>99}\n" * 100_000 for name in ("in", "new")}
    write({name: text.encode() for name, text in lines.items()} | {"rewriting.py": job})
    shutil.copystat(tmp_path / "in", tmp_path / "new")
    words = ["run", "rewriting.py", "in", "out"]
    if kind == "streaming":
        words = [
            "streaming",
            "-input",
            "in",
            "-output",
            "out",
            "-mapper",
            f"sh -c '{rewrite}; cat'",
        ]
    printed = commandline.howdah(*words, cwd=tmp_path, code=1).stderr
    assert "changed while the job ran" in " ".join(printed.split())
    assert not (tmp_path / "out").exists()
