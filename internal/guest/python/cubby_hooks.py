"""Runs a function once a module has been imported, without importing it."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False  # every Python process loads this file, and typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


class _Watcher:
    def __init__(self) -> None:
        self.actions: dict[str, Callable[[ModuleType], None]] = {}

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        action = self.actions.get(name)
        spec = PathFinder.find_spec(name, path, target) if action else None
        if action and spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                action(module)

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


_watcher = _Watcher()
sys.meta_path.insert(0, _watcher)


def after_import(name: str, action: "Callable[[ModuleType], None]") -> None:
    _watcher.actions[name] = action
