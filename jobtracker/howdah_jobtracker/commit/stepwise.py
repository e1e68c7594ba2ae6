"""The commit that needs no exchange of folders: for object stores, NFS and single partitions.

Under the output's lock it checks what it would replace, and records a plan. That decides it. It
then removes `_SUCCESS`, publishes the new files, deletes the old ones, and publishes `_SUCCESS`.
Each step is safe to repeat, so whoever takes the lock next first finishes any plan that it finds.
"""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from howdah_common.errors import (
    AccessDenied,
    HowdahError,
    PathExists,
    PathNotFound,
    StorageError,
)
from howdah_common.fs.filesystem import (
    COMMIT_FOLDER,
    FOREIGN_FOLDER,
    SUCCESS_MARKER,
    ListedFile,
)
from howdah_common.fs.local import LocalFileSystem
from howdah_common.threads import in_thread
from howdah_engine.protocol.messages import Overwrite
from howdah_jobtracker.commit.lock import Claim, Lock, claims_on, drop, tidy
from howdah_jobtracker.commit.manifests import RECEIPT, STAGED, FilesLost, Manifests, by_folder
from howdah_jobtracker.commit.plan import CommitPlan, NewFile, OldFile, Receipt
from howdah_jobtracker.commit.publishers import publisher_for
from howdah_jobtracker.commit.replacing import replacement
from howdah_jobtracker.commit.target import LockBusy, OutputFileSystem, Target, must_wait

# The jobs that this process is committing. An interrupted client clears up without waiting for it.
_under_way: set[str] = set()


