"""Copies log records to the cell's result."""

import datetime
import logging
from typing import Any

from cubby_kernel import values
from cubby_kernel.channel import LOG, channel, encode

_MESSAGE_BYTES = 4 << 10
_FIELDS_BYTES = 8 << 10
_formatter = logging.Formatter()


def capture() -> None:
    # A handler on the root logger would turn the user's basicConfig() into a no-op.
    call_handlers = logging.Logger.callHandlers

    def call_handlers_and_send(logger: logging.Logger, record: logging.LogRecord) -> None:
        if channel.in_cell:
            channel.emit(LOG, encode(_describe(record)))
        if logger.name != "sandbox" or logger.hasHandlers():
            call_handlers(logger, record)

    logging.Logger.callHandlers = call_handlers_and_send  # type: ignore[assignment]


def _describe(record: logging.LogRecord) -> dict[str, Any]:
    try:
        message = _formatter.format(record)
    except Exception:  # logging never raises for a bad format
        message = f"{record.msg!r} % {record.args!r}"
    described: dict[str, Any] = {
        "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(),
        "level": record.levelname,
        "logger": record.name,
        "message": values.clip(message, _MESSAGE_BYTES)[0],
    }
    fields = getattr(record, "fields", None)
    if fields and isinstance(fields, dict):
        plain = {str(name): _field(value) for name, value in fields.items()}
        fits = len(encode(plain)) <= _FIELDS_BYTES
        described["fields"] = plain if fits else {"dropped": "the fields are more than 8 KiB"}
    return described


def _field(value: object) -> Any:
    try:
        return values.as_json(value)
    except values.OutputContractError:
        return repr(value)
