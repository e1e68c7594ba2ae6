"""The protocol itself, as curl sees it."""

import json
import logging
import random
import socket
import urllib.error
import urllib.request
from urllib.parse import parse_qs, quote, urlsplit

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from howdah_blockstore.webhdfs.namespace import OPERATIONS
from tests.blockstore.minicluster import HASTY, MiniCluster
from tests.client.stores import HOME, TOKEN, fill, stored
from tests.waiting import wait_until


def caller(cluster):
    def call(method, path, op, *, status=200, token=TOKEN, headers=None, data=None, **params):
        response = requests.request(
            method,
            f"{cluster.url}/webhdfs/v1{quote(path)}",
            params={"op": op, "user.name": "tester", "delegation": token, **params},
            headers=headers,
            data=data,
            allow_redirects=status != 307,
        )
        assert status in (None, response.status_code), response.text
        return response

    return call


@pytest.fixture
def call(cluster):
    return caller(cluster)


def exception(response):
    assert response.headers["content-type"] == "application/json"
    remote = response.json()["RemoteException"]
    assert remote["javaClassName"].endswith("." + remote["exception"])
    return remote["exception"]


def location(call, method, path, op, **params):
    return call(method, path, op, status=307, **params).headers["Location"]


def test_the_two_step_write(call, cluster, store):
    url = location(call, "PUT", "/d/f", "CREATE", permission="600", replication=2, blocksize=1024)
    assert f"http://{urlsplit(url).netloc}" in [cluster.urls[f"node{n}"] for n in (1, 2, 3)]
    created = requests.put(url, data=iter([b"ab", b"cd"]))
    assert (created.status_code, created.content) == (201, b"")
    assert created.headers["Location"] == cluster.url.replace("http", "webhdfs") + "/d/f"
    url = location(call, "POST", "/d/f", "APPEND")
    assert [requests.post(url, data=data).status_code for data in (b"e", b"")] == [200, 200]
    assert call("GET", "/d/f", "OPEN").content == b"abcde"
    entry = store.status("/d/f")
    assert (entry.permission, entry.replication, entry.block_bytes) == (0o600, 2, 1024)
    assert entry.owner == "tester"

    url = location(call, "PUT", "/d/f", "CREATE", overwrite="False")
    assert exception(requests.put(url, data=bytes(8 << 20))) == "FileAlreadyExistsException"
    with pytest.raises(urllib.error.HTTPError, match="403"):  # This client says Connection: close.
        urllib.request.urlopen(urllib.request.Request(url, bytes(8 << 20), method="PUT"))
    missing = call("GET", "/nope", "GETFILESTATUS", status=404)
    assert exception(missing) == "FileNotFoundException"
    assert missing.json()["RemoteException"]["message"] == "File does not exist: /nope"


def test_a_client_that_knows_the_namenode_by_another_name_stays_with_it(call, store):
    tunnel = {"Host": "localhost:1234"}
    url = call("PUT", "/f", "CREATE", headers=tunnel, noredirect="true").json()["Location"]
    assert url.startswith("http://localhost:1234/webhdfs/v1/f?") and "noredirect" not in url
    call("PUT", "/f", "CREATE", status=201, data=b"direct", DATA="TRUE")
    assert store.read("/f") == b"direct"


