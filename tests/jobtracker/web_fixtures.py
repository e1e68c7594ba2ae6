import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cluster.rig import SLOTS, Rig
from tests.jobtracker.served import ACCESS, Served
from tests.needs import need

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--disable-gpu",
]
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("cluster"), nodes=2, conf=SLOTS) as rig:
        yield rig


@pytest.fixture
def served(tmp_path):
    """A JobTracker alone, on local files."""
    served = Served(tmp_path)
    yield served
    if not served.thread.ended.done():
        served.stop()


@pytest.fixture
def http(served):
    options = {"headers": ACCESS.headers, "trust_env": False}
    # The first page waits for the dashboard's imports.
    with httpx.Client(base_url=served.url, timeout=60, **options) as client:
        yield client


# Not for the session: while Playwright runs, its event loop keeps other tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    chromium = need(shutil.which("chromium"), "Chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """A page in a fresh profile. A test that expects console errors takes them from `errors`."""
    context = browser.new_context()
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.errors = errors = []
    page.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    yield page
    seen = list(errors)
    context.close()
    assert seen == []
