"""One client's session with one cluster: it checks paths, uploads packages and submits them.

Python jobs and Streaming share it. When it closes, its scratch files go, and so do the jobs that
cannot outlive it.
"""

import atexit
import contextlib
import hashlib
import itertools
import os
import secrets
import shlex
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import IO, Any

from howdah.address import Address
from howdah.paths import Location, check_can_make, current_folder_lock, locate
from howdah.session.backends import Backend, LastingCluster
from howdah.session.handle import JobHandle, Submitted, Watcher
from howdah.session.keeper import Keeper, Run
from howdah.session.libraries import Libraries
from howdah.session.memory import write_data
from howdah.session.result import Result
from howdah.session.transfer import copy_in, copy_out
from howdah.store.names import cluster_names
from howdah_blockstore.mount import mount
from howdah_common.conf.masking import masked_words
from howdah_common.conf.properties import Conf
from howdah_common.errors import AccessDenied, Conflict, HowdahError, PathNotFound, UsageError
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.urls import is_url
from howdah_common.stores.shared_folders import can_hold_output, is_shared
from howdah_common.users import current_user
from howdah_engine.formats import InputFormat
from howdah_engine.plan.listing import list_inputs, match_input, refuse_output_over_inputs
from howdah_engine.protocol.messages import JobRequest, Overwrite, Submitter
from howdah_engine.protocol.resuming import Resume
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.commit.submission import check_output
from howdah_jobtracker.resources import SCRATCH_FOLDER, work_folder
from howdah_tasktracker.local.leftovers import WorkFolder

# How long a client waits for a JobTracker that has answered before, and is being restarted.
RESTART_PATIENCE_S = 24 * 3600.0
PACKAGE_IN_MEMORY_BYTES = 16 << 20


@dataclass(frozen=True)
class Submission:
    write_package: Callable[[IO[bytes]], None]
    inputs: Sequence[str]  # The paths as typed. An input that is no file has "".
    output: str
    name: str
    overwrite: Overwrite = False
    conf: Conf = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    python: str | None = None
    output_reader: Callable[[], InputFormat] | None = None
    readers: Sequence[Hashable] = ()  # See `list_inputs`.
    logged: Container[int] = ()
    resume: Resume = False
    family: str = ""  # What the job is known by, from one version of its code to the next.
    is_temporary: bool = False
    advice: str = ""  # What to add to the report, if the job's code fails.


