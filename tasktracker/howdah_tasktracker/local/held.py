"""Puts a job's finished tasks into the cache, from the notes that their attempts have left."""

from howdah_blockstore.mount import mount
from howdah_common.fs.local import LocalFileSystem
from howdah_common.http.daemon import DaemonConfig
from howdah_common.kept.cache import WorkCache
from howdah_engine.protocol.kept_tasks import read_notes
from howdah_engine.protocol.resuming import Kept
from howdah_tasktracker.local.folders import JobFolder


def keep_held(job: JobFolder, cache: WorkCache, config: DaemonConfig, if_due: bool = False) -> Kept:
    # A folder is named for its attempt, so of a task's attempts the last one counts.
    notes = sorted(read_notes(job.held), key=lambda task: task.folder)
    tasks = {task.key: task for task in notes}
    kept = Kept()
    if not any(task.is_due or not if_due for task in tasks.values()):
        return kept
    user = next(iter(tasks.values())).user
    fs = mount(config.namenode, config.access, user, config.conf, config.node)
    for task in tasks.values():
        kept += task.keep(cache, LocalFileSystem() if task.is_spooled else fs)
    cache.trim()
    return kept
