"""No request crashes a daemon, hangs, or gets a 500. HOWDAH_SEED=n tries other requests."""

import json
import logging
import os
import re
from random import Random
from urllib.parse import quote, urlencode, urlsplit

import pytest

from howdah.launch.roles import ROLES
from howdah_blockstore import client_protocol as store
from howdah_blockstore import datanode_protocol as datanode
from howdah_blockstore.webhdfs.namespace import OPERATIONS
from howdah_common.messages import MSGPACK, Rpc, pack
from howdah_engine.protocol.messages import JobRequest
from howdah_jobtracker import protocol as jobtracker
from howdah_jobtracker import resources
from howdah_jobtracker.resources import PriorityChange
from howdah_jobtracker.rest.descriptions import JobDescription
from howdah_jobtracker.settings import JobSettings
from howdah_tasktracker import protocol as tasktracker
from tests.safety.daemons import ACCESS
from tests.safety.fuzzing import Fuzzer

SEED = int(os.environ.get("HOWDAH_SEED", 0))
REQUESTS_PER_ROUTE = 25

BODIES = {
    rpc.path: [rpc.request]
    for module in (store, datanode, jobtracker, resources)
    for rpc in vars(module).values()
    if isinstance(rpc, Rpc)
} | {
    datanode.READ_PATH: [datanode.Read],
    datanode.WRITE_PATH: [datanode.Manifest],
    tasktracker.SHUFFLE_PATH: [tasktracker.ShuffleRequest],
    "/api/v1/jobs": [JobRequest, JobDescription],
    "/api/v1/jobs/{job_id}/priority": [PriorityChange],
}
# These rightly make later requests wait or fail, so they come last.
DISRUPTIVE = ["decommissioned", "datanode_heartbeat", "safe_mode", "kill"]
WEBHDFS_CALLS = [
    *sorted(OPERATIONS),
    *[("GET", "OPEN"), ("GET", "GETFILECHECKSUM"), ("PUT", "CREATE"), ("POST", "APPEND")] * 3,
    *[("GET", "GETDELEGATIONTOKEN"), ("PUT", "RENEWDELEGATIONTOKEN")],
    ("PUT", "CANCELDELEGATIONTOKEN"),
]
FLAG, NUMBER = ["true", "false"], ["0", "1", "3", "1048576", str(2**63 - 1)]
WEBHDFS_PARAMETERS = {
    **dict.fromkeys(["data", "overwrite", "recursive", "noredirect", "createparent"], FLAG),
    **dict.fromkeys(["offset", "length", "replication", "blocksize", "newlength"], NUMBER),
    **dict.fromkeys(["modificationtime", "accesstime", "permission"], NUMBER),
    **dict.fromkeys(["destination", "sources", "startafter", "token"], None),
    **dict.fromkeys(["owner", "group", "user.name", "doas", "fsaction"], ("ada", "rwx")),
}
PARAMETERS = {
    **dict.fromkeys(["cursor", "limit"], NUMBER),
    **dict.fromkeys(["after", "next", "ticket", "wait"], None),
    "state": ["RUNNING", "FAILED"],
    "kind": ["map", "plan"],
}
FORM_FIELDS = ["package", "file", "archive", "input", "output", "conf", "mapper", "reducers"]


def furnish(daemons):
    """Give the daemons files and a job. Return the values that then mean something to them."""
    staging = daemons.jobs.cluster().staging_folder
    packages = [f"{staging}/{number}.zip" for number in range(4)]
    for path in ("/a", "/d/b", "/d/c", *packages):
        daemons.store.write(path, b"some text\n")
    request = JobRequest(request_id="1", package=packages[0], inputs=["/a"], output="/o", user="u")
    job_id = daemons.jobs.submit(request).id
    node = daemons.daemons["datanode"]
    known = {name: values for name, values in (WEBHDFS_PARAMETERS | PARAMETERS).items() if values}
    return known | {
        "path": ["/a", "/d", "/d/b", "/d/c", "/new", "/d/new", "/a/b", "/"],
        "package": packages[1:],
        "job_id": [job_id],
        "attempt_id": [f"attempt{job_id[3:]}_p_000000_0"],
        "address": [urlsplit(daemons.urls[role]).netloc for role in ("namenode", "datanode")],
        "id": [node._identity.id, "other"],
        "node": ["node1", "node2"],
        "incarnation": ["first"],
        "python": ["3.11"],
        "conf": [field.alias for field in JobSettings.model_fields.values()],
        "files": ["a.py"],
    }


