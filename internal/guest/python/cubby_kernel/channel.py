"""The control socket to PID 1. A frame is a kind byte, a 4-byte length and JSON."""

import json
import os
import struct
import threading
from typing import Any

# The kinds of frame, as in the Go package wire.
REPLY = 0xF6
DISPLAY = 0xFA
LOG = 0xFB

_FD = 3
_HEADER = struct.Struct(">BI")
_decode = json.JSONDecoder().raw_decode
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def encode(message: object) -> bytes:
    return _encode(message).encode("utf-8", "replace")


class Channel:
    def __init__(self) -> None:
        self.is_open = False  # false in a forked child
        self.in_cell = False
        self.dropped_displays = 0
        # An interrupt that arrived in the middle of a frame.
        self.postponed: BaseException | None = None
        self._lock = threading.RLock()

    def open(self) -> None:
        os.set_inheritable(_FD, False)
        self._reader = open(_FD, "rb", closefd=False)  # noqa: SIM115 - lasts as long as we do
        self.is_open = True
        os.register_at_fork(after_in_child=self._abandon)

    def _abandon(self) -> None:
        if self.is_open:
            self.is_open = self.in_cell = False
            os.close(_FD)

    def receive(self) -> dict[str, Any] | None:
        header = self._reader.read(_HEADER.size)
        if len(header) < _HEADER.size:
            return None
        cell: dict[str, Any] = _decode(self._reader.read(_HEADER.unpack(header)[1]).decode())[0]
        return cell

    def send(self, kind: int, message: object) -> None:
        self.write_frame(kind, encode(message))

    def emit(self, kind: int, payload: bytes) -> None:
        """Send part of the running cell's output. Between cells, nobody is listening."""
        if not self.in_cell:
            return
        self.write_frame(kind, payload)
        if self.postponed and threading.current_thread() is threading.main_thread():
            interrupt, self.postponed = self.postponed, None
            raise interrupt

    def write_frame(self, kind: int, payload: bytes) -> None:
        rest = memoryview(_HEADER.pack(kind, len(payload)) + payload)
        with self._lock:
            while rest:
                rest = rest[os.write(_FD, rest) :]


channel = Channel()
