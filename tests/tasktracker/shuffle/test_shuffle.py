"""The real fetcher and shuffle responses, over HTTP, with a JobTracker played by the test."""

import asyncio
import os
import random

import pytest

from howdah_common.errors import Unavailable
from howdah_common.http.access import Access
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_common.messages import Nothing
from howdah_common.threads import in_thread
from howdah_engine.protocol.errors import LocalDiskError
from howdah_engine.protocol.map_output import MapOutputWriter
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_jobtracker.protocol import FETCH_FAILED, FINISHED_MAPS, FinishedMaps
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.protocol import SHUFFLE_PATH, Orders, ShuffleRequest
from howdah_tasktracker.settings import AttemptSettings
from howdah_tasktracker.shuffle.bundles import ASKS_BEFORE_BUNDLING, bundled
from howdah_tasktracker.shuffle.fetcher import Fetcher
from howdah_tasktracker.shuffle.serving import CHUNK_BYTES, ShuffleResponse, ShuffleTraffic
from tests.needs import need
from tests.waiting import wait_until

ACCESS = Access("secret")


class Master(Daemon):
    role = "jobtracker"

    def __init__(self, config):
        super().__init__(config)
        self.news, self.complaints, self.refusals = [], [], 0
        self.serve_rpc(FINISHED_MAPS, self.finished_maps)
        self.serve_rpc(FETCH_FAILED, self.fetch_failed)

    async def finished_maps(self, query):
        if self.refusals:
            self.refusals -= 1
            raise Unavailable("Restarting.")
        seen = int(query.cursor or 0)
        while len(self.news) == seen:
            await asyncio.sleep(0.005)
        news = self.news[seen:]
        return FinishedMaps(maps=news, cursor=str(seen + len(news)))

    async def fetch_failed(self, complaint):
        self.complaints.append(complaint)
        return Nothing()


class Node(Daemon):
    role = "tasktracker"

    def __init__(self, config):
        super().__init__(config)
        self.job = JobFolder(config.folder)
        self.traffic = ShuffleTraffic(max_streams=1)
        self.requests, self.faults = [], []
        self.app.add_route(SHUFFLE_PATH, self.shuffle, ["POST"])

    def finish_map(self, index, data, attempt=0):
        attempt_id = f"m{index}_{attempt}"
        with self.job.map_output(attempt_id).open("wb") as file:
            writer = MapOutputWriter(file, partitions=2)
            writer.write(0, b"another reducer's")
            writer.write(1, data)
            writer.finish()
        return index, attempt_id, self.config.url

    async def shuffle(self, request):
        wanted = ShuffleRequest.unpack(await request.body())
        self.requests.append(wanted.map_attempt_ids)
        response = ShuffleResponse(self.job, wanted, self.traffic)
        if self.faults:
            response.body_iterator = self.spoil(response.body_iterator, self.faults.pop())
        return response

    async def spoil(self, chunks, fault):
        yield (await anext(chunks))[:-3]
        if fault == "stall":
            await asyncio.Event().wait()


class Shuffle:
    def __init__(self, folder):
        self.threads = []
        self.master = self.start(Master, folder / "master")
        self.own, self.other = self.start(Node, folder / "own"), self.start(Node, folder / "other")
        self.reducer_folder = self.own.job.attempt("r")
        self.reducer_folder.fetched.mkdir(parents=True)
        self.counts = []

    def start(self, kind, folder):
        listener = listen()
        daemon = kind(DaemonConfig(folder, url_of(listener), ACCESS))
        self.threads.append(DaemonThread(daemon, listener))
        return daemon

    def fetch(self, maps, **settings):
        assignment = Assignment(
            job_id="job",
            attempt_id="r",
            kind=Kind.REDUCE,
            index=1,
            package="",
            user="user",
            inputs=[],
            output="",
            conf={},
            maps=maps,
            attempt_output="",
        )
        orders = Orders(
            assignment=assignment,
            node="own",
            node_conf={},
            job_folder=str(self.own.job.path),
            tracker=self.own.config.url,
            jobtracker=self.master.config.url,
            namenode=None,
            token=ACCESS.token,
            ca_file=None,
        )
        fetcher = Fetcher(orders, AttemptSettings(**settings))
        return in_thread(lambda: fetcher.fetch(self.counts.append))


@pytest.fixture
def shuffle(tmp_path):
    shuffle = Shuffle(tmp_path)
    yield shuffle
    for thread in shuffle.threads:
        thread.stop()


def contents(fetch):
    segments = fetch.result(timeout=60)
    return [part.path.read_bytes()[part.offset :][: part.size_bytes] for part in segments]


def test_parts_come_once_each_in_map_order_however_the_news_comes(shuffle):
    rng = random.Random(1)
    sizes = [0, 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 5, *(rng.randrange(3000) for _ in range(60))]
    parts = [rng.randbytes(size) for size in sizes]
    nodes = [shuffle.other if index % 5 < 4 else shuffle.own for index in range(len(parts))]
    news = [nodes[index].finish_map(index, part) for index, part in enumerate(parts)]
    shuffle.master.news = rng.sample(news * 2, 2 * len(news))
    shuffle.master.refusals = 2
    assert contents(shuffle.fetch(len(parts))) == [part for part in parts if part]
    assert (len(shuffle.own.requests), len(shuffle.other.requests)) == (0, 1)


