"""The moments at which an operator relies on the pages, on one cluster and in one browser."""

import gzip
import io
import re
import shlex
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from playwright.sync_api import expect

from howdah import Avro, Job, JobFailed, Orc, Pairs, SequenceFile, Text, batch
from howdah.session.display import Lines
from tests import commandline
from tests.cluster.rig import NO_BACKUPS, SLOTS, Rig, count_words
from tests.gates import Gate
from tests.jobtracker.dashboard.test_in_a_browser import HOSTILE, is_all_text
from tests.waiting import wait_until

MISSED_SOON = {
    "dfs.heartbeat.interval": 0.5,
    "dfs.namenode.stale.datanode.interval": 4000,
    "howdah.datanode.dead.interval": 8,
}
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("cluster"), nodes=3, conf=SLOTS | MISSED_SOON) as rig:
        wait_until(lambda: [node.state for node in rig.store.report().nodes] == ["live"] * 3)
        yield rig


@pytest.fixture
def visit(page, rig):
    page.request.get(rig.jobs.dashboard_link(), max_redirects=0)
    return lambda path: page.goto(rig.file.url + path)


@pytest.fixture
def api(rig):
    options = {"headers": rig.access.headers, "trust_env": False, "timeout": 60}
    with httpx.Client(base_url=f"{rig.file.url}/api/v1", **options) as client:
        yield lambda route, **query: client.get(route, params=query).json()


@pytest.fixture
def gate(tmp_path):
    yield (gate := Gate(tmp_path / "gate"))
    gate.open()


def stat(page, label):
    return page.locator(".stat", has=page.get_by_text(label, exact=True))


def forgive(page, *statuses):
    page.errors[:] = [e for e in page.errors if not any(f"status of {s}" in e for s in statuses)]


def run_in(folder, rig, *words, code=0):
    return commandline.howdah(*words, cwd=folder, code=code, HOWDAH_CLUSTER=rig.folder)


# Progress


def test_live_figures_follow_what_the_jobs_code_has_taken(page, visit, rig, tmp_path, capsys):
    gates = Gate(tmp_path / "map"), Gate(tmp_path / "reduce")
    in_map, in_reduce = (gate.wait for gate in gates)

    def mapper(line):
        if line == "0900":
            in_map()
        return line, 1

    def reducer(key, values):
        if key == "0600":
            in_reduce()
        return key, sum(values)

    source = rig.put("".join(f"{n:04}\n" for n in range(3000)).encode())
    handle = rig.cluster.submit(Job(mapper, reducer, reducers=1), source, rig.path())
    visit(f"/jobs/{handle.id}")
    expect(stat(page, "Read")).to_contain_text(re.compile(r"4\.4 KiB\s*90[01] records"))
    expect(stat(page, "Time")).to_contain_text("of maps left")
    gates[0].open()
    expect(page.locator(".phases span")).to_have_text(["100%", "100%", "100%", "20%"])
    expect(stat(page, "Shuffled")).to_contain_text(re.compile("60[01] records"))

    status = handle.status()
    Lines().moved(status)
    assert capsys.readouterr().err.endswith("map 100%  reduce 20%\n")
    assert status.reduce_progress == pytest.approx(2.2 / 3, abs=0.01)
    assert status.time_left_ms > 0
    gates[1].open()
    assert handle.wait().counters["REDUCE_INPUT_RECORDS"] == 3000


@pytest.mark.parametrize("kind", ["many keys", "one key", "batches", "fold with a tail"])
def test_a_reduce_of_a_large_input_reports_the_share_that_it_has_taken(rig, gate, kind):
    wait, total, stop = gate.wait, 600_000, 420_000

    @batch
    def mapper(lines):
        numbers = pa.array(range(total))
        return (pa.repeat(0, total) if kind == "one key" else numbers), numbers

    def by_record(key, values):
        for value in values:
            if value == stop:
                wait()

    def with_a_tail(key, values):
        if sum(values) == stop:
            wait()

    @batch(size=1000)
    def by_batch(keys, values):
        if keys[0].as_py() >= stop:
            wait()
        return keys[:1], keys[:1]

    reducer = {"batches": by_batch, "fold with a tail": with_a_tail}.get(kind, by_record)
    conf = NO_BACKUPS | {"mapreduce.task.io.sort.mb": 8}
    job = Job(mapper, reducer, reducers=1, conf=conf)
    handle = rig.cluster.submit(job, rig.put(b"x\n"), rig.path())
    gate.arrivals()
    wait_until(lambda: rig.attempts(handle, "reduce")[0].status == "at the gate")
    status = handle.status()
    assert status.phases["reduce"] == pytest.approx(stop / total, abs=0.03)
    assert status.counters["REDUCE_INPUT_RECORDS"] == pytest.approx(stop, rel=0.01)
    gate.open()
    handle.wait()


