"""The options that resume a run, and the command that goes on after a failure."""

import shlex
import sys

from howdah_engine.protocol.resuming import Resume

FLAGS = "--resume", "--keep-finished"


def resume_of(resume: bool, keep_finished: bool) -> Resume:
    return "keep-finished" if keep_finished else resume


def command_that_goes_on() -> str:
    """This process's own, with `--resume` ahead of any words that are for a driver."""
    words = ["howdah", *sys.argv[1:]]
    end = words.index("--") if "--" in words else len(words)
    if not set(FLAGS) & set(words[:end]):
        words.insert(end, FLAGS[0])
    return shlex.join(words)
