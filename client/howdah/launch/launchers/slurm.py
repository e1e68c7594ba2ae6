"""Workers on Slurm: batch jobs from outside an allocation, and steps inside one.

They run the client's own Python, which a Slurm cluster's nodes usually share.
"""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

from howdah.launch.launchers.base import DEFAULT_WORKERS, Launcher, Lease
from howdah.launch.launchers.task import WORKER, run_attached
from howdah_common.errors import Unavailable, UsageError
from howdah_common.sizes import parse_size
from howdah_common.threads import in_thread

# The queue is looked at often only for a while after a request, to spare its controller.
EAGER_S, EAGER_POLL_S, POLL_S = 20.0, 0.5, 10.0
STEP_END_S = 5.0
_ENDED = re.compile(r"BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_M|PREE|TIME")
_NOT_ONE_WORKER = re.compile(r"(--array|--wrap)\b|-a|(--wait|-W)$")
# These variables change what the commands queue, list and cancel.
_MEDDLING = re.compile(r"SQUEUE_|SCANCEL_|SBATCH_(ARRAY_INX|WAIT)$")

# No folder need be shared: a worker that fails leaves its last words as its job's comment.
SCRIPT = """\
#!/bin/sh
trap : TERM
memory=${{SLURM_MEM_PER_NODE:-$((${{SLURM_MEM_PER_CPU:-0}} * SLURM_CPUS_ON_NODE))}}
said=$({worker} --cores "$SLURM_CPUS_ON_NODE" --memory-mb "$memory" 2>&1 <<'END'
{ticket}
END
) && exit
printf '%s\\n' "$said"
said=$(printf %s "$said" | tail -n 3 | tr '\\n' ' ' | tail -c 900)
scontrol update JobId="$SLURM_JOB_ID" Comment="howdah: $said"
exit 1
"""
ADVICE = f"Check the worker options, and that the nodes can run {sys.executable}."


def connect(workers: int | None, options: Sequence[str], held: int) -> Launcher:
    """`held` is a descriptor that each `sbatch` keeps open, so that no withdrawal overtakes it."""
    flags = [flag for option in options for flag in _flags(option)]
    is_inside = bool(os.environ.get("SLURM_JOB_ID"))
    for command in ("srun", "scontrol") if is_inside else ("sbatch", "squeue", "scancel"):
        if not shutil.which(command):
            raise UsageError(
                f"--on slurm needs Slurm's `{command}`, which is not on the PATH. Run this on the "
                "cluster's login node, or load its Slurm module."
            )
    return Steps(workers, flags) if is_inside else Queue(workers or DEFAULT_WORKERS, flags, held)


def _flags(option: str) -> list[str]:
    """Take `partition=short`, `--partition=short` and `-p short` alike."""
    flag = option if option.startswith("-") else f"--{option}"  # A bare word would be the script.
    if _NOT_ONE_WORKER.match(flag):
        raise UsageError(
            f"Leave out the worker option {option!r}: howdah queues each worker as a job of its "
            "own, and follows it. --workers says how many."
        )
    return flag.split(None, 1) if re.match(r"-[\w-]+\s", flag) else [flag]


def _call(*command: str, stdin: str = "", held: Sequence[int] = ()) -> str:
    variables = {name: value for name, value in os.environ.items() if not _MEDDLING.match(name)}
    done = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        env=variables,
        pass_fds=held,
        process_group=0,  # Ctrl-C must not cut off a request whose job would then be unknown.
    )
    if done.returncode:
        raise Unavailable(" ".join(done.stderr.split()).rstrip(".") or f"{command[0]} failed")
    return done.stdout