def test_a_streaming_reducer_is_only_as_far_as_it_has_read(rig, api, tmp_path):
    source = rig.put("".join(f"{n:04}\tx\n" for n in range(3000)).encode())
    reducer = f"dd bs=4200 count=1 of=/dev/null; touch {tmp_path}/read; sleep 600"
    fields = {"input": source, "output": rig.path(), "mapper": "cat", "reducers": 1}
    job = httpx.post(
        f"{rig.file.url}/api/v1/jobs",
        json=fields | {"reducer": "sh r.sh", "files": {"r.sh": reducer}},
        headers=rig.access.headers,
        trust_env=False,
        timeout=60,
    ).json()["id"]
    try:
        wait_until(lambda: api(f"/jobs/{job}")["phases"].get("reduce") == 0.2)
    finally:
        rig.jobs.kill(job)


# Steering


def test_a_priority_is_changed_and_a_late_kill_says_so(page, visit, rig, api, gate):
    wait = gate.wait
    handle = rig.submit(["a"], lambda line: wait())
    visit(f"/jobs/{handle.id}")
    page.get_by_label("Priority").select_option("Very high")
    wait_until(lambda: handle.status().priority == "VERY_HIGH")
    rig.jobs.set_priority(handle.id, "LOW")
    expect(page.get_by_label("Priority")).to_have_value("LOW")
    for path in ("/", "/jobs"):
        visit(path)
        expect(page.locator(f"#{handle.id} [data-label=Priority]")).to_have_text("Low")
    gate.arrivals()
    [pool] = api("/pools")["items"]
    assert (pool["jobs"], pool["maps_running"], pool["tasks_pending"]) == (1, 1, 0)
    visit("/")
    cells = page.locator("section", has=page.get_by_role("heading", name="Pools")).locator("td")
    expect(cells).to_have_text([pool["name"], "1", "1", "1", "0"])

    visit(f"/jobs/{handle.id}")
    page.locator("#kill").click()
    gate.open()
    handle.wait()
    page.get_by_role("button", name="Kill it").click()
    expect(page.get_by_role("dialog")).to_contain_text("too late: the job had already succeeded")


# Logs


def test_a_long_log_is_shown_whole_and_past_its_limit_by_its_live_end(page, visit, rig, tmp_path):
    gates = Gate(tmp_path / "within"), Gate(tmp_path / "past")
    within, past = (gate.wait for gate in gates)

    def lines(start, end):
        return "".join(f"line {n:<94}\n" for n in range(start, end))

    def mapper(line):
        print(lines(0, 25_000), end="", flush=True)
        within()
        print(lines(25_000, 60_000), end="", flush=True)
        past()

    def whole():
        link = page.get_by_role("link", name="From the start").get_attribute("href")
        return page.request.get(rig.file.url + link).text()

    handle = rig.submit(["a"], mapper)
    [arrival] = gates[0].arrivals()
    visit(f"/attempts/{arrival.attempt}")
    expect(page.locator("#log pre")).to_contain_text("line 24999")
    assert whole() == lines(0, 25_000)
    gates[0].open()
    expect(page.locator("#log pre")).to_contain_text("line 59999")
    expect(page.locator("#capped")).to_contain_text("1.7 MiB between them left out")
    live = whole()
    assert live.startswith(lines(0, 25_000)) and live.endswith(lines(50_000, 60_000))
    assert "[1.7 MiB left out here" in live
    assert run_in(tmp_path, rig, "job", "-logs", handle.id, arrival.attempt).stdout == live
    gates[1].open()
    handle.wait()
    assert whole() == live


# Files


