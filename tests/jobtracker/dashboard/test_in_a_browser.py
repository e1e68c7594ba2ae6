import re
import time

import pytest
from playwright.sync_api import expect

from howdah import Job, JobFailed, task
from tests.cluster.rig import count_words
from tests.gates import Gate
from tests.jobtracker.served import ACCESS, HandTracker

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}"


@pytest.fixture
def visit(page, rig):
    page.goto(rig.jobs.dashboard_link())
    return lambda path: page.goto(rig.file.url + path)


def is_all_text(page):
    return page.locator("main img, main script").count() == 0


def test_a_running_job_is_followed_to_its_end_without_a_reload(page, visit, rig, tmp_path):
    wait = (gate := Gate(tmp_path / "gate")).wait

    def mapper(line):
        task.count(HOSTILE)
        print(HOSTILE, flush=True)
        wait()
        print("past the gate", flush=True)
        return count_words(line)

    handle = rig.submit(["a b", "b c"], mapper, reducer=sum, name=HOSTILE, conf={"x": HOSTILE})
    first, _ = gate.arrivals(2)
    expect(page.locator("#active")).to_contain_text(HOSTILE)
    page.locator("#active").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("#timeline a.map.running")).to_have_count(2)

    page.locator(f"#timeline a[href$='{first.attempt}']").click()
    expect(page.locator("#log pre")).to_contain_text(HOSTILE)
    expect(page.locator("#summary")).to_contain_text("/in:0+64")
    gate.open(first)
    expect(page.locator("#log pre")).to_contain_text("past the gate")
    assert is_all_text(page)

    page.locator("h1 a").first.click()
    expect(page.locator("#timeline a.map.running")).to_have_count(1)
    page.evaluate("window.wasNeverReloaded = true")
    page.get_by_role("link", name="All attempts").first.focus()
    gate.open()
    expect(page.locator("#heading .badge")).to_have_text("Succeeded")
    expect(page.locator(".phases span")).to_have_text(["100%"] * 4)
    expect(page.locator("#kill")).to_have_count(0)
    counter = page.locator("#counters tr", has_text=HOSTILE)
    expect(counter.locator("td.right")).to_have_text("2")
    expect(counter.locator("path.line")).to_have_count(1)
    expect(page.locator("#settings")).to_contain_text(HOSTILE)
    assert page.evaluate("window.wasNeverReloaded")
    assert is_all_text(page)

    rig.cluster.run(Job(name="the reader"), handle.wait(), rig.path())
    page.reload()
    page.locator("#data").get_by_role("link", name="the reader").click()
    expect(page.locator("h1")).to_have_text("the reader")
    page.locator("#data").get_by_role("link", name=handle.wait().path).click()
    expect(page.locator("main")).to_contain_text("part-00000")


def test_a_failed_job_opens_on_its_record_and_traceback(page, visit, rig):
    def parse_price(line):
        return line, float(line)

    handle = rig.submit(["1.5", HOSTILE], parse_price)
    with pytest.raises(JobFailed):
        handle.wait()
    visit(f"/jobs/{handle.id}")

    first = page.locator("main > section").first
    for text in ("Why it failed", "ValueError", "<img src=x", "line 2", "in parse_price"):
        expect(first).to_contain_text(text)
    expect(page.locator("#timeline a.failed")).to_have_count(2)
    assert is_all_text(page)
    page.get_by_role("link", name="2 failed").click()
    expect(page.locator("tbody .badge")).to_have_text(["Failed"] * 2)
    page.locator("tbody a").first.click()
    expect(page.locator("#failure")).to_contain_text("in parse_price")


def test_a_skewed_job_names_its_hot_key(page, visit, rig):
    started = time.time()

    def reducer(key, values):
        if key == HOSTILE:  # Twice the rest of the job, however slow the machine.
            time.sleep(max(3, 2 * (time.time() - started)))
        return key, sum(values)

    def mapper(line):
        return [(HOSTILE, 1)] * 300 + [(f"key{n}", 1) for n in range(700)]

    handle = rig.submit(["x"], mapper, reducer=reducer, reducers=2)
    visit(f"/jobs/{handle.id}")
    expect(page.locator("#findings")).to_contain_text(f"The key {HOSTILE!r} is hot")
    expect(page.locator("#findings")).to_contain_text("300 records, 30% of all")
    assert is_all_text(page)
    page.locator("#tasks section").last.locator("tbody a").first.click()
    expect(page.locator("#summary")).to_contain_text(repr(HOSTILE))


def test_a_job_is_killed_with_the_keyboard_alone(page, visit, rig, tmp_path):
    wait = (gate := Gate(tmp_path / "gate")).wait
    handle = rig.submit(["a"], lambda line: wait())
    gate.arrivals()
    visit(f"/jobs/{handle.id}")
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "kill":
            break
    elapsed = page.locator("#progress .value").first
    expect(elapsed).not_to_have_text(elapsed.inner_text())  # An update leaves the focus alone.

    page.keyboard.press("Enter")
    page.keyboard.press("Enter")  # Cancel has the focus.
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert handle.status().state == "RUNNING"
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#heading .badge")).to_have_text("Killed")
    expect(page.locator("#timeline a.killed")).to_have_count(1)
    assert handle.status().state == "KILLED"


