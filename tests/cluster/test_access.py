"""Where a running cluster's token can be found. Its routes are walked in tests/safety/."""

import stat
from contextlib import suppress

import httpx
import psutil

from tests.cluster.rig import count_words

METHODS = ("GET", "POST", "PUT", "DELETE")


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
