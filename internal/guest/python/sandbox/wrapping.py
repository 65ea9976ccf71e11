"""What makes a function of a tool. The files under /mnt/servers are built on it."""

import difflib
import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from sandbox import _client, _packages
from sandbox._results import plain_result

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Tool(Protocol[P, R_co]):
    """A tool's function, which gives plain Python data."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def aio(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R_co]:
        """Make the same call, to be awaited."""

    def raw(self, /, *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        """Make the same call, and give the whole MCP result."""


# From a function's arguments to the tool's name, its arguments, and whether to unwrap its result.
_Prepare = Callable[..., tuple[str, Mapping[str, object], bool]]


def tool(
    name: str, *, wire_names: Mapping[str, str] | None = None, unwrap: bool = False
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make the decorated signature call the tool "server.tool".

    A parameter that is not given, or is `...`, is not sent. `wire_names` has the
    tool's own name for each parameter that Python spells differently.
    """
    renamed = wire_names or {}

    def decorate(stub: Callable[P, R]) -> Tool[P, R]:
        signature = inspect.signature(stub)

        def prepare(*args: object, **kwargs: object) -> tuple[str, dict[str, object], bool]:
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(_usage(stub.__name__, signature, kwargs, error)) from None
            arguments: dict[str, object] = {}
            for parameter, value in given.items():
                if signature.parameters[parameter].kind is inspect.Parameter.VAR_KEYWORD:
                    arguments.update(value)
                elif value is not ...:
                    arguments[renamed.get(parameter, parameter)] = value
            return name, arguments, unwrap

        return _assemble(stub, prepare)

    return decorate


def _assemble(stub: Callable[P, R], prepare: _Prepare) -> Tool[P, R]:
    """Build a true function, so that help(), inspect and pickle treat it as one."""

    def function(*args: object, **kwargs: object) -> Any:
        name, arguments, unwrap = prepare(*args, **kwargs)
        return plain_result(_client.call(name, arguments, stub.__name__), unwrap)

    async def aio(*args: object, **kwargs: object) -> Any:
        name, arguments, unwrap = prepare(*args, **kwargs)
        return plain_result(await _client.call_async(name, arguments), unwrap)

    def raw(*args: object, **kwargs: object) -> dict[str, Any]:
        name, arguments, _ = prepare(*args, **kwargs)
        return _client.call(name, arguments, stub.__name__)

    functools.update_wrapper(function, stub)
    # In its package the function stands where its module would, so it answers for that too.
    setattr(function, stub.__name__, function)
    for attribute, variant in (("aio", aio), ("raw", raw)):
        functools.update_wrapper(variant, stub)
        variant.__qualname__ += f".{attribute}"
        setattr(function, attribute, variant)
    return cast(Tool[P, R], function)


def _usage(
    name: str, signature: inspect.Signature, kwargs: Mapping[str, object], error: TypeError
) -> str:
    parameters = signature.parameters
    problem = str(error)
    # A misspelt name also leaves a required one missing, and is the better clue.
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for unknown in sorted(kwargs.keys() - parameters.keys())[:1]:
            problem = f"got an unexpected keyword argument {unknown!r}"
            for nearest in difflib.get_close_matches(unknown, parameters, n=1):
                problem += f" (did you mean {nearest!r}?)"
    spelled = str(signature).replace(" = Ellipsis", " = ...").replace("typing.", "")
    return f"{name}() {problem}; its signature is {name}{spelled}"


def _by_name(stub: Callable[P, R]) -> Tool[P, R]:
    def prepare(name: object, arguments: object = None) -> tuple[str, Mapping[str, object], bool]:
        if arguments is None:
            arguments = {}
        if not isinstance(name, str) or not isinstance(arguments, Mapping):
            raise TypeError('call_tool takes a name and a dict: call_tool("server.tool", {"a": 1})')
        return name, arguments, _packages.result_is_wrapped(name)

    prepare.__qualname__ = stub.__qualname__  # for Python's own message about a wrong call
    return _assemble(stub, prepare)


@_by_name
def call_tool(name: str, arguments: Mapping[str, object] | None = None) -> Any:
    """Call the tool "server.tool", with its name and its arguments spelt as the server does."""
