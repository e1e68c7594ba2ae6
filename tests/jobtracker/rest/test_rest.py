import io
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.openapi.models import OpenAPI
from hypothesis import given
from hypothesis import strategies as st

from howdah_engine.packaging import upload as upload_packaging
from howdah_engine.protocol.messages import Cause, Failure, Kind
from howdah_jobtracker.rest import descriptions
from tests.jobtracker.helpers import HTML, MANUAL, run_to_end
from tests.jobtracker.served import HandTracker

JOB = b"from howdah import Job\njob = Job()\n"


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "in").write_text("a\n")
    return {"input": str(tmp_path / "in"), "output": str(tmp_path / "out")}


@pytest.fixture
def upload(http, paths):
    def upload(package=("job.py", JOB), headers=None, **fields):
        files = {"package": package}
        return http.post("/api/v1/jobs", files=files, data=paths | fields, headers=headers)

    return upload


def refusal(reply):
    error = reply.json()["error"]
    assert set(error) == {"code", "message"}
    return reply.status_code, error["message"]


def test_an_upload_is_staged_without_being_run(served, http, upload, tmp_path):
    source = f"open({str(tmp_path / 'ran')!r}, 'w')\ndef main(): pass\n"
    reply = upload(("job.py", source), conf=["a=1", '{"b": true}'], params="p=q", reducers="3")
    assert reply.status_code == 201
    conf = http.get(f"{reply.headers['location']}/conf").json()
    assert conf == {
        "conf": {"a": "1", "b": "true", "mapreduce.job.reduces": "3"},
        "params": {"p": "q"},
    }
    [package] = served.staging.iterdir()
    assert zipfile.ZipFile(package).read("code/job.py").decode() == source
    assert not (tmp_path / "ran").exists()


def test_a_job_file_as_windows_saves_it_is_accepted(upload):
    assert upload(("my job.py", b"\xef\xbb\xbf" + JOB.replace(b"\n", b"\r\n"))).status_code == 201


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("job.py", b"def main(cluster, args): pass", "job.py is a driver"),
        ("job.py", b"def main(*given, verbose=False): pass", "job.py is a driver"),
        ("job.zip", zipped({"p/__main__.py": "def main(c, a): pass"}), "__main__.py is a driver"),
        ("job.py", b"def mapper(:", "not valid Python"),
        ("job.py", b"\xff\xfea\x00", "not valid Python"),
        ("job.py", b"x = " + b"-" * 100_000 + b"1", "not valid Python"),
        ("job.zip", zipped({"job.py": JOB}), "has no __main__.py"),
        ("job.zip", zipped({"__main__.py": JOB, "../out.py": ""}), "leads outside"),
        ("job.zip", b"PK and no more", "not a sound archive"),
        ("job.jar", zipped({"Main.class": ""}), "no JVM"),
        ("../job.py", JOB, "cannot name a file"),
        ("j" * 300, JOB, "cannot name a file"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_package_is_refused_with_the_reason(served, upload, name, content, reason):
    status, message = refusal(upload((name, content)))
    assert (status, reason in message) == (400, True), message
    assert not list(served.staging.iterdir())


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [
        ({"input": "/absent/file"}, 404, "/absent/file does not exist"),
        ({"input": "relative"}, 400, "absolute path"),
        ({"output": "/usr"}, 409, "already exists"),
        ({"output": ["/a", "/b"]}, 400, "given twice"),
        ({"reducer_count": "2"}, 400, "reducer_count"),
        ({"reducers": "-1"}, 400, "reducers"),
        ({"conf": "no-value"}, 400, "name=value"),
        ({"conf": "mapreduce.job.priority=NOW"}, 400, "Bad setting"),
        ({"params": "{"}, 400, "not valid JSON"),
        ({"file": "side.txt"}, 400, "-F file=@FILE"),
        ({"mapper": "cat"}, 400, "either a Python job"),
    ],
)
def test_a_bad_field_is_refused_and_leaves_nothing(served, upload, fields, status, reason):
    got, message = refusal(upload(**fields))
    assert (got, reason in message) == (status, True), message
    assert not list(served.staging.iterdir())
    assert not served.client.jobs()


def test_a_form_with_too_many_fields_is_told_the_limit(upload):
    status, message = refusal(upload(input=["/a"] * 1001))
    assert (status, message.endswith(" 1000.")) == (400, True), message


def test_uploads_and_what_they_unpack_to_are_limited(http, upload, monkeypatch):
    monkeypatch.setattr(descriptions, "MAX_UPLOAD_BYTES", 50_000)
    monkeypatch.setattr(upload_packaging, "MAX_UNPACKED_BYTES", 1 << 20)
    assert upload(("job.py", b"#" * 60_000)).status_code == 413
    assert upload(("job.zip", zipped({"__main__.py": b"#" * (2 << 20)}))).status_code == 413

    start = b'--b\r\nContent-Disposition: form-data; name="package"; filename="a.py"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    chunked = http.post("/api/v1/jobs", content=iter([start, b"#" * 60_000]), headers=headers)
    assert chunked.status_code == 413


def test_retries_with_one_idempotency_key_make_one_job(served, upload, tmp_path):
    key = {"Idempotency-Key": "nightly"}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: upload(headers=key), range(4)))
    [job] = served.client.jobs()
    run_to_end(served, HandTracker(served), job.id)
    served.restart()
    (tmp_path / "in").unlink()
    assert {reply.json()["id"] for reply in [*replies, upload(headers=key)]} == {job.id}
    assert refusal(upload(headers=key, output=str(tmp_path / "other")))[0] == 409


