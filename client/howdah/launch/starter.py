"""A short-lived process that imports the daemons once, and forks each that is to start.

Its orders come on stdin, since they hold the token. Each daemon answers on stdout, with one line,
once it holds its folder or has failed to.
"""

import importlib
import json
import logging
import os
import pickle
import socket
import subprocess
import sys
import traceback
from logging.handlers import RotatingFileHandler
from typing import NoReturn

from howdah.cluster_file import ClusterFile
from howdah.launch.members import Member, urls_in
from howdah.launch.roles import ROLES, allow_many_connections, check_tls, log_to
from howdah.launch.settings import TlsSettings
from howdah_common.errors import HowdahError
from howdah_common.fs.os_errors import translating
from howdah_common.http.access import Access
from howdah_common.startup import loading
from howdah_tasktracker.capacity import default_slots
from howdah_tasktracker.process.fork_link import inheritable_variables
from howdah_tasktracker.settings import MAP_SLOTS, NODE_GPUS, REDUCE_SLOTS, gpu_devices

LOG_BYTES = 16 << 20
OLD_LOGS = 2


def start_daemons(cluster: ClusterFile, listeners: dict[Member, int]) -> dict[Member, HowdahError]:
    """Start each member on the socket with its descriptor. Return why any did not start."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((cluster, listeners)),
        capture_output=True,
        pass_fds=list(listeners.values()),
        env=inheritable_variables(cluster.token),
        start_new_session=True,
        check=False,
    )
    crash = done.stderr.decode(errors="replace").strip()
    answers = dict(map(json.loads, done.stdout.splitlines()))
    failures = {}
    for member in listeners:
        if member.name not in answers:
            failures[member] = HowdahError(crash or f"It crashed. See {member.log_file}.")
        elif error := answers[member.name]:
            failures[member] = HowdahError.from_code(*error)
    return failures


def _become_daemon(cluster: ClusterFile, member: Member, listener: int) -> NoReturn:
    # `main` has loaded these. The client, which imports this module too, does not need them.
    from howdah_common.http.daemon import DaemonConfig
    from howdah_common.http.serving import serve_until_signal

    code, urls = 1, urls_in(member.cluster_folder, cluster)
    conf = cluster.conf
    try:
        os.setsid()
        os.chdir("/")
        with open(os.dup(1), "w") as answers:
            try:
                with translating(member.log_file), member.log_file.open("a") as log:
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                log_to(RotatingFileHandler(member.log_file, "a", LOG_BYTES, OLD_LOGS, "utf-8"))
                if member.role == "tasktracker":  # The nodes share this machine.
                    nodes = [other for other in urls if other.role == member.role]
                    slots = str(default_slots(conf, len(nodes)))
                    conf = {MAP_SLOTS: slots, REDUCE_SLOTS: slots, **conf}
                    if gpus := gpu_devices(conf.get(NODE_GPUS)):
                        conf[NODE_GPUS] = ",".join(gpus[nodes.index(member) :: len(nodes)])
                tls = TlsSettings.from_conf(conf)
                certificate = check_tls(tls)
                config = DaemonConfig(
                    member.folder,
                    urls[member],
                    Access(cluster.token, tls.ca_file),
                    conf,
                    member.node,
                    namenode=cluster.webhdfs,
                    jobtracker=cluster.url,
                )
                daemon = ROLES[member.role].load()(config)
            except HowdahError as error:
                print(json.dumps([member.name, [error.code, str(error)]]), file=answers)
                raise
            print(json.dumps([member.name, None]), file=answers)
        logging.getLogger("howdah").info("The %s serves at %s.", member.name, config.url)
        serve_until_signal({daemon: socket.socket(fileno=listener)}, certificate)
        code = 0
    except HowdahError as error:
        print(error, file=sys.stderr)
    except BaseException:  # noqa: BLE001 - The daemon's log shows it.
        traceback.print_exc()
    finally:
        os._exit(code)


def main() -> NoReturn:
    cluster, listeners = pickle.load(sys.stdin.buffer)
    allow_many_connections()
    with loading():
        importlib.import_module("howdah_common.http.serving")
        for member in listeners:
            ROLES[member.role].load()
    for member, listener in listeners.items():
        if os.fork() == 0:
            for other in set(listeners.values()) - {listener}:
                os.close(other)
            _become_daemon(cluster, member, listener)
    os._exit(0)


if __name__ == "__main__":
    main()
