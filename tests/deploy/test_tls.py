"""Every daemon and every client over TLS, and what each does with a certificate that is wrong."""

import re
import ssl
import subprocess
from contextlib import closing

import fsspec
import httpx
import pytest
from playwright.sync_api import expect

from howdah.address import find_cluster
from howdah_blockstore.client.replicas import DataNodes
from howdah_blockstore.replica import Range
from howdah_blockstore.settings import TransferSettings
from howdah_common.errors import Unreachable, UsageError
from howdah_common.http.access import Access
from howdah_common.http.serving import listen
from tests.cluster.rig import SLOTS, Rig, count_words, counts_in
from tests.commandline import HOWDAH, environment, howdah
from tests.deploy.certificates import make_certificates
from tests.jobtracker.web_fixtures import PATIENCE_MS, browser  # noqa: F401
from tests.waiting import wait_until

UNTRUSTED = "CERTIFICATE_VERIFY_FAILED"


def tls_conf(folder):
    files = {"certificate": "node.pem", "key": "node.key", "ca": "ca.pem"}
    return {f"howdah.tls.{name}": str(folder / file) for name, file in files.items()}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    conf = tls_conf(make_certificates(folder / "ours")) | {"dfs.namenode.checkpoint.period": 1}
    with Rig(folder / "cluster", nodes=2, conf=conf | SLOTS) as rig:
        rig.ca, rig.others = folder / "ours/ca.pem", make_certificates(folder / "others")
        rig.variables = {"HOWDAH_CLUSTER": rig.file.url, "HOWDAH_TOKEN": rig.file.token}
        rig.cluster.fs.pipe_file("/file", b"secret")
        yield rig


@pytest.fixture
def https(rig):
    trusted = ssl.create_default_context(cafile=rig.ca)
    with httpx.Client(verify=trusted, trust_env=False, follow_redirects=True) as client:
        yield client


def test_every_daemon_speaks_https_and_nothing_else(rig, https):
    assert len({daemon.role for daemon in rig.file.daemons}) == 5
    for daemon in rig.file.daemons:
        assert https.get(f"{daemon.url}/healthz").url.scheme == "https"
        with pytest.raises(httpx.TransportError):
            https.get(f"{daemon.url.replace('https', 'http')}/healthz")


def test_a_job_shuffles_between_nodes_and_the_secondary_takes_a_checkpoint(rig, https, gate):
    wait, lines = gate.wait, ["a b c d", "c d e f"]
    handle = rig.submit(lines, lambda line: wait() or count_words(line), reducer=sum, reducers=2)
    gate.arrivals(2)
    gate.open()
    assert sorted(handle.wait()) == counts_in(lines)
    assert "FAILED_SHUFFLE" not in handle.status().counters
    pages = [https.get(f"{t.url}/metrics", headers=rig.access.headers) for t in rig.jobs.trackers()]
    assert any(re.search(r"shuffle_bytes_total [1-9]", page.text) for page in pages)
    assert rig.jobs.log(rig.attempts(handle, "map")[0].id) is not None
    wait_until(lambda: list(rig.folder.glob("secondarynamenode/checkpoint*")))


@pytest.mark.parametrize("relay", ["never", "always"])
def test_the_file_command_works(rig, relay):
    variables = rig.variables | {"HOWDAH_CA_FILE": rig.ca, "HOWDAH_RELAY": relay}
    howdah("fs", "-put", "-", f"/{relay}", stdin="text", **variables)
    assert howdah("fs", "-cat", f"/{relay}", **variables).stdout == "text"


def test_fsspec_needs_the_authority(rig, monkeypatch):
    def read(ca_file):
        monkeypatch.setenv("HOWDAH_CA_FILE", str(ca_file))
        with fsspec.open("howdah:///file", cluster=rig.file.url, token=rig.file.token) as file:
            return file.read()

    assert read(rig.ca) == b"secret"
    with pytest.raises(Unreachable, match=UNTRUSTED):
        read(rig.others / "ca.pem")
    with pytest.raises(UsageError, match=r"Cannot use .*absent\.pem"):
        read(rig.others / "absent.pem")


