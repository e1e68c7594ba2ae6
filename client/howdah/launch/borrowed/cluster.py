"""The backend for borrowed machines. Only the JobTracker runs in the client's process."""

import os
import secrets
import socket
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import psutil

from howdah.address import Address
from howdah.launch.borrowed.authority import Authority
from howdah.launch.borrowed.landmarks import TEMP_PREFIX
from howdah.launch.borrowed.loan import Loan
from howdah.launch.borrowed.master import Master
from howdah.launch.borrowed.pool import Pool
from howdah.launch.borrowed.protocol import Ticket
from howdah.launch.borrowed.sweeper import Sweeper
from howdah.launch.embedded_daemons import silence_daemons
from howdah.launch.launchers.base import Launcher, undisturbed
from howdah.launch.roles import allow_many_connections
from howdah.launch.settings import TEMP_FOLDER, BorrowSettings
from howdah_common.conf.properties import normalize
from howdah_common.errors import UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.fs.urls import is_url, normal_url
from howdah_common.http.access import Access, is_loopback
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import Certificate, DaemonThread, listen, url_of
from howdah_tasktracker.local import leftovers


class BorrowedCluster:
    def __init__(self, loan: Loan, conf: Mapping[str, object]) -> None:
        self._loan = loan
        self._conf = normalize(conf)
        self._settings = BorrowSettings.from_conf(self._conf)
        self._stopping = ExitStack()

    def start(self) -> Address:
        """Return once the first worker has been asked for. Jobs wait for one to arrive."""
        with ExitStack() as stack:
            self._folder = Path(tempfile.mkdtemp(prefix="howdah-"))
            stack.callback(leftovers.remove, self._folder)
            self._sweeper = Sweeper(self._folder)
            stack.callback(self._sweeper.dismiss)
            with undisturbed():
                launcher = self._loan.launcher(self._sweeper.pipe.fileno())
            stack.callback(launcher.close)
            self._sweeper.note(command=launcher.withdrawal)
            address = self._serve(launcher, stack)
            self._stopping.push(stack.pop_all())
        return address

    def _serve(self, launcher: Launcher, stack: ExitStack) -> Address:
        silence_daemons()
        allow_many_connections()
        settings, authority = self._settings, Authority()
        hosts = [settings.host] if settings.host else _own_addresses()
        authority_file, certificate = self._folder / "authority.pem", self._folder / "own.pem"
        with translating(self._folder):
            authority_file.write_text(authority.pem)
            certificate.write_text(authority.issue(hosts))
        # The client and its browser use loopback, and so need not trust the run's authority.
        near = stack.enter_context(listen())
        far = stack.enter_context(listen("::" if ":" in hosts[0] else "0.0.0.0", settings.port))
        url, access = url_of(near), Access(secrets.token_hex(32), str(authority_file))
        ticket = Ticket(
            hosts=hosts,
            port=far.getsockname()[1],
            authority=authority.pem,
            scratch=settings.scratch_folder,
        )
        pool = Pool(launcher, ticket)
        config = DaemonConfig(self._folder / "jobtracker", url, access, self._conf, jobtracker=url)
        master = Master(config, authority, pool)
        tls = Certificate(str(certificate), str(certificate))
        stack.callback(DaemonThread(master, far, tls, plain=near).stop)
        stack.callback(pool.stop)
        pool.start(master.tell)
        return Address(url, access)

    def make_temp_folder(self) -> str:
        """Return a new folder in a place that the workers should see too."""
        parent = self._settings.temp_folder.removeprefix("file://")
        if is_url(parent):
            folder = f"{normal_url(parent)}/{TEMP_PREFIX}{secrets.token_hex(16)}"
            self._sweeper.note(url=folder)
            return folder
        parent = os.path.realpath(os.path.expanduser(parent))
        try:
            os.makedirs(parent, exist_ok=True)
            return tempfile.mkdtemp(prefix=TEMP_PREFIX, dir=parent)
        except OSError as error:
            raise UsageError(
                f"cluster.temp() cannot make a folder in {parent}: {error.strerror}. Set "
                f"{TEMP_FOLDER} to a shared folder or an object store."
            ) from None

    def delete_on_exit(self, path: str) -> None:
        if isinstance(path, leftovers.WorkFolder) or not is_url(path):
            leftovers.note(self._folder, path)

    def stop(self) -> None:
        self._stopping.close()


def _own_addresses() -> list[str]:
    found = (each for interface in psutil.net_if_addrs().values() for each in interface)
    addresses = [each.address for each in found if each.family == socket.AF_INET]
    return [address for address in addresses if not is_loopback(address)] or addresses
