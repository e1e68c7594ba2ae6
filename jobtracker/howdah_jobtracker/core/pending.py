"""The tasks that wait for a slot, indexed so that no look-up grows with the job.

A task stands in several stacks at once. Taking it leaves those as they are, and each sheds stale
entries when it is next read.
"""

from collections.abc import Iterable, Mapping
from typing import Generic, Protocol, TypeVar


class Placed(Protocol):
    nodes: tuple[str, ...]


TaskT = TypeVar("TaskT", bound=Placed)


class Pending(Generic[TaskT]):
    def __init__(self) -> None:
        self.retries: dict[TaskT, None] = {}  # Tasks that have nodes to avoid. They go first.
        self.paused: dict[TaskT, float] = {}  # Retries that may not start before these times.
        self._fresh: set[TaskT] = set()
        self._all: list[TaskT] = []
        self._unplaced: list[TaskT] = []
        self._by_node: dict[str, list[TaskT]] = {}
        self._nodes_by_rack: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._fresh) + len(self.retries) + len(self.paused)

    def __contains__(self, task: TaskT) -> bool:
        return task in self._fresh or task in self.retries or task in self.paused

    def push(self, tasks: Iterable[TaskT], racks: Mapping[str, str]) -> None:
        """Add `tasks`, so that the last of them is found first. `racks` is by node."""
        for task in tasks:
            self._fresh.add(task)
            self._all.append(task)
            if not task.nodes:
                self._unplaced.append(task)
            for node in task.nodes:
                stack = self._by_node.setdefault(node, [])
                stack.append(task)
                if len(stack) == 1 and node in racks:
                    self.place_node(node, racks[node])

    def place_node(self, node: str, rack: str) -> None:
        if self._by_node.get(node):
            self._nodes_by_rack.setdefault(rack, []).append(node)

    def discard(self, task: TaskT) -> None:
        self._fresh.discard(task)
        self.retries.pop(task, None)
        self.paused.pop(task, None)

    def end_pauses(self, now: float) -> None:
        for task in [task for task, until in self.paused.items() if until <= now]:
            del self.paused[task]
            self.retries[task] = None

    def on_node(self, node: str) -> TaskT | None:
        return self._top(self._by_node.get(node, [])) or self._top(self._unplaced)

    def in_rack(self, rack: str) -> TaskT | None:
        nodes = self._nodes_by_rack.get(rack, [])
        while nodes:
            if task := self._top(self._by_node[nodes[-1]]):
                return task
            nodes.pop()
        return None

    def anywhere(self) -> TaskT | None:
        return self._top(self._all)

    def _top(self, stack: list[TaskT]) -> TaskT | None:
        while stack and stack[-1] not in self._fresh:
            stack.pop()
        return stack[-1] if stack else None
