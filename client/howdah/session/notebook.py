"""Progress in a notebook: each job has one output, which changes in place."""

import sys
from importlib import import_module
from typing import Any

from howdah.address import Address
from howdah.session.display import Lines, phases_of
from howdah.session.report import summary
from howdah.session.tables import html_text
from howdah_jobtracker.resources import JobState, JobStatus


def is_in_notebook() -> bool:
    """IPython in a terminal has a shell too, but no kernel."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_shell is not None and hasattr(get_shell(), "kernel")


class Notebook(Lines):
    poll_s = 0.25

    def __init__(self, shows_link: bool) -> None:
        super().__init__()
        self._shows_link = shows_link
        self._outputs: dict[str, Any] = {}

    def started(self, status: JobStatus, address: Address) -> None:
        if self._shows_link:
            self.show_link(address)
        self.moved(status)

    def moved(self, status: JobStatus) -> None:
        lines = [f"Running {status.name} ({status.id})"]
        marked = [html_text(lines[0])]
        for phase, fraction, done, count in phases_of(status):
            lines.append(f"{phase} {fraction:.0%}, {done}/{count} tasks")
            marked.append(f'<progress value="{fraction:.3f}"></progress> {lines[-1]}')
        self._show(status.id, "\n".join(lines), "\n".join(marked))

    def ended(self, status: JobStatus, typed_output: str) -> None:
        text = f"{status.name} ({status.id}): {status.state.lower()}"
        if status.state == JobState.SUCCEEDED:
            text = summary(status, typed_output)
        self._show(status.id, text, html_text(text))
        self._outputs.pop(status.id, None)

    def _show(self, job_id: str, text: str, marked: str) -> None:
        data = {"text/plain": text, "text/html": f"<pre>{marked}</pre>"}
        if output := self._outputs.get(job_id):
            output.update(data, raw=True)
        else:
            display = import_module("IPython.display").display
            self._outputs[job_id] = display(data, raw=True, display_id=True)