def test_a_file_is_found_among_thousands_and_keeps_the_focus(page, visit, rig, api):
    names = [f"part-{n:04}" for n in range(3000)] + ["sub/Äpfel [1]*.txt"]
    assert not rig.store.put_files((b"", f"/many/{name}") for name in names)
    visit("/files?path=/many")
    expect(page.locator("#count")).to_have_text("1 to 200 of 3,001 entries")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("#count")).to_have_text("201 to 400 of 3,001 entries")
    page.get_by_role("link", name="Previous page").click()
    expect(page.locator("#count")).to_have_text("1 to 200 of 3,001 entries")
    page.get_by_label("Search").fill("T-271")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("10 entries")

    page.get_by_role("link", name="part-2715").focus()
    rig.store.write("/many/at-271", b"")
    expect(page.locator("#count")).to_have_text("11 entries")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("part-2715")

    def found(**query):
        return [entry["path"] for entry in api("/files", path="/many", **query)["items"]]

    assert found(search="äPFEL [1]*", below=True) == ["/many/sub/Äpfel [1]*.txt"]
    assert found(search="äpfel") == found(search="*") == found(owner="nobody") == []
    assert found(kind="folder") == ["/many/sub"]
    rig.store.delete("/many", recursive=True)


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def test_previews_show_lines_or_rows(page, visit, rig):
    table = pa.table({"n": pa.array(range(500), pa.int32()), HOSTILE: [None, HOSTILE] * 250})
    rig.store.write("/seen/part-0", parquet(table))
    visit("/files?path=/seen/part-0")
    expect(page.locator("#rows th small")).to_have_text(["int32", "string"])
    expect(page.locator("#rows tbody tr").nth(1).locator("td")).to_have_text(["1", HOSTILE])
    expect(page.locator("#preview header")).to_contain_text("Parquet: the first 100 rows")
    assert is_all_text(page)

    rig.store.write("/seen/part-1.gz", gzip.compress("één\ntwee\n".encode("utf-16")))
    visit("/files?path=/seen/part-1.gz")
    expect(page.locator("#lines")).to_have_text("één\ntwee")
    expect(page.locator("#preview header")).to_contain_text("Text: all 2 lines")


@pytest.mark.parametrize("format", [Avro, Orc, SequenceFile])
def test_a_preview_reads_what_a_job_has_written(rig, api, format):
    job = Job(lambda line: (line, len(line)), reducers=0, output_format=format())
    output = rig.cluster.run(job, rig.put(b"a\nbb\n"), rig.path()).path
    [part] = (entry.path for entry in rig.store.children(output) if "part-" in entry.name)
    preview = api("/files/preview", path=part)
    assert (preview["format"], preview["rows"]) == (format.__name__, [["a", "1"], ["bb", "2"]])
    assert [column["name"] for column in preview["columns"]] == ["key", "value"]


def test_a_delta_tables_folder_shows_its_current_rows(page, visit, rig, api, tmp_path):
    def commit(numbers):
        table = pa.table({"n": numbers, "day": ["a b%"] * len(numbers)})
        write_deltalake(tmp_path, table, mode="overwrite", partition_by="day")
        for file in [*tmp_path.rglob("*.parquet"), *tmp_path.rglob("*.json")]:
            if not rig.cluster.fs.exists(path := f"/delta [1]/{file.relative_to(tmp_path)}"):
                rig.store.write(path, file.read_bytes())

    commit([1, 2])
    visit("/files?path=/delta [1]")
    expect(page.locator("#preview header")).to_contain_text("Delta: all 2 rows")
    commit([7])
    expect(page.locator("#rows td")).to_have_text(["7", "a b%"])
    expect(page.locator("#list")).to_contain_text("_delta_log/")
    assert api("/files/preview", path="/")["error"]["code"] == "IsAFolder"


def test_a_table_without_rows_shows_its_columns(rig, api):
    preview = api("/files/preview", path=rig.put(parquet(pa.table({"n": pa.array([], "int8")}))))
    assert (preview["columns"], preview["rows"]) == ([{"name": "n", "type": "int8"}], [])


def test_a_preview_is_bounded_and_unpickles_nothing(rig, api):
    job = Job(reducers=0, output_format=Pairs())
    pairs = rig.cluster.run(job, rig.put(b"x\n"), rig.path()).path
    [part] = (entry.path for entry in rig.store.children(pairs) if "part-" in entry.name)
    preview = api("/files/preview", path=part)
    assert "holds pickles" in preview["problem"] and not preview["rows"] + preview["lines"]

    # A few kilobytes hold one row of 10,000 cells, each a megabyte of text.
    cells = pa.DictionaryArray.from_arrays(pa.repeat(0, 10_000), ["x" * (1 << 20)])
    table = pa.table({"cells": pa.ListArray.from_arrays([0, len(cells)], cells)})
    pq.write_table(table, file := io.BytesIO(), compression="zstd", store_schema=False)
    rig.store.write("/bomb", file.getvalue())
    preview = api("/files/preview", path="/bomb")
    assert "the limits of a preview" in preview["problem"]
    assert preview["lines"][0].startswith("00000000  50 41 52 31")


