"""Every route of every daemon, as a caller without the token finds it."""

import re
import socket
from urllib.parse import urlsplit

import pytest

from howdah_common.http.serving import listen
from howdah_common.messages import pack
from tests.safety.daemons import ACCESS

METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
OPEN = {"/healthz", "/signin", "/signout"}
# Paths that a careless comparison would take for an open one.
LOOKALIKES = {"/healthz/../metrics", "/signin/../metrics", "//healthz", "/healthz/", "/nowhere"}


def test_every_route_is_closed_without_the_token(daemons):
    cookie = f"howdah-{urlsplit(daemons.urls['jobtracker']).port}=9999999999.00"
    wrong = {"Authorization": f"Bearer {ACCESS.token[:-1]}", "Cookie": cookie}
    walked = set()
    for role in daemons.urls:
        paths = set(daemons.routes(role))
        walked |= paths
        assert daemons.daemons[role].open_paths <= OPEN
        for path in (paths | LOOKALIKES) - OPEN:
            target = re.sub(r"\{\w+\}", "v1/a" if "webhdfs" in path else "1", path)
            for method in METHODS:
                for query, headers in [("", {}), ("?op=MKDIRS&delegation=wrong", wrong)]:
                    status, _ = daemons.ask(role, method, target + query, headers=headers)
                    assert status == 401, (role, method, path)
        assert daemons.ask(role, "GET", "/healthz", headers={}) == (200, b"ok\n")
    assert not daemons.store.find("/a")
    assert {"/download", "/webhdfs/{path}", "/relay/{address}/{path}", "/shuffle"} <= walked
    assert "/api/v1/jobs" in walked


def test_the_relay_cannot_be_steered_out_of_the_cluster(daemons):
    namenode, tracker = (urlsplit(daemons.urls[r]).netloc for r in ("namenode", "tasktracker"))
    with listen() as outsider:
        outside = f"127.0.0.1:{outsider.getsockname()[1]}"
        for route in [
            f"{outside}/rpc/report",
            f"{tracker}/rpc/read_log",
            f"{namenode}@{outside}/rpc/report",
            f"{namenode}//{outside}/a",
            f"{namenode}/http://{outside}/a",
            f"{namenode}/@{outside}/a",
            f"{namenode}/../../{outside}/a",
            f"{namenode}/a%20HTTP/1.1%0d%0aHost:%20{outside}",
        ]:
            status, _ = daemons.ask("jobtracker", "POST", f"/relay/{route}", pack({}))
            assert status in (404, 503), route
        outsider.setblocking(False)
        with pytest.raises(BlockingIOError):
            outsider.accept()
    assert daemons.ask("jobtracker", "POST", f"/relay/{namenode}/rpc/report", pack({}))[0] == 200


@pytest.mark.parametrize(
    "start",
    [
        b"GET /healthz?",
        b"GET /healthz HTTP/1.1\r\nX: ",
        b"POST /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: ",
    ],
)
def test_a_stranger_cannot_fill_a_daemons_memory_with_headers(daemons, start):
    address = urlsplit(daemons.urls["namenode"])
    with socket.create_connection((address.hostname, address.port), timeout=20) as connection:
        connection.sendall(start)
        with pytest.raises(ConnectionError):
            for _ in range(32):
                connection.sendall(b"a" * (1 << 20))
    assert daemons.ask("namenode", "GET", "/healthz")[0] == 200


def test_a_url_past_the_limit_is_refused(daemons):
    assert daemons.ask("namenode", "GET", "/healthz?" + "a" * 65_000)[0] == 200
    assert daemons.ask("namenode", "GET", "/healthz?" + "a" * 66_000)[0] == 400
