"""A daemon's port may happen to be the one that an outgoing connection was given."""

import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from howdah.launch.lasting import start_cluster
from howdah_common.http.access import Access
from howdah_common.http.connections import Connections
from howdah_common.http.rpc import is_answering
from howdah_common.http.serving import listen, url_of
from tests.cluster.rig import Rig
from tests.commandline import HOWDAH, environment
from tests.needs import need


@pytest.fixture(autouse=True)
def _on_linux():
    need(sys.platform == "linux", "Linux")


@contextmanager
def outgoing(port=0):
    """Another program's connection from `port`, which does not linger once it is closed."""
    with listen() as server, socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        client.bind(("127.0.0.1", port))
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.connect(server.getsockname())
        yield client


def test_howdahs_own_connections_keep_no_daemon_off_a_port():
    with listen() as server, closing(Connections(Access(None)).take(url_of(server), 5)) as own:
        port = own.sock.getsockname()[1]
        with listen(port=port) as taken:
            assert taken.getsockname()[1] == port


def test_nor_do_the_connections_of_control_calls():
    with listen() as server, ThreadPoolExecutor() as pool:
        pool.submit(is_answering, url_of(server), Access(None), 60)
        accepted, (_, port) = server.accept()
        with accepted:
            assert accepted.recv(3) == b"GET"
            with listen(port=port) as taken:
                assert taken.getsockname()[1] == port


@pytest.mark.parametrize("role", ["jobtracker", "secondarynamenode"])
def test_a_clusters_daemon_waits_for_its_port(tmp_path, role):
    with Rig(tmp_path, nodes=1) as rig:
        urls = {entry.role: entry.url for entry in rig.file.daemons}
        rig.terminate(role)
        with outgoing(urlsplit(urls[role]).port) as connection:
            cluster = start_cluster(tmp_path, on_notice=lambda _: connection.close())
        assert {entry.role: entry.url for entry in cluster.daemons} == urls


def test_a_daemon_in_the_foreground_waits_for_its_port(tmp_path):
    with outgoing() as connection:
        port = str(connection.getsockname()[1])
        command = [HOWDAH, "namenode", "--dir", tmp_path, "--port", port, "--no-auth"]
        with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as daemon:
            try:
                assert f"Waiting for port {port}" in daemon.stderr.readline().decode()
                connection.close()
                assert any(f"serves at http://127.0.0.1:{port}" in str(x) for x in daemon.stderr)
            finally:
                daemon.kill()
