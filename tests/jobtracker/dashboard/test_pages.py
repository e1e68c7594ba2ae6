import re

import pytest

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.dashboard import charts, runs
from tests.jobtracker.helpers import HTML, run_to_end
from tests.jobtracker.served import HandTracker
from tests.waiting import wait_until


def test_pages_allow_no_inline_code_and_load_nothing_from_elsewhere(served, http):
    job = served.submit()
    for path in ("/", "/jobs", f"/jobs/{job}", "/storage", "/rest", "/absent"):
        reply = http.get(path, headers=HTML)
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert not re.search(r'(src|href)="(https?:)?//', reply.text)


def test_a_large_job_is_drawn_in_part_and_says_so(served, http, monkeypatch):
    monkeypatch.setattr(runs, "SAMPLED", 10)
    monkeypatch.setattr(runs, "LATEST", 20)
    job = served.submit()
    run_to_end(served, HandTracker(served, maps=60, reducers=0), job)
    page = http.get(f"/jobs/{job}").text
    slowest = max(a.elapsed_ms for a in served.client.attempts(job, Kind.MAP))

    assert page.count('tabindex="-1" class=') == 20
    assert "only the last 20 are drawn" in page
    assert 8 <= int(re.search(r"even sample of (\d+)", page)[1]) <= 14
    linked = re.search(r'<td class="right"><a href="/attempts/(\w+)"', page)[1]
    assert served.client.attempt(linked).elapsed_ms == slowest


def test_a_cut_timeline_keeps_an_attempt_that_started_early_and_ended_last(
    served, http, monkeypatch
):
    monkeypatch.setattr(runs, "LATEST", 5)
    job = served.submit(conf={"mapreduce.map.speculative": "false"})
    tracker = HandTracker(served, maps=20, reducers=0)
    straggler = tracker.run_until(Kind.MAP)
    del tracker.running[straggler.attempt_id]
    while served.client.status(job).maps_done < 19:
        for assignment in list(tracker.running.values()):
            tracker.finish(assignment)
        tracker.beat()
    tracker.running[straggler.attempt_id] = straggler
    run_to_end(served, tracker, job)
    assert f'{straggler.attempt_id}" tabindex="-1"' in http.get(f"/jobs/{job}").text


def test_a_lost_nodes_last_load_is_not_shown_as_its_present_one(served, http):
    served.conf = {"mapreduce.jobtracker.expire.trackers.interval": "1000"}
    served.restart()
    HandTracker(served).beat()
    wait_until(lambda: served.client.trackers()[0].state == "lost")
    page = http.get("/").text
    assert "Lost TaskTrackers: node1" in page and page.count(">Not known<") == 3


def test_huge_and_undecodable_text_makes_a_small_page(served, http):
    params = {f"p{n}": "x" * 3000 for n in range(1000)}
    job = served.submit(name="\udcff" + "n" * 100_000, params=params)
    for path in ("/", "/jobs", f"/jobs/{job}"):
        reply = http.get(path)
        assert "\\udcffnnn" in reply.text
        assert len(reply.content) < 200_000


def test_passwords_in_settings_are_not_shown(served, http):
    params = {"url": "postgresql://ada:hunter2@db/sales", "api_token": "hunter3"}
    page = http.get(f"/jobs/{served.submit(params=params)}").text
    assert "@db/sales" in page
    assert "hunter" not in page


def test_a_pool_counts_the_slot_of_a_plan(served, http):
    served.submit()
    HandTracker(served).run_until(Kind.PLAN)
    assert 'title="1 map, 0 reduces">1<' in http.get("/").text


@pytest.mark.parametrize(("count", "is_cut"), [(200, False), (201, True)])
def test_an_attempt_says_when_it_leaves_counters_out(served, http, count, is_cut):
    served.submit()
    tracker = HandTracker(served, url=served.url)
    attempt = tracker.run_until(Kind.MAP)
    tracker.finish(attempt, counters={f"c{n}": 1 for n in range(count)})
    tracker.beat()
    assert ("Some are left out" in http.get(f"/attempts/{attempt.attempt_id}").text) == is_cut


def test_an_attempt_whose_log_cannot_be_read_says_why(served, http):
    served.submit()
    attempt = HandTracker(served, url=served.url).run_until(Kind.MAP)  # It serves no logs.
    assert "has no such route" in http.get(f"/attempts/{attempt.attempt_id}").text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/jobs/<b>", 404),
        ("/attempts/<b>", 404),
        ("/jobs?state=<b>", 400),
        ("/jobs?cursor=99999999999999999999999", 400),
        ("/jobs?state=%ff", 400),
        ("/jobs?since=<b>", 400),
        ("/download?path=/etc/hostname", 404),
        ("/static/%2e%2e/site.py", 404),
    ],
)
def test_a_bad_address_gets_a_page_that_says_so(http, path, status):
    reply = http.get(path, headers=HTML)
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "text/html; charset=utf-8",
    )
    assert "<b>" not in reply.text and "JobSearch" not in reply.text


def test_a_counters_chart_spreads_each_count_over_its_time():
    assert charts.running_total([(0, 0.5, 10), (0.25, 1, 3), (1, 1, 5)], 4) == [0, 5, 11, 12, 18]
