"""Describes an exception in the few lines that a model needs."""

import errno
import itertools
import traceback
from typing import Any

from cubby_kernel.values import clip
from sandbox import _client

_MESSAGE_BYTES = 4 << 10
_TRACEBACK_BYTES = 8 << 10
_RUNTIME_PATHS = ("/opt/cubby/", "/IPython/", "/asyncio/", "<frozen importlib")
_LIBRARY_PATHS = ("/usr/", "<frozen ", "pandas/", "numpy/", "pyarrow/")


def describe(error: BaseException) -> dict[str, Any]:
    """Return the fields of an outcome for a cell that raised `error`."""
    exit_code = _exit_code(error)
    if exit_code == 0:
        return {}
    hint = _hint(error)
    try:
        message = str(error.msg if isinstance(error, SyntaxError) else error)
        lines = _format(error)
    except BaseException:  # the exception's own methods are users' code
        message, lines = "(the exception cannot be printed)", ""
    outcome: dict[str, Any] = {"exit_code": exit_code, "limit": _limit(error)}
    outcome["error"] = {
        "name": "MemoryError" if isinstance(error, MemoryError) else type(error).__name__,
        "message": clip(message, _MESSAGE_BYTES)[0] + hint,
        "traceback": clip(lines, _TRACEBACK_BYTES)[0].rstrip("\n") + hint + "\n",
    }
    return outcome


def _exit_code(error: BaseException) -> int:
    if not isinstance(error, SystemExit):
        return 1
    if error.code is None or error.code == 0:
        return 0
    return (error.code & 0xFF or 1) if isinstance(error.code, int) else 1


def _limit(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "disk"
    if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
        return "processes"
    if isinstance(error, BlockingIOError):
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if frames and {"fork", "_fork_exec", "posix_spawn"} & set(frames[-1].f_code.co_names):
            return "processes"
    return ""


def _hint(error: BaseException) -> str:
    tool = _client.last_sync_call
    if tool and type(error) is TypeError and "'await' expression" in repr(error.args):
        return (
            f"\n{tool}(...) is not async, and the call was already made: do not repeat it if it "
            f"changes anything. Write `{tool}(...)` without await, or `await {tool}.aio(...)`."
        )
    if isinstance(error, ModuleNotFoundError) and str(error.name).split(".")[0] == "servers":
        return "\nList the servers and their tools with os.listdir('/mnt/servers')."
    return ""


def _format(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = _shorten(part.stack)
        if part.__context__ and not any(map(_is_users, part.__context__.stack)):
            part.__context__ = None  # a library's own business
        if part.__cause__ and not any(map(_is_users, part.__cause__.stack)):
            part.__cause__.stack.clear()
            if str(part.__cause__) == str(part):
                part.__cause__ = None
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        pending.extend(filter(None, linked))
    return "".join(report.format())


def _shorten(stack: traceback.StackSummary) -> list[traceback.FrameSummary]:
    """Keep users' frames, and of each run of library frames only the deepest."""
    kept: list[traceback.FrameSummary] = []
    visible = (frame for frame in stack if not _is_runtime(frame))
    for is_users, group in itertools.groupby(visible, _is_users):
        frames = list(group)
        kept.extend(frames if is_users else frames[-1:])
    # Made anew without columns, which would print as rows of carets.
    return [traceback.FrameSummary(f.filename, f.lineno, f.name) for f in kept]


def _is_runtime(frame: traceback.FrameSummary) -> bool:
    return any(path in frame.filename for path in _RUNTIME_PATHS)


def _is_users(frame: traceback.FrameSummary) -> bool:
    return not _is_runtime(frame) and not frame.filename.startswith(_LIBRARY_PATHS)