def test_a_disk_counts_once_and_a_node_all_its_blocks_also_on_a_phone(page, visit, rig, api):
    report = api("/storage")
    assert report["capacity_bytes"] == report["nodes"][0]["capacity_bytes"]
    assert report["free_bytes"] <= max(node["free_bytes"] for node in report["nodes"])
    visit("/storage")
    expect(page.locator("#nodes")).to_contain_text("share a disk")

    with rig.store.create("/blocks", block_bytes=1024) as file:
        file.write(b"abcdefg\n" * 128 * 184)
    page.set_viewport_size(PHONE)
    visit("/files?path=/blocks")
    expect(page.locator("#replicas .lane > span")).to_have_text(["184 blocks"] * 3)
    block = page.locator("#replicas rect.map").last
    assert block.bounding_box()["width"] > 1.5
    assert block.bounding_box()["width"] * 184 == pytest.approx(
        page.locator("#replicas rect.free").last.bounding_box()["width"], abs=0.5
    )  # A gap would look like a missing block.
    assert block.evaluate("block => getComputedStyle(block).stroke") == "none"
    rig.store.delete("/blocks")


# A job's data, its pipeline and its failure


def test_data_is_credited_to_the_job_that_wrote_it(page, visit, rig, api, tmp_path):
    def run(name, source, output, mapper=None):
        job = Job(mapper, name=name, reducers=0)
        return rig.cluster.run(job, source, output, overwrite=True).job_id

    source = rig.put(b"a\n")
    a = run("A", source, "/data/d")
    with pytest.raises(JobFailed):
        run("B", source, "/data/d", lambda line: 1 / 0)
    c = run("C", "/data/*/part-*", f"file://{tmp_path}/local")
    d = run("D", f"file://{tmp_path}/local", "/data/d")

    visit(f"/jobs/{c}")
    expect(page.locator("#data .input")).to_have_text(
        "/data/*/part-* since replaced by D Written by A"
    )
    expect(page.locator("#data .output")).to_have_text(f"file://{tmp_path}/local Read by D")
    page.get_by_role("link", name="/data/*/part-*").click()
    expect(page.locator("#list")).to_contain_text("d/")
    visit(f"/jobs/{a}")
    expect(page.locator("#data .output")).to_have_text("/data/d since replaced by D Read by C")

    rig.store.delete("/data/d", recursive=True)
    visit(f"/jobs/{d}")
    expect(page.locator("#data .input")).to_have_text(f"file://{tmp_path}/local Written by C")
    expect(page.locator("#data .output")).to_have_text("/data/d since removed")
    expect(page.locator("#data a[href^='/files']")).to_have_count(0)
    rig.store.write("/data/d/by-hand", b"b\n")
    assert api(f"/jobs/{d}/data")["output"]["since"] == "replaced"
    assert api(f"/jobs/{run('E', '/data/d', rig.path())}/data")["inputs"][0]["written_by"] == []


DRIVER = """
    from howdah import Job, task

    def divide(pair):
        return pair[0], 1 / float(open(task.params["divisor"]).read())

    def main(cluster, args):
        one = cluster.run(Job(lambda line: (line, 1), name="one"), args[0], cluster.temp())
        two = cluster.run(Job(lambda line: (line, 2), name="two"), args[0], cluster.temp())
        cluster.run(Job(divide, name="both"), [one, two], args[1])
"""


