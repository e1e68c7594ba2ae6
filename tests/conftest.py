import secrets

import pytest
from hypothesis import HealthCheck, settings

from howdah_engine.packaging import client_variables
from tests.outside.s3 import _s3_network, module_s3, s3  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _cache_of_the_tests(tmp_path_factory):
    """No test may use, fill or clear the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOWDAH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HOWDAH_CACHE_KEY", secrets.token_hex(16))
        patch.delenv("HOWDAH_CACHE_DAYS", raising=False)
        patch.delenv("HOWDAH_CACHE_SIZE", raising=False)
        yield


@pytest.fixture(scope="module", autouse=True)
def _a_new_client():
    """A variable that one file's tests set and removed would be removed from later files' tasks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client_variables, "_ever_changed", set())
        yield


def pytest_collection_modifyitems(items):
    """Each xdist process starts its own servers, so keep the tests that share one together."""
    with_s3 = {item.path for item in items if _uses_s3(item)}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("s3" if item.path in with_s3 else str(item.path)))


def _uses_s3(item):
    return "_s3_network" in item.fixturenames or item.name.endswith("[s3]")
