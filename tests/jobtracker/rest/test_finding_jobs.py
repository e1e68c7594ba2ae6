import sqlite3
from contextlib import closing

import pytest

from howdah_engine.protocol.messages import Submitter
from howdah_jobtracker.service import DATABASE_NAME
from howdah_jobtracker.state import lineage
from tests.jobtracker.helpers import run_to_end
from tests.jobtracker.served import HandTracker


def test_jobs_are_filtered_counted_and_paged_both_ways(served, http):
    def found(**query):
        return [job["id"] for job in http.get("/api/v1/jobs", params=query).json()["items"]]

    names = ["Straße 100%", "a_b", "a-b", "\udcff", "ADA's"]
    jobs = [served.submit(str(n), name=name, user=f"u{n % 2}") for n, name in enumerate(names)]
    served.client.kill(jobs[1])
    assert found(search="STRASSE") == found(name="%") == found(search=jobs[0]) == [jobs[0]]
    assert found(name="_") == found(state="killed") == [jobs[1]]
    assert found(user="U1") == found(search="u1") == [jobs[3], jobs[1]]
    assert found(user="u") == found(name="u1") == found(name="'; --") == []
    assert found(user="u1", state=["PREP", "FAILED"]) == [jobs[3]]
    last_ms = served.client.status(jobs[4]).submitted_ms
    assert jobs[4] in found(since=last_ms) and jobs[4] not in found(until=last_ms)
    assert found(since="2000-01-01", until="9999-01-01T00:00+02:00") == jobs[::-1]

    pages = [http.get("/api/v1/jobs?limit=2").json()]
    while pages[-1]["next"]:
        pages.append(http.get(f"/api/v1/jobs?limit=2&cursor={pages[-1]['next']}").json())
    assert [(page["before"], page["total"]) for page in pages] == [(0, 5), (2, 5), (4, 5)]
    assert pages[0]["previous"] is None
    assert found(limit=2, cursor=pages[2]["previous"]) == [jobs[2], jobs[1]]


def test_a_version_1_database_is_searched_and_traced_many_jobs_later(served, http):
    writer = served.submit("d", name="the writer")
    run_to_end(served, HandTracker(served), writer)
    for n in range(60):
        served.submit(f"other{n}")
    reader = served.submit(inputs=[f"{served.folder}/{{c,d}}/part-*"])
    served.stop()
    with closing(sqlite3.connect(served.folder / "jobtracker" / DATABASE_NAME)) as database:
        tables = "".join(f"DROP TABLE {t};" for t in ("catalog", "inputs", "ended_sessions"))
        database.executescript(f"{tables} PRAGMA user_version = 1")
    served.start()

    assert [job["id"] for job in http.get("/api/v1/jobs?search=count").json()["items"]] == [writer]
    assert http.get("/api/v1/jobs").json()["total"] == 62
    [read] = http.get(f"/api/v1/jobs/{reader}/data").json()["inputs"]
    written = http.get(f"/api/v1/jobs/{writer}/data").json()["output"]
    assert [job["id"] for job in read["written_by"] + written["read_by"]] == [writer, reader]


def test_a_long_pipeline_is_drawn_around_its_job_and_says_so(served, http, monkeypatch):
    monkeypatch.setattr(lineage, "STEPS_AROUND", 2)
    jobs = [served.submit(str(n), submitter=Submitter(pipeline="p")) for n in range(9)]
    alone = served.submit()
    assert "Steps 4 to 7 of the 9 jobs" in http.get(f"/jobs/{jobs[5]}").text
    assert "Steps 6 to 9 of the 9 jobs" in http.get(f"/jobs/{jobs[8]}").text
    assert http.get(f"/api/v1/jobs/{alone}/pipeline").json()["total"] == 1


def test_a_clients_words_stay_words_of_the_command(served, http):
    job = served.submit(submitter=Submitter(folder="/a; b", resume_words=["run", "$(c)"]))
    assert http.get(f"/api/v1/jobs/{job}/commands").json()["resume"] is None
    served.client.kill(job)
    command = http.get(f"/api/v1/jobs/{job}/commands").json()["resume"]
    assert command == "cd '/a; b' && howdah run '$(c)'"


@pytest.mark.parametrize(
    ("pattern", "is_read"),
    [
        *((path, True) for path in ("/a/d", "/a/d/part-0", "/a", "/", "/?/{c,d}", "/a/*/p*")),
        *((path, False) for path in ("/a/dd", "/a/c*", "/b/*", "file:///a/d", "s3://a/d")),
    ],
)
def test_which_inputs_read_an_output(pattern, is_read):
    assert lineage.feeds("/a/d", pattern) == is_read
