"""The behaviour of the generated packages under /mnt/servers."""

import dataclasses
import difflib
import importlib
import pkgutil
import sys
import types
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sandbox._errors import ToolError

ROOT = "servers"
CUSTOM_INIT = "__custom_init__.py"


@dataclasses.dataclass
class _Facts:
    tools: frozenset[str]
    servers: Mapping[str, str]
    unwrap: frozenset[str]
    unavailable: str | None
    init_error: Exception | None = None


class ServerUnavailable(ToolError, AttributeError):
    """Also an AttributeError, since pickle and hasattr() ask every loaded module for names."""


class _Package(types.ModuleType):
    """A package that imports a file at first use, and shows a tool's function in place of it.

    Any ordinary attribute could be a tool's name, so this class has only special ones.
    """

    __facts__: _Facts

    def __getattr__(self, name: str) -> Any:
        facts = self.__facts__
        if name in facts.tools or (not name.startswith("__") and name in _modules(self)):
            setattr(self, name, importlib.import_module(f"{self.__name__}.{name}"))
            return vars(self)[name]
        if name.startswith("_"):  # IPython and inspect probe for these
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if facts.unavailable:
            raise ServerUnavailable(facts.unavailable)
        raise AttributeError(_missing(self, name)) from facts.init_error

    def __setattr__(self, name: str, value: object) -> None:
        # Importing a file makes Python bind the module here, over the function of its name.
        if name in self.__facts__.tools and value is sys.modules.get(f"{self.__name__}.{name}"):
            vars(self).setdefault(name, getattr(value, name, value))
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        names = {name for name in (*vars(self), *_modules(self)) if not name.startswith("_")}
        return sorted(names | self.__facts__.tools)


def _modules(package: _Package) -> set[str]:
    directories = (path for folder in package.__path__ for path in Path(folder).glob("*/"))
    files = (module.name for module in pkgutil.iter_modules(package.__path__))
    return {*files, *(path.name for path in directories)}


def _missing(package: _Package, name: str) -> str:
    if package.__facts__.init_error:
        advice = _init_failure(package)
    elif nearest := difflib.get_close_matches(name, dir(package), n=1):
        advice = f"did you mean {nearest[0]!r}?"
    else:
        advice = f"see dir({package.__name__})"
    return f"{package.__name__} has no {name!r}; {advice}"


class _ExplainingFinder:
    """The last finder. It says why a name is missing, which `from ... import` would not."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        parent_name, _, child = name.rpartition(".")
        parent = sys.modules.get(parent_name)
        if not isinstance(parent, _Package):
            return
        if parent.__facts__.unavailable:
            raise ToolError(parent.__facts__.unavailable)
        # Were the error to name the child, `from ... import` would replace it with its own.
        error = ModuleNotFoundError(_missing(parent, child), name=parent_name)
        raise error from parent.__facts__.init_error


def adopt(
    name: str,
    *,
    servers: Mapping[str, str] | None = None,
    unwrap: Collection[str] = (),
    unavailable: str | None = None,
) -> None:
    """Give the package `name`, whose __all__ lists its tools, the behaviour of _Package.

    `servers` maps each server's name to its package, `unwrap` names the tools whose
    result is wrapped, and `unavailable` says why the server has given no tools.
    """
    package: Any = sys.modules[name]
    tools = frozenset(vars(package).get("__all__", ()))
    package.__facts__ = _Facts(tools, servers or {}, frozenset(unwrap), unavailable)
    package.__class__ = _Package
    if _ExplainingFinder not in sys.meta_path:
        sys.meta_path.append(_ExplainingFinder)
    _run_custom_init(package)


def _run_custom_init(package: _Package) -> None:
    path = Path(package.__path__[0], CUSTOM_INIT)
    if not path.exists():
        return
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(package))
    except Exception as error:  # the generated tools beside it must still work
        package.__facts__.init_error = error
        warnings.warn(_init_failure(package), RuntimeWarning, stacklevel=3)


def _init_failure(package: _Package) -> str:
    error = package.__facts__.init_error
    return f"the hand-written __init__.py of {package.__name__} failed: {error!r}"


def result_is_wrapped(name: str) -> bool:
    """Say whether the output schema of the tool "server.tool" has the sole property "result"."""
    try:
        root = importlib.import_module(ROOT)
    except ModuleNotFoundError:
        return False
    if isinstance(root, _Package):
        for server, package in root.__facts__.servers.items():
            if name.startswith(f"{server}."):
                return name in importlib.import_module(f"{ROOT}.{package}").__facts__.unwrap
    return False
