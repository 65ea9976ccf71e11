"""sys.stdout and sys.stderr, which every cell finds in working order."""

import io
import sys
from typing import Any

_BUFFERED_FILES = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})
_own: dict[str, io.TextIOWrapper] = {}


class _Unclosable(io.BufferedWriter):
    """Outlives the wrappers that code puts around sys.stdout.buffer."""

    def close(self) -> None:
        self.flush()


def restore() -> None:
    """Undo whatever a cell did to the streams."""
    for name, fd in (("stdout", 1), ("stderr", 2)):
        stream = _own.get(name)
        if stream is None or stream.buffer is None:  # detached
            # A line takes one system call, where PYTHONUNBUFFERED takes one per argument.
            buffer = _Unclosable(io.FileIO(fd, "w", closefd=False))
            stream = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True)
            _own[name] = stream
            setattr(sys, f"__{name}__", stream)
        setattr(sys, name, stream)


def flush(namespace: dict[str, Any]) -> None:
    """Write out what a cell left in buffers, so that its output and files are whole."""
    files = [value for value in list(namespace.values()) if type(value) in _BUFFERED_FILES]
    for file in (sys.stdout, sys.stderr, *files, *_own.values()):
        try:
            file.flush()
        except Exception:  # full or closed, which is its owner's to find out
            continue
