"""Schedulers. Each answers one question: which job gets the slot that is free?

Locality, retries and speculation are not a scheduler's concern.
"""

import pkgutil
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.resources import Priority
from howdah_jobtracker.settings import PoolSettings

PRIORITY_WEIGHTS = {
    Priority.VERY_HIGH: 4.0,
    Priority.HIGH: 2.0,
    Priority.NORMAL: 1.0,
    Priority.LOW: 0.5,
    Priority.VERY_LOW: 0.25,
}
_POOL_PROPERTY = re.compile(r"howdah\.pool\.(.+)\.(weight|min\.maps|min\.reduces)")


class JobView(NamedTuple):
    """A job as a scheduler sees it. The counts are for the kind of slot that is free."""

    id: str
    user: str
    pool: str
    priority: Priority
    conf: Conf
    running: int  # Slots that it holds.
    pending: int  # Tasks that wait for one.
    last_turn: int  # Higher for a job that got a slot more lately; 0 if it never has.


class Scheduler(ABC):
    def __init__(self, conf: Conf) -> None:
        """`conf` holds the JobTracker's properties."""
        self.conf = conf

    @abstractmethod
    def order(self, jobs: Sequence[JobView], kind: Kind) -> Iterable[JobView]:
        """Put `jobs`, which come oldest first, in the order in which they are offered a slot.

        `kind` is `Kind.MAP` or `Kind.REDUCE`. A job that is left out does not get this slot.
        """


class FifoScheduler(Scheduler):
    """The oldest job of the highest priority goes first."""

    def order(self, jobs: Sequence[JobView], kind: Kind) -> Iterable[JobView]:
        return sorted(jobs, key=lambda job: -PRIORITY_WEIGHTS[job.priority])


class FairScheduler(Scheduler):
    """The pool furthest below its share goes first, and within it the job furthest below its own.

    Ties go to whoever has waited longest, so that jobs take turns even on a single slot.

    Say that pool A has weight 3 and holds 6 slots, and pool B has weight 1 and holds 3. Per unit of
    weight A uses 2 and B uses 3, so A gets the free slot, and 12 slots settle at 9 and 3. If B's
    minimum were 5, B would go first until it held 5. Within a pool, priorities are the weights.
    """

    def __init__(self, conf: Conf) -> None:
        super().__init__(conf)
        self._pools = read_pools(conf)
        self._default_pool = PoolSettings.from_conf({})

    def order(self, jobs: Sequence[JobView], kind: Kind) -> Iterable[JobView]:
        if len(jobs) == 1:
            return jobs
        running: Counter[str] = Counter()
        last_turn: Counter[str] = Counter()
        for job in jobs:
            running[job.pool] += job.running
            last_turn[job.pool] = max(last_turn[job.pool], job.last_turn)

        def rank(job: JobView) -> tuple[float, ...]:
            pool = self._pools.get(job.pool, self._default_pool)
            minimum = pool.min_maps if kind is Kind.MAP else pool.min_reduces
            has_minimum = running[job.pool] >= minimum
            use = running[job.pool] / (pool.weight if has_minimum else minimum)
            weight = PRIORITY_WEIGHTS[job.priority]
            within_pool = job.running / weight, -weight, job.last_turn
            return has_minimum, use, last_turn[job.pool], *within_pool

        return sorted(jobs, key=rank)


def read_pools(conf: Conf) -> dict[str, PoolSettings]:
    confs: dict[str, Conf] = {}
    for name, value in conf.items():
        if match := _POOL_PROPERTY.fullmatch(name):
            confs.setdefault(match[1], {})[f"howdah.pool.NAME.{match[2]}"] = value
    pools = {}
    for pool, pool_conf in confs.items():
        try:
            pools[pool] = PoolSettings.from_conf(pool_conf)
        except UsageError as error:
            raise UsageError(str(error).replace("NAME", pool, 1)) from None
    return pools


_BY_NAME: dict[str, type[Scheduler]] = {
    "fair": FairScheduler,
    "fifo": FifoScheduler,
    "org.apache.hadoop.mapred.FairScheduler": FairScheduler,
    "org.apache.hadoop.mapred.JobQueueTaskScheduler": FifoScheduler,
}


def load_scheduler(name: str, conf: Conf) -> Scheduler:
    advice = "Name `fair`, `fifo`, or `module:Class` on the JobTracker's PYTHONPATH."
    try:
        found = _BY_NAME.get(name) or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Cannot load the scheduler {name!r}: {error}. {advice}") from None
    if not (isinstance(found, type) and issubclass(found, Scheduler)):
        raise UsageError(f"{name} is not a subclass of {__name__}.Scheduler. {advice}")
    return found(conf)
