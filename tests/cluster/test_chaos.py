"""HOWDAH_CHAOS_ROUNDS=100 runs more rounds. A round's number is its seed."""

import os

import pytest

from tests.cluster.chaos import Chaos


@pytest.mark.parametrize("seed", range(int(os.environ.get("HOWDAH_CHAOS_ROUNDS", 2))))
def test_a_job_under_kills_pauses_and_deletions_equals_a_calm_run(quick, seed):
    assert Chaos(quick).round(seed)