def test_webhdfs_redirects_to_https(rig, https):
    url = f"{rig.file.webhdfs}/webhdfs/v1/web?delegation={rig.file.token}"
    assert https.put(f"{url}&op=CREATE", content=b"text").status_code == 201
    reply = https.get(f"{url}&op=OPEN")
    assert reply.content == b"text" and reply.url.scheme == "https"
    assert not str(reply.url).startswith(rig.file.webhdfs)


def test_the_dashboards_cookie_is_for_https_alone(rig, https):
    reply = https.get(find_cluster(rig.folder).dashboard_link())
    assert reply.status_code == 200 and "secure" in reply.history[0].headers["set-cookie"].lower()


@pytest.mark.parametrize("command", ["fs -ls /", "job -list", "run examples:wordcount /file /out"])
def test_commands_refuse_an_untrusted_certificate_and_name_the_next_step(rig, command):
    done = subprocess.run(
        [HOWDAH, *command.split()], env=environment(**rig.variables), capture_output=True, text=True
    )
    assert done.returncode and UNTRUSTED in done.stderr and "HOWDAH_CA_FILE" in done.stderr
    assert "Traceback" not in done.stderr and rig.file.token not in done.stderr


def test_a_certificate_for_another_name_is_refused(rig):
    url = rig.file.url.replace("127.0.0.1", "localhost")
    variables = rig.variables | {"HOWDAH_CLUSTER": url, "HOWDAH_CA_FILE": rig.ca}
    assert "Hostname mismatch" in howdah("fs", "-ls", "/", code=1, **variables).stderr


def test_blocks_are_not_read_from_an_untrusted_datanode(rig):
    access = Access(rig.file.token, str(rig.others / "ca.pem"))
    with (
        closing(DataNodes(access, TransferSettings())) as datanodes,
        pytest.raises(Unreachable, match=UNTRUSTED),
    ):
        datanodes.read(rig.store.report().nodes[0], [Range(1, 1, 0, 1)])


def test_a_worker_does_not_join_masters_that_it_does_not_trust(rig, tmp_path):
    options = [f"-D{name}={value}" for name, value in tls_conf(rig.others).items()]
    command = [HOWDAH, "worker", "--dir", tmp_path, "--port", "0", *options]
    env = environment(**rig.variables)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as worker:
        said = worker.stderr.readline()
        worker.terminate()
    assert UNTRUSTED in said and len(rig.jobs.trackers()) == 2


def test_the_relay_calls_only_the_clusters_own_daemons(rig, https):
    with listen() as stranger:
        stranger.setblocking(False)
        url = f"{rig.file.url}/relay/127.0.0.1:{stranger.getsockname()[1]}/anything"
        assert "no NameNode or DataNode" in https.post(url, headers=rig.access.headers).text
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_a_browser_signs_in_and_out_and_sees_a_preview(rig, browser):  # noqa: F811
    # Chromium takes no authority from a file. The other tests check the certificate.
    with closing(browser.new_context(ignore_https_errors=True)) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, wanted = context.new_page(), f"{rig.file.url}/files?path=/file"
        assert page.goto(wanted).status == 401
        page.goto(rig.jobs.dashboard_link())
        [cookie] = context.cookies()
        assert cookie["secure"] and cookie["httpOnly"]
        page.goto(wanted)
        expect(page.locator("#lines")).to_have_text("secret")
        expect(page.locator(".stats")).to_contain_text("Sound")

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("token")).to_be_visible()
        context.add_cookies([cookie])
        assert page.goto(wanted).status == 401
        page.get_by_label("token").fill(rig.file.token)
        page.keyboard.press("Enter")
        expect(page.locator("#lines")).to_have_text("secret")
