"""The stepwise commit on each kind of file system, with its owner killed or paused at each step."""

import copy
import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from howdah_blockstore.filesystem import StoreFileSystem
from howdah_common.errors import AccessDenied, Unavailable
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.renaming import CannotSwap
from howdah_common.messages import pack
from howdah_common.stores.resolver import Resolver
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.listing import list_inputs
from howdah_engine.protocol.messages import JobRequest, Manifest, Outcome
from howdah_engine.protocol.uploads import OpenUploads
from howdah_jobtracker.commit import committer, lock
from howdah_jobtracker.commit.plan import CommitPlan
from howdah_jobtracker.commit.publishers import publisher_for
from howdah_jobtracker.core.events import Prepare, Publish
from howdah_jobtracker.resources import work_folder
from howdah_jobtracker.settings import JobSettings
from tests.blockstore.minicluster import MiniCluster
from tests.outside.proxy import proxy_to

CHANGES = ("put", "move", "copy", "delete_all", "delete_versions", "complete_upload")
FIRST = {"d=1/part-00000": "a1", "d=1/part-00001": "a2", "d=2/part-00000": "a3"}
SECOND = {"d=1/part-00000": "b1", "d=3/part-00000": "b2"}
MARKED = {"_SUCCESS": ""}
KINDS = ["nfs", "store", "s3", "fsspec"]
each_kind = pytest.mark.parametrize("place", KINDS, indirect=True)


class Killed(BaseException):
    pass


class Nfs(LocalFileSystem):
    """It renames, but cannot exchange."""

    def publish(self, staged, output, overwrite):
        if overwrite and self.find(output):
            raise CannotSwap(output)
        super().publish(staged, output, overwrite)


class Place:
    def __init__(self, fs, root, s3=None):
        self.fs, self.root, self.s3 = fs, root, s3
        self.renew()

    def renew(self):
        self.folder = f"{self.root}/{secrets.token_hex(4)}"
        self.output = f"{self.folder}/out"

    def files(self, folder=None):
        folder, found = folder or self.output, {}
        for file in self.fs.list_files(folder):
            if folder != self.output or not file.place.startswith("_howdah_commit/"):
                with self.fs.open(f"{folder}/{file.place}") as reader:
                    found[file.place] = reader.read().decode()
        return found

    def assert_holds_only(self, files):
        assert self.files(self.folder) == {f"out/{p}": data for p, data in (files | MARKED).items()}
        assert not self.s3 or self.s3.open_uploads() == []

    def assert_unreadable(self):
        for path in (self.output, self.folder, f"{self.output}/d=*"):
            if list(self.fs.list_files(self.output))[3:] or "*" not in path:
                with pytest.raises(BadInput, match="in the middle of a job's commit"):
                    list_inputs(self.fs, [path])


class Job:
    """A job whose one task has finished."""

    def __init__(self, place, files, overwrite=False, **settings):
        self.place, self.id = place, f"job_{secrets.randbelow(10**9)}_0001"
        self.settings = JobSettings(**settings)
        paths = {"output": place.output, "package": f"{place.root}/package"}
        self.request = JobRequest(request_id="1", inputs=[], user="a", overwrite=overwrite, **paths)
        self.work = work_folder(place.output, self.id)
        self.prepared = committer.carry_out(place.fs, Prepare(self.id, self.request, True))
        self.winners = {} if self.prepared.error else {"a": self.attempt("a", files)}

    def attempt(self, name, files):
        fs, uploads = self.place.fs, {}
        for path, data in files.items():
            if self.place.s3:
                opened = OpenUploads(fs, self.place.output, self.work, self.id)
                uploads[path] = opened.add(path, [data.encode()])
            else:
                fs.put(f"{self.work}/{name}/{path}", data.encode())
        sizes = {path: len(data) for path, data in files.items()}
        return Outcome(manifest=Manifest(files=sizes, uploads=uploads)).pack()

    def commit(self, fs=None):
        version = self.prepared.staged_version
        step = Publish(self.id, self.request, version, self.winners, settings=self.settings)
        return committer.carry_out(fs or self.place.fs, step)

    def clear_up(self):
        committer.discard(self.place.fs, self.place.output, self.id)

    def run(self, fs=None):
        while True:
            try:
                done = self.prepared if self.prepared.error else self.commit(fs)
            except Unavailable:
                continue
            self.clear_up()
            return done


