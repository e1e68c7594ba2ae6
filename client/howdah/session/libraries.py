"""The libraries of one session's jobs. Jobs that have none never load the resolver."""

import copy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from howdah.launch.embedded import EmbeddedCluster
from howdah.launch.restart import use_libraries
from howdah.session.backends import Backend, LastingCluster
from howdah.session.handle import Watcher
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.pins import Resolution
from howdah_common.libraries.script_block import script_block
from howdah_tasktracker.process.fork_link import inheritable_variables

if TYPE_CHECKING:
    from howdah_common.libraries.environment import Environment
    from howdah_common.libraries.requirements import Requirements


class Libraries:
    def __init__(self, backend: Backend, watcher: Watcher) -> None:
        # A lasting cluster's nodes have caches of their own. Other workers may share this one.
        self._installs_here = not isinstance(backend, LastingCluster)
        self._runs_here = isinstance(backend, EmbeddedCluster) or hasattr(backend, "run_job")
        self._watcher = watcher
        self._held: dict[Path, Callable[[], None]] = {}  # What releases each entry of the cache.
        self._common: Requirements | None = None  # What the command gives each of its jobs.
        self._imported: Environment | None = None  # The job file has imported from this one.
        self._resolved: dict[tuple[str, ...], Resolution] = {}

    def give_every_job(self, files: Sequence[Path], job_file: Path | None = None) -> None:
        """Take the command's requirements files, and the job file's script block.

        The job file has yet to be imported, and may then import these libraries.
        """
        self._common = _read(files, job_file)
        if job_file and self._common:
            resolution = self._resolved[()] = self._resolve(self._common, None)
            self._imported = self._install(resolution, self._common)
            use_libraries(self._imported)

    def of_job(self, own: Sequence[str] = (), folder: Path = Path()) -> Resolution | None:
        """`own` are the job's own requirements, whose paths are relative to `folder`."""
        key = tuple(own)
        if not self._common:  # A script that connects by itself may have a block too.
            self._common = _read([], Path(getattr(sys.modules["__main__"], "__file__", None) or ""))
        if key not in self._resolved and (own or self._common):
            from howdah_common.libraries.requirements import Requirements

            requirements = copy.deepcopy(self._common) or Requirements()
            requirements.add_list(own, folder)
            resolution = self._resolve(requirements, self._imported)
            if self._installs_here:
                self._install(resolution, requirements)
            if requirements.local:  # A notebook's user may edit those before the next job.
                return resolution
            self._resolved[key] = resolution
        return self._resolved.get(key)

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1]()

    def _hold(self, folder: Path, release: Callable[[], None]) -> None:
        if self._held.setdefault(folder, release) is not release:
            release()

    def _resolve(self, requirements: "Requirements", imported: "Environment | None") -> Resolution:
        from howdah_common.libraries.resolver import resolve

        site = imported.site if imported else None
        resolution = resolve(requirements, self._caller(), site, is_for_here=self._runs_here)
        self._hold(resolution.wheels, resolution.close)
        return resolution

    def _install(self, resolution: Resolution, requirements: "Requirements") -> "Environment":
        from howdah_common.libraries.building import open_environment

        pins, wheels = resolution.pins, resolution.wheels
        environment = open_environment(pins, wheels, self._caller(), requirements.texts)
        self._hold(environment.folder, environment.close)
        return environment

    def _caller(self) -> Caller:
        return Caller(inheritable_variables(None), lambda why: self._watcher.waiting(f"{why}."))


def _read(files: Sequence[Path], script: Path | None) -> "Requirements | None":
    if not (files or (script and script_block(script))):
        return None
    from howdah_common.libraries.requirements import Requirements

    requirements = Requirements()
    if script:
        requirements.add_script(script)
    for file in files:
        requirements.add_file(file)
    return requirements
