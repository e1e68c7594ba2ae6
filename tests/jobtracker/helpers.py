from pathlib import Path

from tests.waiting import wait_until

HTML = {"Accept": "text/html"}
MANUAL = Path(__file__).parents[2] / "docs" / "rest.md"


def run_to_end(served, tracker, job):
    def has_ended():
        tracker.finish_all()
        return served.client.status(job).state.has_ended

    wait_until(has_ended)
