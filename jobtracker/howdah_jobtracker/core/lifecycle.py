"""A job's life: submitted, planned, published, cleaned up, ended.

The commit is safe because of its order. The staged folder's version is stored first, then the
decision to publish, and only then is the rename ordered. So after a crash the core orders the same
rename again, and an output with that version is known for its own. Once the decision is stored a
kill comes too late, which keeps state and output in agreement. A commit that finds files lost has
published nothing, and takes the decision back.
"""

import math
import sys
from dataclasses import replace

from howdah_common.conf.properties import normalize
from howdah_common.errors import Conflict, PathExists, Unavailable, UsageError
from howdah_common.fs.filesystem import is_within
from howdah_engine.protocol.messages import Failure, JobRequest, Kind, Plan
from howdah_jobtracker import ids
from howdah_jobtracker.core import attempts, findings, joins, merging, resuming, views
from howdah_jobtracker.core.events import (
    CleanUp,
    FileStep,
    JobEnded,
    Prepare,
    Publish,
    StepDone,
    Submit,
)
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Stage, Task
from howdah_jobtracker.core.rows import Verdict
from howdah_jobtracker.resources import FailureReport, JobState, Priority
from howdah_jobtracker.settings import JobSettings

# How long the clean-up waits for killed attempts, whose tracker may be paused or gone.
KILL_GRACE_S = 3.0
MAX_FAILED_COMMITS = 4
JOINING_S = 1.0  # Workers that were started together, with and without GPUs, join within this.
GPU_ADVICE = (
    "Name this machine's in CUDA_VISIBLE_DEVICES, or ask for them with --worker-option gpus=1 on "
    "Slurm or num_gpus=1 on Ray. To run without any, pass -D howdah.job.gpus=0."
)


def find_request(cluster: ClusterState, request_id: str) -> Job | None:
    return next((j for j in cluster.jobs.values() if j.request.request_id == request_id), None)


def submit(cluster: ClusterState, event: Submit) -> None:
    request = event.request
    if find_request(cluster, request.request_id):
        return
    conf = normalize(cluster.conf) | normalize(request.conf)
    settings = JobSettings.from_conf(conf)
    _admit(cluster, request)
    cluster.last_job_number = number = cluster.last_job_number + 1
    job = Job(
        ids.job_id(cluster.stamp, number),
        number,
        request,
        conf,
        settings,
        settings.priority,
        event.wall_ms,
        submitted_at=cluster.now,
        busy_at=cluster.now,
        kept_on=event.kept_on,
    )
    attempts.requeue(cluster, add_job(cluster, job))
    cluster.unsaved.jobs[job] = None
    cluster.metrics["jobs_submitted"] += 1
    cluster.log(job.id, "submitted")


def _admit(cluster: ClusterState, request: JobRequest) -> None:
    pythons = {tracker.python for tracker in cluster.trackers.values()}
    if request.python and pythons and request.python not in pythons:
        theirs = " or ".join(sorted(pythons))
        raise UsageError(
            f"The job was pickled by Python {request.python}, and the cluster's TaskTrackers run "
            f"Python {theirs}. Submit it from Python {theirs}."
        )
    for other in cluster.jobs.values():
        output = other.request.output
        if is_within(request.output, output) or is_within(output, request.output):
            raise PathExists(
                f"{other.id} is still running, and its output is {output}. Choose another path "
                f"than {request.output}, or wait for that job."
            )
        if other.request.package == request.package:
            raise Conflict(f"{request.package} belongs to {other.id}. Upload the package again.")
    if len(cluster.jobs) >= cluster.settings.max_jobs:
        raise Unavailable(
            f"The cluster already has {len(cluster.jobs):,} jobs (howdah.jobtracker.jobs.max). "
            "Submit this one when another has ended."
        )


def add_job(cluster: ClusterState, job: Job) -> Task:
    """Return the job's plan task."""
    cluster.jobs[job.id] = job
    task = Task(job, Kind.PLAN, 0)
    task.stage.tasks.append(task)
    resuming.place_at_kept_work(cluster, task)
    return task