def test_an_idempotency_key_with_another_job_file_is_a_conflict(served, upload):
    key = {"Idempotency-Key": "nightly"}
    assert upload(headers=key).status_code == 201
    assert refusal(upload(("job.py", JOB + b"# Mended.\n"), headers=key))[0] == 409
    assert len(served.client.jobs()) == len(list(served.staging.iterdir())) == 1


def test_an_idempotency_key_with_other_commands_or_scripts_is_a_conflict(http, paths):
    def submit(**changed):
        job = paths | {"mapper": "sh a", "files": {"a": "cat", "b": ""}} | changed
        return http.post("/api/v1/jobs", json=job, headers={"Idempotency-Key": "nightly"})

    assert submit().json()["id"] == submit(files={"b": "", "a": "cat"}).json()["id"]
    for changed in (
        {"mapper": "sh b"},
        {"reducer": "cat"},
        {"environment": {"LANG": "C"}},
        {"files": {"a": "tac", "b": ""}},
        {"files": {"a": "cat", "c": ""}},
    ):
        assert refusal(submit(**changed))[0] == 409, changed


def test_a_huge_name_does_not_swell_the_list_of_jobs(served, http):
    served.submit(name="n" * 1_000_000)
    assert http.get("/api/v1/jobs").json()["items"][0]["name"] == "n" * 1000


def test_tasks_are_paged_with_their_states_and_attempts(served, http):
    tracker = HandTracker(served, maps=12)
    job = served.submit(conf={"mapreduce.job.reduce.slowstart.completedmaps": "1"})
    failed = tracker.run_until(Kind.MAP)
    tracker.finish(failed, failure=Failure(cause=Cause.CRASH, message="It crashed."))
    tracker.beat()

    def tasks(**query):
        page = http.get(f"/api/v1/jobs/{job}/tasks", params={"limit": 5} | query).json()
        return page["items"] + (tasks(**query | {"cursor": page["next"]}) if page["next"] else [])

    assert [task["state"] for task in tasks()].count("RUNNING") == 2
    assert [task["state"] for task in tasks(kind="reduce")] == ["PENDING"]
    run_to_end(served, tracker, job)
    assert [(task["kind"], task["index"], task["state"]) for task in tasks()] == [
        *(("map", index, "SUCCEEDED") for index in range(12)),
        ("reduce", 0, "SUCCEEDED"),
    ]
    assert [len(task["attempts"]) for task in tasks()] == [2] + [1] * 12
    counters = http.get(f"/api/v1/jobs/{job}/counters").json()["items"]
    assert {"group": "User", "name": "map", "display_name": "map", "value": 12} in counters
    assert refusal(http.get(f"/api/v1/jobs/{job}/failure"))[0] == 404


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/jobs/job_1_0001/tasks", 404),
        ("GET", "/jobs/nonsense/counters", 404),
        ("GET", "/jobs?limit=0", 400),
        ("GET", "/absent", 404),
        ("DELETE", "/jobs", 405),
        ("POST", "/jobs", 400),
    ],
)
def test_errors_have_one_shape_even_for_a_browser(http, method, path, status):
    reply = http.request(method, f"/api/v1{path}", headers=HTML)
    assert refusal(reply)[0] == status


def test_no_description_of_a_job_causes_a_server_error(served, http, paths):
    text = st.text(st.characters(), max_size=8) | st.sampled_from(["/", "\0", "\ud800", "/\ud800"])
    values = st.one_of(text, st.none(), st.integers(), st.lists(text), st.dictionaries(text, text))

    @given(
        st.dictionaries(
            st.sampled_from([*descriptions.JobDescription.model_fields]), values, max_size=2
        )
    )
    def check(fields):
        body = json.dumps(paths | {"mapper": "cat"} | fields)
        reply = http.post("/api/v1/jobs", content=body)
        assert reply.status_code < 500
        if reply.is_success:
            assert http.get(f"/jobs/{reply.json()['id']}").status_code == 200
            served.client.kill(reply.json()["id"])

    check()


def test_openapi_and_the_manual_describe_every_route(served, http):
    document = http.get("/api/v1/openapi.json").json()
    OpenAPI.model_validate(document)
    references = re.findall(r"#/components/schemas/(\w+)", str(document))
    assert set(references) == set(document["components"]["schemas"])
    described = {
        (method.upper(), re.sub(r"\{\w+\}", "{id}", path.removeprefix("/api/v1")))
        for path, methods in document["paths"].items()
        for method in methods
    }
    assert described == set(re.findall(r"\| `(GET|POST) ([^?`]+)", MANUAL.read_text()))
    form = document["components"]["schemas"]["JobForm"]["properties"]
    assert {"package", "input", "output"} <= set(form)


def test_a_first_mistake_names_the_field_or_the_option(http):
    def said(response):
        assert response.status_code == 400
        return response.json()["error"]["message"]

    assert said(http.get("/api/v1/jobs?state=busy")).startswith("state: ")
    assert "-F" in said(http.post("/api/v1/jobs", data={"mapper": "cat"}))
    assert "`input`" in said(http.post("/api/v1/jobs", json={"mapper": "cat", "output": "/out"}))