class StepwiseCommit(Target):
    def publish_staged(self, overwrite: Overwrite) -> Receipt:
        """Publish the files of the staged folder, which has been checked."""
        files = self.fs.list_files(f"{self.work}/{STAGED}")
        new = {file.place: NewFile(size_bytes=file.size_bytes, folder=STAGED) for file in files}
        return self._run(new, overwrite)

    def publish_objects(self, winners: Mapping[str, bytes], overwrite: Overwrite) -> Receipt:
        """Publish the files of the winners' manifests from where they are, or raise `FilesLost`."""
        manifests = Manifests(winners, by_folder(()))
        new = {
            place: NewFile(size_bytes=size, folder=winner, upload=manifest.uploads.get(place))
            for winner, manifest in manifests.by_winner.items()
            for place, size in manifest.files.items()
            if place != SUCCESS_MARKER
        }

        def check_staged() -> None:
            found = by_folder(())
            for place in publisher_for(self.fs, self.output, self.job_id).staged(new):
                found[new[place].folder][place] = new[place].size_bytes
            if (state := manifests.compare(found)).damage:
                raise FilesLost(state.damage, state.incomplete)

        return self._run(new, overwrite, check_staged)

    def _run(
        self,
        new: Mapping[str, NewFile],
        overwrite: Overwrite,
        check_staged: Callable[[], None] = lambda: None,
    ) -> Receipt:
        """Raises `Unavailable` if it must be tried again.

        `check_staged` may raise to call the commit off. It runs while the lock is being taken.
        """
        _under_way.add(self.job_id)
        publisher = publisher_for(self.fs, self.output, self.job_id)
        marker, checked = in_thread(publisher.stage_marker), in_thread(check_staged)
        decided: CommitPlan | None = None
        try:
            with self._lock() as lock:
                self._finish_earlier(lock)
                earlier, present = in_thread(self._receipt), self._present()
                if receipt := earlier.result():
                    return receipt
                checked.result()
                plan = self._plan(present, {**new, SUCCESS_MARKER: marker.result()}, overwrite)
                lock.record(plan.pack())
                decided = plan
                self._carry_out(lock, plan, self.job_id, set(plan.new))
                lock.has_plan = False
        except HowdahError as error:
            if not decided:
                raise
            if lock.has_lapsed:
                self._wake_up()
            elif must_wait(self.fs, self.output, error):
                raise
            else:
                raise StorageError(
                    f"{error} The commit of {self.output} is unfinished, and howdah will not read "
                    "it meanwhile. Mend the cause and run the job again, which first finishes it."
                ) from None
        finally:
            marker.exception()  # What it stages must not come after the clean-up.
            _under_way.discard(self.job_id)
        return decided

    def resume(self) -> Receipt | None:
        """If an earlier try has decided this job's commit, see it through."""
        if claims_on(self.fs, self.output):
            with self._lock() as lock:
                self._finish_earlier(lock)
        return self._receipt()

    def check_output(self, overwrite: Overwrite) -> None:
        """The check that a submission leaves out when it finds the output locked."""
        with self._lock() as lock:
            finished = self._finish_earlier(lock)
            try:
                replacement(self.output, self._present(), {}, overwrite, allow_shrink=True)
            except PathExists as error:
                told = (f"The commit of {job} was cut short, and is now done." for job in finished)
                raise PathExists(" ".join([*told, str(error)])) from None

    def check_rights(self) -> None:
        """Try what the job will need in the output and the work folder. Nothing appears."""
        publisher = publisher_for(self.fs, self.output, self.job_id)
        unused = [f"{self.work}/probe", f"{self.output}/{COMMIT_FOLDER}/probe"]
        tries: list[Future[Any]] = [
            in_thread(publisher.stage_marker),
            in_thread(lambda: publisher.staged({})),
            in_thread(lambda: self.fs.delete_all(unused)),
        ]
        wait(tries)  # What they stage must not come after the clean-up.
        try:
            for each in tries:
                each.result()
        except AccessDenied as error:
            if self.work not in str(error):
                raise
            raise AccessDenied(
                f"{error} A job keeps its work beside its output, so it also needs rights on "
                f"{self.work.removesuffix(self.job_id)}*. If it has them only below {self.output}, "
                "name a folder in there as the output."
            ) from None

    def _lock(self) -> Lock:
        return Lock(self.fs, self.output, self.job_id, self.settings.commit_lock_ms)

    def _receipt(self) -> Receipt | None:
        with suppress(PathNotFound):
            return Receipt.unpack(self._read(f"{self.work}/{RECEIPT}"))
        return None

    def _read(self, path: str) -> bytes:
        with self.fs.open(path) as file:
            return file.read()

    def _present(self) -> list[ListedFile]:
        files = self.fs.files_of_output(self.output)
        return [file for file in files if not file.place.startswith(f"{COMMIT_FOLDER}/")]

    def _plan(
        self, present: list[ListedFile], new: dict[str, NewFile], overwrite: Overwrite
    ) -> CommitPlan:
        sizes = {place: file.size_bytes for place, file in new.items()}
        going = replacement(self.output, present, sizes, overwrite, self.settings.allow_shrink)
        found = {file.place: file for file in present}
        for place in going.foreign:
            if f"{FOREIGN_FOLDER}/{place}" not in found:
                self.fs.put(f"{self.output}/{FOREIGN_FOLDER}/{place}", b"")
        if isinstance(self.fs, LocalFileSystem):  # Its dates may not be the files' own.
            found |= {file.place: file for file in self.fs.list_files(self.output)}
        return CommitPlan(
            is_transient=self.is_transient,
            new=new,
            old={
                place: OldFile(version=found[place].version, modified_ns=found[place].modified_ns)
                for place in going.old
            },
            replaced=list(going.partitions),
        )

    def _carry_out(self, lock: Lock, plan: CommitPlan, job_id: str, staged: set[str]) -> None:
        publisher = publisher_for(self.fs, self.output, job_id)
        in_the_way, others = plan.deletions()
        publisher.begin(lock)
        for places in ({SUCCESS_MARKER} & plan.old.keys(), in_the_way):
            publisher.remove({place: plan.old[place] for place in places}, lock)
        publisher.publish({place: plan.new[place] for place in staged - {SUCCESS_MARKER}}, lock)
        publisher.remove({place: plan.old[place] for place in others}, lock)
        receipt = in_thread(lambda: publisher.write_receipt(plan))
        try:
            publisher.publish({SUCCESS_MARKER: plan.new[SUCCESS_MARKER]}, lock)
        finally:
            receipt.result()

    def _finish_earlier(self, lock: Lock) -> list[str]:
        # A claim must be gone before anything changes, or its owner's late plan would count.
        drop(self.fs, (claim for claim in lock.earlier if not claim.is_decided))
        return [c.job_id for c in lock.earlier if c.is_decided and self._finish(lock, c)]

    def _finish(self, lock: Lock, claim: Claim) -> bool:
        path = f"{claim.stem}.plan"
        try:
            plan = CommitPlan.read(self._read(path), path)
        except PathNotFound:  # Its owner was just giving up the lock.
            return False
        publisher = publisher_for(self.fs, self.output, claim.job_id)
        staged = publisher.staged(plan.new)
        published = publisher.published(
            {p: plan.new[p] for p in plan.new.keys() - staged}, plan.old
        )
        lost = plan.new.keys() - staged - published - {SUCCESS_MARKER}
        if lost:
            has_marker = self.fs.find(f"{self.output}/{SUCCESS_MARKER}") is not None
            if published or (plan.old and not has_marker):  # Or else it never began.
                raise _stuck(self.output, claim.job_id, min(lost))
        elif SUCCESS_MARKER in published and not staged:
            publisher.write_receipt(plan)
        else:
            if SUCCESS_MARKER not in staged:
                plan.new[SUCCESS_MARKER] = publisher.stage_marker()
            self._carry_out(lock, plan, claim.job_id, staged)
        drop(self.fs, [claim])
        if claim.job_id != self.job_id and not lost:
            publisher.discard(keep_receipt=not plan.is_transient)
        return not lost

    def _wake_up(self) -> None:
        """This process was paused in its commit, which another may have finished since.

        All empty objects are alike, so a store cannot refuse a late request to delete the marker.
        """
        publisher = publisher_for(self.fs, self.output, self.job_id)
        while True:
            with suppress(LockBusy), self._lock() as lock:
                self._finish_earlier(lock)
                places = {file.place for file in self._present()}
                if places and SUCCESS_MARKER not in places:
                    publisher.publish({SUCCESS_MARKER: publisher.stage_marker()}, lock)
                return
            time.sleep(1)


def clear_up(fs: OutputFileSystem, output: str, job_id: str) -> None:
    """Delete what a job that has ended left, unless a commit that it decided still needs that."""
    if job_id in _under_way:
        return
    own = [claim for claim in claims_on(fs, output) if claim.job_id == job_id]
    if any(claim.is_decided for claim in own):
        for claim in own:
            fs.put(f"{claim.stem}.ended", b"")
        return
    if own:
        drop(fs, own)
        tidy(fs, output)
    publisher_for(fs, output, job_id).discard()


def _stuck(output: str, job_id: str, place: str) -> StorageError:
    return StorageError(
        f"The commit of {job_id} to {output} was cut short, and cannot be finished: its file "
        f"{place} has been deleted since. What that job was replacing is now a mixture of old and "
        f"new files. Remove the output. Or, to keep a table's other partitions, remove its folder "
        f"{COMMIT_FOLDER}, put an empty {SUCCESS_MARKER} there, and run that job again."
    )
