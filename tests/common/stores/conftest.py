import pytest

from howdah_common.fs.local import LocalFileSystem
from howdah_common.stores.resolver import Resolver
from tests.outside.proxy import proxy_to


@pytest.fixture
def fs():
    return Resolver(LocalFileSystem())


@pytest.fixture
def proxy(s3, monkeypatch):
    """howdah reaches the server through it."""
    with proxy_to(s3.server.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy
