import pytest

from tests.jobtracker.served import Served


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(conf=None):
        started.append(Served(tmp_path, conf))
        return started[-1]

    yield serve
    for served in started:
        if not served.thread.ended.done():
            served.stop()


@pytest.fixture
def served(serve):
    return serve()
