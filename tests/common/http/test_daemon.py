import asyncio
import logging
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import uvloop

from howdah_common.errors import (
    Conflict,
    HowdahError,
    LimitExceeded,
    PathNotFound,
    Unauthorized,
    Unavailable,
    Unreachable,
    UsageError,
)
from howdah_common.http.access import Access
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.rpc import Client
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_common.messages import Message, Rpc
from howdah_common.metrics import Metric
from tests.waiting import wait_until


class Word(Message):
    text: str


ECHO = Rpc("echo", Word, Word, max_request_bytes=1000)
ACCESS = Access("secret")


class Echo(Daemon):
    role = "echo"

    def __init__(self, config):
        super().__init__(config)
        self.refusals = 2
        self.serve_rpc(ECHO, self.echo)

    async def echo(self, word):
        if word.text == "missing":
            raise PathNotFound("/missing: No such file")
        if word.text == "busy" and self.refusals:
            self.refusals -= 1
            raise Unavailable("Busy.")
        return word

    def metrics(self):
        return [Metric("calls_total", "Calls.", 3, {"node": 'a"b'})]


@pytest.fixture
def start(tmp_path):
    threads = []

    def start(access=ACCESS, kind=Echo):
        listener = listen()
        daemon = kind(DaemonConfig(tmp_path, url_of(listener), access))
        threads.append(DaemonThread(daemon, listener))
        return daemon.config.url

    yield start
    for thread in threads:
        thread.stop()


def call_blocking(url, word, **options):
    with closing(Client(url, ACCESS, "echo")) as client:
        return client.call(ECHO, word, **options)


def call_async(url, word, **options):
    async def main():
        client = AsyncClient(url, ACCESS, "echo")
        try:
            return await client.call(ECHO, word, **options)
        finally:
            await client.close()

    return uvloop.run(main())


either_client = pytest.mark.parametrize("call", [call_blocking, call_async])


def test_a_message_returns_as_it_was_sent(start):
    url, word = start(), Word(text="na\udcefve")
    assert Client(url, ACCESS, "echo").call(ECHO, word) == word
    assert call_async(url, word) == word


def test_an_error_returns_as_its_own_class(start):
    client = Client(start(), ACCESS, "echo")
    with pytest.raises(FileNotFoundError, match="/missing"):
        client.call(ECHO, Word(text="missing"))
    with pytest.raises(LimitExceeded, match="1000 B"):
        client.call(ECHO, Word(text="x" * 2000))


def test_a_patient_client_retries_and_says_what_it_waits_for(start):
    waits = []
    client = Client(start(), ACCESS, "echo", patience_s=30, on_wait=waits.append)
    assert client.call(ECHO, Word(text="busy")).text == "busy"
    assert [str(wait) for wait in waits] == ["Busy.", "Busy."]


@either_client
def test_a_closed_port_is_unreachable(call):
    with listen() as listener:
        url = url_of(listener)
    with pytest.raises(Unreachable, match=f"the echo at {url}"):
        call(url, Word(text="a"))


def test_only_healthz_is_open(start):
    url = start()
    assert httpx.get(f"{url}/healthz").status_code == 200
    assert httpx.get(f"{url}/metrics?delegation=secret").status_code == 401
    with pytest.raises(Unauthorized):
        Client(url, Access("wrong"), "echo").call(ECHO, Word(text="a"))


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "a.example"}],
)
def test_other_sites_cannot_use_a_cluster_without_a_token(start, headers):
    url, body = start(Access(None)) + ECHO.path, Word(text="a").pack()
    assert httpx.post(url, content=body).status_code == 200
    assert httpx.post(url, content=body, headers=headers).status_code == 403


@pytest.mark.parametrize(
    "body", [b"", b"\xc1", b"\x91" * 900, b"\x81\xa4text\x01", b"\x81\x90\x01"]
)
def test_a_malformed_body_is_a_client_error(start, body):
    response = httpx.post(start() + ECHO.path, content=body, headers=ACCESS.headers)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "UsageError")


def test_metrics_are_prometheus_text(start):
    text = httpx.get(start() + "/metrics", headers=ACCESS.headers).text
    assert 'howdah_echo_calls_total{node="a\\"b"} 3.0' in text


def test_a_second_daemon_on_a_folder_names_the_holder(start):
    start()
    with pytest.raises(Conflict, match="in use by the echo with pid"):
        start()


def test_dead_background_work_ends_the_daemon(tmp_path):
    class Broken(Echo):
        async def run(self):
            raise ZeroDivisionError

    listener = listen()
    thread = DaemonThread(Broken(DaemonConfig(tmp_path, url_of(listener), ACCESS)), listener)
    assert isinstance(thread.ended.exception(timeout=30), ZeroDivisionError)


