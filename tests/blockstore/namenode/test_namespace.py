import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from howdah_blockstore import client_protocol
from howdah_blockstore import datanode_protocol as datanode_protocol
from howdah_blockstore.errors import LeaseLost
from howdah_blockstore.filesystem import StoreFileSystem
from howdah_blockstore.namenode.namespace import trash
from howdah_common import errors
from howdah_common.http.rpc import Client
from howdah_common.messages import Nothing, pack
from tests.blockstore.helpers import put
from tests.waiting import wait_until


def names(entries):
    return [entry.name for entry in entries]


def test_a_status_has_what_a_listing_shows(store):
    put(store, "a/f", b"abc", replication=2, block_bytes=2, permission=0o600)
    entry = store.status("a/f")
    assert entry.path == f"/user/{store.user}/a/f" and not entry.is_folder
    assert (entry.size_bytes, entry.replication, entry.block_bytes) == (3, 2, 2)
    assert (entry.owner, entry.group, entry.permission) == (store.user, "supergroup", 0o600)
    assert abs(entry.modified_ms / 1000 - time.time()) < 600
    assert list(store.children("a")) == [entry]
    assert store.summary("a") == client_protocol.Summary(
        folders=1, files=1, size_bytes=3, replicated_bytes=6
    )


def test_a_name_may_hold_anything_but_a_slash_and_nul(store):
    odd = ["a b", "a%20b", "a+b", "9%", "q?x#y", "[1]", "a:b", "grün", "日本", "😀", "l\nm"]
    odd += ["na\udcefve", "'; --", "...", "\\", " ", "x" * 1024]
    assert store.put_files((ascii(name).encode(), f"d/{name}") for name in odd) == {}
    assert names(store.children("d")) == sorted(odd)
    for name in odd:
        store.rename(f"d/{name}", name)
        assert store.read(name) == ascii(name).encode()


@pytest.mark.parametrize("path", ["x" * 1025, "d/" * 300, ("x" * 1000 + "/") * 9])
def test_a_path_past_the_limits_is_refused(store, path):
    with pytest.raises(errors.LimitExceeded, match="too long"):
        store.make_folders(path)
    with pytest.raises(errors.LimitExceeded, match="too long"):
        store.create(path)
    assert store.find(".") is None


@pytest.mark.parametrize("path", ["a", "", "/a/../b", "/a//b", "/a/", "/.", "/a\0"])
def test_the_namenode_takes_only_normal_paths(shared, path):
    client = Client(shared.url, shared.access, "NameNode")
    with pytest.raises(errors.UsageError, match="not a path"):
        client.call(
            client_protocol.MAKE_FOLDERS, client_protocol.MakeFolders(paths=[path], user="u")
        )


def test_dots_stop_at_the_root(store):
    assert store.status("../../../../..").path == "/"


@pytest.mark.parametrize("body", [b"", b"\xc1", b"\x00" * 9, b"\xff" * 9, pack({"path": 1})])
def test_a_malformed_body_is_refused_on_every_route(shared, body):
    rpcs = [
        value for value in vars(client_protocol).values() if isinstance(value, client_protocol.Rpc)
    ]
    urls = [shared.url + r.path for r in rpcs if r.request not in (Nothing, client_protocol.Change)]
    urls.append(shared.url + datanode_protocol.HEARTBEAT.path)
    for path in (datanode_protocol.READ_PATH, datanode_protocol.WRITE_PATH, "/rpc/suspect"):
        urls.append(shared.urls["node1"] + path)
    with httpx.Client(headers=shared.access.headers) as client:
        assert {client.post(url, content=body).status_code for url in urls} <= {400, 413}


def test_a_long_listing_comes_in_pages(store):
    expected = [f"{number:04}" for number in range(2100)]
    store.make_folders(*(f"d/{name}" for name in expected))
    page = store.list_page("d", after="0009", limit=2)
    assert (names(page.entries), page.more) == (["0010", "0011"], True)
    assert names(store.children("d")) == expected


