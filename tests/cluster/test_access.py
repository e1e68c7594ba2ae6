"""Every daemon of a running cluster, as a caller without its token finds it."""

import re
import stat
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from howdah.launch.roles import ROLES
from howdah_common.daemon import DaemonConfig
from howdah_common.serving import DaemonThread, listen, url_of
from tests.cluster.rig import count_words

METHODS = ("GET", "POST", "PUT", "DELETE")


def paths_of(routes, prefix=""):
    for route in routes:
        path = prefix + getattr(route, "path", "")
        if inner := getattr(route, "routes", None):
            yield from paths_of(inner, path)
        else:
            yield re.sub(r"\{[^}]*\}", "1", path)


@pytest.mark.parametrize("role", ROLES)
def test_every_route_is_closed_without_the_token(rig, tmp_path, role):
    # A twin that joins nothing gives the route table, and the running daemon gets the requests.
    with listen() as unserved, listen() as listener:
        nowhere = url_of(unserved)
        config = DaemonConfig(tmp_path, nowhere, rig.access, namenode=nowhere, jobtracker=nowhere)
        twin = ROLES[role].load()(config)
        paths, open_paths = set(paths_of(twin.app.routes)), twin.open_paths
        DaemonThread(twin, listener).stop()
    assert {"/healthz", "/metrics"} <= paths
    assert all(re.search("healthz|sign-?in", path) for path in open_paths)
    url = next(daemon.url for daemon in rig.file.daemons if daemon.role == role)
    with closing(
        httpx.Client(base_url=url, trust_env=False, verify=rig.access.tls_context(url))
    ) as http:
        # The dashboard's pages are served by the router's fallback, so no table lists them.
        for path in (paths | {"/", "/jobs/1", "/nowhere"}) - open_paths:
            for method in METHODS:
                for wrong in (
                    {},
                    {
                        "headers": {"Authorization": "Bearer wrong"},
                        "params": {"delegation": "wrong"},
                    },
                ):
                    assert http.request(method, path, **wrong).status_code == 401, (method, path)
        assert http.get("/healthz").status_code == 200
        assert http.get("/metrics", headers=rig.access.headers).status_code == 200


def test_the_token_is_only_in_the_cluster_file(rig, gate):
    token, wait = rig.access.token, gate.wait
    handle = rig.submit(["a"], lambda line: wait() or count_words(line), reducer=sum)
    gate.arrivals()
    seen = []
    for daemon in rig.file.daemons:
        with httpx.Client(base_url=daemon.url, headers=rig.access.headers, trust_env=False) as http:
            for path in ("/webhdfs/v1/missing", "/rpc/heartbeat", "/shuffle", "/nowhere"):
                for method in METHODS:
                    query = {"op": "GETFILESTATUS", "delegation": token}
                    seen.append(http.request(method, path, params=query, content=b"\xc1").text)
            seen.append(http.get("/metrics").text)
        process = psutil.Process(daemon.pid)
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                seen.append(repr([each.cmdline(), each.environ()]))
    assert not [text for text in seen if token in text]
    gate.open()
    handle.wait()
    rig.await_tidy()
    holders = []
    for path in rig.folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if token.encode() in path.read_bytes():
                holders.append((path.name, stat.S_IMODE(path.stat().st_mode)))
    assert holders == [("cluster.json", 0o600)]
