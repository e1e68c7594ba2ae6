"""Keeps an attempt's work at once, or leaves a note from which its TaskTracker can."""

import shutil
from contextlib import suppress
from pathlib import Path

from howdah_engine.protocol.kept_tasks import FinishedTask
from howdah_engine.protocol.messages import Assignment
from howdah_engine.protocol.resuming import Memo
from howdah_engine.runtime.host import Host

HELD_SHARE_OF_FREE_SPACE = 0.1


def keep(task: FinishedTask, memo: Memo, assignment: Assignment, host: Host) -> Memo:
    """Return the memo, with what became of the work."""
    orders = assignment.resuming
    assert orders and host.cache
    if not orders.may_keep:
        return memo
    if orders.resume:
        return memo.model_copy(update={"kept": task.keep(host.cache, host.fs)})
    with suppress(OSError):
        host.held_folder.mkdir(exist_ok=True)
        held = host.held_folder / assignment.attempt_id
        if task.files and task.is_spooled:  # An open upload cannot be read back.
            folder = Path(task.folder.removeprefix("file://"))
            is_whole = all((folder / place).exists() for place in task.files)
            if not (is_whole and _has_room(host.held_folder, sum(task.files.values()))):
                return memo
            folder.rename(held)
            task = task.model_copy(update={"folder": str(held)})
        task.leave_note(host.held_folder)
        return memo.model_copy(update={"is_held": True})
    return memo


def _has_room(held_folder: Path, size_bytes: int) -> bool:
    """Each attempt adds its size to a file, which saves listing all that the job holds."""
    with (held_folder / "sizes").open("a+") as sizes:
        sizes.seek(0)
        total_bytes = size_bytes + sum(map(int, sizes.read().split()))
        if total_bytes > HELD_SHARE_OF_FREE_SPACE * shutil.disk_usage(held_folder).free:
            return False
        print(size_bytes, file=sizes)
        return True
