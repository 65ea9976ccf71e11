"""Top-level `await`, beside `asyncio.run`."""

import asyncio
import functools
import inspect
from collections.abc import Coroutine
from types import CodeType
from typing import Any

_plain_run = asyncio.run


class Evaluator:
    """Runs a cell's code. One event loop serves all cells, so tasks and locks last."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        asyncio.run = _nestable_run

    def evaluate(self, parts: list[CodeType], namespace: dict[str, Any]) -> Any:
        """Run the parts in order, and return the value of the last."""
        if any(part.co_flags & inspect.CO_COROUTINE for part in parts):
            return self._drive(parts, namespace)
        value = None
        for part in parts:
            value = eval(part, namespace)
        return value

    def _drive(self, parts: list[CodeType], namespace: dict[str, Any]) -> Any:
        failures: list[BaseException] = []

        async def whole_cell() -> Any:
            value = None
            try:
                for part in parts:
                    value = eval(part, namespace)
                    if part.co_flags & inspect.CO_COROUTINE:
                        value = await value
            except BaseException as failure:  # SystemExit would tear the loop down
                failures.append(failure)
            return value

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(whole_cell())
        try:
            value = self._loop.run_until_complete(task)
        except BaseException as interrupt:
            # It was raised in the loop. Cancelling finds the line that was waiting.
            task.cancel()
            self._loop.run_until_complete(asyncio.wait([task]))
            if failures:
                interrupt.__traceback__ = failures.pop().__traceback__
            raise
        if failures:
            raise failures.pop()
        return value


@functools.wraps(_plain_run)
def _nestable_run(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        return _plain_run(main, **options)
    finally:
        asyncio._set_running_loop(outer)
