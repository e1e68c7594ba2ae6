"""The JobTracker's core through crashes, pauses, restarts, and lost, late and doubled messages.

To replay one seed, or to try a range of others:

    HOWDAH_SEEDS=1234 pytest tests/simulation/test_jobtracker.py
    HOWDAH_SEEDS=1000-20000 pytest tests/simulation/test_jobtracker.py --timeout 0
"""

import os

import pytest

from tests.simulation.jobtracker_world import LIMITS, World

SEEDS_PER_TEST = 100


def batches():
    first, _, last = os.environ.get("HOWDAH_SEEDS", "0-399").partition("-")
    seeds = range(int(first), int(last or first) + 1)
    return [seeds[start : start + SEEDS_PER_TEST] for start in range(0, len(seeds), SEEDS_PER_TEST)]


@pytest.mark.parametrize("seeds", batches(), ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
def test_every_job_ends_rightly_whatever_fails(seeds):
    jobs = []
    for seed in seeds:
        try:
            jobs += World(seed).run()
        except Exception as error:
            error.add_note(f"Replay this with HOWDAH_SEEDS={seed}.")
            raise
    gave_up = [job for job in jobs if any(limit in (job.error or "") for limit in LIMITS)]
    assert len(gave_up) <= 1 + len(jobs) // 50


def test_a_seed_replays_exactly():
    first, second = World(7), World(7)
    assert first.run() == second.run()
    assert first.trace == second.trace and len(first.trace) > 50