class Queue(Launcher):
    """Each worker is a batch job, so the first can start while the others wait."""

    system = "Slurm"

    def __init__(self, workers: int, flags: list[str], held: int) -> None:
        self.workers = workers
        self._flags = flags
        self._held = held
        self._name = f"howdah-{secrets.token_hex(4)}"
        self._ours = (f"--name={self._name}", f"--user={os.getuid()}")
        self.withdrawal = ("scancel", *self._ours)
        self._jobs: dict[str, Future[str]] = {}
        self._reasons: set[str] = set()
        self._submitting = threading.Lock()
        self._asked_at = time.monotonic()
        self._is_closed = threading.Event()
        in_thread(self._follow_queue)

    def start(self, seat: int, ticket: str) -> Lease:
        script = SCRIPT.format(worker=shlex.join([sys.executable, *WORKER]), ticket=ticket)
        fixed = ("--parsable", "--no-requeue", "--nodes=1", f"--job-name={self._name}")
        command = ("sbatch", "--output=/dev/null", *self._flags, *fixed)
        try:
            with self._submitting:
                printed = _call(*command, stdin=script, held=[self._held])
        except Unavailable as error:
            raise UsageError(
                f"Slurm did not accept a worker: {error}. Check that `sinfo` works, and pass what "
                "your site needs, as in --worker-option partition=NAME or account=NAME."
            ) from None
        if not (found := re.search(r"^(\d+)$", printed, re.MULTILINE)):
            raise UsageError(f"sbatch queued no job here with {shlex.join(self._flags)}.")
        ended = self._jobs[found[1]] = Future[str]()
        self._asked_at = time.monotonic()
        return Lease(ended, lambda: _call("scancel", "--quiet", found[1]))

    def waiting_for(self) -> str:
        reasons = f": {', '.join(sorted(self._reasons))}" if self._reasons else ""
        return f"Waiting for Slurm to start a worker{reasons}. See `squeue --name={self._name}`."

    def close(self) -> None:
        self._is_closed.set()
        with suppress(Unavailable):  # A request that is left ends as it starts, finding no client.
            _call(*self.withdrawal, "--state=PENDING")

    def _follow_queue(self) -> None:
        looked_at = 0.0
        while not self._is_closed.wait(EAGER_POLL_S):
            now = time.monotonic()
            if now < self._asked_at + EAGER_S or now > looked_at + POLL_S:
                looked_at = now
                try:
                    self._look()
                except Unavailable as error:  # Running workers do without the controller.
                    self._reasons = {str(error)}

    def _look(self) -> None:
        known = list(self._jobs)
        listing = ("--all", "--states=all", "--noheader", "--format=%i|%T|%r|%N|%k")
        lines = _call("squeue", *self._ours, *listing).splitlines()
        rows = {row[0]: row[1:] for line in lines if len(row := line.split("|", 4)) == 5}
        self._reasons = {row[1] for row in rows.values() if row[0] == "PENDING"} - {"None"}
        for job in known:
            state, _, node, comment = rows.get(job, ("COMPLETED", "", "", ""))
            if _ENDED.match(state):
                cause = f"Slurm's job {job} ended as {state}{f' on {node}' if node else ''}."
                if state == "FAILED":
                    said = comment.removeprefix("howdah: ") if "howdah: " in comment else ""
                    cause = f"{cause} {said.strip()} {'' if said.endswith('.') else ADVICE}"
                self._jobs.pop(job).set_result(cause)


class Steps(Launcher):
    """Each worker is a step of the allocation that the client runs in, with a share of a node."""

    system = "Slurm"

    def __init__(self, workers: int | None, flags: list[str]) -> None:
        self._flags = flags
        self._job = os.environ["SLURM_JOB_ID"]
        # The list reads like "16(x2),8".
        counts = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
        cores = [int(count) for count, times in counts for _ in range(int(times or 1))]
        names = _call("scontrol", "show", "hostnames").split() if cores else []
        if not names or len(names) != len(cores):
            raise UsageError(
                f"SLURM_JOB_ID is {self._job}, but that allocation's other variables are missing. "
                "Run this under salloc or sbatch, or unset SLURM_JOB_ID to queue workers."
            )
        self.workers = workers or len(names)
        if self.workers > sum(cores):
            raise UsageError(
                f"The allocation {self._job} has {sum(cores)} CPUs, too few for {workers} workers. "
                "Leave out --workers to use all of it, or run this outside it to queue workers."
            )
        self._cores = dict(zip(names, cores, strict=True))
        turns = [name for turn in range(max(cores)) for name in names if turn < self._cores[name]]
        self._seats = turns[: self.workers]
        # salloc's variables tell the memory only if it was asked for, and not a site's default.
        memory = re.search(r"MinMemory(CPU|Node)=([\d.]+[MGT])", self._describe())
        self._memory_mb = parse_size(memory[2]) >> 20 if memory else 0
        self._is_per_core = bool(memory and memory[1] == "CPU")

    def _describe(self) -> str:
        try:
            return _call("scontrol", "show", "job", self._job)
        except Unavailable as error:
            raise UsageError(
                f"Slurm does not know the allocation {self._job}: {error}. If it has ended, unset "
                "SLURM_JOB_ID to queue workers."
            ) from None

    def start(self, seat: int, ticket: str) -> Lease:
        node = self._seats[seat]
        cores, sharers = self._cores[node], self._seats.count(node)
        share = (cores + self._seats[:seat].count(node)) // sharers
        memory_mb = self._memory_mb * share // (1 if self._is_per_core else cores)
        # The client may itself be a step, and hold the same CPUs.
        place = ("--overlap", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"-w{node}")
        whole = (f"--cpus-per-task={cores}", "--cpu-bind=none", "--mpi=none", "--export=ALL")
        srun = ["srun", "--quiet", "--job-name=howdah", *place, *whole, *self._flags]
        worker = [sys.executable, *WORKER, f"--cores={share}", f"--memory-mb={memory_mb}"]
        worker += [f"--sharers={sharers}", f"--place={self._seats[:seat].count(node)}"]
        started: Future[subprocess.Popen[str]] = Future()
        ended = in_thread(lambda: run_attached([*srun, *worker], ticket, started.set_result))
        return Lease(ended, lambda: _end_step(started.result()))

    def waiting_for(self) -> str:
        return f"Waiting for Slurm to start a worker in the allocation {self._job}."

    def close(self) -> None:
        """Leave the allocation as it is."""


def _end_step(srun: "subprocess.Popen[str]") -> None:
    """A signal to srun has its task killed at once, which would leave the worker's scratch."""
    assert srun.stdin
    with suppress(BrokenPipeError, subprocess.TimeoutExpired):
        srun.stdin.close()
        srun.wait(STEP_END_S)
    srun.terminate()
