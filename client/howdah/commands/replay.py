"""`howdah replay`: runs the one record that a job failed on, in this process, under pdb."""

import contextlib
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from howdah_common.errors import UsageError
from howdah_engine.runtime.tracebacks import user_traceback

EXAMPLES = """\b
Example:
  howdah replay /tmp/howdah-k2j4x0qa.replay
"""
_PREFIX = "howdah-replay-"


def replay(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="The file that the failure named.")
    ],
) -> None:
    """Run the record that a job failed on, in this process, under pdb."""
    import pdb

    from howdah.launch.restart import use_libraries
    from howdah.session.handle import Watcher
    from howdah.session.replay_file import MEMBER, Replay
    from howdah.session.report import printable
    from howdah_common.libraries.caller import Caller
    from howdah_engine.attempt.replaying import prepare_replay
    from howdah_engine.protocol.messages import Cause
    from howdah_engine.protocol.package import PackageManifest, fill_work_folder, unpack_package

    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, contextlib.ExitStack() as stack:
        package, work = Path(folder, "package"), Path(folder, "work")
        if zipfile.is_zipfile(file):
            unpack_package(file, package)
        if not (package / MEMBER).is_file():
            raise UsageError(f"{file} is not a replay file. Use the one that the failure named.")
        saved = Replay.unpack((package / MEMBER).read_bytes())
        culprit = saved.failure.culprit
        assert culprit, "only a failure with a culprit is saved"
        if pins := PackageManifest.read(package).libraries:
            from howdah_common.libraries.building import open_environment

            watcher = Watcher()
            caller = Caller(waiting=lambda reason: watcher.waiting(f"{reason}."))
            environment = stack.enter_context(
                contextlib.closing(open_environment(pins, package, caller))
            )
            use_libraries(environment)
            environment.enter()
        work.mkdir()
        fill_work_folder(package, work)
        print(printable(f"Replaying {culprit.place}: {culprit.record}"), file=sys.stderr)
        pairs: object
        with contextlib.chdir(work):
            try:
                call = prepare_replay(package, culprit, saved.conf, saved.params)
                if saved.failure.cause == Cause.EXCEPTION:
                    pairs = call()
                else:  # A crash or a hang would leave nothing to look at, so stop before it.
                    libraries = [name for name in list(sys.modules) if _is_library(name)]
                    print("Stopped before the record runs: step with `n`.", file=sys.stderr)
                    pairs = pdb.Pdb(skip=libraries).runcall(call)
            except Exception as error:  # noqa: BLE001 - the user's code may raise anything.
                print(user_traceback(error), file=sys.stderr)
                pdb.post_mortem(error.__traceback__)
                raise typer.Exit(1) from None
        if pairs is not None:
            print(f"This time the record raised nothing, and gave: {pairs!r}", file=sys.stderr)


def _is_library(module: str) -> bool:
    """Whether pdb should step over it. The job's own modules lie in its package, or in no file."""
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    is_built_in = module in sys.stdlib_module_names
    return is_built_in or (file is not None and module != "__main__" and _PREFIX not in file)
