"""Signals from PID 1, which become exceptions in users' code and nowhere else."""

import _signal  # type: ignore[import-not-found]
import signal
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from cubby_kernel.channel import Channel, channel

_T = TypeVar("_T")
_SIGNALS = (signal.SIGINT, signal.SIGUSR1)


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
    error = KeyboardInterrupt() if number == signal.SIGINT else MemoryError()
    while frame is not None:
        if frame.f_code is Channel.write_frame.__code__:
            channel.postponed = error
            return
        if frame.f_code is interruptibly.__code__:
            raise error
        frame = frame.f_back
