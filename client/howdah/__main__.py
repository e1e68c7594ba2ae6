"""The `howdah` command's entry: picks a subcommand, and turns errors into exit codes."""

import importlib
import os
import signal
import sys
from contextlib import AbstractContextManager, nullcontext

from howdah.launch.restart import Restart, finish_restart
from howdah_common.errors import HowdahError, UsageError
from howdah_common.startup import freeze_heap, loading

# These take Hadoop's single-dash flags. Each is a module with `main(args) -> exit code`.
HADOOP_COMMANDS = {
    "fs": "Work with files in the block store.",
    "fsck": "Check the health of files and their blocks.",
    "dfsadmin": "Report on the block store, and manage its nodes and safe mode.",
    "balancer": "Even out the DataNodes' disks.",
    "job": "List, inspect and kill jobs.",
    "streaming": "Run a Hadoop Streaming job.",
}


def run(args: list[str]) -> int:
    name = args[0] if args else ""
    with _head_start(name, args):
        if name in HADOOP_COMMANDS:
            with loading():
                command = importlib.import_module(f"howdah.commands.{name}")
            code: int = command.main(args[1:])
            return code
        with loading():
            from howdah.commands.app import run_app  # Hadoop's commands start sooner without typer.
        return run_app(args, HADOOP_COMMANDS)


def _head_start(name: str, args: list[str]) -> AbstractContextManager[None]:
    """Guess whether an embedded cluster is wanted. A wrong guess costs only time."""
    runs_a_job = name in ("run", "jar", "streaming")
    if not runs_a_job or os.environ.get("HOWDAH_CLUSTER") or {"--local", "--on"} & set(args):
        return nullcontext()
    from howdah.launch.embedded import head_start

    return head_start()


def _fix_hash_seed(args: list[str]) -> None:
    """Restart with the tasks' hash seed if tasks will run here: it decides the order of a set."""
    runs_tasks = args[:1] in (["replay"], ["try"]) or (
        args[:1] in (["run"], ["jar"]) and "--local" in args
    )
    is_under_a_tool = len(sys.orig_argv) > len(sys.argv) + 2  # A debugger would lose its hold.
    if runs_tasks and not is_under_a_tool and os.environ.get("PYTHONHASHSEED") != "0":
        command = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, command, {**os.environ, "PYTHONHASHSEED": "0"})


def main() -> None:
    _fix_hash_seed(sys.argv[1:])
    finish_restart()
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except HowdahError as error:
        print(f"howdah: {error}", file=sys.stderr)
        code = 2 if isinstance(error, UsageError) else 1
    except Restart as restart:
        restart.carry_out()
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit flushes again.
        code = 128 + signal.SIGPIPE
    freeze_heap()
    sys.exit(code)


if __name__ == "__main__":
    main()
