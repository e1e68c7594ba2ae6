"""Tells when a lasting cluster's daemons all answer, and its workers have joined."""

import math
import time
from collections.abc import Collection, Mapping
from contextlib import closing

from howdah.launch.members import Member
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import Report
from howdah_common.errors import Conflict, Unavailable
from howdah_common.http.access import Access
from howdah_common.http.rpc import is_answering
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.resources import TrackerStatus

READY_PATIENCE_S = 60.0
# Safe mode may be on by hand or for lost blocks, and a DataNode may be another cluster's. What
# still stands this long after all daemons answer is told, and not waited for.
GRACE_S = 3.0
POLL_S = 0.02

_JOINED = ("live", "decommissioning", "decommissioned")


def wait_until_ready(
    urls: Mapping[Member, str], access: Access, since: float, started: Collection[Member]
) -> list[str] | None:
    """Return what an operator should be told, or None as soon as a daemon is found to be down.

    Workers `started` at the monotonic time `since` must have been heard from after it: a master may
    not have missed the ones that they replace. Raises `Unavailable` if it all takes too long.
    """
    url_of = {member.role: url for member, url in urls.items()}
    store = StoreClient(url_of["namenode"], access, patience_s=0)
    jobs = JobClient(url_of["jobtracker"], access)
    silent = list(urls)
    grace_ends = math.inf
    with closing(store), closing(jobs):
        while all(member.pid() for member in urls):
            silent = [member for member in silent if not is_answering(urls[member], access)]
            try:
                if silent:
                    raise _not_yet(silent[0], "does not answer")
                window_s = time.monotonic() - since
                report = store.report()
                silences_s = _silences_s(report, jobs.trackers())
                grace_ends = min(grace_ends, time.monotonic() + GRACE_S)
                is_late = time.monotonic() > grace_ends
                for member in urls:
                    silent_s = silences_s.get((member.role, member.node), math.inf)
                    if member.is_master or silent_s < (window_s if member in started else math.inf):
                        continue
                    if member.role == "datanode" and report.refused and is_late:
                        raise Conflict("\n".join(report.refused))
                    raise _not_yet(member, "has not joined")
                if is_late or not report.safe_mode:
                    return [*filter(None, [report.safe_mode]), *report.warnings]
            except Unavailable as error:
                if time.monotonic() > since + READY_PATIENCE_S:
                    raise Unavailable(
                        f"The cluster is still not ready after {READY_PATIENCE_S:.0f} s. {error}"
                    ) from None
            time.sleep(POLL_S)
    return None


def _not_yet(member: Member, trouble: str) -> Unavailable:
    return Unavailable(f"The {member.name} {trouble}. See {member.log_file}.")


def _silences_s(report: Report, trackers: list[TrackerStatus]) -> dict[tuple[str, str], float]:
    """How long ago each worker that has joined was heard from, by its role and node."""
    return {
        ("datanode", node.name): node.silent_s
        for node in report.nodes
        if node.state in _JOINED and node.silent_s is not None
    } | {
        ("tasktracker", tracker.node): tracker.silent_s
        for tracker in trackers
        if tracker.state != "lost"
    }
