"""The shim's `hadoop`, `hdfs`, `mapred` and `yarn`, whose calls become the `howdah` command's."""

import os
import sys

from howdah.__main__ import main as howdah_main
from howdah.hadoop_cli import HADOOP_VERSION
from howdah_common import VERSION
from howdah_common.errors import HowdahError, UsageError

_STORE = {"dfs": "fs", "fsck": "fsck", "dfsadmin": "dfsadmin", "balancer": "balancer"}
COMMANDS = {
    "hadoop": {"fs": "fs", "jar": "run", "job": "job", **_STORE},
    "hdfs": {**_STORE, "getconf": "getconf"},
    "mapred": {"job": "job", "streaming": "streaming"},
    "yarn": {"jar": "run"},
}
_STREAMING_CLASS = "org.apache.hadoop.streaming."


def howdah_arguments(program: str, args: list[str]) -> list[str]:
    command, *rest = args or [""]
    if command not in COMMANDS[program]:
        problem = f"{command} is not a command that howdah has.\n" if command else ""
        raise UsageError(problem + _usage(program))
    if command != "jar":
        return [COMMANDS[program][command], *rest]
    if not rest:
        raise UsageError("Usage: hadoop jar hadoop-streaming.jar [OPTIONS]")
    name = os.path.basename(rest[0])
    if not name.endswith(".jar"):
        return ["run", *rest]
    if "streaming" not in name:
        advice = (
            "howdah has examples of its own, as in: howdah run examples:wordcount IN OUT"
            if "examples" in name
            else "Use Streaming, or write the job in Python and start it with `howdah run`."
        )
        raise UsageError(f"{rest[0]} cannot run: howdah runs no Java. {advice}")
    # A glob for the jar may have matched twice, and its main class may be named.
    while rest and (rest[0].endswith(".jar") or rest[0].startswith(_STREAMING_CLASS)):
        del rest[0]
    return ["streaming", *rest]


def _usage(program: str) -> str:
    return f"Usage: {program} [--config DIR] {'|'.join([*COMMANDS[program], 'version'])} ..."


def main() -> None:
    program, *args = sys.argv[1:]
    while len(args) > 1 and args[0] in ("--config", "--loglevel"):
        option, value, *args = args
        if option == "--config":
            os.environ["HADOOP_CONF_DIR"] = value
    if args == ["version"]:
        print(f"Hadoop {HADOOP_VERSION}\nThis is howdah {VERSION}, which stands in for it.")
    elif args in (["-h"], ["-help"], ["--help"]):
        print(_usage(program))
    elif (program, *args[:1]) == ("hdfs", "getconf"):  # Only the shim has it.
        from howdah.commands import getconf

        try:
            sys.exit(getconf.main(args[1:]))
        except HowdahError as error:
            sys.exit(f"getconf: {error}")
    else:
        try:
            sys.argv[1:] = howdah_arguments(program, args)
        except UsageError as error:
            sys.exit(str(error))
        howdah_main()


if __name__ == "__main__":
    main()
