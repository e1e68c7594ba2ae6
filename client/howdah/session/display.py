"""Progress on stderr: live bars on a terminal, plain lines in a pipe."""

import sys
import threading
from typing import TYPE_CHECKING

from howdah.address import Address
from howdah.session.handle import Watcher
from howdah.session.report import printable, summary
from howdah_common.durations import format_duration
from howdah_jobtracker.resources import JobState, JobStatus

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def choose_display(allow_bars: bool = True) -> "Lines":
    return Bars() if allow_bars and sys.stderr.isatty() else Lines()


def phases_of(status: JobStatus) -> list[tuple[str, float, int, int]]:
    """Each phase's name, its progress, and how many of how many tasks are done."""
    done = status.progress_by_phase()
    phases = [("map", done["map"], status.maps_done, status.maps)]
    if status.reduces:
        phases.append(("reduce", done["reduce"], status.reduces_done, status.reduces))
    return phases


class Lines(Watcher):
    poll_s = 1.0

    def __init__(self) -> None:
        super().__init__()
        self._last_lines: dict[str, str] = {}
        self._has_shown_link = False

    def started(self, status: JobStatus, address: Address) -> None:
        self.warn(f"Running {status.name} ({status.id})")
        self.show_link(address)

    def show_link(self, address: Address) -> None:
        if address.info.namenode is None and not self._has_shown_link:
            self._has_shown_link = True
            self.warn(f"Dashboard: {address.dashboard_link()}")

    def moved(self, status: JobStatus) -> None:
        done = status.progress_by_phase()
        line = f"{status.id}  map {done['map']:.0%}  reduce {done.get('reduce', 0):.0%}"
        if line != self._last_lines.get(status.id):
            self._last_lines[status.id] = line
            self.warn(line)

    def ended(self, status: JobStatus, typed_output: str) -> None:
        self._last_lines.pop(status.id, None)
        if status.state == JobState.SUCCEEDED:
            self.warn(summary(status, typed_output))

    def warn(self, text: str) -> None:
        sys.stderr.write(f"{printable(text)}\n")  # One write, so that threads' lines do not mix.
        sys.stderr.flush()


class Bars(Lines):
    poll_s = 0.2

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._progress: Progress | None = None
        self._rows: dict[str, dict[str, TaskID]] = {}

    def moved(self, status: JobStatus) -> None:
        with self._lock:
            progress = self._progress = self._progress or _start_progress()
            rows = self._rows.setdefault(status.id, {})
            left = f"about {format_duration(ms)} left" if (ms := status.time_left_ms) else ""
            for phase, fraction, done, count in phases_of(status):
                if phase not in rows:
                    label = printable(f"{status.name:.30} {phase}")
                    rows[phase] = progress.add_task(label, total=1.0, tasks="")
                tasks = f"{done}/{count} tasks"
                if done < count:  # The estimate is for the first phase that has not ended.
                    tasks, left = f"{tasks}  {left}", ""
                progress.update(rows[phase], completed=fraction, tasks=tasks)
            progress.refresh()

    def ended(self, status: JobStatus, typed_output: str) -> None:
        with self._lock:
            if self._progress:
                for row in self._rows.pop(status.id, {}).values():
                    self._progress.remove_task(row)
                if not self._rows:
                    self.close()
        super().ended(status, typed_output)

    def close(self) -> None:
        with self._lock:
            if self._progress:
                self._progress.stop()
            self._progress = None
            self._rows.clear()


def _start_progress() -> "Progress":
    # rich is slow to import, and a job that ends at once never needs it.
    from rich import progress as bars
    from rich.console import Console

    progress = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[tasks]}"),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    progress.start()
    return progress
