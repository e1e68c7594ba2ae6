import pytest

from tests.gates import Gate


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")