def test_a_file_is_browsed_previewed_and_downloaded_as_text(page, visit, rig):
    name, content = f"{HOSTILE} #?%ü.html", b"<script>alert(1)</script>\n" * 100
    with rig.store.create(f"/browsed/{name}", block_bytes=1024) as file:
        file.write(content)
    rig.store.write("/browsed/binary", b"\0\xffAB")

    page.get_by_role("link", name="Storage").click()
    expect(page.locator("#nodes .badge")).to_have_text(["Live"] * 2)
    page.get_by_role("link", name="Browse files").click()
    page.get_by_role("link", name="browsed/").click()
    page.get_by_role("link", name=name).click()
    expect(page.locator("#preview pre")).to_contain_text("<script>alert(1)</script>")
    expect(page.locator("#replicas rect.map")).to_have_count(3 * 2)
    assert is_all_text(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == content
    assert download.value.suggested_filename.endswith("ü.html")

    visit("/files?path=/browsed/binary")
    expect(page.locator("#preview pre")).to_contain_text("00 ff 41 42")
    visit("/files?path=/browsed/absent")
    expect(page.locator("main")).to_contain_text("Nothing has this path")


def test_the_front_page_leads_with_what_is_wrong(page, visit, rig):
    rig.store.set_safe_mode(True)
    try:
        expect(page.locator("#health")).to_contain_text(re.compile("safe mode", re.IGNORECASE))
    finally:
        rig.store.set_safe_mode(False)
    rig.pause("namenode")
    try:
        expect(page.locator("#health")).to_contain_text("is not answering")
    finally:
        rig.resume()
    expect(page.locator("#health")).to_be_hidden()


def test_a_lost_block_shows_on_its_files_page_and_the_storage_page(page, visit, rig):
    [located] = rig.store.locate([path := rig.put(b"the only copy")])
    for replica in rig.folder.rglob(f"blk_{located.blocks[0].id}"):
        replica.write_bytes(b"the only typo")
    try:
        visit(f"/files?path={path}")
        expect(page.locator("#preview")).to_contain_text("blk_")
        expect(page.locator(".stats")).to_contain_text("Unreadable")
        visit("/storage")
        expect(page.locator("#health")).to_contain_text("1 block has no good replica")
    finally:
        rig.store.delete(path)


def test_no_page_is_wider_than_a_narrow_window(page, visit, rig):
    handle = rig.submit(["a"], count_words, reducer=sum, name="w" * 300)
    output, [attempt] = handle.wait().path, rig.attempts(handle, "map")
    page.set_viewport_size({"width": 360, "height": 640})
    job_pages = [f"/jobs/{handle.id}", f"/jobs/{handle.id}/attempts", f"/attempts/{attempt.id}"]
    file_pages = ["/storage", f"/files?path={output}", f"/files?path={output}/part-00000"]
    for path in ["/", "/jobs", "/rest", *job_pages, *file_pages]:
        assert visit(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_the_theme_follows_the_system_until_it_is_chosen(page, served):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    page.goto(served.client.dashboard_link())
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.locator("#theme").click()
    page.get_by_role("link", name="Storage").click()
    expect(page.locator("h1")).to_have_text("This cluster has no block store")
    assert not is_dark()


def test_a_page_says_when_it_is_disconnected_and_comes_back_signed_in(page, served):
    page.goto(served.client.dashboard_link())
    expect(page.locator("#active")).to_contain_text("No job is running")
    expect(page.locator("#health")).to_contain_text("No TaskTracker is alive")
    served.stop()
    expect(page.get_by_role("status")).to_contain_text("Disconnected")

    served.start()
    HandTracker(served).beat()
    expect(page.locator("#nodes")).to_contain_text("node1")
    expect(page.locator("#connection")).to_be_empty()
    page.errors[:] = [error for error in page.errors if "net::ERR_" not in error]


def test_signing_in_with_the_token_leads_to_the_page_that_was_asked_for(page, served):
    page.goto(wanted := f"{served.url}/jobs?state=failed&search=a+%26+b")
    page.get_by_label("token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this cluster's token")
    page.get_by_label("token").fill(ACCESS.token)
    page.keyboard.press("Enter")
    expect(page).to_have_url(wanted)
    expect(page.locator(".choices [aria-current]")).to_have_text("Failed")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("token")).to_be_visible()
    assert page.request.get(served.url).status == 401
    page.get_by_label("token").fill(ACCESS.token)
    page.keyboard.press("Enter")
    expect(page).to_have_url(wanted)

    page.goto(f"{served.url}/rest")  # It does not update itself.
    page.request.post(f"{served.url}/signout")  # As another tab would.
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("token").fill(ACCESS.token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("REST API")
    page.errors[:] = [error for error in page.errors if "401" not in error]


def test_a_job_is_found_by_a_part_of_its_name_or_by_its_user(page, served):
    for n in range(97):
        served.submit(f"out{n}", name=f"{HOSTILE} Nightly-{n}", user="bo" if n == 40 else "ada")
    page.goto(f"{served.client.dashboard_link()}&next=/jobs")
    expect(page.locator("#count")).to_have_text("1 to 50 of 97 jobs")
    page.get_by_label("Search").fill(f"{HOSTILE} nightly")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("search="))
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("#count")).to_have_text("51 to 97 of 97 jobs")
    page.get_by_role("link", name="Previous page").click()
    expect(page.locator("#count")).to_have_text("1 to 50 of 97 jobs")
    expect(page.get_by_label("Search")).to_have_value(f"{HOSTILE} nightly")
    assert is_all_text(page)

    page.get_by_label("User").fill("bo")
    page.keyboard.press("Enter")
    expect(page.locator("#list td.name a")).to_have_text([f"{HOSTILE} Nightly-40"])
    page.get_by_label("Before").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#count")).to_have_text("0 jobs")
    expect(page.get_by_label("Before")).to_have_value("2020-01-01T00:00")
