"""Stops the threads of a cell that is being stopped."""

import concurrent.futures.thread
import ctypes
import queue
import sys
import threading
import traceback
from typing import Any

_earlier: list[threading.Thread] = []


def note_earlier() -> None:
    """Remember the threads that are not the coming cell's. Those are left alone."""
    _earlier[:] = threading.enumerate()


def stop_new() -> None:
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if thread in _earlier or thread.ident not in frames:
            continue
        _cancel_queued(concurrent.futures.thread._threads_queues.get(thread))
        # A library's own thread, or an idle worker, may be needed again.
        files = (
            frame.f_code.co_filename for frame, _ in traceback.walk_stack(frames[thread.ident])
        )
        if not all(file.startswith(("/usr/", "/opt/cubby/", "<frozen ")) for file in files):
            # It ends quietly at its next line, once any blocking call has returned.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
            )


def _cancel_queued(work: "queue.SimpleQueue[Any] | None") -> None:
    while work is not None:
        try:
            item = work.get_nowait()
        except queue.Empty:
            return
        if item is None:  # the executor's signal to shut down
            work.put(None)
            return
        item.future.cancel()
        item.future.set_running_or_notify_cancel()
