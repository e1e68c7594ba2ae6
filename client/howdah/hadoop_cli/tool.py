"""What `fs`, `fsck`, `dfsadmin` and `balancer` share: generic options, output and exit codes."""

import io
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

from howdah.address import require_cluster
from howdah.hadoop_cli.generic_options import check_file_system, parse_generic_options
from howdah.store.connection import connect_store
from howdah_blockstore.client import StoreClient
from howdah_common.conf.properties import Conf
from howdah_common.conf.references import expand_variables
from howdah_common.errors import HowdahError, Unavailable, UsageError

WRONG_CALL = 255
HELP_FLAGS = ("-help", "--help", "-h")
Body = Callable[[Conf, list[str]], int]


def hadoop_command(name: str, help: str) -> Callable[[Body], Callable[[list[str]], int]]:
    """Make a `main(args)` of a function of the settings and the words after generic options."""
    return lambda body: partial(_run, name, help, body)


def _run(name: str, help: str, body: Body, args: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # Local names need not be UTF-8.
    # An exit, unlike the default death, gives up leases and removes unfinished files.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        options = parse_generic_options(args)
        for warning in options.warnings:
            print(f"{name}: {warning}", file=sys.stderr)
        if len(options.rest) == 1 and options.rest[0] in HELP_FLAGS:
            print(help)
            return 0
        check_file_system(options)
        code = body(expand_variables(options.conf), options.rest)
        sys.stdout.flush()
        return code
    except UsageError as error:
        print(f"{name}: {error}\nFor the usage: howdah {name} -help", file=sys.stderr)
        return WRONG_CALL
    except (HowdahError, BrokenPipeError):
        raise
    except OSError as error:  # Every other is translated where it happens.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit flushes again.
        print(f"{name}: Cannot write to stdout: {error.strerror}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def open_store(conf: Conf, warn: Callable[[str], None]) -> StoreClient:
    """Any failure is raised as `Unavailable`, so that it is not blamed on a path or the call."""
    try:
        return connect_store(require_cluster(), conf, warn)
    except HowdahError as error:
        raise Unavailable(str(error)) from None


def print_warning(text: str) -> None:
    print(f"howdah: {text}", file=sys.stderr)