def test_a_failed_driver_is_drawn_and_goes_on_by_the_copied_command(page, visit, rig, tmp_path):
    def copied(text):
        page.locator(".command", has_text=text).get_by_role("button").click()
        return page.evaluate("navigator.clipboard.readText()")

    def shell(command, **options):
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        variables = commandline.environment(HOWDAH_CLUSTER=rig.folder, PATH=path)
        options |= {"env": variables, "text": True, "capture_output": True}
        return subprocess.run(["sh", "-c", command], **options)

    folder = tmp_path / "it's $here"
    commandline.write_files(folder, {"driver.py": DRIVER, "divisor": "0"})
    words = ["run", "driver.py", rig.put(b"a\n"), rig.path(), "--resume"]
    words += ["--param", f"divisor={folder}/divisor", "--param", "password=hunter2"]
    report = run_in(folder, rig, *words, code=1).stderr
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(f"/jobs/{rig.jobs.jobs()[0].id}")
    expect(page.locator(".stages > li")).to_have_count(2)
    expect(page.locator(".step .badge")).to_have_text(["Succeeded", "Succeeded", "Failed"])
    expect(page.locator(".step[aria-current]")).to_contain_text("Reads steps 1, 2")
    expect(page.locator("#data .input")).to_contain_text(["Written by one", "Written by two"])
    assert "hunter2" not in page.content() and "/scratch/" not in page.inner_text("#data")

    replay = copied("howdah replay")
    assert replay in report and Path(shlex.split(replay)[-1]).is_file()
    (folder / "divisor").write_text("2")
    resumed = shell(copied("--resume").replace("••••••", "hunter2"))
    assert resumed.returncode == 0, resumed.stderr
    visit(f"/jobs/{rig.jobs.jobs()[0].id}")
    expect(page.locator(".step .badge")).to_have_text(["Succeeded"] * 3)
    expect(page.locator(".step .good")).to_have_count(2)


def test_a_skipped_record_and_a_failed_command_lead_to_their_causes(page, visit, rig, tmp_path):
    handle = rig.submit(["1", "x"], lambda line: (line, int(line)), skip_bad_records=1)
    handle.wait()
    visit(f"/jobs/{handle.id}")
    expect(page.locator("#skipped")).to_contain_text("Skipped 1 bad record")
    page.locator("#skipped").get_by_role("link", name="_skipped").click()
    page.get_by_role("link", name=".jsonl").click()
    expect(page.locator("#rows")).to_contain_text("invalid literal for int()")

    commandline.write_files(tmp_path, {"prices.txt": "1\nx\n"})
    options = ["-input", f"file://{tmp_path}/prices.txt", "-output", rig.path()]
    options += ["-mapper", """sh -c 'echo "x is no price" >&2; exit 3' --password hunter2"""]
    run_in(tmp_path, rig, "streaming", "-D", "mapreduce.map.maxattempts=1", *options, code=1)
    visit(f"/jobs/{rig.jobs.jobs()[0].id}")
    expect(page.locator("#failure h3").first).to_contain_text(f"file://{tmp_path}/prices.txt")
    expect(page.locator("#failure pre")).to_be_visible()
    expect(page.locator("#failure pre")).to_have_text("x is no price")
    assert "--password ••••••" in page.inner_text("#failure") and "hunter2" not in page.content()


def test_a_job_that_a_restart_held_up_says_so_even_if_it_fails(page, visit, rig, gate):
    wait, started = gate.wait, time.monotonic()
    handle = rig.submit(["a"], lambda line: wait() or (line, 1), reducer=lambda key, values: 1 / 0)
    [arrival] = gate.arrivals()
    rig.kill("jobtracker")
    gate.open()
    time.sleep(max(2, time.monotonic() - started))  # The outage is the job's main cost.
    rig.heal()
    with pytest.raises(JobFailed, match="while the JobTracker was down"):
        handle.wait()
    visit(f"/jobs/{handle.id}")
    expect(page.locator("#findings")).to_contain_text("while the JobTracker was down")
    page.locator("#findings").get_by_role("link").first.click()
    expect(page.locator("#heading")).to_contain_text(arrival.attempt)


# The API's page, and phones


def test_the_api_page_is_enough_to_submit_a_job(page, visit, rig, tmp_path):
    rig.store.write("/books/a.txt", b"to be\n")
    visit("/rest")
    submitting = page.locator("#submit_job")
    expect(submitting.locator("dt:has(.tag)")).to_have_text(["output required"])
    expect(submitting).to_contain_text("A file, a folder or a glob")
    *submissions, waiting = page.locator("#examples pre").all_text_contents()
    variables = {"HOWDAH_TOKEN": rig.access.token, "PATH": "/usr/bin:/bin"}
    for example in submissions:
        options = {"cwd": tmp_path, "env": variables, "text": True, "stderr": subprocess.DEVNULL}
        job = re.search(r"job_\w+", subprocess.check_output(["bash", "-c", example], **options))[0]
        ended = subprocess.check_output(["bash", "-c", waiting.replace("ID", job)], **options)
        assert '"state": "SUCCEEDED"' in ended