def watched(fs, before_change):
    """A copy of `fs` that tells of each request that changes something, and of each rename."""

    def watching(name):
        def call(*args, **options):
            for each in [([move],) for move in args[0]] if name == "move" else [args]:
                before_change(name, each)
                getattr(fs, name)(*each, **options)

        return call

    twin = copy.copy(fs)
    for name in filter(lambda name: hasattr(fs, name), CHANGES):
        setattr(twin, name, watching(name))
    return twin


def killed_at(fs, step):
    count = itertools.count()

    def die(*_):
        if next(count) >= step:
            raise Killed

    return watched(fs, die)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with MiniCluster(tmp_path_factory.mktemp("store"), nodes=1) as cluster:
        yield StoreFileSystem(cluster.client())


@pytest.fixture
def place(request, tmp_path):
    if request.param == "nfs":
        return Place(Nfs(), str(tmp_path))
    if request.param == "store":
        return Place(request.getfixturevalue("store"), "/data")
    s3 = request.getfixturevalue("s3") if request.param == "s3" else None
    root = s3.url if s3 else "memory://lake"
    return Place(Resolver(LocalFileSystem()).of(root), root, s3)


def ways(place):
    """Each way to write SECOND that is stepwise here, with what is there before and after."""
    yield "partitions", FIRST, SECOND | {"d=2/part-00000": "a3"}
    if place.fs.scheme != "hdfs":
        yield True, FIRST, SECOND
    if place.s3:
        yield False, None, SECOND


@each_kind
@pytest.mark.parametrize("finisher", ["its own JobTracker", "the next run"])
def test_a_commit_that_is_killed_at_any_step_is_whole_or_is_finished(place, finisher):
    """F57."""
    for overwrite, before, after in ways(place):
        mixtures = 0
        for step in itertools.count():
            place.renew()
            if before:
                Job(place, before).run()
            job = Job(place, SECOND, overwrite)
            try:
                assert job.commit(killed_at(place.fs, step)).error is None
                job.clear_up()
                break
            except Killed:
                found = place.files()
            if "_SUCCESS" in found:
                assert found in ((before or after) | MARKED, after | MARKED)
            elif found:
                mixtures += 1
                place.assert_unreadable()
            if finisher == "its own JobTracker":
                done = job.run()
                assert done.error is None
                sizes = [(p.partition, p.old_bytes, p.new_bytes) for p in done.replaced]
                assert sizes == [("d=1", 4, 2)] * (overwrite == "partitions")
                place.assert_holds_only(after)
                continue
            is_decided = any(claim.is_decided for claim in lock.claims_on(place.fs, place.output))
            job.clear_up()  # As for a client that got kill -9.
            Job(place, {"d=9/part-00000": "c"}, "partitions").run()
            job.clear_up()
            kept = after if is_decided or found == after | MARKED else before or {}
            place.assert_holds_only(kept | {"d=9/part-00000": "c"})
        assert mixtures >= 2


@each_kind
def test_an_owner_that_wakes_at_any_step_after_its_lock_expired_does_no_harm(place, monkeypatch):
    third = {"d=1/part-00000": "c1", "d=1/part-00001": "c2", "d=3/part-00000": "c3"}
    clocks, slept = lock._clocks, [0]
    monkeypatch.setattr(lock, "_clocks", lambda: tuple(now + slept[0] for now in clocks()))
    for step in itertools.count():
        place.renew()
        Job(place, FIRST).run()
        job, count, decided = Job(place, SECOND, "partitions"), itertools.count(), []
        asleep = threading.Lock()

        def pause(*_, job=job, count=count, decided=decided, step=step, asleep=asleep):
            with asleep:
                if next(count) == step:
                    slept[0] += 3600
                    claims = lock.claims_on(place.fs, place.output)
                    decided.append(any(claim.is_decided for claim in claims))
                    for claim in claims:
                        place.fs.put(f"{claim.stem}.ended", b"")
                    assert Job(place, third, "partitions").run().error is None

        done = job.run(watched(place.fs, pause))
        if not decided:
            break
        # It came first if it had decided, and otherwise second. It may have ended before its pause.
        orders = [third | {"d=2/part-00000": "a3"}, SECOND | {"d=2/part-00000": "a3"}]
        found = {p: data for p, data in place.files().items() if p != "_SUCCESS"}
        assert done.error is None and found in orders[: 2 - decided[0]], step
        place.assert_holds_only(found)
    assert step > 5


