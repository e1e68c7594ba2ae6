"""A real S3 server, SeaweedFS, in a network of its own."""

import ctypes
import json
import os
import secrets
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import pytest

from tests.needs import need
from tests.outside.network import CLONE_NEWNET, private_network

PORT = 8333
KEY, SECRET = "AKIAHOWDAHTESTWRITER", "writer/secret+0f3a9c71d2e84b56"
READER_KEY, READER_SECRET = "AKIAHOWDAHTESTREADER", "reader/secret+7be1c0a4f9d35286"
STRANGER_KEY, STRANGER_SECRET = "AKIAHOWDAHTESTNOBODY", "nobody/secret+5c2d8e60b1a7f394"
IDENTITIES = [
    (KEY, SECRET, ["Admin", "Read", "Write", "List", "Tagging"]),
    (READER_KEY, READER_SECRET, ["Read", "List"]),
    (STRANGER_KEY, STRANGER_SECRET, ["Read:elsewhere"]),
]


@dataclass
class Server:
    endpoint: str

    @property
    def env(self):
        """All that a client needs. It looks nowhere else for credentials."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "*",
        }

    @cached_property
    def client(self):
        """botocore's own, to set things up and check them without howdah."""
        import botocore.session
        from botocore.config import Config

        return botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(proxies={}, retries={"total_max_attempts": 1}, max_pool_connections=32),
        )

    def bucket(self, name="lake"):
        self.client.create_bucket(Bucket=name)
        return Folder(self, name, "")


@dataclass
class Folder:
    """A place in a bucket. Names are relative to it."""

    server: Server
    bucket: str
    prefix: str

    @property
    def url(self):
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    def put(self, name, data):
        body = data.encode() if isinstance(data, str) else data
        self.server.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=body)
        return f"{self.url}/{name}"

    def get(self, name):
        reply = self.server.client.get_object(Bucket=self.bucket, Key=self.prefix + name)
        return reply["Body"].read()

    def names(self, start=""):
        pages = self.server.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=self.prefix + start
        )
        keys = (item["Key"] for page in pages for item in page.get("Contents", ()))
        return sorted(key.removeprefix(self.prefix) for key in keys)

    def open_uploads(self):
        reply = self.server.client.list_multipart_uploads(Bucket=self.bucket, Prefix=self.prefix)
        return sorted(item["Key"].removeprefix(self.prefix) for item in reply.get("Uploads", ()))


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    """Run a server that has the bucket `lake`. Call this inside `private_network()`."""
    from botocore.exceptions import BotoCoreError, ClientError

    weed = need(shutil.which("weed"), "SeaweedFS's weed, from conda-forge's seaweedfs")
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for key, secret, actions in IDENTITIES
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [weed, "server", "-s3", f"-dir={folder}", f"-ip={host}", f"-s3.port={PORT}"]
    command += [f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-master.telemetry=false", "-volume.max=200", "-volume.minFreeSpace=0"]
    command += ["-master.volumeSizeLimitMB=1024", "-volume.preStopSeconds=0"]
    # Its sockets in /tmp are named by port, so servers in other networks would share them.
    private = ["unshare", "--mount", "sh", "-c", 'cd "$0" && mount -t tmpfs tmp /tmp && exec "$@"']
    command = [argument.replace(str(folder), "/proc/self/cwd") for argument in command[1:]]
    server = Server(f"http://{host}:{PORT}")
    with open(folder / "weed.log", "wb") as log, open(weed, "rb") as program:
        process = subprocess.Popen(
            [*private, folder, f"/proc/self/fd/{program.fileno()}", *command],
            stdout=log,
            stderr=log,
            pass_fds=[program.fileno()],
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                if not server.client.list_buckets()["Buckets"]:
                    server.bucket()
                Folder(server, "lake", "").put("ready", "yes")
                break
            except (BotoCoreError, ClientError):
                is_starting = process.poll() is None and time.monotonic() < deadline
                assert is_starting, (folder / "weed.log").read_text()[-3000:]
                time.sleep(0.05)
        # SeaweedFS 4.18 holds up each write after its first until it is 15 s old.
        Folder(server, "lake", "").put("ready", "now")
        server.client.delete_object(Bucket="lake", Key="ready")
        yield server
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def _s3_network(tmp_path_factory):
    """One server for all tests of a process, and the network that it is in."""
    with ExitStack() as stack:
        with private_network():
            network = stack.enter_context(open("/proc/thread-self/ns/net"))
            server = stack.enter_context(s3_server(tmp_path_factory.mktemp("s3")))
        yield server, network


@contextmanager
def _entering(server, network, patch):
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.env.items():
            patch.setenv(name, value)
        assert libc.setns(network.fileno(), CLONE_NEWNET) == 0
        try:
            yield Folder(server, "lake", f"{secrets.token_hex(4)}/")
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def s3(_s3_network, monkeypatch):
    """An empty `Folder`. The test runs in the server's network, with the AWS_ variables set."""
    # With the test's own `monkeypatch`, its changes to them are undone in the right order.
    with _entering(*_s3_network, monkeypatch) as folder:
        yield folder


@pytest.fixture(scope="module")
def module_s3(_s3_network):
    """`s3` for a module's fixtures, such as a cluster. Its tests may still use `s3`."""
    with pytest.MonkeyPatch.context() as patch, _entering(*_s3_network, patch) as folder:
        yield folder