class Session:
    saves_replays = True

    def __init__(
        self,
        backend: Backend,
        conf: Conf,
        watcher: Watcher | None = None,
        command: str = "",
    ) -> None:
        """`conf` is for the file system. `command` is the one that would resume this session."""
        self.backend = backend
        self.user = current_user()
        self.watcher = watcher or Watcher()
        self.conf = conf
        self._starting = threading.Lock()
        self._address: Address | None = None
        self._handles: list[JobHandle] = []
        self._seen_properties: set[str] = set()
        self._scratch_numbers = itertools.count(1)
        self._cleanup = contextlib.ExitStack()
        self.libraries = Libraries(backend, self.watcher)
        self._cleanup.callback(self.libraries.close)
        self._cleanup.callback(backend.stop)
        self._cleanup.callback(self.watcher.close)
        self._is_closed = False
        self._outlives_us = isinstance(backend, LastingCluster)
        self._submitter = _submitter(command if self._outlives_us else "")
        self.keeper = Keeper(command, self._outlives_us)
        self._cleanup.callback(self.keeper.close)
        if not self._outlives_us:
            atexit.register(self._warn_of_lost_jobs)
            self._cleanup.callback(atexit.unregister, self._warn_of_lost_jobs)

    @property
    def address(self) -> Address:
        with self._starting:  # A driver's threads may all ask first.
            self._address = self._address or self.backend.start()
            return self._address

    @cached_property
    def fs(self) -> FileSystem:
        return mount(self.address.info.namenode, self.address.access, self.user, self.conf)

    @cached_property
    def jobs(self) -> JobClient:
        patience_s = RESTART_PATIENCE_S if self._outlives_us else 0.0
        client = JobClient(
            self.address.url,
            self.address.access,
            patience_s,
            lambda error: self.watcher.waiting(f"{error}. Trying again"),
        )
        self._cleanup.callback(client.close)
        return client

    @property
    def has_store(self) -> bool:
        return self.address.info.namenode is not None

    def locate(self, typed: str | os.PathLike[str], conf: Conf | None = None) -> Location:
        """A job's `conf` may give the cluster further names."""
        names = cluster_names(self.address, self.conf | (conf or {}))
        with current_folder_lock:
            return locate(typed, self.user, self.has_store, names, urls=True)

    def scratch_path(self, purpose: str) -> str:
        """A free path on the cluster's file system, removed when the session closes."""
        return f"{self._scratch_folder}/{purpose}-{next(self._scratch_numbers)}"

    @property
    def has_scratch(self) -> bool:
        return "_scratch_folder" in vars(self)

    def store(self, data: Any) -> tuple[str, InputFormat]:
        """Write data from memory to a scratch file. Return its path, and its format."""
        self._check_open()
        path, content = self.scratch_path("data"), hashlib.sha256()
        with self.fs.create(path) as file:

            def write(part: Any) -> None:
                content.update(part)
                file.write(part)

            format = write_data(data, write)
        self.keeper.note_data(self.fs.status(path), content.hexdigest())
        return path, format

    def _check_open(self) -> None:
        if self._is_closed:
            raise UsageError("This connection is closed. Run jobs inside its `with` block.")

    def submit(self, submission: Submission) -> JobHandle:
        self._check_open()
        inputs = [
            self.locate(typed, submission.conf) if typed else None for typed in submission.inputs
        ]
        output = self.locate(submission.output, submission.conf)
        if output.is_local and os.path.islink(output.path):  # It may lead to another disk.
            output = Location(os.path.realpath(output.path), is_local=True)
        inputs, output = self._in_place(inputs, output)
        resume = submission.resume
        if resume and hasattr(self.backend, "run_job"):
            self.watcher.warn("Tasks that run in this process, as with --local, reuse no work.")
            resume = False
        fs, is_temporary = self._fs_of(output), submission.is_temporary
        name, family = submission.name, submission.family
        run = self.keeper.begin(name, family, resume, fs, output.path, is_temporary)
        try:
            return self._submit(submission, inputs, output, run)
        except BaseException:
            self.keeper.abandon(run)
            raise

    def _submit(
        self, submission: Submission, inputs: list[Location | None], output: Location, run: Run
    ) -> JobHandle:
        self._check(list(filter(None, inputs)), output, submission.overwrite, bool(run.earlier))
        self._report_ignored(submission)

        package = tempfile.SpooledTemporaryFile(PACKAGE_IN_MEMORY_BYTES)  # noqa: SIM115
        self._cleanup.enter_context(package)
        with current_folder_lock:
            submission.write_package(package)
        paths, copies = self._on_cluster(inputs, submission)
        target = output.path
        if self._is_copied(output):
            copies[target := self.scratch_path("output")] = f"file://{output.path}"
        scratch = self._scratch_folder if self.has_scratch else ""
        self.keeper.restore(run)
        request = JobRequest(
            request_id=secrets.token_hex(16),
            inputs=paths,
            output=target,
            package=self._upload(package),
            overwrite=run.is_restored or submission.overwrite,
            name=submission.name,
            user=self.user,
            python=submission.python,
            conf=submission.conf,
            params=submission.params,
            resume=run.resume,
            lineage=run.lineage,
            is_temporary=run.is_temporary,
            origins=self.keeper.origins_of(paths),
            earlier=run.earlier,
            earlier_slot_ms=self.keeper.slot_ms,
            submitter=self._submitter.model_copy(
                update={"scratch_folder": scratch, "copies": copies}
            ),
        )
        try:
            status = self.jobs.submit(request)
        except (AccessDenied, Conflict, PathNotFound, UsageError):
            self.fs.delete(request.package)
            raise
        except KeyboardInterrupt:
            self._withdraw(request)
            raise
        if not self.has_store:
            work = work_folder(request.output, status.id)
            self.backend.delete_on_exit(
                WorkFolder.of(work, status.id, request.output, request.package)
            )

        finish = None
        if self._is_copied(output):
            finish = partial(copy_out, self.fs, request, output.path, status.id)
        fs, path = self._fs_of(output), f"file://{output.path}" if finish else output.path
        submitted = Submitted(
            request=request,
            package=package,
            typed_output=submission.output,
            result_of=partial(Result, status.id, path, _fs=fs, _reader=submission.output_reader),
            finish=finish,
            run_inline=getattr(self.backend, "run_job", None),
            kill_inline=getattr(self.backend, "kill_job", None),
            keeper=self.keeper,
            run=run,
            saves_replay=self.saves_replays,
            advice=submission.advice,
        )
        handle = JobHandle(status, submitted, self.jobs, self.address, self.watcher)
        self._handles.append(handle)
        return handle

    def close(self, kill_jobs: bool = False) -> None:
        """Jobs that need this session are waited for first, unless all are to be killed."""
        self._is_closed = True
        with self._cleanup:
            try:
                if not kill_jobs and (self.has_scratch or not self._outlives_us):
                    for handle in self._unfinished():
                        handle.wait()
            except BaseException:
                kill_jobs = True
                raise
            finally:
                for handle in self._unfinished() if kill_jobs else ():
                    self.kill_if_reachable(handle)
                if kill_jobs and not self.keeper.is_reported and (kept := self.keeper.report()):
                    self.watcher.warn(kept)

    def _unfinished(self) -> list[JobHandle]:
        return [handle for handle in self._handles if not handle.is_settled]

    def _warn_of_lost_jobs(self) -> None:
        """It is too late to wait for them: by now Python has stopped the daemons' thread pools."""
        for handle in self._unfinished():
            self.watcher.warn(
                f"Nobody waited for {handle.id}, and its cluster ends with this program. Call the "
                "handle's wait(), or write `with howdah.connect() as cluster:`."
            )

    def kill_if_reachable(self, handle: JobHandle) -> None:
        try:
            handle.kill()
        except HowdahError as error:
            self.watcher.warn(f"{handle.id} may still be running: {error}")

    def _withdraw(self, request: JobRequest) -> None:
        """Kill the job if its request arrived. A repeat finds that job, and starts none."""
        impatient = JobClient(self.address.url, self.address.access)
        with contextlib.closing(impatient), contextlib.suppress(HowdahError):
            impatient.kill(impatient.submit(request.model_copy(update={"package": ""})).id)

    @cached_property
    def _scratch_folder(self) -> str:
        if self.has_store:
            folder = f"{SCRATCH_FOLDER}/{secrets.token_hex(16)}"
        else:
            make = getattr(self.backend, "make_temp_folder", None)  # Borrowed workers lack /tmp.
            folder = (
                make() if make else os.path.realpath(tempfile.mkdtemp(prefix="howdah-scratch-"))
            )
            self.backend.delete_on_exit(folder)
        self._cleanup.callback(self.fs.delete, folder)
        return folder

    def _report_ignored(self, submission: Submission) -> None:
        names = sorted(submission.conf.keys() - self._seen_properties)
        if names:
            from howdah.session.known_properties import ignored_properties

            self._seen_properties.update(names)
            for warning in ignored_properties(names, is_streaming=submission.python is None):
                self.watcher.warn(warning)

    def _in_place(
        self, inputs: list[Location | None], output: Location
    ) -> tuple[list[Location | None], Location]:
        """Local paths in the cluster's shared folders go there as URLs, and are not copied."""
        if not (self.has_store and (folders := self.address.info.shared_folders)):
            return inputs, output
        local = LocalFileSystem()
        if output.is_local and local.find(output.path):
            # If only one of the two is copied, nobody else sees that they overlap.
            for place in inputs:
                if place and place.is_local:
                    refuse_output_over_inputs(local, match_input(local, place.path), output.path)

        def placed(place: Location, is_usable: Callable[[str, list[str]], bool]) -> Location:
            is_in_place = place.is_local and is_usable(place.path, folders)
            return Location(f"file://{place.path}", is_local=False) if is_in_place else place

        return [p and placed(p, is_shared) for p in inputs], placed(output, can_hold_output)

    def _is_left_to_cluster(self, place: Location) -> bool:
        """Its nodes have the credentials and the mounts, which this machine may lack."""
        return self._outlives_us and is_url(place.path)

    def _is_copied(self, place: Location) -> bool:
        return place.is_local and self.has_store

    def _fs_of(self, place: Location) -> FileSystem:
        return LocalFileSystem() if self._is_copied(place) else self.fs

    def _check(
        self,
        inputs: list[Location],
        output: Location,
        overwrite: Overwrite,
        may_be_up_to_date: bool,
    ) -> None:
        fs, alike = self._fs_of(output), []
        for place in itertools.filterfalse(self._is_left_to_cluster, inputs):
            try:
                matches = match_input(self._fs_of(place), place.path)
            except PathNotFound as error:
                if place.is_local or is_url(place.path):
                    raise
                raise PathNotFound(
                    f"{error} With a cluster set, paths lie in its block store: copy local files "
                    "there with `howdah fs -put`, or name them as file:///PATH."
                ) from None
            if place.is_local == output.is_local:
                alike += matches
        if output.is_local:
            check_can_make(output.path)
        if self._is_left_to_cluster(output):
            return
        # The JobTracker makes this check too. It is made here only where that would come too late.
        if any(place.is_local for place in (*inputs, output)) and fs.find(output.path):
            refuse_output_over_inputs(fs, alike, output.path)
            if not may_be_up_to_date:
                check_output(fs, output.path, overwrite)

    def _on_cluster(
        self, inputs: list[Location | None], submission: Submission
    ) -> tuple[list[str], dict[str, str]]:
        """Return the inputs' paths there, and the `Submitter.copies` that this has made."""
        copies = {}
        paths = [place.path if place else "" for place in inputs]
        copied = [place.path if place and self._is_copied(place) else "" for place in inputs]
        listings = list_inputs(LocalFileSystem(), copied, submission.readers, submission.logged)
        for index, listing in enumerate(listings):
            for warning in listing.warnings:
                self.watcher.warn(warning)
            if listing.path:
                paths[index] = copy_in(listing, self.fs, mirror := self.scratch_path("input"))
                self.keeper.note_copies(self.fs, mirror, listing.files)
                copies[mirror] = "file://"
        return paths, copies

    def _upload(self, package: IO[bytes]) -> str:
        path = f"{self.address.info.staging_folder}/{secrets.token_hex(16)}.zip"
        package.seek(0)
        with self.fs.create(path) as uploaded:
            shutil.copyfileobj(package, uploaded, 1 << 20)
        return path


def _submitter(command: str) -> Submitter:
    """The folder is taken at once, since a driver may leave it."""
    folder, words = "", []
    with current_folder_lock, contextlib.suppress(FileNotFoundError):  # It has been deleted.
        if command:
            folder, words = os.getcwd(), masked_words(shlex.split(command)[1:])
    host = socket.gethostname()
    return Submitter(pipeline=secrets.token_hex(8), host=host, folder=folder, resume_words=words)
