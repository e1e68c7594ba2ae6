from hypothesis import given
from hypothesis import strategies as st

from howdah_engine.protocol.messages import Assignment, Kind, Outcome, Progress
from howdah_jobtracker.protocol import MAX_HOLD_S, Heartbeat, HeartbeatReply
from howdah_tasktracker.core import Kill, Launch, Purge, Rejoin, TaskTrackerCore

IDENTITY = Heartbeat(
    node="node1",
    incarnation="one",
    sequence=0,
    url="http://localhost",
    rack="/rack",
    python="3.11",
    map_slots=2,
    reduce_slots=2,
)


def assignment(attempt_id):
    return Assignment(
        job_id="job",
        attempt_id=attempt_id,
        kind=Kind.MAP,
        index=0,
        package="/package",
        user="user",
        inputs=[],
        output="/out",
        conf={},
        attempt_output="/work",
    )


def exchange(core, launch=(), **reply):
    reply = HeartbeatReply(launch=list(map(assignment, launch)), **reply)
    return core.on_reply(core.heartbeat().sequence, reply)


def test_a_launch_that_comes_twice_starts_once():
    core = TaskTrackerCore(IDENTITY)
    assert exchange(core, launch=["a"]) == [Launch(assignment("a"))]
    assert exchange(core, launch=["a"]) == []
    core.on_end("a", Outcome())
    assert exchange(core, launch=["a"], acknowledged=["a"]) == []
    assert core.heartbeat().attempts == []


def test_an_outcome_is_repeated_until_it_is_acknowledged():
    core = TaskTrackerCore(IDENTITY)
    exchange(core, launch=["a"])
    exchange(core, acknowledged=["a"])  # Too early to mean anything.
    core.on_end("a", Outcome(checksum=7))
    for _ in range(2):
        assert [report.outcome.checksum for report in core.heartbeat().attempts] == [7]


def test_only_the_latest_heartbeats_reply_counts():
    core = TaskTrackerCore(IDENTITY)
    first, second = core.heartbeat(), core.heartbeat()
    assert core.on_reply(first.sequence, HeartbeatReply(rejoin=True)) == []
    assert core.on_reply(second.sequence, HeartbeatReply(rejoin=True)) == [Rejoin()]


def test_heartbeats_are_held_long_only_when_nothing_runs():
    core = TaskTrackerCore(IDENTITY)
    assert core.heartbeat().hold_s == MAX_HOLD_S
    exchange(core, launch=["a"])
    core.on_progress("a", Progress(fraction=0.5), peak_memory_bytes=9)
    heartbeat = core.heartbeat()
    [report] = heartbeat.attempts
    assert heartbeat.hold_s < 1
    assert (report.progress.fraction, report.peak_memory_bytes) == (0.5, 9)


def test_a_purge_waits_for_the_jobs_attempts_to_end():
    core = TaskTrackerCore(IDENTITY)
    exchange(core, launch=["a"])
    assert exchange(core, purge=["job"], kill=["unknown"]) == [Kill("a")]
    assert core.heartbeat().jobs == ["job"]
    assert core.on_end("a", Outcome()) == [Purge("job")]
    assert core.heartbeat().jobs == []


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["launch", "kill", "acknowledged", "purge", "end"]),
            st.sampled_from("abc"),
        ),
        max_size=40,
    )
)
def test_instructions_fit_what_is_running_whatever_the_replies(steps):
    core, running = TaskTrackerCore(IDENTITY), set()
    for step, attempt_id in steps:
        if step != "end":
            instructions = exchange(core, **{step: ["job" if step == "purge" else attempt_id]})
        elif attempt_id in running:
            running.remove(attempt_id)
            instructions = core.on_end(attempt_id, Outcome())
        else:
            continue
        for instruction in instructions:
            match instruction:
                case Launch(launched):
                    assert launched.attempt_id not in running
                    running.add(launched.attempt_id)
                case Kill(killed):
                    assert killed in running
                case Purge():
                    assert not running
        reports = core.heartbeat().attempts
        assert {report.attempt_id for report in reports if not report.outcome} == running
