"""A real JobTracker on local files, and a tracker that a test plays by hand over HTTP."""

import uuid
from pathlib import Path

from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.rpc import Client
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_engine.protocol.messages import JobRequest, Kind, Manifest, Outcome, Plan, Split
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.protocol import HEARTBEAT, AttemptReport, Heartbeat
from howdah_jobtracker.server import JobTracker

ACCESS = Access("secret")


class Served:
    def __init__(self, folder, conf=None):
        self.folder = folder
        self.conf = conf or {}
        self.port = 0
        self.start()
        self.client = JobClient(self.url, ACCESS)
        self.patient_client = JobClient(self.url, ACCESS, patience_s=30)
        self.rpc = Client(self.url, ACCESS, "JobTracker")
        self.staging = Path(self.client.cluster().staging_folder)

    def start(self):
        listener = listen(port=self.port)
        self.port, self.url = listener.getsockname()[1], url_of(listener)
        config = DaemonConfig(self.folder / "jobtracker", self.url, ACCESS, self.conf)
        try:
            self.daemon = JobTracker(config)
        except BaseException:
            listener.close()
            raise
        self.thread = DaemonThread(self.daemon, listener)

    def stop(self):
        self.thread.stop()

    def restart(self):
        self.stop()
        self.start()

    def hurry_janitor(self):
        self.thread._loop.call_soon_threadsafe(self.daemon.service._janitor.hurry)

    def request(self, output="out", **fields):
        package = self.staging / f"{uuid.uuid4().hex}.zip"
        package.write_bytes(b"package")
        defaults = {
            "request_id": uuid.uuid4().hex,
            "package": str(package),
            "inputs": [__file__],
            "output": str(self.folder / output),
            "user": "ada",
        }
        return JobRequest(**defaults | fields)

    def submit(self, output="out", **fields):
        return self.client.submit(self.request(output, **fields)).id


class HandTracker:
    """Its attempts end when the test says so, and leave one part file each."""

    def __init__(self, served, node="node1", url="http://127.0.0.1:0", maps=2, reducers=1):
        self.rpc = Client(served.url, ACCESS, "JobTracker", patience_s=30)
        self.node, self.url = node, url
        self.maps, self.reducers = maps, reducers
        self.sequence = 0
        self.running = {}
        self.reports = {}

    def heartbeat(self, hold_s=0.0):
        self.sequence += 1
        return Heartbeat(
            node=self.node,
            incarnation="first",
            sequence=self.sequence,
            url=self.url,
            rack="/rack",
            python="3.11",
            map_slots=2,
            reduce_slots=2,
            attempts=list(self.reports.values()),
            hold_s=hold_s,
        )

    def beat(self, hold_s=0.0):
        reply = self.rpc.call(HEARTBEAT, self.heartbeat(hold_s))
        for attempt_id in reply.acknowledged + reply.kill:
            self.reports.pop(attempt_id, None)
            self.running.pop(attempt_id, None)
        for assignment in reply.launch:
            self.running[assignment.attempt_id] = assignment
            self.reports[assignment.attempt_id] = AttemptReport(attempt_id=assignment.attempt_id)
        return reply

    def finish(self, assignment, **fields):
        if assignment.kind is Kind.PLAN:
            splits = [Split(label=f"in:{n}", size_bytes=10, data=b"") for n in range(self.maps)]
            conf = assignment.conf
            fields["plan"] = Plan(name="count", conf=conf, splits=splits, reducers=self.reducers)
        elif assignment.kind is Kind.REDUCE or not assignment.reducers:
            folder = Path(assignment.attempt_output)
            folder.mkdir(parents=True)
            (folder / f"part-{assignment.index:05}").write_text(assignment.attempt_id)
            files = {f"part-{assignment.index:05}": len(assignment.attempt_id)}
            fields.setdefault("manifest", Manifest(files=files))
        else:
            fields.setdefault("manifest", Manifest())
        attempt_id = assignment.attempt_id
        self.reports[attempt_id] = AttemptReport(attempt_id=attempt_id, outcome=Outcome(**fields))
        del self.running[attempt_id]

    def run_until(self, kind):
        """Finish attempts until one of `kind` is running, and return it."""
        while True:
            for assignment in list(self.running.values()):
                if assignment.kind is kind:
                    return assignment
                self.finish(assignment, counters={assignment.kind.value: 1})
            self.beat(hold_s=0.05)

    def finish_all(self):
        while self.beat().kill or self.reports:
            for assignment in list(self.running.values()):
                self.finish(assignment, counters={assignment.kind.value: 1})
