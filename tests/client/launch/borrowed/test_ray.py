"""Workers borrowed from a real Ray, whose Python lacks howdah."""

import pytest

from tests.client.launch.borrowed.story import BOOKS, COUNTS, tell_story, waiting_for
from tests.commandline import howdah, output_lines, write_files
from tests.outside.ray import ray
from tests.wheels import own_settings, python_lacking

COUNT = ("run", "examples:wordcount", "in", "out", "--on", "ray")


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    with ray(python_lacking(folder / "python", "howdah"), **own_settings(folder)) as system:
        yield system


def test_a_connections_life(system, tmp_path):
    facts = tell_story(system, tmp_path, preempt=lambda worker: worker.parent().kill())
    assert "/cache/libraries-" in facts["log"]


def test_a_command_runs_and_says_nothing_of_rays(system, tmp_path):
    write_files(tmp_path, BOOKS)
    told = howdah(*COUNT, "--worker-option", "memory=1e9", cwd=tmp_path, **system.variables)
    assert output_lines(tmp_path / "out") == COUNTS
    assert not told.stdout and "Warning" not in told.stderr


def test_the_wait_for_what_no_node_has_says_so(system, tmp_path):
    with waiting_for(system, tmp_path, "num_cpus=64", '{"CPU": 64}. No node has that much'):
        assert not (tmp_path / "out").exists()


def test_a_wrong_address_or_option_is_named(system, tmp_path):
    wrong = system.variables | {"RAY_ADDRESS": "127.0.0.1:1"}
    assert "Cannot reach Ray's head at 127.0.0.1:1" in howdah(*COUNT, code=1, **wrong).stderr
    told = howdah(*COUNT, "--worker-option", "cpus=2", code=2, **system.variables)
    assert "Ray refuses a worker option: Invalid option keyword cpus" in told.stderr