@pytest.mark.parametrize("place", ["s3"], indirect=True)
def test_a_delete_is_not_tried_again_once_the_lock_has_expired(place, monkeypatch):
    clocks, slept = lock._clocks, [0]
    monkeypatch.setattr(lock, "_clocks", lambda: tuple(now + slept[0] for now in clocks()))
    Job(place, FIRST).run()
    job = Job(place, SECOND, True)

    def cut_off(request):
        if "delete" in request.query and not slept[0] and "d=3/part-00000" in place.files():
            slept[0] += 3600
            for claim in lock.claims_on(place.fs, place.output):
                place.fs.put(f"{claim.stem}.ended", b"")
            Job(place, FIRST, True).run()  # Its parts have the bytes of those to be deleted.
            return 503
        return None

    with proxy_to(place.s3.server.endpoint) as proxy:
        proxy.fault = cut_off
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        assert job.run(Resolver(LocalFileSystem())).error is None
    assert slept[0]
    place.assert_holds_only(FIRST)


def test_a_plan_may_delete_objects_whose_names_have_doubled_slashes():
    """S3 keeps such names, though the tests' server does not."""
    new = {"_SUCCESS": {"size_bytes": 0, "folder": "output"}}
    old = {place: {"version": "", "modified_ns": 0} for place in ("/part-00000", "a//part-00000")}
    plan = CommitPlan.read(pack({"version": 1, "is_transient": True, "new": new, "old": old}), "")
    assert sorted(plan.deletions()[1]) == sorted(old)


@pytest.mark.parametrize("place", ["nfs", "s3"], indirect=True)
def test_a_lock_is_kept_while_its_owner_lives_and_then_expires(place):
    Job(place, FIRST).run()
    job = Job(place, SECOND, True)
    with lock.Lock(place.fs, place.output, "job_1_0001", 1000) as held:
        until = time.monotonic() + 2.5
        while time.monotonic() < until:
            with pytest.raises(Unavailable, match="Waiting for job_1_0001 to commit"):
                job.commit()
        assert not held.has_lapsed
    place.fs.put(f"{held.stem}.claim", b"")  # As if its owner had been killed.
    assert job.run().error is None
    place.assert_holds_only(SECOND)


@each_kind
def test_of_jobs_that_race_for_one_output_one_wins(place):
    """F57. Those that each add a partition all do."""
    outputs = [{f"d={n}/part-00000": str(n), "d=x/part-00000": str(n)} for n in range(3)]
    jobs = [Job(place, files) for files in outputs]
    with ThreadPoolExecutor() as pool:
        errors = [done.error for done in pool.map(Job.run, jobs)]
        assert errors.count(None) == 1, errors
        assert all("already exists" in e or "appeared" in e for e in errors if e), errors
        place.assert_holds_only(won := outputs[errors.index(None)])
        days = [{f"d={n}/part-00000": "new"} for n in range(5, 8)]
        jobs = [Job(place, files, "partitions") for files in days]
        assert [done.error for done in pool.map(Job.run, jobs)] == [None] * 3
    place.assert_holds_only(won | days[0] | days[1] | days[2])


@pytest.mark.parametrize("place", ["s3", "fsspec"], indirect=True)
def test_a_loser_and_a_zombie_change_nothing_and_leave_nothing(place):
    """F58."""
    job = Job(place, FIRST)
    job.attempt("loser", SECOND)
    assert place.files() == {}
    assert job.run().error is None
    place.assert_holds_only(FIRST)
    job.attempt("zombie", SECOND)
    assert place.files() == FIRST | MARKED
    if place.s3:  # Another was killed before it could note its upload's id.
        place.fs.put(f"{job.work}/uploads/part-00007/-", b"")
        place.fs.start_upload(f"{place.output}/part-00007")
    other = Job(place, {"d=1/part-00000": "xy"}, True)
    job.clear_up()
    assert other.run().error is None
    place.assert_holds_only({"d=1/part-00000": "xy"})


