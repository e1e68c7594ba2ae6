"""Emulators of Google Cloud Storage and Azure Blob Storage, each in a private network.

Each has an empty bucket `lake`, and yields the environment variables that lead its library there.
"""

import base64
import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx

from tests.needs import need
from tests.outside.network import private_network
from tests.waiting import wait_until

HOST, PORT = "127.0.0.1", 4443  # The network is new, so the port is free.
URL = f"http://{HOST}:{PORT}"
AZURE_ACCOUNT, AZURE_KEY = "howdah", base64.b64encode(b"the emulator's key").decode()


@contextmanager
def gcs():
    options = f"-scheme http -host {HOST} -port {PORT} -backend memory -log-level error"
    addresses = ["-external-url", URL, "-public-host", f"{HOST}:{PORT}"]
    with _serving("fake-gcs-server", [*options.split(), *addresses]):
        httpx.post(f"{URL}/storage/v1/b", json={"name": "lake"}, trust_env=False).raise_for_status()
        yield {
            "STORAGE_EMULATOR_HOST": URL,
            "FSSPEC_GCS": '{"token": "anon"}',
            "NO_GCE_CHECK": "true",
            "GCSFS_NO_TELEMETRY": "true",  # It would ask a metadata address.
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # The emulator lacks that gRPC service.
        }


@contextmanager
def azure():
    from azure.storage.blob import BlobServiceClient

    options = "--inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    arguments = [*options.split(), "--blobHost", HOST, "--blobPort", str(PORT)]
    connection = (
        f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};"
        f"BlobEndpoint={URL}/{AZURE_ACCOUNT}"
    )
    with _serving("azurite-blob", arguments, [f"AZURITE_ACCOUNTS={AZURE_ACCOUNT}:{AZURE_KEY}"]):
        with BlobServiceClient.from_connection_string(connection) as service:
            service.create_container("lake")
        yield {"AZURE_STORAGE_CONNECTION_STRING": connection}


@contextmanager
def _serving(program, arguments, variables=()):
    command = ["env", *variables, need(shutil.which(program), program), *arguments]
    with private_network(), subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: server.poll() is not None or _is_listening())
            assert server.poll() is None, f"{program} did not start"
            yield
        finally:
            server.kill()


def _is_listening():
    with socket.socket() as probe:
        return probe.connect_ex((HOST, PORT)) == 0
