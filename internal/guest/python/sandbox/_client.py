"""The sandbox's end of the tool socket.

A frame is a 4-byte big-endian length and that much JSON. A connection carries
one call at a time, and closing it cancels that call.
"""

import asyncio
import atexit
import contextlib
import json
import os
import socket
from collections.abc import Iterator, Mapping
from typing import Any

from sandbox._arguments import plain_arguments
from sandbox._errors import ToolDenied, ToolError

MAX_REQUEST_BYTES = 16 << 20
MAX_REPLY_BYTES = 128 << 20
MAX_IDLE_CONNECTIONS = 8
MAX_CALLS_PER_LOOP = 128
_HEADER_BYTES = 4

# The Python name of the latest synchronous call, for the kernel to explain a stray `await`.
last_sync_call: str | None = None

# append() and pop() are atomic, so there is no lock for a fork or an interrupt to strand.
_idle: list[socket.socket] = []
_slots: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}


def call(name: str, arguments: Mapping[str, object], python_name: str) -> dict[str, Any]:
    """Call the tool "server.tool", and return its whole MCP result."""
    global last_sync_call
    frame = _encode(name, arguments)
    with _connection(name, blocking=True) as connection:
        last_sync_call = python_name
        connection.sendall(frame)
        reply = _receive(connection, _reply_length(_receive(connection, _HEADER_BYTES)))
    return _decode(name, reply)


async def call_async(name: str, arguments: Mapping[str, object]) -> dict[str, Any]:
    """Do as `call` does, without blocking the event loop."""
    frame = _encode(name, arguments)
    loop = asyncio.get_running_loop()
    async with _slots_of(loop):
        with _connection(name, blocking=False) as connection:
            await loop.sock_sendall(connection, frame)
            header = await _receive_async(connection, _HEADER_BYTES)
            reply = await _receive_async(connection, _reply_length(header))
    return _decode(name, reply)


def _slots_of(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """Keep a large gather() from using up the process's file descriptors."""
    if loop not in _slots:
        for other in list(_slots):
            if other.is_closed():
                _slots.pop(other, None)
        _slots[loop] = asyncio.Semaphore(MAX_CALLS_PER_LOOP)
    return _slots[loop]


@contextlib.contextmanager
def _connection(name: str, blocking: bool) -> Iterator[socket.socket]:
    connection = _take_idle() or _connect(name)
    try:
        if connection.getblocking() != blocking:
            connection.setblocking(blocking)
        yield connection
    except BaseException as error:
        # Unlike close(), this reaches the host even if a forked child has the socket too.
        with connection, contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        if not isinstance(error, ConnectionError):
            raise
        raise ToolError(
            f"{name}: outcome unknown: the connection to Cubby was lost. The call may have "
            "taken effect and was not sent again; check before you repeat it",
            kind="unknown",
            tool=name,
        ) from None
    if len(_idle) < MAX_IDLE_CONNECTIONS:
        _idle.append(connection)
    else:
        connection.close()


def _take_idle() -> socket.socket | None:
    while True:
        try:
            connection = _idle.pop()
        except IndexError:
            return None
        try:
            connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:  # nothing to read, not even the end: it is alive
            return connection
        except OSError:
            pass
        with contextlib.suppress(OSError):
            connection.close()


def _connect(name: str) -> socket.socket:
    path = os.environ.get("CUBBY_TOOL_SOCKET", "/run/cubby/tools.sock")
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.setblocking(True)  # whatever socket.setdefaulttimeout() says
        connection.connect(path)
    except OSError as error:
        connection.close()
        raise ToolError(
            f"{name} was not called: cannot reach Cubby at {path} ({error.strerror}); "
            "tools can be called only from inside a running sandbox",
            tool=name,
        ) from None
    return connection


def _forget_connections() -> None:
    _slots.clear()
    while _idle:
        with contextlib.suppress(OSError):
            _idle.pop().close()


os.register_at_fork(after_in_child=_forget_connections)
atexit.register(_forget_connections)


def _receive(connection: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        rest = _advance(rest, connection.recv_into(rest))
    return data


async def _receive_async(connection: socket.socket, size: int) -> bytearray:
    loop = asyncio.get_running_loop()
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        rest = _advance(rest, await loop.sock_recv_into(connection, rest))
    return data


def _advance(rest: memoryview, received: int) -> memoryview:
    if received == 0:
        raise ConnectionError("closed before the reply was complete")
    return rest[received:]


def _reply_length(header: bytearray) -> int:
    length = int.from_bytes(header, "big")
    if length > MAX_REPLY_BYTES:
        raise ConnectionError("not a frame")
    return length


def _encode(name: str, arguments: Mapping[str, object]) -> bytes:
    request = {"name": name, "arguments": plain_arguments(name, arguments)}
    text = json.dumps(request, ensure_ascii=False, separators=(",", ":"))
    body = text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
    if len(body) > MAX_REQUEST_BYTES:
        raise ToolError(
            f"{name} was not called: its arguments are {len(body):,} bytes as JSON, "
            "over the limit of 16 MiB; send them in parts",
            tool=name,
        )
    return len(body).to_bytes(_HEADER_BYTES, "big") + body


def _decode(name: str, frame: bytearray) -> dict[str, Any]:
    try:
        reply = json.loads(frame.decode(errors="replace"))
    except (ValueError, RecursionError) as problem:
        message = f"{name} ran, but Python cannot read its result: {problem}"
        raise ToolError(message, tool=name) from None
    if (error := reply.get("error")) is None:
        result: dict[str, Any] = reply["result"]
        return result
    if error["kind"] == "denied":
        raise ToolDenied(error["message"], tool=name)
    raise ToolError(error["message"], kind=error["kind"], tool=name)