@pytest.mark.parametrize("place", ["s3", "fsspec"], indirect=True)
def test_a_lost_file_makes_its_task_run_again(place):
    Job(place, FIRST).run()
    job = Job(place, SECOND, True)
    job.clear_up()
    job.winners["b"] = job.attempt("b", {"d=4/part-00001": "b3"})
    done = job.commit()
    assert done.reruns == ["a"] and "was deleted" in done.error
    assert place.files() == FIRST | MARKED
    job.winners["a"] = job.attempt("a", SECOND)
    assert job.run().error is None
    place.assert_holds_only(SECOND | {"d=4/part-00001": "b3"})


@pytest.mark.parametrize("place", ["nfs", "s3"], indirect=True)
def test_a_commit_that_fails_halfway_says_so_and_one_that_lost_files_since_is_never_sealed(place):
    def deny(name, args):
        if name in ("move", "complete_upload") and "/out/d=3/" in str(args):
            raise AccessDenied("No.")

    for loses_files in (False, True):
        place.renew()
        Job(place, FIRST).run()
        job = Job(place, SECOND, True)
        assert "is unfinished" in job.run(watched(place.fs, deny)).error
        if loses_files:
            publisher_for(place.fs, place.output, job.id).discard()
            assert "cannot be finished" in Job(place, SECOND, True).run().error
            place.assert_unreadable()
        else:
            assert f"{job.id} was cut short, and is now done" in Job(place, FIRST).run().error
            job.clear_up()
            place.assert_holds_only(SECOND)


@pytest.mark.parametrize("place", ["nfs", "store", "fsspec"], indirect=True)
def test_others_files_are_never_deleted_though_the_marker_has_become_newer(place):
    def add(name):
        marked_ns = next(f for f in place.fs.list_files(place.output) if f.place == "_SUCCESS")[2]
        while not any(f[0] == name and f[2] > marked_ns for f in place.fs.list_files(place.output)):
            place.fs.put(f"{place.output}/{name}", b"mine")

    Job(place, FIRST).run()
    add("d=2/notes")
    assert Job(place, SECOND, "partitions").run().error is None
    before = place.files()
    assert before["d=2/notes"] == "mine"
    for overwrite in (True, "partitions"):
        error = Job(place, {"d=2/part-00000": "new"}, overwrite).run().error
        assert "d=2/notes was added or changed" in error and place.files() == before
    place.fs.delete(f"{place.output}/_SUCCESS")
    assert "put an empty _SUCCESS" in Job(place, SECOND, "partitions").run().error


@pytest.mark.parametrize("place", ["nfs"], indirect=True)
def test_files_and_folders_may_trade_names_and_spark_may_spell_a_partition(place):
    Job(place, {"a": "1", "b/c/d": "2", "gone/e": "3"}).run()
    assert Job(place, {"a/x": "4", "b": "5"}, True).run().error is None
    assert [child.name for child in place.fs.children(place.output)] == ["_SUCCESS", "a", "b"]
    place.renew()
    Job(place, {"d=New York/part-00000": "1"}).run()
    Job(place, {"d=New%20York/part-00000": "2"}, "partitions").run()
    place.assert_holds_only({"d=New%20York/part-00000": "2"})
    assert "partition_by=['d']" in Job(place, {"e=1/part-00000": "2"}, "partitions").run().error


@pytest.mark.parametrize("place", ["nfs"], indirect=True)
def test_a_plan_of_a_later_version_or_that_leaves_the_output_is_not_carried_out(place):
    Job(place, FIRST).run()
    stem = f"{place.output}/_howdah_commit/job_1_0001.ab.1000"
    new = {"_SUCCESS": {"size_bytes": 0, "folder": "output"}}
    old = {"../x": {"version": "", "modified_ns": 0}}
    for version, said in ((2, "later version"), (1, "is damaged")):
        plan = pack({"version": version, "is_transient": True, "new": new, "old": old})
        for ending, data in {"claim": b"", "ended": b"", "plan": plan}.items():
            place.fs.put(f"{stem}.{ending}", data)
        assert said in Job(place, SECOND, True).run().error
        assert place.files() == FIRST | MARKED
