"""`howdah fs` on a real S3 server."""

import os
import sys
from pathlib import Path

import pytest

from howdah.fsshell.transfer import Transfer
from howdah_common.stores import s3 as s3_module
from tests.blockstore.minicluster import MiniCluster
from tests.client.fsshell.tour import tour
from tests.client.stores import HOME, TOKEN
from tests.outside.proxy import proxy_to
from tests.outside.s3 import READER_KEY, READER_SECRET

FILES = {"d/a": b"one\n", "d/b": b"two\n", "d/sub/c": b"three\n"}


@pytest.fixture
def fs(run, s3, monkeypatch, tmp_path):
    """No cluster is set."""
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    monkeypatch.chdir(tmp_path)
    for name, data in FILES.items():
        s3.put(name, data)
    return lambda *args, **options: run("fs", *args, **options)


def held(s3):
    return {name: s3.get(name) for name in s3.names() if not name.endswith("/")}


def test_the_commands(fs, s3):
    tour(f"{s3.url}/tour")


def test_listings_are_paged_and_keep_the_typed_scheme(fs, s3, monkeypatch):
    for number in range(7):
        s3.put(f"many/{number}", "x")
    s3.put("many/old_$folder$", "")
    monkeypatch.setattr(s3_module, "PAGE_KEYS", 3)
    url = s3.url.replace("s3:", "s3a:") + "/many"
    with proxy_to(s3.server.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        assert fs("-ls", "-C", url).lines == [f"{url}/{name}" for name in (*range(7), "old")]
        assert len(proxy.requests) <= 5
        assert fs("-ls", "-C", f"{url}/[12]").lines == [f"{url}/1", f"{url}/2"]
        proxy.requests.clear()
        fs("-rm", f"{url}/[0-6]")
        assert sum(request.method in ("POST", "DELETE") for request in proxy.requests) == 3
    assert s3.names("many") == ["many/old_$folder$"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("-rm -r s3://lake", "The root cannot be removed"),
        ("-rm -r -skipTrash s3://lake/x/..//", "The root cannot be removed"),
        ("-mv s3://lake file://./all", "The root cannot be removed"),
        ("-rm @/d", "Is a directory"),
        ("-rmdir @/d", "Directory is not empty"),
        ("-mv @/d/a @/d/b", "File exists"),
        ("-mv @/d/a @/d/a", "File exists"),
        ("-mv @/d @/d/sub", "subdirectory of itself"),
        ("-cp @/d/a @/d/b", "File exists"),
        ("-cp @/d/a @/d/b/c", "Is not a directory"),
        ("-cp @/d/a s3://no-such-bucket/a", "no-such-bucket"),
        ("-appendToFile - @/d/a", "cannot be appended to"),
        ("-truncate 1 @/d/a", "cannot be shortened"),
        ("-tail -f @/d/a", "never grows"),
        ("-chmod 666 @/d/a", "no owner, mode or time"),
        ("-chown ada @/d/a", "no owner, mode or time"),
        ("-touch @/d/a", "no owner, mode or time"),
        ("-setrep 2 @/d/a", "Objects have no replicas"),
        ("-df @/d", "no size or free space"),
        ("-ls nosuch://a/b", "knows nosuch://"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(fs, s3, call, error):
    assert error in fs(*call.replace("@", s3.url).split(), code=1).err
    assert held(s3) == FILES


def test_a_password_in_a_url_is_not_repeated(fs):
    assert "hunter2" not in fs("-ls", "s3://ada:hunter2@lake/d", code=255).err


def test_rm_tells_a_person_that_there_is_no_trash(fs, s3, monkeypatch):
    s3.put("d2", "a namesake's start")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "no trash" in fs("-rm", "-r", f"{s3.url}/d").err
    assert list(held(s3)) == ["d2"]


def test_mv_keeps_what_failed_changed_or_arrived(fs, s3, monkeypatch):
    s3.put("d/sub/denied", "no")
    copy = Transfer.run

    def copy_then_change(transfer):
        copied = copy(transfer)
        s3.put("d/b", "newer")
        s3.put("d/late", "late")
        return copied

    monkeypatch.setattr(Transfer, "run", copy_then_change)
    with proxy_to(s3.server.endpoint) as proxy:
        proxy.fault = lambda r: (403, "AccessDenied") if r.path.endswith("e/sub/denied") else None
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        assert "Changed while" in fs("-mv", f"{s3.url}/d", f"{s3.url}/e", code=1).err
    assert held(s3) == {
        "d/b": b"newer",
        "d/late": b"late",
        "d/sub/denied": b"no",
        **{f"e{name[1:]}": data for name, data in FILES.items()},
    }


def test_a_denied_upload_keeps_its_source(fs, s3, monkeypatch):
    Path("mine").write_text("only copy")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", READER_SECRET)
    assert READER_SECRET not in fs("-mv", "file://./mine", f"{s3.url}/mine", code=1).err
    assert os.listdir() == ["mine"]


def test_files_move_between_s3_and_the_block_store(fs, s3, use_cluster, tmp_path):
    with MiniCluster(tmp_path / "cluster", nodes=1, token=TOKEN) as cluster:
        use_cluster(cluster)
        fs("-mv", f"{s3.url}/d", ".")
        assert (held(s3), cluster.admin.summary(f"{HOME}/d").files) == ({}, 3)
        fs("-mv", "d", s3.url + "/")
        assert (held(s3), cluster.admin.find(f"{HOME}/d")) == (FILES, None)
