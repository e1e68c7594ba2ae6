"""What is wrong with the cluster just now, and what to do about it."""

from collections.abc import Iterator
from typing import Literal

from howdah_blockstore.client_protocol import Report
from howdah_common.errors import HowdahError
from howdah_common.messages import Message
from howdah_jobtracker.resources import TrackerStatus
from howdah_jobtracker.storage.browsing import Storage

NAMES_SHOWN = 20


class Notice(Message):
    level: Literal["error", "warning"]
    message: str


async def of_store(storage: Storage) -> tuple[Report | None, list[Notice]]:
    if not storage.exists:
        return None, []
    try:
        report = await storage.report()
    except HowdahError as error:
        return None, [Notice(level="error", message=str(error))]
    notices = []
    if missing := report.missing_blocks:
        blocks = "1 block has" if missing == 1 else f"{missing:,} blocks have"
        message = f"{blocks} no good replica. `howdah fsck /` names the files."
        notices.append(Notice(level="error", message=message))
    warnings = filter(None, [report.safe_mode, *report.risks, *report.warnings, *report.refused])
    return report, notices + [Notice(level="warning", message=text) for text in warnings]


def of_trackers(trackers: list[TrackerStatus]) -> Iterator[Notice]:
    if all(tracker.state == "lost" for tracker in trackers):
        message = "No TaskTracker is alive, so no job can run. Start the cluster's workers."
        yield Notice(level="error", message=message)
    sentences = {
        "lost": "Lost TaskTrackers: {}. Their work runs elsewhere. Start them, or see their logs.",
        "set_aside": "Set aside after repeated failures: {}. See their logs.",
    }
    for state, sentence in sentences.items():
        if names := [tracker.node for tracker in trackers if tracker.state == state]:
            more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
            message = sentence.format(", ".join(names[:NAMES_SHOWN]) + more)
            yield Notice(level="warning", message=message)
