"""Runs one cell and describes how it ended."""

import contextlib
import io
import os
import sys
from typing import Any

from cubby_kernel import charts, failures, interrupts, values
from cubby_kernel.awaiting import Evaluator
from cubby_kernel.channel import channel
from cubby_kernel.shell import Shell
from cubby_kernel.source import compile_cell
from sandbox import _client

_BUFFERED_FILES = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})


class Runner:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._evaluator = Evaluator()
        self._count = 0

    def run(self, cell: dict[str, Any]) -> dict[str, Any]:
        self._count += 1
        channel.in_cell = True
        try:
            return self.run_in(self._shell.user_ns, cell, f"<cell-{self._count}>")
        finally:
            channel.in_cell = False

    def run_in(self, namespace: dict[str, Any], cell: dict[str, Any], name: str) -> dict[str, Any]:
        outcome: dict[str, Any] = {"id": cell["id"]}
        interrupts.listen()
        channel.dropped_displays = 0
        _client.last_sync_call = None
        try:
            outcome |= interrupts.interruptibly(lambda: self._execute(namespace, cell, name))
        except BaseException as error:
            outcome |= failures.describe(error)
        try:
            interrupts.interruptibly(lambda: _flush(namespace))
        except BaseException as error:  # interrupted while stuck on a pipe
            outcome = failures.describe(error) | outcome
        if not channel.is_open:  # the cell forked, and this is the child
            os._exit(outcome.get("exit_code", 0))
        charts.close_all()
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


def _flush(namespace: dict[str, Any]) -> None:
    """Write out what the cell left in buffers, so that its output and files are whole."""
    files = [value for value in list(namespace.values()) if type(value) in _BUFFERED_FILES]
    for file in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__, *files):
        try:
            if file is not None:
                file.flush()
        except (OSError, ValueError, AttributeError):  # its owner finds out at the next write
            continue