def test_a_walk_is_depth_first(store):
    store.make_folders("a/b/c", "a.x", "a/d")
    assert names(store.walk(".")) == ["a", "b", "c", "d", "a.x"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda s: s.status("none"), errors.PathNotFound),
        (lambda s: s.list_page("file"), errors.NotAFolder),
        (lambda s: s.open("full"), errors.IsAFolder),
        (lambda s: s.create("file"), errors.PathExists),
        (lambda s: s.create("file/x"), errors.NotAFolder),
        (lambda s: s.create("empty", overwrite=True), errors.IsAFolder),
        (lambda s: s.create("/", overwrite=True), errors.IsAFolder),
        (lambda s: s.create("new", replication=0), errors.UsageError),
        (lambda s: s.create("new", block_bytes=0), errors.UsageError),
        (lambda s: s.append("none"), errors.PathNotFound),
        (lambda s: s.truncate("file", 9), errors.UsageError),
        (lambda s: s.make_folders("new", "file"), errors.PathExists),
        (lambda s: s.rename("none", "new"), errors.PathNotFound),
        (lambda s: s.rename("file", "none/new"), errors.PathNotFound),
        (lambda s: s.rename("file", "full/file"), errors.PathExists),
        (lambda s: s.rename("full", "full/new"), errors.UsageError),
        (lambda s: s.rename("/", "new"), errors.UsageError),
        (lambda s: s.rename("empty", "full", overwrite=True), errors.FolderNotEmpty),
        (lambda s: s.rename("empty", "file", overwrite=True), errors.NotAFolder),
        (lambda s: s.rename("file", "empty", overwrite=True), errors.IsAFolder),
        (lambda s: s.delete("full"), errors.FolderNotEmpty),
        (lambda s: s.delete("/", recursive=True), errors.UsageError),
        (lambda s: s.trash("full"), errors.FolderNotEmpty),
        (lambda s: s.trash(".", recursive=True), errors.Conflict),
        (lambda s: s.concat("file", ["full/file", "file"]), errors.UsageError),
        (lambda s: s.set_attributes("file", owner=""), errors.UsageError),
    ],
)
def test_a_refused_call_changes_nothing(store, call, error):
    store.put_files([(b"1", "file"), (b"2", "full/file")])
    store.make_folders("empty")
    before = list(store.walk("."))
    with pytest.raises(error):
        call(store)
    assert list(store.walk(".")) == before and not store.open_files(".")


def test_an_overwriting_rename_frees_the_old_blocks(shared, store):
    [old] = put(store, "old", b"old")
    store.write("new", b"new")
    store.rename("new", "old", overwrite=True)
    assert (names(store.children(".")), store.read("old")) == (["old"], b"new")
    wait_until(lambda: not shared.replicas(old.id))


def test_attributes_are_set_on_one_entry_or_on_a_tree(store):
    store.write("d/f", b"x")
    store.set_attributes("d", owner="ann", modified_ms=5, replication=1)
    assert (store.status("d").modified_ms, store.status("d/f").replication) == (5, 3)
    store.set_attributes("d", group="staff", permission=0o700, replication=2, recursive=True)
    folder, file = store.status("d"), store.status("d/f")
    assert (folder.owner, folder.group, folder.replication) == ("ann", "staff", 0)
    assert (file.owner, file.permission, file.replication) == (store.user, 0o700, 2)


def test_concat_joins_files(store):
    store.put_files([(b"abc", "a"), (b"", "b"), (b"defg", "c")], block_bytes=2)
    store.concat("a", ["b", "c"])
    assert (names(store.children(".")), store.read("a")) == (["a"], b"abcdefg")


def test_changes_that_arrive_together_share_a_commit(shared, store):
    journal = shared.daemon("namenode").journal
    before = journal.commits
    with ThreadPoolExecutor(32) as threads:
        list(threads.map(store.make_folders, map(str, range(320))))
    assert len(list(store.children("."))) == 320 > journal.commits - before


def test_the_trash_keeps_every_version(store):
    places = []
    for path, data in [("a", b"1"), ("a", b"2"), ("a/b", b"3")]:
        store.write(path, data)
        places.append(store.trash(path))
    assert places[0] == f"{store.trash_folder}/Current/user/{store.user}/a"
    assert [store.read(place) for place in places] == [b"1", b"2", b"3"]
    assert store.trash(places[0]) is None
    store.expunge(immediate=True)
    assert not any(map(store.find, places))


def test_the_trash_expires_after_its_interval_and_not_before(start):
    cluster = start(1, {"fs.trash.interval": 0.005})
    store = cluster.admin
    store.write("a", b"1")
    trashed_at = time.monotonic()
    store.trash("a")
    wait_until(lambda: not store.summary("/").files)
    assert time.monotonic() - trashed_at > 0.3
    wait_until(lambda: not cluster.replicas())


def test_a_wall_clock_that_jumps_ahead_expires_nothing(start, monkeypatch):
    cluster = start(1, {"fs.trash.interval": 60})
    monkeypatch.setattr("howdah_blockstore.namenode.server.MAX_TRASH_CHECK_S", 0.01)
    cluster.restart("namenode")
    store, checks, expire = cluster.admin, [], trash.expire
    store.write("a", b"1")
    place = store.trash("a")
    with store.create("open") as file:
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + 10 * 3600)
        monkeypatch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
        monkeypatch.setattr(trash, "expire", lambda *a, **k: checks.append(1) or expire(*a, **k))
        wait_until(lambda: len(checks) > 20)
        file.write(b"x")
    assert (store.read(place), store.read("open")) == (b"1", b"x")


def test_a_trash_that_is_off_deletes_for_good(start):
    store = start(1, {"fs.trash.interval": 0}).admin
    store.write("a", b"1")
    assert store.trash("a") is None and not store.summary("/").files


