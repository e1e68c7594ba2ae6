"""The kinds of daemon, and the set-up of a process that runs one."""

import importlib
import logging
import resource
import ssl
from dataclasses import dataclass
from typing import TYPE_CHECKING

from howdah.launch.settings import TLS_CERTIFICATE, TLS_KEY, TlsSettings
from howdah_common.errors import UsageError

if TYPE_CHECKING:
    from howdah_common.http.daemon import Daemon
    from howdah_common.http.serving import Certificate

OPEN_FILES = 10_240  # macOS's OPEN_MAX, past which it may refuse.


@dataclass(frozen=True)
class Role:
    title: str  # This is also the name of its class.
    module: str
    port: int  # The default port, which is Hadoop's.

    def load(self) -> type["Daemon"]:
        daemon: type[Daemon] = getattr(importlib.import_module(self.module), self.title)
        return daemon


ROLES = {
    "namenode": Role("NameNode", "howdah_blockstore.namenode.server", 50070),
    "secondarynamenode": Role("SecondaryNameNode", "howdah_blockstore.secondary", 50090),
    "jobtracker": Role("JobTracker", "howdah_jobtracker.server", 50030),
    "datanode": Role("DataNode", "howdah_blockstore.datanode.server", 50075),
    "tasktracker": Role("TaskTracker", "howdah_tasktracker.server", 50060),
}


def check_tls(tls: TlsSettings) -> "Certificate | None":
    """Check that the TLS files are usable, and return the certificate to serve with."""
    from howdah_common.http.serving import Certificate  # It loads uvicorn.

    if bool(tls.certificate_file) != bool(tls.key_file):
        raise UsageError(f"TLS needs a certificate and its key: {TLS_CERTIFICATE} and {TLS_KEY}.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        if tls.ca_file:
            context.load_verify_locations(tls.ca_file)
    except OSError as error:
        raise UsageError(f"Cannot use {tls.ca_file} as a PEM authority: {error}.") from None
    if not tls.certificate_file or not tls.key_file:
        return None
    try:
        context.load_cert_chain(tls.certificate_file, tls.key_file, password="")
    except OSError as error:
        raise UsageError(
            f"Cannot use {tls.certificate_file} and {tls.key_file} as a PEM certificate and its "
            f"key, with no passphrase: {error}."
        ) from None
    return Certificate(tls.certificate_file, tls.key_file)


def allow_many_connections() -> None:
    """Raise the limit on open files, which may be only 256: each connection takes one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def log_to(handler: logging.Handler) -> None:
    """Libraries log only their warnings: at lower levels they name URLs, which may hold a token."""
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(levelname)s %(message)s")
    for package in ("howdah", "howdah_blockstore", "howdah_jobtracker", "howdah_tasktracker"):
        logging.getLogger(package).setLevel(logging.INFO)
