"""Workers on Ray: each is one long task, which Ray ends when the client's connection does."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from howdah.launch import bootstrap
from howdah.launch.launchers import task
from howdah.launch.launchers.base import (
    DEFAULT_WORKERS,
    Launcher,
    Lease,
    assignments,
    check_answers,
)
from howdah_common.errors import Unreachable, UsageError
from howdah_common.libraries.bundle import make_bundle
from howdah_common.threads import in_thread

ADVICE = "Start Ray, and set RAY_ADDRESS to its head, as in RAY_ADDRESS=head:6379."


class RayLauncher(Launcher):
    system = "Ray"

    def __init__(self, workers: int | None, options: Sequence[str]) -> None:
        try:
            import ray
        except ImportError:
            raise UsageError(
                "--on ray needs howdah's extra `ray`. Install it at the cluster's version: "
                "pip install ray==VERSION"
            ) from None
        self.workers = workers or DEFAULT_WORKERS
        self._ray = ray
        given = assignments(options, "num_cpus=4")
        self._options: dict[str, Any] = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
        self._options |= {name: _value(text) for name, text in given.items()}
        self._options |= {"max_retries": 0, "num_returns": 1}
        for module in (task, bootstrap):
            ray.cloudpickle.register_pickle_by_value(module)
        try:
            self._task = ray.remote(task.run_worker).options(**self._options)
        except (TypeError, ValueError) as error:
            raise UsageError(f"Ray refuses a worker option: {error}") from None
        self._is_ours = not ray.is_initialized()
        if self._is_ours:
            self._connect(os.environ.get("RAY_ADDRESS") or "auto")
        self._bundle = ray.put(make_bundle())

    def _connect(self, address: str) -> None:
        if address not in ("auto", "local"):
            check_answers("Ray's head", [address.rpartition("://")[2]], ADVICE)
        try:
            self._ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            self._ray.shutdown()
            cause = " ".join(str(error).split()).rstrip(".")
            same = "Run howdah with the cluster's versions of Python and Ray."
            advice = same if "mismatch" in cause else ADVICE
            advice = "" if "auth_token" in cause else f" {advice}"  # Ray says where it belongs.
            raise Unreachable(f"Cannot join Ray: {cause}.{advice}") from None

    def start(self, seat: int, ticket: str) -> Lease:
        cores = max(1, int(self._options["num_cpus"] or 1))
        memory_mb = int(self._options.get("memory") or 0) >> 20
        result = self._task.remote(self._bundle, ticket, cores, memory_mb)
        return Lease(in_thread(lambda: self._cause(result)), lambda: self._cancel(result))

    def _cause(self, result: Any) -> str:
        try:
            return str(result.future().result())
        except self._ray.exceptions.RayError as error:
            return f"Ray says: {str(getattr(error, 'cause', error))[-600:]}"

    def _cancel(self, result: Any) -> None:
        if self._ray.is_initialized():  # Or else the call would start a Ray of its own.
            self._ray.cancel(result, force=True)

    def waiting_for(self) -> str:
        names = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
        needs = {name: need for key, name in names.items() if (need := self._options.get(key))}
        needs |= self._options.get("resources") or {}
        wait = f"Waiting for Ray to start a worker, which needs {json.dumps(needs)}."
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        if not any(all(node.get(n, 0) >= need for n, need in needs.items()) for node in nodes):
            return f"{wait} No node has that much: add one, or change the worker options."
        return (
            f"{wait} `ray status` shows what is free. A node that lacks howdah first installs it."
        )

    def close(self) -> None:
        if self._is_ours:
            self._ray.shutdown()


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text
