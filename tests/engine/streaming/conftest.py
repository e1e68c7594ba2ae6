import functools
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from howdah.commands import streaming
from howdah.launch.embedded import EmbeddedCluster
from howdah.launch.lasting import start_cluster, stop_cluster
from tests import commandline


class Borrowed:
    """An embedded cluster that many commands use in turn, which spares each its start."""

    def __init__(self, cluster):
        self._address = cluster.start()
        self.delete_on_exit = cluster.delete_on_exit

    def start(self):
        return self._address

    def stop(self):
        pass


@dataclass
class Ran:
    log: str
    output: Path

    @property
    def parts(self):
        return [part.read_bytes() for part in sorted(self.output.glob("part-*"))]

    @property
    def data(self):
        return b"".join(self.parts)


@pytest.fixture(scope="session")
def borrowed():
    cluster = EmbeddedCluster()
    try:
        yield Borrowed(cluster)
    finally:
        cluster.stop()


@pytest.fixture
def write(tmp_path):
    return functools.partial(commandline.write_files, tmp_path)


@pytest.fixture
def stream(borrowed, tmp_path, monkeypatch, capsys):
    """`howdah streaming` in this process and the test's folder, from `in` to a new output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    monkeypatch.setattr(streaming, "choose_backend", lambda conf, loan: borrowed)
    outputs = (tmp_path / f"out{number}" for number in range(1000))

    def run(*args, conf=None, generic=(), maps=1, input="in", code=0):
        output = next(outputs)
        conf = {**({"mapred.map.tasks": maps} if maps else {}), **(conf or {})}
        words = [word for name, value in conf.items() for word in ("-D", f"{name}={value}")]
        words += [*generic, "-input", input, "-output", output, *args]
        exit_code = streaming.main(list(map(str, words)))
        log = capsys.readouterr().err
        assert exit_code == code, log
        assert log.endswith("Streaming Command Failed!\n") == bool(code)
        assert output.exists() == (not code)
        return Ran(log, output)

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture(scope="session")
def cluster_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    start_cluster(folder, nodes=1, free_ports=True)
    yield folder
    stop_cluster(folder)


@pytest.fixture(scope="session")
def hadoop_home(tmp_path_factory, cluster_folder):
    """A shim that knows its cluster, so that HADOOP_HOME is all that a client needs."""
    home = tmp_path_factory.mktemp("hadoop")
    commandline.howdah("shim", home, HOWDAH_CLUSTER=cluster_folder)
    return home