def accept_plan(cluster: ClusterState, job: Job, plan: Plan) -> None:
    """Raise `UsageError`, and change nothing, if the plan cannot run."""
    conf = job.conf | normalize(plan.conf)
    settings = JobSettings.from_conf(conf)
    if plan.reducers < 0 or len(plan.splits) + plan.reducers > cluster.settings.max_tasks:
        raise UsageError(
            f"The job has {len(plan.splits):,} maps and {plan.reducers:,} reduces, and the limit "
            f"is {cluster.settings.max_tasks:,} tasks (mapreduce.jobtracker.maxtasks.perjob). Give "
            "it a larger --split-size or fewer --reducers."
        )
    if job.priority is job.settings.priority:  # Or else a user has set it since.
        job.priority = settings.priority
    job.conf, job.settings = conf, settings
    add_tasks(cluster, job, plan)
    queue_fresh_tasks(cluster, job)
    cluster.unsaved.jobs[job] = None
    cluster.unsaved.plans[job.number] = plan


def add_tasks(cluster: ClusterState, job: Job, plan: Plan) -> None:
    job.plan = plan
    for index, split in enumerate(plan.splits):
        nodes = () if cluster.is_embedded else tuple(map(sys.intern, split.nodes))
        job.maps.tasks.append(Task(job, Kind.MAP, index, split, nodes))
    job.reduces.tasks = [Task(job, Kind.REDUCE, index) for index in range(plan.reducers)]
    for task in job.maps.tasks + job.reduces.tasks:
        resuming.place_at_kept_work(cluster, task)


def queue_fresh_tasks(cluster: ClusterState, job: Job) -> None:
    """Queue the tasks that have never run. The largest go first, so that none is left to last."""
    for stage in job.stages.values():
        fresh = [task for task in reversed(stage.tasks) if not task.launches]
        fresh.sort(key=lambda task: task.split.size_bytes if task.split else 0)
        stage.pending.push(fresh, cluster.racks)
    cluster.has_new_work = True


def set_priority(cluster: ClusterState, job: Job, priority: Priority) -> None:
    job.priority = priority
    cluster.unsaved.jobs[job] = None
    cluster.has_new_work = True


def kill(cluster: ClusterState, job: Job) -> None:
    job.is_kill_due = job.is_publishing
    if job.is_active:
        _decide(cluster, job, Verdict(state=JobState.KILLED, error="The job was killed."))


def fail(cluster: ClusterState, job: Job, error: str, report: FailureReport | None = None) -> None:
    if job.is_active:
        _decide(cluster, job, Verdict(state=JobState.FAILED, error=error, failure=report))


def fail_for_lack_of_gpus(cluster: ClusterState) -> None:
    """No other kind of node joins a cluster that lives in its client. A lasting one's jobs wait."""
    for job in cluster.jobs.values() if cluster.is_embedded and cluster.trackers else ():
        if job.settings.gpus and cluster.now - job.submitted_at >= JOINING_S:
            trackers = (*cluster.trackers.values(), *cluster.lost.values())
            if lack := views.lack_of_gpus(job, trackers):
                fail(cluster, job, f"{lack} {GPU_ADVICE}")


def fail_with(cluster: ClusterState, attempt: Attempt, failure: Failure, error: str) -> None:
    task = attempt.task
    if culprit := failure.culprit:
        place = task.job.request.submitter.own_path(culprit.place)
        failure = failure.model_copy(
            update={"culprit": culprit.model_copy(update={"place": place})}
        )
    report = FailureReport(
        attempt_id=attempt.id, kind=task.kind, node=attempt.node, split=task.label, failure=failure
    )
    fail(cluster, task.job, error, report)


def _decide(cluster: ClusterState, job: Job, verdict: Verdict, output_version: str = "") -> None:
    job.verdict = resuming.conclude(cluster, job, verdict, output_version)
    job.verdict_at = cluster.now
    _stop_attempts(cluster, job, f"Its job {'failed' if verdict.failure else 'ended'}.")


def _stop_attempts(cluster: ClusterState, job: Job, reason: str) -> None:
    for attempt in list(job.running()):
        attempts.stop(cluster, attempt, reason)
    cluster.unsaved.jobs[job] = None
    cluster.touched[job] = None


