import functools

import pytest

import howdah
from tests import commandline


@pytest.fixture(scope="session")
def embedded():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HOWDAH_CLUSTER", raising=False)
        cluster = howdah.connect()
    with cluster:
        yield cluster


@pytest.fixture
def run(tmp_path, tmp_path_factory):
    """`howdah run ...` in the test's folder."""
    scratch = tmp_path_factory.mktemp("tmp")
    return functools.partial(commandline.howdah, "run", cwd=tmp_path, TMPDIR=scratch)


@pytest.fixture
def write(tmp_path):
    return functools.partial(commandline.write_files, tmp_path)
