"""Top-level `await`, beside `asyncio.run`."""

import asyncio
import inspect
import threading
from collections.abc import Coroutine
from types import CodeType
from typing import Any

_plain_run = asyncio.run


class Evaluator:
    """Runs a cell's code. One event loop serves all cells, so tasks and locks last."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        asyncio.run = self._nestable_run

    def _current_loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        return self._loop

    def _nestable_run(self, main: Coroutine[Any, Any, Any], **options: Any) -> Any:
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return _plain_run(main, **options)
        finally:
            asyncio._set_running_loop(outer)
            if threading.current_thread() is threading.main_thread():
                self._current_loop()  # asyncio.run leaves the thread with none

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

        loop = self._current_loop()
        earlier = asyncio.all_tasks(loop)
        try:
            value = loop.run_until_complete(whole_cell())
            if failures:
                raise failures.pop()
        except (KeyboardInterrupt, MemoryError) as interrupt:
            tasks = asyncio.all_tasks(loop) - earlier
            for task in tasks:
                task.cancel()
            if tasks:
                loop.run_until_complete(asyncio.wait(tasks))
            if failures:  # it was raised in the loop, and cancelling found the line that waited
                interrupt.__traceback__ = failures.pop().__traceback__
            raise
        return value