def advance(cluster: ClusterState, job: Job) -> None:
    """Take whatever step the job's state now allows."""
    if job.is_active and job.plan:
        _follow_maps(cluster, job)
    if job.step or job.ended_at is not None:
        return
    if job.verdict:
        if resuming.is_being_kept(cluster, job):
            return
        if not job.dying or cluster.now - job.verdict_at >= KILL_GRACE_S:
            job.needs_sweep |= bool(job.dying)
            _order_step(cluster, job, CleanUp(job.id, job.request))
    elif job.plan and job.plan.up_to_date:
        _decide(cluster, job, Verdict(state=JobState.SUCCEEDED))
    elif job.staged_version is None:
        if job.plan or job.must_prepare_first:
            _order_step(cluster, job, Prepare(job.id, job.request, not job.failed_commits))
    elif not job.plan or job.rejected_maps or not _last_stage(job).is_done:
        return
    elif job.totals.disputed_outputs():
        if error := merging.start_round(cluster, job, _winners(job)):
            fail(cluster, job, error)
    else:
        job.is_publishing = True
        _stop_attempts(cluster, job, "Its job finished without it.")
        winners = {winner.id: winner.outcome or b"" for winner in _winners(job)}
        types = job.plan.table_types
        _order_step(cluster, job, Publish(job.id, job.request, job.staged_version, winners, types))


def _last_stage(job: Job) -> Stage:
    return job.reduces if job.reduces.tasks else job.maps


def _winners(job: Job) -> list[Attempt]:
    return [task.winner for task in job.maps.tasks + job.reduces.tasks if task.winner]


def _follow_maps(cluster: ClusterState, job: Job) -> None:
    maps = job.maps
    # Lost maps go first: reduces that started now would only wait, or have to start again.
    share = 1 if job.settings.gpus else job.settings.slow_start  # No GPU is held just to wait.
    may_start = not job.stale_maps and maps.done >= math.ceil(share * len(maps.tasks))
    cluster.has_new_work |= may_start and not job.reduces_may_start
    job.reduces_may_start = may_start
    if not maps.is_done:
        job.maps_done_at = None
    elif job.maps_done_at is None:
        job.maps_done_at = cluster.now
        cluster.has_new_work = True
        if error := joins.mismatch(job):
            fail(cluster, job, error)


def _order_step(cluster: ClusterState, job: Job, step: FileStep) -> None:
    job.step, job.busy_at = type(step), cluster.now
    cluster.instructions.append(replace(step, settings=job.settings))
    cluster.note(job.id, type(step).__name__)


def finish_step(cluster: ClusterState, job: Job, done: StepDone) -> None:
    step, job.step, job.step_delay = job.step, None, None
    cluster.unsaved.jobs[job] = None
    cluster.touched[job] = None
    if step is Prepare:
        job.staged_version = done.staged_version
        cluster.has_new_work |= job.must_prepare_first
        if done.error:
            fail(cluster, job, done.error)
    elif step is Publish and done.reruns is not None:
        _reopen(cluster, job, set(done.reruns), f"{done.error} before it could be published.")
    elif step is Publish:
        state = JobState.FAILED if done.error else JobState.SUCCEEDED
        verdict = Verdict(state=state, error=done.error, replaced=done.replaced)
        _decide(cluster, job, verdict, done.output_version)
    else:
        assert step is CleanUp, (job.id, step)
        if done.error:
            job.needs_sweep = True
            job.totals.warn(f"The job's temporary files are not all deleted yet: {done.error}")
        job.ended_at = cluster.now
        job.findings = findings.explain(cluster, job)
        del cluster.jobs[job.id]
        status = views.job_status(cluster, job)
        cluster.metrics[f"jobs_{status.state.lower()}"] += 1
        cluster.instructions.append(JobEnded(status))
        cluster.log(job.id, status.state)


def _reopen(cluster: ClusterState, job: Job, reruns: set[str], damage: str) -> None:
    job.is_publishing, job.staged_version = False, None
    job.failed_commits += 1
    cluster.log(job.id, f"cannot commit yet. {damage}")
    if job.is_kill_due:
        kill(cluster, job)
    elif job.failed_commits >= MAX_FAILED_COMMITS:
        advice = "Stop whatever changes that folder, and run the job again."
        fail(cluster, job, f"{damage} Files were lost {job.failed_commits} times. {advice}")
    else:
        job.totals.warn(f"{damage} The tasks that lost files ran again.")
        for winner in _winners(job):
            if winner.id in reruns:
                attempts.run_again(cluster, winner.task, "Its files were lost before the commit.")
        cluster.has_new_work = True