def requests_to(path, methods, fuzzer):
    random = fuzzer.random
    is_webhdfs = path.startswith("/webhdfs")
    for _ in range(REQUESTS_PER_ROUTE * (12 if is_webhdfs else 3 if path in BODIES else 1)):
        method = random.choice(methods)
        names = random.sample(sorted(WEBHDFS_PARAMETERS if is_webhdfs else PARAMETERS), 2)
        query = {name: fuzzer.text(name) for name in [*names, "path"]}
        target = re.sub(
            r"\{(\w+)\}",
            lambda name: quote(fuzzer.text(name[1]), errors="surrogatepass"),
            path.replace("/webhdfs/", "/webhdfs/v1"),
        )
        if is_webhdfs:
            method, query["op"] = random.choice(WEBHDFS_CALLS)
            query["destination"] = query["sources"] = query["path"]
        body, content_type = body_for(path, fuzzer) if method != "GET" else (b"", "")
        if random.random() < 0.05:
            body = body[: random.randrange(len(body) + 1)]
        accept = random.choice([MSGPACK, "application/json", "text/html"])
        headers = ACCESS.headers | {"Content-Type": content_type, "Accept": accept}
        yield method, f"{target}?{urlencode(query, errors='surrogatepass')}", body, headers


def body_for(path, fuzzer):
    random = fuzzer.random
    if path not in BODIES:
        assert not path.startswith("/rpc/"), f"add the protocol of {path} to BODIES"
        return random.randbytes(random.randrange(40)), MSGPACK
    fields = fuzzer.value(random.choice(BODIES[path]))
    if path == datanode.WRITE_PATH:
        length = len(pack(fields)).to_bytes(datanode.LENGTH_BYTES)
        return length + pack(fields) + bytes(random.randrange(3)), ""
    if path == "/api/v1/jobs" and random.random() < 0.3:
        return form(fuzzer), "multipart/form-data; boundary=edge"
    if path.startswith("/api/") and random.random() < 0.5:
        return json.dumps(fields, default=list).encode(), "application/json"
    return pack(fields), MSGPACK


def form(fuzzer):
    text = ""
    for name in ["output", "package", *fuzzer.random.sample(FORM_FIELDS, 1)]:
        is_file = name in FORM_FIELDS[:3]
        file_name = f'; filename="{fuzzer.text("files")}"' if is_file else ""
        text += f'--edge\r\nContent-Disposition: form-data; name="{name}"{file_name}\r\n\r\n'
        text += f"{fuzzer.text('state' if is_file else name)}\r\n"
    return f"{text}--edge--\r\n".encode(errors="surrogatepass")


@pytest.mark.parametrize("role", ROLES)
def test_every_route_answers_odd_requests_and_the_daemon_lives(daemons, caplog, role):
    caplog.set_level(logging.ERROR)
    own_url = daemons.urls["tasktracker" if role == "jobtracker" else "datanode"]
    fuzzer = Fuzzer(Random(SEED), own_url, furnish(daemons))
    routes, faults = daemons.routes(role), {}
    for path in sorted(routes, key=lambda path: [word in path for word in DISRUPTIVE[::-1]]):
        for request in requests_to(path, routes[path], fuzzer):
            try:
                status, answer = daemons.ask(role, *request)
            except OSError as error:
                pytest.fail(f"{error!r} for {request!r:.2000}, after {faults}")
            assert ACCESS.token.encode() not in answer
            if status == 500:
                faults[path, answer[:40]] = f"{request[:3]!r:.400}"
    assert not faults, "\n".join(faults.values())
    assert not [record.getMessage() for record in caplog.records if record.exc_info]
    assert daemons.ask(role, "GET", "/metrics")[0] == 200
