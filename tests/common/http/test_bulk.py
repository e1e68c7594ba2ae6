"""Large bodies, both ways, between a real daemon and its client."""

import contextlib
import random

import httpx
import pytest
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from howdah_common.errors import Unavailable, Unreachable, UsageError
from howdah_common.http import serving
from howdah_common.http.access import Access
from howdah_common.http.bulk_body import SMALL_BYTES, BulkBody
from howdah_common.http.connections import Connections, Exchange
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of
from tests.deploy.certificates import make_certificates
from tests.waiting import wait_until

ACCESS = Access("secret")
SIZE = 9 << 20


def data(size=SIZE):
    return random.Random(1).randbytes(size)


class Echo(Daemon):
    """Reads pieces of the sizes that the path names, and sends them back."""

    role = "echo"
    silence_s = 60

    def __init__(self, config):
        super().__init__(config)
        self.began, self.cut, self.clients = False, False, set()
        self.app.add_route("/echo/{sizes}", self.echo, ["POST"])

    async def echo(self, request):
        self.clients.add(request.client)
        pieces = [bytearray(int(size)) for size in request.path_params["sizes"].split(",")]
        try:
            async with BulkBody(request, self.silence_s) as body:
                self.began = True
                for piece in pieces:
                    await body.read_into(memoryview(piece))
        except ClientDisconnect:
            self.cut = True
            raise
        return Response(b"".join(pieces))

    def post(self, sizes, data, size_bytes=None):
        path = "/echo/" + ",".join(map(str, sizes))
        post = Exchange(self.pool, "Echo", self.config.url, path, size_bytes or len(data), 60)
        post.send(data)
        return post


@pytest.fixture(scope="module", params=["http", "https"])
def certificates(request, tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("tls")) if request.param == "https" else None


@pytest.fixture
def echo(tmp_path, certificates):
    listener, access, own = listen(), ACCESS, None
    if certificates:
        access = Access(ACCESS.token, str(certificates / "ca.pem"))
        own = serving.Certificate(str(certificates / "node.pem"), str(certificates / "node.key"))
    daemon = Echo(DaemonConfig(tmp_path, url_of(listener, tls=bool(certificates)), access))
    thread = DaemonThread(daemon, listener, own)
    with contextlib.closing(Connections(access)) as daemon.pool:
        yield daemon
    thread.stop()


def test_bodies_arrive_whole_in_pieces_of_any_size(echo):
    for sizes in [[0], [1], [3, 0, 5 << 20, 1, 70_000], [10, 20], [SIZE]]:
        assert echo.post(sizes, data(sum(sizes))).reply() == data(sum(sizes))


def test_small_bodies_share_a_connection(echo):
    for size in (1, SMALL_BYTES, 2):
        assert echo.post([size], data(size)).reply() == data(size)
    assert len(echo.clients) == 1


def test_a_body_that_is_left_unread_never_passes_for_a_request(echo):
    assert echo.post([5], data()).reply() == data()[:5]
    with pytest.raises(UsageError, match="shorter"):
        echo.post([1 << 20, SIZE], data()).reply()
    assert echo.post([4], b"next").reply() == b"next"


def test_the_reply_to_a_large_body_says_that_it_ends_the_connection(echo):
    options = {"verify": echo.config.access.tls_context(echo.config.url) or True}
    with httpx.Client(headers=ACCESS.headers, trust_env=False, **options) as client:
        for _ in range(2):
            reply = client.post(f"{echo.config.url}/echo/3", content=data())
            assert (reply.content, reply.headers["connection"]) == (data()[:3], "close")


def test_a_sender_that_goes_away_ends_the_read(echo):
    post = echo.post([100], b"some", SIZE)
    wait_until(lambda: echo.began)
    post.close()
    wait_until(lambda: echo.cut)


@pytest.mark.parametrize("sent", [b"", b"some"])
@pytest.mark.parametrize("size_bytes", [100, SIZE])
def test_a_silent_sender_is_given_up(echo, sent, size_bytes):
    echo.silence_s = 0.05
    with pytest.raises(Unavailable, match="sent nothing"):
        echo.post([100], sent, size_bytes).reply()


def test_a_body_of_unknown_length_is_refused(echo):
    url = f"{echo.config.url}/echo/1"
    options = {"verify": echo.config.access.tls_context(url) or True, "trust_env": False}
    reply = httpx.post(url, content=iter([b"a"]), headers=ACCESS.headers, **options)
    assert "Content-Length" in reply.json()["error"]["message"]


def test_a_reply_is_read_in_pieces_and_not_past_its_end(echo):
    post, buffer = echo.post([5], b"hello"), memoryview(bytearray(3))
    post.read_into(buffer)
    assert buffer == b"hel"
    with pytest.raises(Unreachable, match="ended early"):
        post.read_into(buffer)