def test_waiting_for_a_map_is_reported_as_progress(shuffle):
    shuffle.master.news = [shuffle.other.finish_map(0, b"a")]
    fetch = shuffle.fetch(2)
    wait_until(lambda: shuffle.counts.count(1) >= 2)
    shuffle.master.news.append(shuffle.own.finish_map(1, b"b"))
    assert contents(fetch) == [b"a", b"b"]


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_broken_copy_keeps_its_whole_parts_and_asks_for_the_rest(shuffle, fault):
    shuffle.other.faults, shuffle.other.traffic.max_streams = [fault], 9
    shuffle.master.news = [shuffle.other.finish_map(index, b"part %d" % index) for index in (0, 1)]
    assert contents(shuffle.fetch(2, fetch_timeout_ms=1500)) == [b"part 0", b"part 1"]
    assert shuffle.other.requests == [["m0_0", "m1_0"], ["m1_0"]]
    assert (shuffle.reducer_folder.fetched / "0").read_bytes() == b"part 0part 1"


@pytest.mark.parametrize("where", ["own", "other"])
@pytest.mark.parametrize("damage", ["altered", "cut", "gone"])
def test_damaged_output_is_reported_and_its_replacement_used(shuffle, where, damage):
    node = getattr(shuffle, where)
    shuffle.master.news = [node.finish_map(0, b"first"), node.finish_map(1, b"second")]
    path = node.job.map_output("m0_0")
    data = path.read_bytes()
    path.write_bytes(data.replace(b"first", b"worst") if damage == "altered" else data[:-9])
    if damage == "gone":
        path.unlink()
    fetch = shuffle.fetch(2)
    complaint = wait_until(lambda: shuffle.master.complaints)[0]
    assert (complaint.problem, complaint.map_attempt_ids) == ("damaged", ["m0_0"])
    shuffle.master.news.append(node.finish_map(0, b"first", attempt=1))
    assert contents(fetch) == [b"first", b"second"]


def test_a_node_that_cannot_be_reached_is_reported_again_and_again(shuffle):
    shuffle.master.news = [shuffle.other.finish_map(0, b"a")]
    shuffle.threads[-1].stop()
    fetch = shuffle.fetch(1)
    wait_until(lambda: len(shuffle.master.complaints) >= 2)
    assert {complaint.problem for complaint in shuffle.master.complaints} == {"unreachable"}
    shuffle.master.news.append(shuffle.own.finish_map(0, b"a", attempt=1))
    assert contents(fetch) == [b"a"]


def test_a_stalled_copy_does_not_hold_up_the_maps_next_attempt(shuffle):
    shuffle.other.faults = ["stall"]
    shuffle.master.news = [shuffle.other.finish_map(0, b"part")]
    fetch = shuffle.fetch(1, fetch_timeout_ms=600_000, parallel_copies=1)
    wait_until(lambda: shuffle.other.requests)
    shuffle.master.news.append(shuffle.own.finish_map(0, b"part", attempt=1))
    assert contents(fetch) == [b"part"]


def test_a_busy_node_is_tried_again_and_not_blamed(shuffle):
    shuffle.other.traffic.streams = 1
    shuffle.master.news = [shuffle.other.finish_map(0, b"a")]
    fetch = shuffle.fetch(1)
    wait_until(lambda: len(shuffle.other.requests) >= 4)
    shuffle.other.traffic.streams = 0
    assert (contents(fetch), shuffle.master.complaints) == ([b"a"], [])
    wait_until(lambda: shuffle.other.traffic.streams == 0)


def test_the_reducers_own_full_disk_is_not_blamed_on_the_map(shuffle):
    need(os.path.exists("/dev/full"), "/dev/full")
    (shuffle.reducer_folder.fetched / "0").symlink_to("/dev/full")
    shuffle.master.news = [shuffle.other.finish_map(0, b"a")]
    with pytest.raises(LocalDiskError, match=str(shuffle.reducer_folder.fetched)):
        contents(shuffle.fetch(1))
    assert shuffle.master.complaints == []


def test_another_node_serves_from_its_bundles(shuffle):
    node, parts = shuffle.other, [b"first", b"", b"third"]
    shuffle.master.news = [node.finish_map(index, part) for index, part in enumerate(parts)]
    attempt_ids = [attempt_id for _, attempt_id, _ in shuffle.master.news]
    for _ in range(ASKS_BEFORE_BUNDLING):
        list(bundled(node.job, attempt_ids, 0, may_make=True))
    for attempt_id in attempt_ids:
        node.job.map_output(attempt_id).unlink()
    assert contents(shuffle.fetch(3)) == [b"first", b"third"]
