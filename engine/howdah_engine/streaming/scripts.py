"""Finds a command's program, and makes a script run however it was saved.

A shipped script with CRLF line ends or a byte-order mark is replaced, in the attempt's own working
folder, by a clean copy. Nothing outside the job's package is ever changed.
"""

import codecs
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from howdah_engine.protocol.errors import JobMistake, on_local_disk

_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_SHELL_OPERATORS = {"|", "<", ">", ">>", "&&", "||", "2>&1"}
_SHELL_HINT = 'No shell runs a command, so write a pipe or a redirection as: sh -c "a | b"'
_HEAD_BYTES = 4096


def split_command(command: str) -> list[str]:
    """Cut a command into words by Hadoop's rule, which is not the shell's.

    Spaces and quotes end a word, empty words vanish, and nothing is escaped or expanded.
    """
    return [word for parts in _WORD.findall(command) if (word := "".join(parts))]


def prepare(role: str, command: str, search_path: str) -> tuple[list[str], str]:
    """In the attempt's working folder, return the arguments, and a likely cause of a failure."""
    name, *arguments = split_command(command)
    for side_file in Path().iterdir():  # As in Hadoop, so that one script can start another.
        _allow_to_run(side_file)
    if os.path.basename(name) in _SHELLS:
        for word in arguments:
            if not word.startswith("-"):
                _clean(Path(word))
                break
    program = _find(role, name, search_path)
    _clean(program)
    head = _head(program)
    hint = _SHELL_HINT if _SHELL_OPERATORS.intersection(arguments) else ""
    if b"\0" in head and not head.startswith(b"#!"):
        return [str(program), *arguments], hint
    if _is_unclean(head):
        raise JobMistake(
            f"The {role} {name} cannot run: it has CRLF line ends or a byte-order mark. Save it "
            "with LF line ends and no mark, or ship it with -files."
        )
    if head.startswith(b"#!"):
        _check_interpreter(role, name, head)
        return [str(program), *arguments], hint
    interpreter = sys.executable if program.suffix == ".py" else "/bin/sh"
    hint = (
        f"{name} has no #! line, so {os.path.basename(interpreter)} ran it. If that is wrong, "
        "start it with a line such as #!/usr/bin/env python3."
    )
    return [interpreter, str(program), *arguments], hint


def _find(role: str, name: str, search_path: str) -> Path:
    if os.path.isfile(name):
        program = Path(name)
        if not program.is_absolute() and ".." not in program.parts:
            _allow_to_run(program)
        if not os.access(program, os.X_OK):
            raise JobMistake(f"The {role} {name} may not be run. Allow it: chmod +x {name}")
        return program.absolute()
    if found := shutil.which(name, path=search_path):
        return Path(found)
    raise JobMistake(
        f"The {role}'s program {name} is not among the job's files, nor on its tracker's PATH. "
        f"Check the name, or ship it with -files {os.path.basename(name)}."
    )


def _allow_to_run(path: Path) -> None:
    if path.is_file() and not os.access(path, os.X_OK):
        with suppress(OSError):  # If it is the program, `_find` says so.
            path.chmod(0o755)


def _head(program: Path) -> bytes:
    try:
        with program.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:  # One that may be run but not read is no script.
        return b"\0"


def _is_unclean(head: bytes) -> bool:
    return head.startswith(codecs.BOM_UTF8) or head.partition(b"\n")[0].endswith(b"\r")


def _clean(script: Path) -> None:
    is_shipped = script.absolute().parent == Path.cwd() and script.is_file()
    if is_shipped and b"\0" not in (head := _head(script)) and _is_unclean(head):
        with on_local_disk(script):
            text = script.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            script.unlink()
            script.write_bytes(text)
            script.chmod(0o755)


def _check_interpreter(role: str, name: str, head: bytes) -> None:
    words = head[2:].partition(b"\n")[0].split()
    if words and not os.path.exists(words[0]):
        raise JobMistake(
            f"The {role} {name} starts with #!{os.fsdecode(words[0])}, which its tracker's machine "
            "does not have. Change that line, as to #!/usr/bin/env python3, or name the "
            f"interpreter, as in -{role} 'python3 {name}'."
        )
