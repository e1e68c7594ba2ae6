from contextlib import closing

import pytest

from tests.engine.fingerprint.forks import Forks


@pytest.fixture(scope="package")
def forks():
    """Two, in which sets have different orders."""
    with closing(Forks(1)) as first, closing(Forks(2)) as second:
        yield first, second
