"""A cell's value as bounded text, and as JSON."""

import dataclasses
import datetime
import decimal
import enum
import math
import os
import sys
import uuid
from collections.abc import Mapping
from typing import Any

from cubby_kernel.channel import encode

MAX_RESULT_BYTES = 2 << 20
MAX_OUTPUT_BYTES = 8 << 20
MAX_DEPTH = 100


class OutputContractError(Exception):
    """The cell's last expression cannot be returned as JSON."""


def clip(text: str, limit: int) -> tuple[str, int]:
    """Return the head and tail of `text` within `limit` bytes, and the bytes dropped."""
    data = text.encode("utf-8", "replace")
    if len(data) <= limit:
        return text, 0
    head = data[: limit // 2].decode("utf-8", "ignore")
    tail = data[-(limit // 2) :].decode("utf-8", "ignore")
    dropped = len(data) - len(head.encode()) - len(tail.encode())
    return f"{head}\n[... {dropped} bytes dropped ...]\n{tail}", dropped


def as_text(value: object, limit: int) -> tuple[str, int]:
    return clip(repr(value), min(limit, MAX_RESULT_BYTES))


def as_output(value: object) -> Any:
    output = as_json(value)
    if len(encode(output)) > MAX_OUTPUT_BYTES:
        raise OutputContractError(
            "the last expression is more than 8 MiB as JSON; write it to a file, or return less"
        )
    return output


def as_json(value: Any, depth: int = 0) -> Any:
    """Return plain data. Missing values become None, and infinities strings."""
    if depth > MAX_DEPTH:
        raise OutputContractError(
            f"the value is nested more than {MAX_DEPTH} deep, or contains itself"
        )
    if isinstance(value, enum.Enum):
        return as_json(value.value, depth + 1)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else value
    if isinstance(value, Mapping):
        plain = {_as_key(key): as_json(item, depth + 1) for key, item in value.items()}
        if len(plain) < len(value):
            raise OutputContractError("two keys are the same as JSON text, as 1 and '1' are")
        return plain
    if isinstance(value, list | tuple | set | frozenset | range):
        return [as_json(item, depth + 1) for item in value]
    return as_json(_simplify(value), depth + 1)


def _as_key(key: object) -> str:
    plain = as_json(key)
    return plain if isinstance(plain, str) else encode(plain).decode()


def _simplify(value: Any) -> Any:
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NaT or value is pandas.NA:
            return None
        if isinstance(value, pandas.DataFrame):
            return _records(value)
        if isinstance(value, pandas.Series):
            if value.index.equals(pandas.RangeIndex(len(value))) and not value.index.name:
                return value.tolist()
            _require_unique(value.index, "labels", "use .tolist() or .reset_index()")
            return value.to_dict()
        if isinstance(value, pandas.Period | pandas.Interval):
            return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal | uuid.UUID | os.PathLike):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "tolist"):  # numpy and the like
        # tolist() gives bare integers for times finer than a microsecond.
        units = {"M": "datetime64[us]", "m": "timedelta64[us]"}
        unit = units.get(getattr(getattr(value, "dtype", None), "kind", ""))
        return (value.astype(unit) if unit and hasattr(value, "flags") else value).tolist()
    raise OutputContractError(
        f"a value of type {type(value).__name__} cannot be returned as JSON; "
        "end the cell with dicts, lists, strings and numbers"
    )


def _records(frame: Any) -> Any:
    # Labels such as groupby's keys are data; row numbers are not.
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        missing = [n for n, name in enumerate(frame.index.names) if name not in frame.columns]
        if missing:
            frame = frame.reset_index(missing)
    _require_unique(frame.columns, "column names", "rename them")
    return frame.to_dict("records")


def _require_unique(labels: Any, what: str, fix: str) -> None:
    if not labels.is_unique:
        raise OutputContractError(f"the {what} repeat, so JSON would lose values; {fix}")
