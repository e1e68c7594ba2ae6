"""The commit publishes exactly what the manifests list, on local disk and in the block store."""

import copy
import itertools

import pytest

from howdah_blockstore.mount import mount
from howdah_blockstore.namenode.namespace import lookups
from howdah_common.errors import PathNotFound
from howdah_common.fs.local import LocalFileSystem
from howdah_engine.protocol.messages import JobRequest, Manifest, Outcome
from howdah_jobtracker.commit import committer
from howdah_jobtracker.core.events import Prepare, Publish
from howdah_jobtracker.resources import work_folder
from tests.blockstore.minicluster import MiniCluster

JOB = "job_1_0001"
FILES = {
    "a": {"part-00000": b"aa", "day=1/part-00000": b"a", "_skipped/part-00000.jsonl": b"{}"},
    "b": {"part-00001": b"", "day=1/part-00001": b"bbb", "caf\udce9.txt": b"b"},
    "c": {},
}
WHOLE = {"_SUCCESS": b"", **FILES["a"], **FILES["b"]}


class Work:
    """A job whose tasks have all finished."""

    def __init__(self, fs, folder):
        self.fs, self.output = fs, f"{folder}/out"
        self.folder = work_folder(self.output, JOB)
        paths = {"package": f"{folder}/package", "output": self.output}
        self.request = JobRequest(request_id="1", inputs=[], user="ada", **paths)
        self.winners = {}
        self.run(FILES)

    def run(self, winners):
        self.version = committer.carry_out(self.fs, Prepare(JOB, self.request)).staged_version
        for winner in winners:
            for path, data in FILES[winner].items():
                self.write(f"{winner}/{path}", data)
            manifest = Manifest(files={path: len(data) for path, data in FILES[winner].items()})
            self.winners[winner] = Outcome(manifest=manifest).pack()

    def drop_manifests(self):
        """As version 0.1 stored its winners."""
        for winner, written in {"a": 3, "b": 4, "c": 0}.items():
            fields = {"counters": {"BYTES_WRITTEN": written}, "skipped": int(winner == "a")}
            self.winners[winner] = Outcome(**fields).pack()

    def write(self, path, data):
        self.delete(path)
        with self.fs.create(f"{self.folder}/{path}") as file:
            file.write(data)

    def delete(self, path):
        self.fs.delete(f"{self.folder}/{path}".rstrip("/"))

    def gather(self, *winners):
        self.fs.gather([f"{self.folder}/{winner}" for winner in winners], f"{self.folder}/output")

    def commit(self, after_gather=lambda: None):
        fs = copy.copy(self.fs.of(self.output))
        fs.gather = lambda *args: (self.fs.gather(*args), after_gather())
        return committer.carry_out(fs, Publish(JOB, self.request, self.version, self.winners))

    def published(self):
        files = {}
        for file in self.fs.list_files(self.output):
            with self.fs.open(f"{self.output}/{file.place}") as reader:
                files[file.place] = reader.read()
        return files

    def recover(self, done):
        assert done.error and not self.fs.find(self.output)
        self.run(done.reruns)
        assert self.commit().error is None
        return self.published()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with MiniCluster(tmp_path_factory.mktemp("store"), nodes=1) as cluster:
        yield mount(cluster.url, cluster.access, "ada", {"dfs.replication": "1"})


@pytest.fixture(params=["local", "store"])
def work(request, tmp_path):
    fs = LocalFileSystem() if request.param == "local" else request.getfixturevalue("store")
    return Work(fs, tmp_path)


@pytest.mark.parametrize("lost", ["b", "b/part-00001", "b/day=1"])
def test_only_the_task_that_lost_a_file_runs_again(work, lost):
    work.delete(lost)
    done = work.commit()
    assert done.reruns == ["b"] and "of b was deleted or moved" in done.error
    assert work.recover(done) == WHOLE


@pytest.mark.parametrize("data", [b"a", b"aaa"])
def test_a_file_of_another_size_is_lost(work, data):
    work.write("a/part-00000", data)
    done = work.commit()
    assert done.reruns == ["a"] and f"went from 2 bytes to {len(data)}" in done.error
    assert work.recover(done) == WHOLE


@pytest.mark.parametrize("lost", ["output/day=1/part-00000", "output", ""])
def test_a_loss_after_gathering_is_noticed(work, lost):
    assert work.recover(work.commit(after_gather=lambda: work.delete(lost))) == WHOLE


@pytest.mark.parametrize("lost", [None, "output/part-00000", "b/part-00001"])
def test_a_commit_that_was_cut_off_is_checked_again(work, lost):
    work.gather("a")
    work.write("output/_SUCCESS", b"")
    if lost:
        work.delete(lost)
    done = work.commit()
    assert (work.recover(done) if lost else work.published()) == WHOLE


def test_files_that_no_manifest_lists_are_not_published(work):
    for path in ["a/core", "a/part-00001", "c/late", "loser/part-00002", "output/part-00000"]:
        work.write(path, b"stray")
    assert work.commit(after_gather=lambda: work.write("output/later", b"stray")).error is None
    assert work.published() == WHOLE


def test_two_tasks_that_wrote_one_name_fail_the_job(work):
    work.winners["c"] = work.winners["b"]
    done = work.commit()
    assert done.reruns is None and done.error.startswith("Two tasks wrote caf")


@pytest.mark.parametrize("gathered", [[], ["a"], ["a", "b"]])
@pytest.mark.parametrize("is_lost", [False, True])
def test_winners_from_before_manifests_are_checked_by_their_counters(work, gathered, is_lost):
    work.drop_manifests()
    if is_lost:
        work.delete("b/day=1")
    work.gather(*gathered)
    done = work.commit()
    assert (work.recover(done) if is_lost else work.published()) == WHOLE


def test_the_namenode_does_not_publish_a_folder_from_before_it_was_filled(store, tmp_path):
    work = Work(store, tmp_path)
    with pytest.raises(PathNotFound, match="no longer the folder"):
        store.publish(store.status(f"{work.folder}/output"), work.output, overwrite=False)


@pytest.mark.parametrize("page_entries", [1, 2, 3, 7])
def test_a_listing_in_pages_has_each_file_once(store, tmp_path, monkeypatch, page_entries):
    monkeypatch.setattr(lookups, "PAGE_ENTRIES", page_entries)
    places = ["/".join(names) for names in itertools.product(["a", "a-", "b"], "xy", "12")]
    for place in [*places, "a.txt"]:
        store.create(f"{tmp_path}/{place}").close()
    store.make_folders(f"{tmp_path}/a/empty")
    listed = [file.place for file in store.list_files(str(tmp_path))]
    assert sorted(listed) == sorted([*places, "a.txt"])


def test_a_link_that_a_command_left_is_published_and_what_it_leads_to_stays(tmp_path):
    work = Work(LocalFileSystem(), tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/data").write_text("mine")
    work.fs.make_folders(f"{work.folder}/c")
    link = tmp_path / work.folder / "c/link"
    link.symlink_to(tmp_path / "mine")
    work.winners["c"] = Outcome(manifest=Manifest(files={"link": link.lstat().st_size})).pack()
    assert work.commit().error is None
    assert (tmp_path / "out/link").is_symlink() and (tmp_path / "mine/data").exists()
