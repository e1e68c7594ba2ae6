"""Acts on a module as soon as it is loaded, without being the one to load it."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


@dataclass(frozen=True, eq=False)
class ImportHook:
    names: Collection[str]
    action: Callable[[ModuleType], None]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.names else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def when_loaded(names: Collection[str], action: Callable[[ModuleType], None]) -> None:
    """Call `action` with each of these modules: now, or else if and when it is imported."""
    if awaited := {name for name in names if name not in sys.modules}:
        sys.meta_path.insert(0, ImportHook(awaited, action))
    for name in names:
        if name not in awaited:
            action(sys.modules[name])


def remove_hooks() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, ImportHook)]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for hook in reversed(sys.meta_path):
            if isinstance(hook, ImportHook) and self.name in hook.names:
                hook.action(module)
