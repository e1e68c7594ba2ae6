"""A short-lived process that imports the daemons once, and forks each that is to start.

Its orders come on stdin, since they hold the token. Each daemon answers on stdout, with one line,
once it holds its folder or has failed to.
"""

import importlib
import json
import logging
import os
import socket
import subprocess
import sys
import traceback
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import NoReturn

from howdah.launch.roles import ROLES, allow_many_connections, check_tls, log_to
from howdah.launch.settings import TlsSettings
from howdah_common.conf.properties import Conf
from howdah_common.errors import HowdahError
from howdah_common.fs.os_errors import translating
from howdah_common.http.access import Access
from howdah_common.startup import loading
from howdah_tasktracker.process.fork_link import inheritable_variables

LOG_BYTES = 16 << 20
OLD_LOGS = 2


@dataclass(frozen=True)
class Order:
    role: str
    node: str
    folder: str
    log_file: str
    listener: int
    url: str
    namenode: str
    jobtracker: str
    conf: Conf


def start_daemons(orders: Mapping[str, Order], token: str | None) -> dict[str, int | HowdahError]:
    """Return, by the orders' names, each daemon's pid or why it did not start."""
    request = {"token": token, "orders": {name: asdict(order) for name, order in orders.items()}}
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps(request).encode(),
        capture_output=True,
        pass_fds=[order.listener for order in orders.values()],
        env=inheritable_variables(token),
        start_new_session=True,
        check=False,
    )
    crash = done.stderr.decode(errors="replace").strip()
    results: dict[str, int | HowdahError] = {
        name: HowdahError(crash or f"It crashed. See {order.log_file}.")
        for name, order in orders.items()
    }
    for line in done.stdout.splitlines():
        name, answer = json.loads(line)
        results[name] = answer if isinstance(answer, int) else HowdahError.from_code(*answer)
    return results


def _become_daemon(name: str, order: Order, token: str | None) -> NoReturn:
    # `main` has loaded these. The client, which imports this module too, does not need them.
    from howdah_common.http.daemon import DaemonConfig
    from howdah_common.http.serving import serve_until_signal

    code = 1
    try:
        os.setsid()
        os.chdir("/")
        with open(os.dup(1), "w") as answers:
            try:
                with translating(order.log_file), open(order.log_file, "a") as log:
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                log_to(RotatingFileHandler(order.log_file, "a", LOG_BYTES, OLD_LOGS, "utf-8"))
                tls = TlsSettings.from_conf(order.conf)
                certificate = check_tls(tls)
                config = DaemonConfig(
                    Path(order.folder),
                    order.url,
                    Access(token, tls.ca_file),
                    order.conf,
                    order.node,
                    namenode=order.namenode,
                    jobtracker=order.jobtracker,
                )
                daemon = ROLES[order.role].load()(config)
            except HowdahError as error:
                print(json.dumps([name, [error.code, str(error)]]), file=answers)
                raise
            print(json.dumps([name, os.getpid()]), file=answers)
        logging.getLogger("howdah").info("The %s serves at %s.", name, order.url)
        serve_until_signal({daemon: socket.socket(fileno=order.listener)}, certificate)
        code = 0
    except HowdahError as error:
        print(error, file=sys.stderr)
    except BaseException:  # noqa: BLE001 - The daemon's log shows it.
        traceback.print_exc()
    finally:
        os._exit(code)


def main() -> NoReturn:
    request = json.load(sys.stdin)
    orders = {name: Order(**fields) for name, fields in request["orders"].items()}
    allow_many_connections()
    with loading():
        importlib.import_module("howdah_common.http.serving")
        for order in orders.values():
            ROLES[order.role].load()
    listeners = {order.listener for order in orders.values()}
    for name, order in orders.items():
        if os.fork() == 0:
            for other in listeners - {order.listener}:
                os.close(other)
            _become_daemon(name, order, request["token"])
    os._exit(0)


if __name__ == "__main__":
    main()
