"""A node's GPUs. Each belongs to one process until that ends, and so frees its memory."""

from collections.abc import Callable, Sequence

from howdah_tasktracker.process.processes import AttemptProcess


class Gpus:
    def __init__(self, devices: Sequence[str]) -> None:
        self.devices = devices
        self._holders: dict[int, AttemptProcess] = {}  # By the device's place in the list.

    def lend(self, count: int, fork: Callable[[], AttemptProcess]) -> AttemptProcess | None:
        """A new process with so many devices, or None if the caller must ask again soon.

        The JobTracker starts no more attempts than there are devices for. So those that are
        missing belong to processes that are about to end, or that are idle and are ended now.
        """
        holders = self._holders = {n: p for n, p in self._holders.items() if not p.ended.is_set()}
        free = [place for place in range(len(self.devices)) if place not in holders]
        if len(free) >= count:
            process = fork()
            process.gpus = [self.devices[place] for place in free[:count]]
            holders.update(dict.fromkeys(free[:count], process))
            return process
        for holder in holders.values():
            coming = sum(each.is_leaving for each in holders.values())
            if holder.is_idle and len(free) + coming < count:
                holder.kill()
        return None
