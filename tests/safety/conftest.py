import pytest

from tests.safety.daemons import Daemons


@pytest.fixture
def daemons(tmp_path):
    with Daemons(tmp_path) as daemons:
        yield daemons
