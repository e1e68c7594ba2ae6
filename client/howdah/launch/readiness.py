"""Tells when a lasting cluster's daemons all answer, and its workers have joined."""

import math
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing

from howdah.launch.members import Member
from howdah_blockstore.client import StoreClient
from howdah_common.access import Access
from howdah_common.errors import Conflict, HowdahError, Unavailable
from howdah_common.rpc import Client
from howdah_jobtracker.client import JobClient

READY_PATIENCE_S = 60.0
# Safe mode may be on by hand, or for lost blocks. Then it is told, and not waited for.
SAFE_MODE_PATIENCE_S = 3.0
HEALTH_TIMEOUT_S = 2.0
POLL_S = 0.02

_JOINED = ("live", "decommissioning", "decommissioned")


def is_answering(member: Member, url: str, access: Access) -> bool:
    with closing(Client(url, access, member.name)) as client:
        try:
            client.send("GET", "/healthz", timeout=HEALTH_TIMEOUT_S)
        except Unavailable:
            return False
    return True


def wait_until_ready(
    urls: Mapping[Member, str], access: Access, since: float, started: Collection[Member]
) -> list[str] | None:
    """Return what an operator should be told, or None as soon as a daemon is found to be down.

    Workers `started` at the monotonic time `since` must have been heard from after it: a master may
    not have missed the ones that they replace.
    """
    url_of = {member.role: url for member, url in urls.items()}
    silent, joined_at = list(urls), None
    with ExitStack() as clients:
        store = clients.enter_context(
            closing(StoreClient(url_of["namenode"], access, patience_s=0))
        )
        jobs = clients.enter_context(closing(JobClient(url_of["jobtracker"], access)))
        while all(member.pid() for member in urls):
            silent = [member for member in silent if not is_answering(member, urls[member], access)]
            awaited = silent
            if not silent:
                try:
                    window_s = time.monotonic() - since
                    report, trackers = store.report(), jobs.trackers()
                except Unavailable:
                    silent = list(urls)
                    continue
                silences_s = {
                    ("datanode", node.name): node.silent_s
                    for node in report.nodes
                    if node.state in _JOINED and node.silent_s is not None
                } | {
                    ("tasktracker", tracker.node): tracker.silent_s
                    for tracker in trackers
                    if tracker.state != "lost"
                }
                awaited = [
                    member
                    for member in urls
                    if not member.is_master
                    and silences_s.get((member.role, member.node), math.inf)
                    >= (window_s if member in started else math.inf)
                ]
                if report.refused and any(member.role == "datanode" for member in awaited):
                    raise Conflict("\n".join(report.refused))
                if not awaited:
                    joined_at = joined_at or time.monotonic()
                    if not report.safe_mode or time.monotonic() > joined_at + SAFE_MODE_PATIENCE_S:
                        return [*filter(None, [report.safe_mode]), *report.warnings]
            if awaited and time.monotonic() > since + READY_PATIENCE_S:
                raise HowdahError(
                    f"After {READY_PATIENCE_S:.0f} s, the {awaited[0].name} "
                    f"{'does not answer' if silent else 'has not joined'}. "
                    f"See {awaited[0].log_file}."
                )
            time.sleep(POLL_S)
    return None
