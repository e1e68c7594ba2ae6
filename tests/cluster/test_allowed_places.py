"""Which URLs and local folders a lasting cluster opens, however a job reaches it."""

import httpx
import pytest

from howdah_common.errors import UsageError
from howdah_engine.protocol.messages import JobRequest
from howdah_jobtracker.settings import JobTrackerSettings
from tests.cluster.rig import Rig
from tests.commandline import howdah, output_lines, write_files

COUNTS = ["be\t2", "not\t1", "or\t1", "to\t2"]
TEXT = "to be or not to be\n"


@pytest.fixture(scope="module")
def rig(module_s3, tmp_path_factory):
    disk = tmp_path_factory.mktemp("disk").resolve()
    write_files(disk, {f"{name}/in/a": TEXT for name in ("shared", "shared2")})
    (disk / "shared/exit").symlink_to(disk / "shared2")
    for name in ("open", "open2"):
        module_s3.put(f"{name}/in/a", TEXT)
    conf = {
        "howdah.allowed.urls": f"gs://other, {module_s3.url.replace('s3:', 's3a:')}/open/",
        "howdah.shared.folders": f"{disk}/shared",
    }
    with Rig(tmp_path_factory.mktemp("cluster"), nodes=1, conf=conf) as rig:
        rig.s3, rig.disk, rig.shared = module_s3, disk, disk / "shared"
        with httpx.Client(
            base_url=rig.file.url, headers=rig.access.headers, trust_env=False
        ) as http:
            rig.http = http
            yield rig


def count(rig, *args, code=0):
    """The client has no credentials."""
    variables = {"HOWDAH_CLUSTER": rig.folder, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    return howdah("run", "examples:wordcount", *args, code=code, **variables).stderr


def post(rig, source, output):
    job = {"input": source, "output": output, "mapper": "cat", "reducers": 0}
    return rig.http.post("/api/v1/jobs", json=job, timeout=60)


def test_a_client_without_credentials_runs_a_job_on_allowed_urls(rig):
    url = f"{rig.s3.url}/open"
    count(rig, f"{url}/i*", f"{url}/counts", "--reducers", 1)
    assert rig.s3.get("open/counts/part-00000").decode().splitlines() == COUNTS
    assert "does not exist" in count(rig, f"{url}/missing", f"{url}/other", code=2)


def test_rest_takes_urls_and_the_dashboard_shows_them_as_text(rig):
    sources = [f"{rig.s3.url}/open/in/", f"file:{rig.shared}/in", rig.put(TEXT.encode())]
    reply = post(rig, sources, f"{rig.s3.url.replace('s3:', 's3a:')}/open/copy/")
    assert reply.status_code == 201, reply.text
    job = rig.jobs.status(reply.json()["id"], wait_s=60)
    assert job.state == "SUCCEEDED", job.error
    assert b"".join(map(rig.s3.get, rig.s3.names("open/copy/part"))).count(b"not to be") == 3
    page = rig.http.get(f"/jobs/{job.id}").raise_for_status().text
    assert f"{rig.s3.url}/open/copy" in page
    assert page.count('href="/files?path=') == 1


def test_a_job_cannot_allow_itself_more(rig):
    more = ["-D", "howdah.allowed.urls=s3://lake"]
    assert "does not open" in count(rig, f"{rig.s3.url}/open2/in", rig.path(), *more, code=2)
    rig.await_tidy()


@pytest.mark.parametrize(
    "path",
    [
        "{s3}/open2/in",
        "{s3}/open*/in",
        "{s3}/open/../open2/in",
        "{s3}/open/{{in,.{{.,x}}/open2}}",
        "{s3}/open/%2e%2e/open2",
        "s3a://lake",
        "simplecache::{s3}/open/in",
        "zip://a::{s3}/open/in/a",
        "local://{disk}/shared2/in",
        "file://{disk}/shared2/in",
        "file://{disk}/shared/../shared2/in",
        "file://{disk}/shared/{{..}}/shared2/in",
        "file://{disk}/shared/exit/in",
    ],
)
def test_nothing_else_is_opened(rig, path):
    path, earlier = path.format(s3=rig.s3.url, disk=rig.disk), len(rig.jobs.jobs())
    staged = f"{rig.jobs.cluster().staging_folder}/job.zip"
    for source, output in ((path, rig.path()), (rig.put(b"1\n"), path)):
        request = JobRequest(
            request_id="1", user="ada", name="job", package=staged, inputs=[source], output=output
        )
        direct = rig.http.post("/api/v1/jobs", json=request.model_dump(mode="json"))
        for reply in (post(rig, source, output), direct):
            assert reply.json()["error"]["code"] in ("UsageError", "AccessDenied"), reply.text
    assert len(rig.jobs.jobs()) == earlier


def test_shared_folders_are_used_in_place_and_others_are_copied(rig):
    sources = [f"file://{rig.disk}/{name}/in" for name in ("shared", "shared2")]
    count(rig, *sources, f"file://{rig.shared}/counts")
    job = rig.jobs.jobs()[0]
    assert (job.inputs[0], job.output) == (sources[0], f"file://{rig.shared}/counts")
    assert job.inputs[1].startswith("/")
    assert sorted(output_lines(rig.shared / "counts")) == ["be\t4", "not\t2", "or\t2", "to\t4"]
    assert not list(rig.shared.glob(".howdah-*"))

    (rig.disk / "alias").symlink_to(rig.shared / "counts")  # By this name, it would be copied.
    paths = [f"file://{rig.disk}/alias", f"file://{rig.shared}/counts"]
    assert "is, or holds, the input" in count(rig, *paths, "--overwrite", code=2)
    assert "shared folder itself" in post(rig, sources[0], f"file://{rig.shared}").text


def test_a_link_inside_an_input_cannot_leave_the_shared_folders(rig):
    write_files(rig.shared, {"linked/a": TEXT})
    (rig.shared / "linked/b").symlink_to(rig.disk / "shared2/in/a")
    assert "leads out of" in count(rig, f"file://{rig.shared}/linked", rig.path(), code=1)


@pytest.mark.parametrize(
    "setting",
    [
        "howdah.allowed.urls=/data",
        "howdah.allowed.urls=file:///data",
        "howdah.allowed.urls=s3://lake/*",
        "howdah.allowed.urls=simplecache::s3://lake",
        "howdah.allowed.urls=s3://ada:hunter2@lake",
        "howdah.shared.folders=data",
    ],
)
def test_a_bad_list_is_refused(setting):
    with pytest.raises(UsageError) as refused:
        JobTrackerSettings.from_conf(dict([setting.split("=")]))
    assert "hunter2" not in str(refused.value)