LOST_CONTENT = """() => [...document.querySelectorAll("main :is(td, dd, dt, h3, .step, label)")]
    .filter((part) => part.textContent.trim() && !part.closest(".rows, .spread"))
    .filter((part) => !part.checkVisibility() || part.getBoundingClientRect().right > innerWidth)
    .map((part) => part.textContent)"""


def test_no_page_loses_content_on_a_phone(page, visit, rig):
    first = rig.submit(["a"], count_words, reducer=sum).wait()
    job = Job(name="a long name " * 9, output_format=Text())
    handle = rig.cluster.submit(job, first, rig.path())
    output, [attempt] = handle.wait().path, rig.attempts(handle, "map")
    page.set_viewport_size(PHONE)
    job_pages = [f"/jobs/{handle.id}", f"/jobs/{handle.id}/attempts", f"/attempts/{attempt.id}"]
    for path in ["/", "/jobs", "/rest", "/storage", f"/files?path={output}", *job_pages]:
        assert visit(path).ok
        assert page.evaluate(LOST_CONTENT) == [], path


# Signing in, and daemons that are down


def test_signing_in_from_a_download_ends_on_its_file(page, rig):
    path = rig.put(b"wanted")
    page.goto(f"{rig.file.url}/download?path={path}")
    page.get_by_label("token").fill(rig.access.token)
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.path().read_bytes() == b"wanted"
    expect(page.locator("#lines")).to_have_text("wanted")
    forgive(page, 401)


def test_pages_name_a_namenode_that_does_not_answer(page, visit, rig):
    path = rig.put(b"data")
    job = rig.cluster.run(Job(reducers=0), path, rig.path()).job_id
    visit("/files?path=/jobs")
    rig.pause("namenode")
    try:
        expect(page.locator("main")).to_contain_text(re.compile("NameNode at .* is not answering"))
        expect(page.locator("#connection")).to_be_empty()
        with closing(page.context.new_page()) as tab:
            tab.goto(f"{rig.file.url}/jobs/{job}")
            expect(tab.locator("#data")).to_contain_text("is not known. The NameNode at")
            tab.goto(f"{rig.file.url}/download?path={path}")
            expect(tab.locator("main")).to_contain_text("The NameNode at")
            expect(tab.locator("main")).to_have_attribute("data-refresh-s", "0")
            rig.resume()
            with tab.expect_download():
                tab.get_by_role("link", name="Try again").click()
    finally:
        rig.resume()
    expect(page.locator("#count")).to_contain_text("entries")
    forgive(page, 503)


def test_the_first_page_says_what_dead_daemons_put_at_risk(page, visit, rig, api, tmp_path):
    with rig.store.create("/lonely", replication=1) as file:
        file.write(b"one copy\n")
    [holder] = (node.name for node in rig.store.locate(["/lonely"])[0].blocks[0].nodes)
    other = next(node.name for node in rig.store.report().nodes if node.name != holder)
    rig.put(b"three copies")
    assert api("/files/preview", path="/lonely")["lines"] == ["one copy"]

    rig.kill("secondarynamenode")
    rig.kill("datanode", holder)
    visit("/files?path=/lonely")
    assert "Unreadable" in stat(page, "Health").inner_text()  # Before the NameNode knows.
    visit("/")
    health = page.locator("#health")
    expect(health).to_contain_text(f"Dead DataNodes: {holder}.")
    expect(health).to_contain_text("too few replicas. Start or add DataNodes")
    expect(stat(page, "Live DataNodes").locator(".value")).to_have_text("2")
    expect(stat(page, "Live TaskTrackers").locator(".value")).to_have_text("3")
    expect(page.locator("#nodes tr", has_text=holder).locator(".badge")).to_have_text(
        ["Live", "Dead"]
    )

    rig.kill("datanode", other)
    expect(health).to_contain_text(re.compile("of [0-9]+ blocks ha(s|ve) only one copy left"))
    expect(health).to_contain_text("No SecondaryNameNode is making checkpoints")
    report = run_in(tmp_path, rig, "dfsadmin", "-report").stdout
    said = [notice["message"] for notice in api("/health")["items"]]
    assert len(said) == 4 and all(text in report for text in said[1:])
    rig.heal()
    expect(health).to_be_hidden()
