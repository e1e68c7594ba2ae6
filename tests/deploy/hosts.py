"""Separate hosts on one machine, each with its own network, files, processes and name.

The hosts' bridge is in a network namespace that has no other link, so no packet can leave it. A
host sees the system and Python read-only, and of the rest only the folders that it is given.
"""

import ctypes
import itertools
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.needs import need
from tests.waiting import wait_until

UID = 10001
SUBNET = "10.77.0"
CLONE_NEWNET = 0x40000000
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/dev", sys.base_prefix]
PATIENCE_S = 120


def shell(script, *prefix):
    command = [*prefix, "sh", "-ec", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done.stdout


def users_folder(path):
    path.mkdir(parents=True, exist_ok=True)
    os.chown(path, UID, UID)
    return path


class Network(ExitStack):
    """While it is open, this thread and all that it starts are on the machine around the hosts.

    As with Docker on macOS, that machine reaches them only through published ports.
    """

    def __init__(self, folder):
        super().__init__()
        need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux")
        need(shutil.which("ip") and shutil.which("nft"), "iproute2 and nftables")
        self.folder = folder
        self.names = folder / "hosts"
        self.addresses = {"localhost": "127.0.0.1"}
        self.numbers = itertools.count(2)
        libc = ctypes.CDLL(None)
        home = self.enter_context(open("/proc/thread-self/ns/net"))  # noqa: SIM115
        need(libc.unshare(CLONE_NEWNET) == 0, "network namespaces")
        self.callback(libc.setns, home.fileno(), CLONE_NEWNET)
        shell(f"""
            ip link set lo up
            ip link add lan address 02:00:00:00:00:01 up type bridge
            ip address add {SUBNET}.1/24 dev lan
            echo 1 > /proc/sys/net/ipv4/conf/lan/route_localnet
            nft 'add table ip ports
              add chain ip ports published {{ type nat hook output priority -100; }}
              add chain ip ports replies {{ type nat hook postrouting priority 100; }}
              add rule ip ports replies ct status dnat masquerade
              add chain ip ports others {{ type filter hook output priority 0; }}
              add rule ip ports others ct status dnat accept
              add rule ip ports others ip daddr {SUBNET}.0/24 reject'
        """)

    def name(self, name, address):
        self.addresses[name] = address
        # Hosts have this very file mounted, so it is overwritten in place, and never empty.
        text = "".join(f"{address:15} {name}\n" for name, address in self.addresses.items())
        self.names.touch()
        with self.names.open("r+") as file:
            file.write(text)

    def publish(self, port, host, target):
        match = f"ip daddr 127.0.0.1 tcp dport {port}"
        shell(f"nft insert rule ip ports published {match} dnat to {host.address}:{target}")


class Host:
    def __init__(self, network, name, variables, read_only=(), volumes=()):
        """`volumes` holds (folder, where it is mounted, "ro" or "rw")."""
        number = next(network.numbers)
        self.name, self.address, self.link = name, f"{SUBNET}.{number}", f"link{number}"
        self.variables = {"HOME": "/tmp", **variables}
        self.folder = network.folder / f"{name}-{number}"
        self.tmp = users_folder(self.folder / "tmp")
        self.log = self.folder / "log"
        self.daemons = []
        network.name(name, self.address)
        (self.folder / "nsswitch.conf").write_text("hosts: files\npasswd: files\n")
        (self.folder / "passwd").write_text(f"howdah:x:{UID}:{UID}::/tmp:/bin/sh\n")
        mounts = [
            (self.tmp, "/tmp", "rw"),
            *((path, path, "ro") for path in [*SYSTEM, *read_only] if Path(path).exists()),
            (network.names, "/etc/hosts", "ro"),
            *((self.folder / file, f"/etc/{file}", "ro") for file in ("nsswitch.conf", "passwd")),
            *volumes,
        ]
        root = self.folder / "root"
        script = [f"hostname {name}", f"mkdir -p {root}/proc", f"mount -t proc proc {root}/proc"]
        for source, target, mode in mounts:
            source, target = shlex.quote(str(source)), shlex.quote(f"{root}{target}")
            script += [f"[ -e {target} ] || mkdir -p {target}"]
            script += [f"mount --bind -o {mode} {source} {target}"]
        # The host lasts until its stdin closes, so it cannot outlive the tests.
        script += [f"exec chroot {root} bash -c 'echo up; cat; :'"]
        unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child"]
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-ec", "\n".join(script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        network.callback(self.remove)
        assert self._holder.stdout.readline() == b"up\n"
        [init] = psutil.Process(self._holder.pid).children()
        self._enter = ["nsenter", "--target", str(init.pid)]
        shell(f"ip link add {self.link} master lan up type veth peer name eth0 netns {init.pid}")
        self._configure(
            f"ip link set lo up; ip link set eth0 up; ip address add {self.address}/24 dev eth0"
        )

    def run(self, *command, code=0):
        done = subprocess.run(
            self._as_user(command), capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done

    def start(self, *command):
        with self.log.open("a") as log:
            self.daemons.append(subprocess.Popen(self._as_user(command), stdout=log, stderr=log))

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log.read_text() or self.daemons[0].poll() is not None)
        assert text in self.log.read_text()

    def terminate(self):
        """Send SIGTERM to the daemon alone, and return its exit code."""
        [entered] = self.daemons
        [daemon] = psutil.Process(entered.pid).children()
        daemon.terminate()
        return entered.wait(PATIENCE_S)

    def remove(self):
        if self._holder.returncode is None:
            self._holder.communicate()
        for daemon in self.daemons:
            daemon.wait()

    def set_link(self, state):
        shell(f"ip link set {self.link} {state}")

    def drop(self, match):
        """Drop the packets that arrive here and fit this nftables expression."""
        self._configure(f"""nft 'add table ip faults
            add chain ip faults arriving {{ type filter hook input priority 0; }}
            add rule ip faults arriving iifname eth0 {match} counter drop'""")

    def heal(self):
        """Undo all faults. Return how many packets `drop` has dropped."""
        self.set_link("up")
        words = self._configure("nft list ruleset; nft flush ruleset").split()
        return sum(int(count) for word, count in itertools.pairwise(words) if word == "packets")

    def _configure(self, script):
        return shell(script, *self._enter, "--net")

    def _as_user(self, command):
        inside = ["--net", "--mount", "--uts", "--pid", "--root", "--wd", f"-S{UID}", f"-G{UID}"]
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        # Two cores, so that a worker has as many slots on any machine.
        cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
        clean = ["env", "-i", "-C", "/tmp", *variables]
        return [*cores, *self._enter, *inside, *clean, *map(str, command)]
