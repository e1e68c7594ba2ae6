"""Prepares an attempt, whether it runs in a tracker's child or under `--local`."""

from collections.abc import Callable

from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.os_errors import translating
from howdah_engine.protocol.messages import Progress
from howdah_engine.protocol.package import fill_work_folder
from howdah_engine.runtime.host import Host
from howdah_tasktracker.protocol import Orders
from howdah_tasktracker.settings import AttemptSettings
from howdah_tasktracker.shuffle.fetcher import Fetcher


def prepare_host(orders: Orders, fs: FileSystem, report: Callable[[Progress], None]) -> Host:
    """Make the attempt's folders, if need be. The caller then runs it in `orders.folder.work`."""
    settings, folder = AttemptSettings.from_conf(orders.conf), orders.folder
    with translating(folder.path):
        for path in () if folder.path.exists() else (folder.path, folder.work, folder.scratch):
            path.mkdir()
        fill_work_folder(orders.job.package, folder.work)
    return Host(
        fs=fs,
        node=orders.node,
        package_folder=orders.job.package,
        scratch_folder=folder.scratch,
        map_output=orders.job.map_output(orders.assignment.attempt_id),
        report=report,
        fetch=lambda on_progress: Fetcher(orders, settings).fetch(on_progress),
        node_conf=orders.node_conf,
        cache=orders.cache.open() if orders.cache else None,
        held_folder=orders.job.held,
        gpus=orders.gpus,
    )