def test_expect_continue_is_redirected_before_any_byte(cluster):
    address = urlsplit(cluster.url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(
            f"PUT /webhdfs/v1/f?op=CREATE HTTP/1.1\r\nHost: {address.netloc}\r\n"
            f"Authorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n"
            "Expect: 100-continue\r\n\r\n".encode()
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 307")


def test_a_path_may_come_as_unescaped_utf8(cluster, store):
    address = urlsplit(cluster.url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        for name in ("grün", "象"):
            connection.sendall(
                f"PUT /webhdfs/v1/{name}?op=CREATE&data=true&delegation={TOKEN} HTTP/1.1\r\n"
                f"Host: {address.netloc}\r\nContent-Length: 2\r\n\r\nü".encode()
            )
            assert connection.recv(4096).startswith(b"HTTP/1.1 201")
            assert store.read(f"/{name}") == "ü".encode()


def start_upload(url):
    parts = urlsplit(url)
    connection = socket.create_connection((parts.hostname, parts.port))
    head = f"PUT {parts.path}?{parts.query} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
    connection.sendall(f"{head}Content-Length: 9000000\r\n\r\n".encode() + bytes(3 << 20))
    return connection


def test_a_cut_upload_keeps_the_old_file(call, store):
    store.write("/f", b"old")
    with start_upload(location(call, "PUT", "/f", "CREATE", overwrite="true")):
        wait_until(store.open_files)
        busy = call("POST", "/f", "APPEND", status=403, data=b"x")
        assert exception(busy) == "AlreadyBeingCreatedException"
    wait_until(lambda: not store.open_files())
    assert store.read("/f") == b"old"


def test_a_stalled_upload_is_dropped(tmp_path):
    conf = {"howdah.webhdfs.upload.timeout": 0.2}
    with MiniCluster(tmp_path, nodes=1, token=TOKEN, conf=conf) as cluster:
        with start_upload(location(caller(cluster), "PUT", "/f", "CREATE")) as connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 403")
        assert not cluster.admin.open_files() and not cluster.admin.find("/f")


def test_ranges(call, store):
    data = random.Random(1).randbytes(5_000_000)
    with store.create("/f", block_bytes=2_000_000) as file:
        file.write(data)
    for offset, length in [(0, 0), (1_999_999, 2), (7, 1 << 40), (len(data), 5)]:
        response = call("GET", "/f", "open", OFFSET=offset, length=length)
        assert response.content == data[offset : offset + length]
        assert response.headers["content-type"] == "application/octet-stream"
        assert int(response.headers["content-length"]) == len(response.content)
    assert not call("GET", "/f", "OPEN", status=403, offset=len(data) + 1).history
    found = call("GET", "/f", "GETFILEBLOCKLOCATIONS", offset=2_000_000, length=2_000_001).json()
    blocks = found["BlockLocations"]["BlockLocation"]
    assert [(b["offset"], b["length"]) for b in blocks] == [(2e6, 2e6), (4e6, 1e6)]
    assert blocks[0]["hosts"] == ["127.0.0.1"] * 3


def test_a_read_that_fails_in_step_two_never_has_a_whole_body(tmp_path):
    with MiniCluster(tmp_path, nodes=1, token=TOKEN, conf=HASTY) as cluster:
        call, store = caller(cluster), cluster.admin
        with store.create("/f", block_bytes=3 << 20) as file:
            file.write(bytes(4 << 20))
        url = location(call, "GET", "/f", "OPEN")
        [last] = cluster.replicas(store.locate(["/f"])[0].blocks[-1].id)
        last.write_bytes(b"\1" * (1 << 20))
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            requests.get(url)
        store.delete("/f")
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            requests.get(url)


def test_no_client_is_sent_to_a_datanode_that_has_just_died(tmp_path):
    with MiniCluster(tmp_path, nodes=2, token=TOKEN) as cluster:
        call = caller(cluster)
        cluster.admin.write("/f", b"data")
        cluster.stop("node1")
        for _ in range(6):
            assert location(call, "GET", "/f", "OPEN").startswith(cluster.urls["node2"])
            assert location(call, "PUT", "/g", "CREATE").startswith(cluster.urls["node2"])


def test_statuses_and_listings(call, store):
    fill(store, {"/d/b": b"123", "/d/a/x": b"1"})
    call("PUT", "/d/b", "SETPERMISSION", permission="1640")
    call("PUT", "/d/b", "SETOWNER", owner="ada", group="staff")
    call("PUT", "/d/b", "SETTIMES", modificationtime=5, accesstime=6)
    call("PUT", "/d/b", "SETTIMES", modificationtime=-1, accesstime=7)
    assert call("PUT", "/d/b", "SETREPLICATION", replication=2).json() == {"boolean": True}
    assert call("PUT", "/d", "SETREPLICATION", replication=2).json() == {"boolean": False}
    status = call("GET", "/d/b", "GETFILESTATUS").json()["FileStatus"]
    assert status == {
        "pathSuffix": "",
        "type": "FILE",
        "length": 3,
        "owner": "ada",
        "group": "staff",
        "permission": "1640",
        "accessTime": 7,
        "modificationTime": 5,
        "blockSize": 64 << 20,
        "replication": 2,
        "fileId": store.status("/d/b").file_id,
    }
    assert call("GET", "/d/b", "LISTSTATUS").json() == {"FileStatuses": {"FileStatus": [status]}}
    folder, file = call("GET", "/d/", "LISTSTATUS").json()["FileStatuses"]["FileStatus"]
    assert (folder["pathSuffix"], folder["type"], folder["blockSize"]) == ("a", "DIRECTORY", 0)
    assert call("GET", "/d", "LISTSTATUS_BATCH", startAfter="a").json()["DirectoryListing"] == {
        "partialListing": {"FileStatuses": {"FileStatus": [file]}},
        "remainingEntries": 0,
    }
    assert call("GET", "/d", "GETCONTENTSUMMARY").json()["ContentSummary"] == {
        "directoryCount": 2,
        "fileCount": 2,
        "length": 4,
        "spaceConsumed": 9,
        "quota": -1,
        "spaceQuota": -1,
    }
    assert call("GET", "", "GETHOMEDIRECTORY").json() == {"Path": HOME}
    assert call("GET", "/", "GETTRASHROOT", doas="bo").json() == {"Path": "/user/bo/.Trash"}


@pytest.mark.parametrize(
    ("source", "target", "answer", "after"),
    [
        ("/a", "/new", True, {"new", "b", "d/b"}),
        ("/a", "/d", True, {"d/a", "b", "d/b"}),
        ("/a", "/a", True, None),
        ("/nope", "/new", False, None),
        ("/a", "/b", False, None),
        ("/b", "/d", False, None),
        ("/a", "/no/parent", False, None),
        ("/d", "/d/below", False, None),
        ("/", "/new", False, None),
    ],
)
def test_rename_answers_false_rather_than_failing(call, store, source, target, answer, after):
    fill(store, {"/a": b"a", "/b": b"b", "/d/b": b""})
    assert call("PUT", source, "RENAME", destination=target).json() == {"boolean": answer}
    assert set(stored(store, "/")) == (after or {"a", "b", "d/b"})


def test_replacing_joining_cutting_and_deleting(call, store):
    fill(store, {"/a": b"ab", "/b": b"old", "/c": b"cd", "/d/x": b""})
    assert call("PUT", "/a", "RENAME", destination="/b", renameoptions="OVERWRITE").content == b""
    call("POST", "/b", "CONCAT", sources="/c")
    assert call("POST", "/b", "TRUNCATE", newlength=3).json() == {"boolean": True}
    assert (
        exception(call("DELETE", "/d", "DELETE", status=403)) == "PathIsNotEmptyDirectoryException"
    )
    answers = [
        call("DELETE", path, "DELETE", recursive="True").json() for path in ("/d", "/d", "/")
    ]
    assert [answer["boolean"] for answer in answers] == [True, False, False]
    assert stored(store, "/") == {"b": b"abc"}


@pytest.mark.parametrize(
    ("method", "path", "op", "params", "status", "name"),
    [
        ("GET", "/f/below", "GETFILESTATUS", {}, 404, "FileNotFound"),
        ("GET", "/nope", "OPEN", {}, 404, "FileNotFound"),
        ("POST", "/nope", "APPEND", {}, 404, "FileNotFound"),
        ("PUT", "/no/f", "CREATE", {"createparent": "false"}, 404, "FileNotFound"),
        ("GET", "/user", "OPEN", {}, 404, "FileNotFound"),
        ("GET", "/user", "OPEN", {"data": "true"}, 404, "FileNotFound"),
        ("GET", "/user", "GET_BLOCK_LOCATIONS", {}, 404, "FileNotFound"),
        ("PUT", "/user", "CREATE", {"overwrite": "true"}, 403, "FileAlreadyExists"),
        ("PUT", "/f", "MKDIRS", {}, 403, "FileAlreadyExists"),
        ("PUT", "/f/d", "MKDIRS", {}, 403, "ParentNotDirectory"),
        ("PUT", "/f", "RENAME", {"destination": "relative"}, 400, "IllegalArgument"),
        ("PUT", "/f", "RENAME", {"destination": "/../x"}, 400, "IllegalArgument"),
        ("PUT", "/g", "CREATE", {"permission": "999"}, 400, "IllegalArgument"),
        ("GET", "/f", "OPEN", {"offset": "-1"}, 400, "IllegalArgument"),
        ("GET", "/f", "DELETE", {}, 400, "IllegalArgument"),
        ("GET", "/", "GETHOMEDIRECTORY", {"doas": "../x"}, 400, "IllegalArgument"),
    ],
)
def test_errors_have_javas_names(call, store, method, path, op, params, status, name):
    store.write("/f", b"f")
    assert exception(call(method, path, op, status=status, **params)) == f"{name}Exception"
    assert stored(store, "/") == {"f": b"f"}


def test_an_unknown_op_is_told_in_the_words_that_java_expects(call):
    message = call("GET", "/", "GETXATTRS", status=400).json()["RemoteException"]["message"]
    assert message.startswith('Invalid value for webhdfs parameter "op"') and "GETXATTRS" in message


def test_a_name_may_hold_a_line_end(call, store):
    call("PUT", "/a\nb\n", "CREATE", status=201)
    assert stored(store, "/") == {"a\nb\n": b""}


@pytest.mark.parametrize("path", ["v1/a/%2e%2e/b", "v1/%ff", "v2/a", "v1a"])
def test_bad_paths_are_refused(cluster, path):
    url = f"{cluster.url}/webhdfs/{path}?op=MKDIRS&delegation={TOKEN}"
    with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
        urllib.request.urlopen(urllib.request.Request(url, method="PUT"))
    assert json.load(refusal.value)["RemoteException"]["exception"] == "IllegalArgumentException"


PARAMETERS = ["offset", "length", "overwrite", "blocksize", "replication", "permission", "token"]
PARAMETERS += ["destination", "renameoptions", "recursive", "newlength", "owner", "group", "doas"]
PARAMETERS += ["modificationtime", "sources", "startAfter", "service"]
CALLS = [*OPERATIONS, ("GET", "OPEN"), ("PUT", "CREATE"), ("POST", "APPEND")]
CALLS += [("GET", "GETDELEGATIONTOKEN"), ("PUT", "RENEWDELEGATIONTOKEN")]
VALUES = (
    st.sampled_from(["1", "-1", "true", "/f", "/", "9" * 19, "\0", "/\0", "x" * 300]) | st.text()
)


@given(
    st.sampled_from(CALLS),
    st.sampled_from(["/", "/f", "/user", "/f/x", "/\0", "/" + "n" * 5000]),
    st.dictionaries(st.sampled_from(PARAMETERS), VALUES, min_size=3),
)
def test_no_request_is_a_server_error(call, store, method_and_op, path, params):
    method, op = method_and_op
    store.write("/f", b"data", overwrite=True)
    assert call(method, path, op, status=None, **params).status_code < 500


def test_safe_mode_is_told_at_once(call, store):
    store.set_safe_mode(True)
    try:
        assert exception(call("PUT", "/d", "MKDIRS", status=403)) == "SafeModeException"
    finally:
        store.set_safe_mode(False)


def test_the_token_is_needed_and_never_appears_in_a_redirect_or_a_log(call, store, caplog):
    caplog.set_level(logging.DEBUG)
    for token in (None, "wrong", "AAAA", "é"):
        refusal = call("GET", "/", "LISTSTATUS", status=401, token=token)
        assert exception(refusal) == "SecurityException"
    bearer = {"token": None, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    assert TOKEN not in location(call, "PUT", "/f", "CREATE")
    call("PUT", "/f", "CREATE", status=201, data=b"x", **bearer)
    assert call("GET", "/f", "OPEN", **bearer).content == b"x"
    assert TOKEN not in call("GET", "/nope", "OPEN", status=404).text
    logged_it = {record.name for record in caplog.records if TOKEN in record.getMessage()}
    assert logged_it == {"urllib3.connectionpool"}  # The test's own client.


def test_a_redirects_url_is_good_for_nothing_else(call, cluster, store):
    fill(store, {"/f": b"f", "/other": b"o"})
    url = location(call, "PUT", "/f", "CREATE")
    [ticket] = parse_qs(urlsplit(url).query)["delegation"]
    for method, changed in [
        ("PUT", url + "&overwrite=true"),
        ("PUT", url.replace("/f?", "/new?")),
        ("GET", url.replace("CREATE", "OPEN")),
        ("POST", f"{cluster.url}/rpc/report?delegation={ticket}"),
    ]:
        assert requests.request(method, changed).status_code == 401
    call("DELETE", "/f", "DELETE", status=401, token=ticket)


def test_delegation_tokens_name_a_user_and_can_be_cancelled_for_good(tmp_path):
    with MiniCluster(tmp_path, nodes=1, token=TOKEN) as cluster:
        call = caller(cluster)
        token = call("GET", "/", "GETDELEGATIONTOKEN", doas="ada").json()["Token"]["urlString"]
        assert call("GET", "/", "GETHOMEDIRECTORY", token=token).json() == {"Path": "/user/ada"}
        call("PUT", "/f", "CREATE", status=201, token=token)
        assert cluster.admin.status("/f").owner == "ada"
        call("GET", "/", "GETDELEGATIONTOKEN", status=403, token=token)
        manage = f"{cluster.url}/webhdfs/v1/?delegation={TOKEN}&token={token}&op="
        assert requests.put(manage + "RENEWDELEGATIONTOKEN").json()["long"] > 0
        assert requests.put(manage + "CANCELDELEGATIONTOKEN").status_code == 200
        cluster.restart("namenode", conf={"dfs.namenode.delegation.token.max-lifetime": "1"})
        call("GET", "/", "LISTSTATUS", status=401, token=token)
        brief = call("GET", "/", "GETDELEGATIONTOKEN").json()["Token"]["urlString"]
        wait_until(
            lambda: call("GET", "/", "LISTSTATUS", status=None, token=brief).status_code == 401
        )
