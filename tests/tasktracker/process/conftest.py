import pytest


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    """A test's functions then travel by value also from an xdist worker, which has no script."""
    monkeypatch.chdir(tmp_path)
