"""Workers borrowed from a real standalone Spark, whose Python lacks howdah."""

import os

import pytest

from tests.client.launch.borrowed.story import BOOKS, nodes_python, tell_story, waiting_for
from tests.commandline import howdah, write_files
from tests.needs import need
from tests.outside.spark import spark
from tests.wheels import own_settings

COUNT = ("run", "examples:wordcount", "in", "out", "--on")


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    with spark(nodes_python(folder), **own_settings(folder)) as system:
        yield system


@pytest.mark.timeout(400)
def test_a_connections_life_in_the_users_session(system, tmp_path):
    def preempt(worker):
        assert list(system.folder.glob("events/**/events*"))  # They were searched for the secrets.
        next(process for process in worker.parents() if process.name() == "java").kill()

    facts = tell_story(system, tmp_path, preempt, on="session")
    assert "/cache/libraries-" in facts["log"]


def test_the_wait_for_an_executor_says_so(system, tmp_path):
    with waiting_for(system, tmp_path, "spark.executor.memory=64g", "Waiting for Spark to grant"):
        assert not (tmp_path / "out").exists()


def test_a_python_of_another_version_is_named(system, tmp_path):
    python = need(os.environ.get("OTHER_PYTHON"), "another version of Python, as OTHER_PYTHON")
    variables = system.variables | {"PYSPARK_PYTHON": python}
    write_files(tmp_path, BOOKS)
    told = howdah(*COUNT, system.on, "--workers", 1, cwd=tmp_path, code=1, **variables).stderr
    assert "No worker could run on Spark" in told and "Set PYSPARK_PYTHON to a Python 3." in told
    assert "different version" in told and "Traceback" not in told


def test_a_master_that_is_down_or_not_set_is_named(system):
    told = howdah(*COUNT, "spark", code=2, **system.variables).stderr
    assert "Spark is set up with no cluster" in told
    told = howdah(*COUNT, "spark://127.0.0.1:1", code=1, **system.variables).stderr
    assert "Cannot reach Spark's master at 127.0.0.1:1: Connection refused" in told
