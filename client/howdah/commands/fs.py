"""`howdah fs`: Hadoop's file shell."""

import sys
from contextlib import closing
from difflib import get_close_matches

from howdah.fsshell import attributes, copying, editing, listing, names, reading, space
from howdah.fsshell.command import COMMANDS_BY_MODULE, Command
from howdah.fsshell.shell import Shell
from howdah.hadoop_cli.tool import WRONG_CALL, hadoop_command
from howdah_common.conf.properties import Conf
from howdah_common.errors import HowdahError, UsageError
from howdah_common.fs.urls import refuse_credentials

COMMANDS: dict[str, Command] = {
    f"-{command.name}": command
    for module in (listing, space, copying, reading, names, editing, attributes)
    for command in COMMANDS_BY_MODULE[module.__name__]
}

INTRODUCTION = """\
Usage: howdah fs [-D name=value] [-conf FILE] [-fs local] -COMMAND [FLAGS] PATHS

Paths lie in the block store of the cluster that HOWDAH_CLUSTER names, relative ones under
/user/NAME. file:///path is local. That, and URLs such as s3://bucket/path, need no cluster.
Quote the globs: * ? [a-z] [^a] {a,b}.
The exit status is 0, or 1 if a path failed, or 255 for a wrong call.
"""
HELP = "\n".join([INTRODUCTION, *(command.help + "\n" for command in COMMANDS.values())]).rstrip()


@hadoop_command("fs", HELP)
def main(conf: Conf, words: list[str]) -> int:
    if words in ([], ["-usage"]):
        synopses = (f"  {command.synopsis}" for command in COMMANDS.values())
        lines = [INTRODUCTION, *synopses, "  -help [COMMAND...]", "  -usage [COMMAND...]"]
        print("\n".join(lines), file=sys.stdout if words else sys.stderr)
        return 0 if words else WRONG_CALL
    if words[0] in ("-help", "-usage"):
        for command in (_command(f"-{name.lstrip('-')}") for name in words[1:]):
            print(command.help if words[0] == "-help" else f"Usage: howdah fs {command.synopsis}")
        return 0
    command = _command(words[0])
    if words[1:] in (["-help"], ["--help"]):
        print(command.help)
        return 0
    for word in words:  # An error would repeat the path as it was typed.
        refuse_credentials(word)
    with closing(Shell(command.name, conf)) as shell:
        try:
            command.action(shell, *command.parse(words[1:]))
        except UsageError as error:
            print(f"{words[0]}: {error}\nUsage: howdah fs {command.synopsis}", file=sys.stderr)
            return WRONG_CALL
        except HowdahError as error:
            shell.warn(str(error))
            # A script takes -test's 1 for "no", and may then overwrite or redo something.
            return WRONG_CALL if command.name == "test" else 1
        return shell.exit_code


def _command(word: str) -> Command:
    if word not in COMMANDS:
        nearest = get_close_matches(word, COMMANDS, n=1)
        raise UsageError(f"{word}: Unknown command" + "".join(f". Try {name}" for name in nearest))
    return COMMANDS[word]
