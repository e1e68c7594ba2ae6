"""The JobTracker daemon."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from howdah_common.errors import HowdahError, Unauthorized
from howdah_common.http.access import RELAY_PREFIX
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.metrics import Metric
from howdah_jobtracker import resources
from howdah_jobtracker.core import views
from howdah_jobtracker.core.model import SLOT_KINDS
from howdah_jobtracker.protocol import FETCH_FAILED, FINISHED_MAPS, HEARTBEAT
from howdah_jobtracker.resources import API, JobState
from howdah_jobtracker.rest.sign_in import SIGN_IN_PATH, SIGN_OUT_PATH, Sessions
from howdah_jobtracker.service import JobService

if TYPE_CHECKING:
    from howdah_jobtracker.dashboard.site import Dashboard
    from howdah_jobtracker.relay import Relay
    from howdah_jobtracker.rest.api import Api
    from howdah_jobtracker.storage.browsing import Storage

_TOTALS = {
    "heartbeats": "Heartbeats received.",
    "trackers_lost": "TaskTrackers that went silent or restarted.",
    "jobs_submitted": "Jobs submitted.",
    "jobs_succeeded": "Jobs that succeeded.",
    "jobs_failed": "Jobs that failed.",
    "jobs_killed": "Jobs that were killed.",
    "attempts_started": "Attempts started.",
    "attempts_succeeded": "Attempts that succeeded.",
    "attempts_failed": "Attempts that failed.",
    "attempts_killed": "Attempts that were killed or lost.",
    "backups_started": "Backup attempts started.",
}


class JobTracker(Daemon):
    role = "jobtracker"
    open_paths = Daemon.open_paths | {SIGN_IN_PATH, SIGN_OUT_PATH}

    def __init__(self, config: DaemonConfig) -> None:
        super().__init__(config)
        try:
            self.service = JobService(config)
        except BaseException:
            self._lock.release()
            raise
        self.serve_rpc(HEARTBEAT, self.service.heartbeat)
        self.serve_rpc(FINISHED_MAPS, self.service.finished_maps)
        self.serve_rpc(FETCH_FAILED, self.service.fetch_failed)
        self.serve_rpc(resources.GET_CLUSTER, lambda _: self.service.info())
        self.serve_rpc(resources.MAKE_DASHBOARD_LINK, lambda _: self._sessions.new_link())
        self.serve_rpc(resources.SUBMIT_JOB, self.service.submit)
        self.serve_rpc(resources.GET_JOB, lambda job: self.service.wait(job.job_id, job.hold_s))
        self.serve_rpc(resources.KILL_JOB, lambda job: self.service.kill(job.job_id))
        self.serve_rpc(resources.GET_FINISHED_JOB, self.service.queries.finished)
        self.serve_rpc(resources.NOTE_REPLAY_FILE, self.service.note_replay_file)
        self._sessions = Sessions(self.service)
        if config.namenode:
            path = RELAY_PREFIX + "{address}/{path:path}"
            self.app.add_route(path, self._serve_relayed, ["POST"])
        self.app.router.default = self._serve_page

    @cached_property
    def _api(self) -> "Api":
        from howdah_jobtracker.rest.api import Api, add_routes  # FastAPI takes 0.1 s to load.

        api = Api(self.app.exception_handlers)
        add_routes(api, self.service, self._sessions, self._storage)
        return api

    @cached_property
    def _storage(self) -> "Storage":
        from howdah_jobtracker.storage.browsing import Storage

        return Storage(self.config)

    @cached_property
    def _relay(self) -> "Relay":
        from howdah_jobtracker.relay import Relay  # An embedded run never loads the block store.

        assert self.config.namenode
        return Relay(self.config.namenode, self.config.access)

    async def _serve_relayed(self, request: Request) -> Response:
        return await self._relay.reply_to(request)

    @cached_property
    def _dashboard(self) -> "Dashboard":
        from howdah_jobtracker.dashboard.site import Dashboard  # Most embedded runs never load it.

        return Dashboard(self._api, self.service, self._sessions, self._storage)

    async def _serve_page(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["path"].startswith(API)
        await (self._api if is_api else self._dashboard.router)(scope, receive, send)

    def has_session(self, request: Request) -> bool:
        return self._sessions.allow(request)

    def error_reply(self, request: Request, error: HowdahError) -> Response:
        is_for_people = "text/html" in request.headers.get("accept", "")
        # A page links to logs and to JSON, which are reached through the sign-in page too.
        is_link = request.method == "GET" and isinstance(error, Unauthorized)
        if is_for_people and (is_link or not request.scope["path"].startswith(API)):
            return self._dashboard.error_page(request, error)
        return super().error_reply(request, error)

    async def run(self) -> None:
        await self.service.run()

    async def close(self) -> None:
        if "_storage" in vars(self):
            await self._storage.close()
        if "_relay" in vars(self):
            await self._relay.close()
        self.service.close()
        await super().close()

    def metrics(self) -> Iterator[Metric]:
        cluster = self.service.cluster
        for name, description in _TOTALS.items():
            yield Metric(f"{name}_total", description, cluster.metrics[name])
        jobs = Counter(map(views.job_state, cluster.jobs.values()))
        for job_state in (JobState.PREP, JobState.RUNNING):
            yield Metric("jobs", "Jobs that have not ended.", jobs[job_state], {"state": job_state})
        states = Counter(tracker.state for tracker in self.service.queries.trackers())
        for state in ("live", "set_aside", "lost"):
            yield Metric("trackers", "TaskTrackers.", states[state], {"state": state})
        for kind in SLOT_KINDS:
            trackers, labels = cluster.trackers.values(), {"kind": kind.value}
            pending = sum(job.wants(kind) for job in cluster.jobs.values())
            yield Metric("slots", "Slots.", sum(t.slots[kind] for t in trackers), labels)
            yield Metric("slots_busy", "Slots in use.", sum(t.busy[kind] for t in trackers), labels)
            yield Metric("tasks_pending", "Tasks that wait for a slot.", pending, labels)
