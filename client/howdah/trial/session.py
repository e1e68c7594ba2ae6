"""A trial's session: where its paths lie, and the slots that the whole job would have."""

from howdah.address import find_cluster
from howdah.paths import FILE_PREFIX
from howdah.session.handle import JobHandle, Watcher
from howdah.session.submitter import Session, Submission
from howdah.trial.forecast import Slots
from howdah.trial.runs import TrialBackend
from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_common.fs.store_paths import STORE_PREFIX
from howdah_common.fs.urls import is_url
from howdah_jobtracker.resources import JobStatus
from howdah_tasktracker.capacity import default_slots
from howdah_tasktracker.settings import TaskTrackerSettings


class _KeepsWarnings(Watcher):
    """Each run would repeat a job's warnings, so they are kept for the report."""

    def __init__(self, trials: TrialBackend) -> None:
        super().__init__()
        self._trials = trials

    def ended(self, status: JobStatus, typed_output: str) -> None:
        self._trials.run.warnings = status.warnings


class TrialSession(Session):
    saves_replays = False  # A trial writes nothing.

    def __init__(self, args: list[str], conf: Conf) -> None:
        self._cluster_address = find_cluster()
        # A job on a cluster would copy all of its local input into the block store.
        is_local = any(map(FILE_PREFIX.match, args))
        self.trials = TrialBackend(None if is_local else self._cluster_address, conf)
        super().__init__(self.trials, conf, _KeepsWarnings(self.trials))
        self.keeper.has_one_job = True

    def submit(self, submission: Submission) -> JobHandle:
        for typed in filter(None, submission.inputs) if self._cluster_address else ():
            is_anywhere = is_url(typed) and not STORE_PREFIX.match(typed)
            is_anywhere |= self.has_scratch and typed.startswith(self._scratch_folder)
            if self.has_store if FILE_PREFIX.match(typed) else not (self.has_store or is_anywhere):
                raise UsageError(
                    "A trial reads either the block store, or the file:// paths among its "
                    f"arguments, so it cannot read {typed}. Put all inputs in one of the two."
                )
        self.trials.readers = submission.readers
        return super().submit(submission)

    def slots(self) -> Slots:
        if self._cluster_address:
            with self._cluster_address.asking() as client:
                live = [tracker for tracker in client.trackers() if tracker.state == "live"]
            maps, reduces = sum(t.map_slots for t in live), sum(t.reduce_slots for t in live)
            return Slots(maps or 1, reduces or 1)
        settings, slots = TaskTrackerSettings.from_conf(self.conf), default_slots(self.conf)
        return Slots(settings.map_slots or slots, settings.reduce_slots or slots)
