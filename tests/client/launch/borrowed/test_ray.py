"""Workers borrowed from a real Ray, whose Python lacks howdah."""

import pytest

from tests.client.launch.borrowed.story import BOOKS, nodes_python, tell_story, waiting_for
from tests.commandline import howdah, output_lines, write_files
from tests.outside.ray import ray
from tests.wheels import make_wheel, own_settings

COUNT = ("run", "examples:wordcount", "in", "out", "--on", "ray")


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    with ray(nodes_python(folder), **own_settings(folder)) as system:
        yield system


def test_a_connections_life(system, tmp_path):
    facts = tell_story(system, tmp_path, preempt=lambda worker: worker.parent().kill())
    assert "/cache/libraries-" in facts["log"]


def test_a_command_runs_with_the_jobs_libraries_and_what_was_granted(system, tmp_path):
    job = """
        from howdah import Job, task

        def mapper(line):
            import os, tiny
            assert os.environ["CUDA_VISIBLE_DEVICES"] in ("0", "1")
            yield tiny.VERSION, int(task.conf["mapreduce.map.memory.mb"])

        job = Job(mapper=mapper, reducer=max, gpus=1)
    """
    wheel = make_wheel(system.unshared, "tiny", "7.0")
    write_files(tmp_path, {"job.py": job, "needs.txt": str(wheel), **BOOKS})
    options = ["--on", "ray", "--requirements", "needs.txt", "--worker-option", f"memory={1 << 30}"]
    options += ["--worker-option", "num_gpus=1"]
    variables = system.variables | own_settings(tmp_path)
    told = howdah("run", "job.py", "in", "out", *options, cwd=tmp_path, **variables)
    assert output_lines(tmp_path / "out") == ["7.0\t832"]
    assert not told.stdout and "Warning" not in told.stderr


def test_the_wait_for_what_no_node_has_says_so(system, tmp_path):
    with waiting_for(system, tmp_path, "num_cpus=64", '{"CPU": 64}. No node has that much'):
        assert not (tmp_path / "out").exists()


def test_a_wrong_address_or_option_is_named(system, tmp_path):
    wrong = system.variables | {"RAY_ADDRESS": "127.0.0.1:1"}
    assert "Cannot reach Ray's head at 127.0.0.1:1" in howdah(*COUNT, code=1, **wrong).stderr
    told = howdah(*COUNT, "--worker-option", "cpus=2", code=2, **system.variables)
    assert "Ray refuses a worker option: Invalid option keyword cpus" in told.stderr


@pytest.mark.parametrize("token", ["", "not-the-clusters"])
def test_a_missing_or_wrong_token_is_named(system, tmp_path, token):
    variables = system.variables | {"RAY_AUTH_TOKEN": token, "HOME": str(tmp_path)}
    told = howdah(*COUNT, code=1, **variables).stderr
    assert "Cannot join Ray" in told and "auth_token" in told and "Start Ray" not in told
