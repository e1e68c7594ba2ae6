import re
import subprocess
import time
from types import SimpleNamespace

import httpx
import pytest

from howdah_common.http.access import Access
from howdah_jobtracker.rest import sign_in
from tests.commandline import HOWDAH, environment, write_files
from tests.jobtracker.helpers import HTML
from tests.jobtracker.served import ACCESS


@pytest.fixture
def visitor(served):
    with httpx.Client(base_url=served.url, trust_env=False) as client:
        yield client


@pytest.fixture
def signed_in(served, visitor):
    assert visitor.get(served.client.dashboard_link()).headers["location"] == "/"
    return visitor


def test_every_page_but_the_sign_in_page_is_closed(served, visitor):
    for route in served.daemon._dashboard.router.routes:
        if route.path not in ("/signin", "/signout"):
            for method in ("GET", "POST"):
                assert visitor.request(method, route.path).status_code == 401, route.path
                assert visitor.request(method, route.path, headers=HTML).status_code == 401
    assert visitor.get("/signin").status_code == 200


def test_a_link_works_once_and_neither_it_nor_the_cookie_is_the_token(served, visitor):
    link = served.client.dashboard_link()
    cookie = visitor.get(link).headers["set-cookie"]
    assert ACCESS.token not in link + cookie
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert visitor.get(link).status_code == 303  # The same browser is still signed in.
    visitor.cookies.clear()
    assert "has been used" in visitor.get(link).text
    assert visitor.get("/").status_code == 401


def test_a_link_may_name_the_page_that_it_opens(served, visitor):
    reply = visitor.get(f"{served.client.dashboard_link()}&next=/jobs")
    assert reply.headers["location"] == "/jobs"


def test_tickets_and_sessions_expire(served, visitor, monkeypatch):
    monkeypatch.setattr(sign_in, "SESSION_S", -1)
    assert visitor.get(served.client.dashboard_link()).status_code == 303
    assert visitor.get("/").status_code == 401
    monkeypatch.setattr(sign_in, "TICKET_S", -1)
    assert visitor.get(served.client.dashboard_link()).status_code == 401


def test_a_link_and_a_session_last_as_long_as_the_manual_says(served, visitor, monkeypatch):
    def after(hours):
        clocks = {"time": time.time, "monotonic": time.monotonic}
        later = {name: lambda now=now: now() + hours * 3600 for name, now in clocks.items()}
        monkeypatch.setattr(sign_in, "time", SimpleNamespace(**later))

    first, second = served.client.dashboard_link(), served.client.dashboard_link()
    after(23.9)
    assert visitor.get(first).status_code == 303
    after(24.1)
    assert "has expired" in httpx.get(second, trust_env=False).text
    served.restart()
    after(23.9 + 7 * 24 - 0.1)
    assert visitor.get("/").status_code == 200
    after(23.9 + 7 * 24 + 0.1)
    assert visitor.get("/").status_code == 401
    assert (
        'name="next" value="/api/v1/jobs?limit=1"'
        in visitor.get("/api/v1/jobs?limit=1", headers=HTML).text
    )


def test_signing_out_ends_that_session_for_good_and_no_other(served, signed_in):
    def status(cookies):
        return httpx.get(served.url, cookies=cookies, trust_env=False).status_code

    copy = dict(signed_in.cookies)
    other = dict(httpx.get(served.client.dashboard_link(), trust_env=False).cookies)
    signed_in.get("/signout")
    assert status(copy) == 200
    signed_in.post("/signout")
    assert (status(copy), status(other)) == (401, 200)
    served.restart()
    assert (status(copy), status(other)) == (401, 200)


def test_a_session_cannot_make_itself_another(signed_in):
    reply = signed_in.get("/signin?ticket=made-up")
    assert reply.status_code == 303 and "set-cookie" not in reply.headers


def test_a_cluster_without_a_token_has_no_sessions_to_store(served, visitor, monkeypatch):
    monkeypatch.setattr("tests.jobtracker.served.ACCESS", Access(None))
    served.restart()
    assert visitor.post("/signin").status_code == visitor.post("/signout").status_code == 303
    assert not served.daemon.service.ended_sessions


def test_signing_out_without_a_session_stores_nothing(served, signed_in):
    [(name, cookie)] = signed_in.cookies.items()
    for sent in ("", "x", "9999999999-00.00", f"1{cookie}", cookie, cookie):
        reply = httpx.post(f"{served.url}/signout", cookies={name: sent}, trust_env=False)
        assert reply.status_code == 303
    served.restart()
    assert served.daemon.service.ended_sessions == {cookie.partition(".")[0]}


def test_a_changed_cookie_is_no_session(signed_in):
    [(name, value)] = signed_in.cookies.items()
    signed_in.cookies.clear()
    for changed in (f"9{value}", value[:-1], value.partition(".")[0], "", "x.y"):
        assert signed_in.get("/", headers={"Cookie": f"{name}={changed}"}).status_code == 401


def test_a_session_can_look_and_kill_but_not_run_code(served, signed_in):
    job = served.submit()
    assert signed_in.get("/api/v1/jobs").status_code == 200
    for path in ("/api/v1/jobs", "/api/v1/dashboard-links", "/rpc/heartbeat"):
        assert signed_in.post(path).status_code == 401
    for foreign in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}):
        assert signed_in.post(f"/api/v1/jobs/{job}/kill", headers=foreign).status_code == 403
    assert served.client.status(job).state == "PREP"
    assert signed_in.post(f"/api/v1/jobs/{job}/kill").json()["state"] == "KILLED"


@pytest.mark.parametrize(
    "target", ["//other.example", "/\\other.example", "https://other.example", "/\t/x"]
)
def test_signing_in_never_leads_to_another_site(visitor, target):
    reply = visitor.post("/signin", data={"token": ACCESS.token, "next": target})
    assert reply.headers["location"] == "/"


def test_an_embedded_run_prints_one_link_that_signs_in_and_another_on_signing_out(tmp_path):
    driver = """
        import sys
        from howdah import Job

        def main(cluster, args):
            for output in ("one", "two"):
                cluster.run(Job(name=output), "in", output)
            heavy = ("fastapi", "jinja2", "pygments")
            loaded = [name for name in sys.modules if name in heavy or ".dashboard." in name]
            print("loaded:", loaded, file=sys.stderr)
            input()
    """
    write_files(tmp_path, {"driver.py": driver, "in": "a\n"})
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [HOWDAH, "run", "driver.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), **pipes) as process:
        printed = ""
        while "loaded:" not in printed and (line := process.stderr.readline()):
            printed += line
        [link] = re.findall(r"Dashboard: (\S+)", printed)
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
            jobs = browser.get(link).url.join("/jobs?state=succeeded")
            browser.post(jobs.join("/signout"), headers={"Referer": str(jobs)})
            assert browser.get(jobs).status_code == 401
            page = browser.get(re.search(r"Dashboard: (\S+)", process.stderr.readline())[1])
        assert page.url == jobs
        process.communicate("\n")
    assert "loaded: []" in printed
    assert ">one</a>" in page.text and ">two</a>" in page.text
