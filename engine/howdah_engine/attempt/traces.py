"""Clears what an attempt has left in its process, if it can, so that the next may run there.

A new process costs several times what a small task does: most of that is for the pages that it
copies from its parent, one fault at a time. A job with `reuse` wants its traces to stay.
"""

import gc
import locale
import os
import sys
from itertools import takewhile

from howdah_common.startup import freeze_heap
from howdah_engine.attempt.template import Resident
from howdah_engine.fingerprint.surroundings import is_howdahs_module, is_installed
from howdah_engine.jobcode import loading
from howdah_engine.jobcode.job_file import REAL, has_run_any
from howdah_engine.jobcode.task_variables import set_variables
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.protocol.settings import ProcessSettings
from howdah_engine.runtime.host import Host


class Traces:
    """Make this before the process's first attempt."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._finders = list(sys.meta_path)
        self._locale = locale.setlocale(locale.LC_ALL)
        self._last_module = next(reversed(sys.modules))
        self._is_warm = False
        self.resident: Resident | None = None

    def resident_for(self, assignment: Assignment, host: Host) -> Resident | None:
        """A plan has other settings than the job's tasks, so its load does not stay."""
        is_due = not self.resident and assignment.kind is not Kind.PLAN
        if is_due and ProcessSettings.from_conf(assignment.conf).reuse:
            self.resident = Resident(assignment, host)
        return self.resident

    def clear(self) -> bool:
        """Return whether another attempt of the same job may now run here."""
        if self.resident:
            self.resident.end_attempt()
            self._collect()
            return True
        if (
            has_run_any()
            or self._has_imported_jobs_code()
            or not loading.footprint.is_self_contained()
        ):
            return False
        sys.meta_path[:] = self._finders
        set_variables(dict.fromkeys(os.environ) | self._variables)
        loading.unload()
        self._collect()
        # The next load would reuse a class that is still alive, with all that was set on it.
        return not loading.footprint.classes and locale.setlocale(locale.LC_ALL) == self._locale

    def _collect(self) -> None:
        gc.collect()  # What the job's objects do as they go must not count for the next attempt.
        if not self._is_warm:  # Or each collection would go through all that the first imported.
            self._is_warm = True
            freeze_heap()

    def _has_imported_jobs_code(self) -> bool:
        """As when its input holds pickles. Such a module's globals would outlast the attempt."""
        for name in list(takewhile(self._last_module.__ne__, reversed(sys.modules))):
            names = getattr(sys.modules[name], "__dict__", {})
            if REAL in names and names[REAL].cache_info().currsize:
                return True
            file = names.get("__file__")
            if isinstance(file, str) and not (is_installed(file) or is_howdahs_module(name)):
                return True
        return False
