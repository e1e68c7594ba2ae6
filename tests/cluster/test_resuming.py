"""A lasting cluster keeps finished work on its nodes."""

import httpx
import pytest

import howdah
from howdah import Job, JobFailed
from tests.cluster.rig import A_MAP_PER_LINE, LINE_BYTES, NO_BACKUPS, counts_in
from tests.commandline import output_lines

CONF = A_MAP_PER_LINE | NO_BACKUPS | {"howdah.resume.keep.after.ms": 0}
LINES = [f"the line {number}" for number in range(9)]
TEXT = "".join(f"{line:<{LINE_BYTES - 1}}\n" for line in LINES)


def reused(result):
    return result.counters["REUSED_MAPS"], result.counters["REUSED_REDUCES"]


def test_tasks_go_where_their_work_lies_also_after_a_restart(rig, tmp_path):
    (source := tmp_path / "in").write_text(TEXT)
    output = tmp_path / "out"

    def pipeline(reducer, **options):
        with howdah.connect(rig.folder, conf=CONF, **options) as cluster:
            copy = Job(mapper=lambda line: [(line.rstrip(), None)], name="copy", reducers=0)
            lines = cluster.run(copy, f"file://{source}", cluster.temp())
            count = Job(
                mapper=lambda pair: [(w, 1) for w in pair[0].split()], reducer=reducer, reducers=3
            )
            return lines, cluster.run(count, lines, f"file://{output}")

    with pytest.raises(
        JobFailed, match=r"1 finished job and 9 finished tasks.*cluster's nodes"
    ) as failed:
        pipeline(lambda word, counts: 1 / 0)
    signed = {"Authorization": f"Bearer {rig.access.token}"}
    page = httpx.get(f"{rig.file.url}/jobs/{failed.value.job.id}", headers=signed)
    assert "Kept 9 finished tasks" in page.text
    rig.terminate("jobtracker")
    rig.terminate("tasktracker", "node1")
    rig.heal()

    def add(word, counts):
        yield word, sum(counts)

    assert list(map(reused, pipeline(add, resume=True))) == [(9, 0), (9, 0)]
    assert sorted(output_lines(output)) == counts_in(LINES)
    marked = (output / "_SUCCESS").stat()
    assert list(map(reused, pipeline(add, resume=True))) == [(9, 0), (9, 3)]
    assert (output / "_SUCCESS").stat() == marked


def test_a_job_resumes_through_rest(rig):
    source, outputs = rig.put(TEXT.encode()), (rig.path(), rig.path())
    headers = {"Authorization": f"Bearer {rig.access.token}"}

    def run(output):
        job = {"input": source, "output": output, "mapper": "cat", "reducer": "uniq"}
        job |= {"resume": True, "name": "lines", "conf": CONF, "reducers": 2}
        reply = httpx.post(f"{rig.file.url}/api/v1/jobs", json=job, headers=headers)
        status = rig.jobs.status(reply.raise_for_status().json()["id"], 50)
        return status.counters.get("REUSED_MAPS"), status.counters.get("REUSED_REDUCES"), status

    assert run(outputs[0])[:2] == (None, None)
    *counts, status = run(outputs[1])
    assert counts == [9, 2] and not status.reuse.is_up_to_date
    assert rig.files(outputs[1]) == rig.files(outputs[0])
    last = run(outputs[1])[2]
    assert last.reuse.is_up_to_date

    def get(path):
        return httpx.get(f"{rig.file.url}{path}", headers=headers).raise_for_status()

    attempts = get(f"/api/v1/jobs/{status.id}/attempts").json()["items"]
    assert {a["kind"] for a in attempts if a["is_reused"]} == {"map", "reduce"}
    assert get(f"/api/v1/jobs/{last.id}").json()["reuse"]["is_up_to_date"]
    assert "9 of 9 maps, 2 of 2 reduces" in get(f"/jobs/{status.id}").text
    assert get(f"/jobs/{status.id}/attempts").text.count(">reused<") == 11
    assert "It was up to date" in get(f"/jobs/{last.id}").text
