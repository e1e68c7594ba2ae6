"""What failures, stragglers and sharing cost on three nodes with the default timeouts.

Tasks sleep for their work where a figure should not depend on how many cores the nodes share.
`--chaos 100` instead runs that many rounds of kills and pauses, at about 10 s each.
"""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import psutil

from benchmarks.harness import WORK, report, stopwatch
from howdah.session.handle import JobHandle
from tests.cluster.chaos import Chaos
from tests.cluster.rig import QUICK, SLOTS, Rig, count_words, counts_in
from tests.waiting import wait_until

TOPIC = "faults"
BACKUPS = {"mapreduce.map.speculative": True, "mapreduce.reduce.speculative": True}
IDLE_S = 15


@contextmanager
def three_nodes(conf: Mapping[str, object]) -> Iterator[Rig]:
    folder = WORK / TOPIC
    shutil.rmtree(folder, ignore_errors=True)
    with Rig(folder, nodes=3, conf=conf) as rig:
        yield rig
    shutil.rmtree(folder)


def lines(count: int) -> list[str]:
    return [f"all word{number % 5} line{number}" for number in range(count)]


def sleeping(seconds: float, slow_node: str = "") -> Callable[[str], list[tuple[str, int]]]:
    def mapper(line: str) -> list[tuple[str, int]]:
        is_slow = slow_node in os.getcwd().split(os.sep)[1:]
        time.sleep(10 * seconds if is_slow else seconds)
        return count_words(line)

    return mapper


def finish(handle: JobHandle, maps: int) -> float:
    """Check a word count of `lines(maps)`, and return the seconds that it took."""
    assert sorted(handle.wait()) == counts_in(lines(maps))
    return handle.status().elapsed_ms / 1000


def idle(rig: Rig) -> None:
    finish(rig.submit(lines(3), count_words, reducer=sum), 3)
    rig.await_tidy()
    daemons = [psutil.Process(daemon.pid) for daemon in rig.file.daemons]
    processes = daemons + [child for each in daemons for child in each.children(recursive=True)]
    before_s = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(IDLE_S)
    used_s = sum(sum(process.cpu_times()[:2]) for process in processes) - before_s
    report(TOPIC, "An idle cluster", 100 * used_s / IDLE_S, "% core", "under 2")


def node_loss(rig: Rig) -> None:
    maps, mapper = 24, sleeping(0.5)
    calm_s = finish(rig.submit(lines(maps), mapper, reducer=sum, reducers=3, conf=BACKUPS), maps)
    handle = rig.submit(lines(maps), mapper, reducer=sum, reducers=3, conf=BACKUPS)
    wait_until(lambda: handle.status().maps_done >= maps // 2)
    for role in ("tasktracker", "datanode"):
        rig.kill(role, "node2")
    hurt_s = finish(handle, maps)
    report(TOPIC, "A job, undisturbed", calm_s, "s")
    label = "Killing one node halfway adds, with the work done again"
    report(TOPIC, label, hurt_s - calm_s, "s", "under 15 beyond that work")
    rig.heal()


def slow_node(rig: Rig) -> None:
    maps, mapper = 6, sleeping(1.5, slow_node="node3")
    without_s = finish(rig.submit(lines(maps), mapper, reducer=sum), maps)
    with_s = finish(rig.submit(lines(maps), mapper, reducer=sum, conf=BACKUPS), maps)
    report(TOPIC, "With a node ten times slower, no backups", without_s, "s")
    report(TOPIC, "Backups make that faster by", without_s / with_s, "x", "at least 2")


def wasted_backups(rig: Rig) -> None:
    def mapper(line: str) -> list[tuple[str, int]]:
        # Real work, longer than the age at which backups begin, so that the nodes jostle.
        until_s = time.process_time() + 2.2
        while time.process_time() < until_s:
            pass
        return count_words(line)

    handle = rig.submit(lines(10), mapper, reducer=sum, reducers=3, conf=BACKUPS)
    finish(handle, 10)
    wasted_ms = sum(attempt.elapsed_ms for attempt in rig.attempts(handle, state="KILLED"))
    useful_ms = sum(attempt.elapsed_ms for attempt in rig.attempts(handle, "map", "SUCCEEDED"))
    share = 100 * wasted_ms / useful_ms
    report(TOPIC, "Slot time that backups waste on healthy nodes", share, "%", "under 2")


def small_behind_large(rig: Rig) -> None:
    large = rig.submit(lines(300), sleeping(1.0), reducer=sum)
    wait_until(lambda: large.status().maps_done >= 3)
    small = rig.submit(lines(1), count_words, reducer=sum)
    small_s = finish(small, 1)
    submitted_ms, started_ms = small.status().submitted_ms, rig.attempts(small)[0].started_ms
    ends_ms = [a.started_ms + a.elapsed_ms for a in rig.attempts(large, "map", "SUCCEEDED")]
    large.kill()
    freed_ms = min(end_ms for end_ms in ends_ms if end_ms >= submitted_ms)
    label = "A small job behind a large one starts, after a slot frees"
    report(TOPIC, label, max(0, started_ms - freed_ms), "ms", "at once")
    report(TOPIC, "It is done, among maps of 1 s, in", small_s, "s")


def chaos(rounds: int, first_seed: int) -> None:
    with three_nodes(SLOTS | QUICK) as rig:
        rounds_of = Chaos(rig)
        failed = 0
        for seed in range(first_seed, first_seed + rounds):
            story = ", ".join(rounds_of.round(seed))
            failed += "failed clearly" in story
            print(f"round {seed}: {story}", flush=True)
    report(TOPIC, "Chaos rounds equal to a calm run", rounds - failed, "rounds")
    report(TOPIC, "Rounds in which a job failed, and named a deleted file", failed, "rounds")


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chaos", type=int, metavar="ROUNDS")
    parser.add_argument("--seed", type=int, default=0, help="the first chaos round's")
    options = parser.parse_args(args or [])
    if options.chaos:
        chaos(options.chaos, options.seed)
        return
    with ExitStack() as running:
        with stopwatch() as watch:
            rig = running.enter_context(three_nodes(SLOTS))
        report(TOPIC, "Starting three nodes", watch.seconds, "s")
        for measure in (idle, small_behind_large, wasted_backups, slow_node, node_loss):
            measure(rig)


if __name__ == "__main__":
    main(sys.argv[1:])