def test_a_token_in_an_address_is_refused_and_not_repeated(start):
    with pytest.raises(UsageError, match="HOWDAH_TOKEN") as refusal:
        Client(start().replace("://", "://ada:hunter2@"), ACCESS, "echo")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("token", ["hunter2\n", "hunter2\rmore", "hunter2 more", "hunter2é"])
def test_a_token_that_no_header_can_hold_is_refused_and_not_repeated(start, token):
    with pytest.raises(UsageError, match="one word") as refusal:
        Client(start(), Access(token), "echo").call(ECHO, Word(text="a"))
    assert "hunter2" not in str(refusal.value)


@either_client
def test_a_proxy_in_the_environment_is_never_called(start, call, monkeypatch):
    with listen() as proxy:
        for name in ("http_proxy", "all_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, url_of(proxy))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert call(start(), Word(text="a")).text == "a"
        assert not select.select([proxy], [], [], 0)[0]


def test_a_connection_that_a_restart_closed_costs_no_try(tmp_path):
    port, client = 0, None
    for _ in range(2):
        listener = listen(port=port)
        port, url = listener.getsockname()[1], url_of(listener)
        thread = DaemonThread(Echo(DaemonConfig(tmp_path, url, ACCESS)), listener)
        client = client or Client(url, ACCESS, "echo")
        try:
            assert client.call(ECHO, Word(text="a")).text == "a"
        finally:
            thread.stop()


@either_client
def test_a_silent_daemon_is_given_up_and_the_request_is_sent_once(call):
    with listen() as silent:
        with pytest.raises(Unreachable, match="timed out"):
            call(url_of(silent), Word(text="a"), timeout_s=0.2)
        silent.accept()[0].close()
        assert not select.select([silent], [], [], 0)[0]


@pytest.mark.parametrize("url", ["", "localhost:50030", "http://", "ftp://127.0.0.1:1"])
def test_an_address_with_no_scheme_or_host_is_never_called(url, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("It connected."))
    with pytest.raises(Unreachable, match="http:// or https://"):
        call_blocking(url, Word(text="a"))


def test_a_port_that_is_no_number_is_refused():
    with pytest.raises(UsageError, match="is not a URL"):
        Client("http://127.0.0.1:port", ACCESS, "echo")


def test_another_kind_of_server_is_named_and_not_waited_for():
    with (
        HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(other.handle_request)
        client = Client(url_of(other.socket), ACCESS, "echo", patience_s=3600)
        with pytest.raises(HowdahError, match="status 501, and not as a howdah echo does"):
            client.send("GET", "/healthz")


@either_client
def test_a_reply_that_ends_early_is_an_error(call):
    with listen() as listener, ThreadPoolExecutor() as pool:
        reply = pool.submit(call, url_of(listener), Word(text="a"))
        with listener.accept()[0] as server_end:
            server_end.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
            server_end.shutdown(socket.SHUT_WR)
            with pytest.raises(Unreachable, match="without sending complete"):
                reply.result()


def test_threads_that_share_a_client_each_get_their_own_replies(start):
    words = [Word(text=str(number)) for number in range(400)]
    with closing(Client(start(), ACCESS, "echo")) as client, ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda word: client.call(ECHO, word), words)) == words


def test_a_call_arrives_although_its_caller_is_cancelled(start):
    async def main(url):
        client = AsyncClient(url, ACCESS, "echo")
        caller = asyncio.create_task(client.call(ECHO, Word(text="a")))
        await asyncio.sleep(0)
        caller.cancel()
        await asyncio.to_thread(wait_until, lambda: heard)
        await client.close()

    class Listening(Echo):
        async def echo(self, word):
            heard.append(word.text)
            return word

    heard = []
    uvloop.run(main(start(kind=Listening)))
    assert heard == ["a"]


def test_a_program_that_logs_hears_nothing_of_calls_but_all_of_its_own_server(start, caplog):
    caplog.set_level(logging.INFO)
    call_blocking(start(), Word(text="a"))
    logging.getLogger("uvicorn.access").info("The program's own.")
    assert caplog.messages == ["The program's own."]


def test_a_stop_frees_the_port_and_drops_open_requests(tmp_path):
    listener = listen()
    address = listener.getsockname()
    thread = DaemonThread(Echo(DaemonConfig(tmp_path, url_of(listener), ACCESS)), listener)
    with socket.create_connection(address, timeout=30) as caller:
        caller.sendall(
            b"POST /rpc/echo HTTP/1.1\r\nAuthorization: Bearer secret\r\n"
            b"Content-Length: 9\r\nExpect: 100-continue\r\n\r\n"
        )
        assert b"100 Continue" in caller.recv(100)
        thread.stop()
        assert caller.recv(100) == b""
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
