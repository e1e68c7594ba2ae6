import itertools

import pytest

from tests.cluster.rig import QUICK, SLOTS, Rig
from tests.gates import Gate


def _lend(rig, gates):
    """Lend a shared cluster to one test, and hold that test to leaving nothing behind."""
    yield rig
    for gate in gates:
        gate.open()
    rig.heal()
    for job in rig.jobs.jobs():
        if not job.state.has_ended:
            rig.jobs.kill(job.id)
    rig.await_tidy()


@pytest.fixture(scope="session")
def _steady(tmp_path_factory):
    # Tests fail attempts on purpose, and that must not set a tracker aside for the next test.
    conf = SLOTS | {"howdah.jobtracker.tracker.failures.max": 1000}
    conf["howdah.jobtracker.staging.retain.ms"] = 8000
    with Rig(tmp_path_factory.mktemp("steady"), conf=conf) as rig:
        yield rig


@pytest.fixture(scope="session")
def _quick(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("quick"), conf=SLOTS | QUICK) as rig:
        yield rig


@pytest.fixture
def _gates():
    return []


@pytest.fixture
def rig(_steady, _gates):
    """Three nodes with a map slot and a reduce slot each, and the default timeouts."""
    yield from _lend(_steady, _gates)


@pytest.fixture
def quick(_quick, _gates):
    """The same, with short timeouts."""
    yield from _lend(_quick, _gates)


@pytest.fixture
def new_gate(tmp_path, _gates):
    numbers = itertools.count()

    def new_gate():
        _gates.append(Gate(tmp_path / f"gate-{next(numbers)}"))
        return _gates[-1]

    return new_gate


@pytest.fixture
def gate(new_gate):
    return new_gate()
