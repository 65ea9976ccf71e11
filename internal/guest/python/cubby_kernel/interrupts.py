"""Signals from PID 1, which become exceptions in users' code and nowhere else."""

import _signal  # type: ignore[import-not-found]
import signal
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from cubby_kernel import threads
from cubby_kernel.channel import Channel, channel

_T = TypeVar("_T")
# PID 1 tries this one before SIGINT, which os.system() ignores and code may have taken over.
_STOP = 40
_SIGNALS = (_STOP, signal.SIGINT, signal.SIGUSR1)


def interruptibly(work: Callable[[], _T]) -> _T:
    """Call `work`, which a signal may end. The handler looks for this frame."""
    return work()


def listen() -> None:
    """Take back the signals, if an earlier cell set handlers of its own."""
    for number in _SIGNALS:
        # signal.getsignal tries to make an enum of the answer, which takes longer than a cell.
        if _signal.getsignal(number) is not _handle:
            signal.signal(number, _handle)
    channel.postponed = None


def _handle(number: int, frame: FrameType | None) -> None:
    # The stack says where we are; a flag would have a gap on either side.
    error = MemoryError() if number == signal.SIGUSR1 else KeyboardInterrupt()
    codes = [frame.f_code for frame, _ in traceback.walk_stack(frame)]
    if interruptibly.__code__ not in codes:
        return
    threads.stop_new()
    if Channel.write_frame.__code__ not in codes:
        raise error
    channel.postponed = error