def test_a_retry_gets_the_first_answer_even_after_a_restart(start):
    cluster = start(1)
    client = Client(cluster.url, cluster.access, "NameNode", patience_s=30)
    cluster.admin.put_files([(b"1", "/a"), (b"2", "/gone")])
    begin = client_protocol.Begin(paths=["/new"], mode="create", user="u")
    layout = {"replication": None, "block_bytes": 8, "permission": 0}
    written = [client_protocol.WrittenFile(path="/new", block_ids=[])]
    calls = [
        (client_protocol.RENAME, client_protocol.Rename(source="/a", target="/b")),
        (client_protocol.DELETE, client_protocol.Delete(path="/gone")),
        (client_protocol.BEGIN, begin),
        (
            client_protocol.ALLOCATE,
            client_protocol.Allocate(lease=begin.request_id, sizes=[1], replication=1),
        ),
        (
            client_protocol.COMMIT,
            client_protocol.Commit(lease=begin.request_id, files=written, stored=[], **layout),
        ),
    ]
    answers = [client.call(*call) for call in calls]
    cluster.admin.write("/gone", b"again")
    cluster.restart("namenode")
    assert [client.call(*call) for call in calls] == answers
    assert names(cluster.admin.children("/")) == ["b", "gone", "new"]
    assert not cluster.admin.report().open_leases


@pytest.fixture
def fs(store):
    return StoreFileSystem(store)


def stage(fs, home, attempt, *files):
    for name in files:
        with fs.create(f"{home}/.work/{attempt}/{name}") as file:
            file.write(attempt.encode())
    return f"{home}/.work/{attempt}"


def test_gather_and_publish_are_safe_to_repeat(fs, store):
    home = store.absolute(".")
    for attempt, overwrite in [("first", False), ("second", True)]:
        folders = [stage(fs, home, attempt, f"day=1/{attempt}", "_SUCCESS"), f"{home}/none"]
        for _ in range(2):
            fs.gather(folders, f"{home}/.work/staged")
        staged = fs.status(f"{home}/.work/staged")
        if overwrite:
            with pytest.raises(errors.PathExists, match="--overwrite"):
                fs.publish(staged, f"{home}/out", overwrite=False)
        for _ in range(2):
            fs.publish(staged, f"{home}/out", overwrite)
        assert names(fs.walk(f"{home}/out")) == ["_SUCCESS", attempt]
    assert names(fs.walk(staged.path)) == ["_SUCCESS", "first"]


def test_two_files_for_one_place_gather_nothing(fs, store):
    home = store.absolute(".")
    folders = [stage(fs, home, "one", "a", "same"), stage(fs, home, "two", "same")]
    with pytest.raises(errors.PathExists, match="Two tasks wrote same"):
        fs.gather(folders, f"{home}/staged")
    assert not fs.find(f"{home}/staged") and names(fs.walk(folders[0])) == ["a", "same"]


def test_publish_replaces_only_a_jobs_output(fs, store):
    home = store.absolute(".")
    store.write("mine/notes", b"x")
    with pytest.raises(errors.PathExists, match="not an earlier job's output"):
        fs.publish(fs.status(stage(fs, home, "one", "a")), f"{home}/mine", overwrite=True)


@pytest.mark.parametrize("target", ["out/old", "out/day=1/old"])
@pytest.mark.parametrize("source", ["mine/deep/notes", "mine"])
def test_publish_spares_older_files_that_were_moved_in(fs, store, source, target):
    home = store.absolute(".")
    store.write("mine/deep/notes", b"x")
    before = store.status("mine/deep/notes")
    fs.gather([stage(fs, home, "one", "day=1/a", "summary", "_SUCCESS")], f"{home}/first")
    store.rename("first", "out")
    staged = fs.status(stage(fs, home, "two", "b", "_SUCCESS"))
    store.rename(source, target)
    with pytest.raises(errors.PathExists, match=f"{target}(/deep/notes)? was added"):
        fs.check_output(f"{home}/out", overwrite=True)
    with pytest.raises(errors.PathExists, match=f"{target}(/deep/notes)? was added"):
        fs.publish(staged, f"{home}/out", overwrite=True)
    store.rename(target, source)
    assert store.status("mine/deep/notes").modified_ms == before.modified_ms
    fs.publish(staged, f"{home}/out", overwrite=True)
    assert names(fs.walk(f"{home}/out")) == ["_SUCCESS", "b"]


def test_a_late_writer_cannot_bring_a_deleted_folder_back(fs, store):
    file = fs.create(store.absolute("attempt/part"))
    file.write(b"x")
    fs.delete(store.absolute("attempt"))
    fs.delete(store.absolute("attempt"))
    with pytest.raises(LeaseLost):
        file.close()
    assert not store.find("attempt")
