"""Start-up, and the loop that takes cells."""

import faulthandler
import gc
import importlib
import os
import signal
import site
import sys

from cubby_kernel import charts, logs, rehearsal, session, streams
from cubby_kernel.cells import Runner
from cubby_kernel.channel import REPLY, channel
from cubby_kernel.shell import make_shell


def main() -> None:
    stack_dump, *preload = sys.argv[1:]
    sys.argv = [""]
    channel.open()
    streams.restore()
    _dump_stack_to(stack_dump)
    logs.capture()
    charts.install()
    for module in ["sandbox", *preload]:
        importlib.import_module(module)
    runner = Runner(make_shell())
    rehearsal.run(runner, thorough=True)
    # Only now, so that no file of the user's stands in for a module of ours.
    sys.path[:0] = [""]
    sys.path.append(site.getusersitepackages())
    # A collection would otherwise touch every page that the template holds.
    gc.collect()
    gc.freeze()

    channel.send(REPLY, {})
    while (cell := channel.receive()) is not None:
        if cell.get("rehearsal"):
            rehearsal.run(runner, thorough=False)
            channel.send(REPLY, {"id": cell["id"]})
            continue
        if "adopt" in cell:
            session.adopt(cell["adopt"]["env"])
        if cell.get("remount"):
            session.forget_servers()
        channel.send(REPLY, runner.run(cell))
        runner.reset()
    os._exit(0)  # users' threads must not keep a kernel that nobody can reach


def _dump_stack_to(path: str) -> None:
    """Leave PID 1 the line that was running, if we crash or have to be killed."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    faulthandler.enable(fd, all_threads=False)
    faulthandler.register(signal.SIGUSR2, fd, all_threads=False)
