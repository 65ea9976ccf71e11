"""Runs one cell and describes how it ended."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from cubby_kernel import charts, failures, finale, interrupts, streams, threads, values
from cubby_kernel.awaiting import Evaluator
from cubby_kernel.channel import channel
from cubby_kernel.shell import Shell
from cubby_kernel.source import compile_cell
from sandbox import _client


class Runner:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._evaluator = Evaluator()
        self._count = 0

    def reset(self) -> None:
        """Get ready for the next cell. It is done after a reply, when nobody is waiting."""
        streams.restore()
        charts.close_all()
        interrupts.listen()
        channel.dropped_displays = 0
        _client.last_sync_call = None

    def run(self, cell: dict[str, Any]) -> dict[str, Any]:
        self._count += 1
        channel.in_cell = True
        try:
            return self.run_in(self._shell.user_ns, cell, f"<cell-{self._count}>")
        finally:
            channel.in_cell = False

    def run_in(self, namespace: dict[str, Any], cell: dict[str, Any], name: str) -> dict[str, Any]:
        outcome: dict[str, Any] = {"id": cell["id"]}
        threads.note_earlier()
        steps: list[Callable[[], Any]] = [lambda: self._execute(namespace, cell, name)]
        if cell.get("final"):
            steps.append(lambda: finale.finish(namespace))
        steps.append(lambda: streams.flush(namespace))
        for step in steps:
            try:
                outcome |= interrupts.interruptibly(step) or {}
            except BaseException as error:
                outcome = failures.describe(error) | outcome
        if not channel.is_open:  # the cell forked, and this is the child
            os._exit(outcome.get("exit_code", 0))
        outcome["displays_dropped"] = channel.dropped_displays
        return outcome

    def _execute(
        self, namespace: dict[str, Any], cell: dict[str, Any], name: str
    ) -> dict[str, Any]:
        code = compile_cell(cell["code"], name, self._shell.transform_cell)
        if "inputs" in cell:
            namespace["inputs"] = cell["inputs"]
        parts = [part for part in (code.statements, code.last_expression) if part]
        try:
            value = self._evaluator.evaluate(parts, namespace)
        except MemoryError:
            raise
        except (Exception, SystemExit):
            with contextlib.suppress(Exception):  # the cell's own error comes first
                charts.show_all()
            raise

        outcome: dict[str, Any] = {}
        if charts.show_for(value):
            value = None
        if value is not None and not code.silenced:
            namespace["_"] = value
            self._shell.display_if_visual(value)
            outcome["result"], outcome["result_dropped"] = values.as_text(
                value, cell["output_bytes"]
            )
        if cell.get("want_output"):
            outcome["output"] = values.as_output(value)
        return outcome
