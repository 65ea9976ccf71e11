"""Python values to JSON, without changing what they mean."""

import dataclasses
import datetime
import decimal
import enum
import itertools
import math
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

MAX_DEPTH = 100
# More could never fit in a request, and an iterator may have no end.
MAX_ITEMS = 8 << 20
# The kinds of pandas index that mean something, and that a list would lose.
_LABELS = ("string", "categorical", "datetime64", "date", "period", "interval", "mixed")


class _Refused(Exception):
    """A value has no JSON form. Its path grows as the exception rises."""

    def __init__(self, error: type[Exception], reason: str) -> None:
        super().__init__(reason)
        self.error = error
        self.path: list[object] = []


def plain_arguments(name: str, arguments: Mapping[str, object]) -> object:
    """Return the arguments of the tool `name` in the types that `json` writes."""
    try:
        return _plain(arguments, 0)
    except _Refused as refused:
        steps = refused.path[::-1][:8]
        where = "".join(f"[{step!r}]" if i else str(step) for i, step in enumerate(steps))
        raise refused.error(f"{name} was not called: {where or 'an argument'} {refused}") from None


def _plain(value: Any, depth: int) -> object:
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > MAX_DEPTH:
        raise _Refused(ValueError, f"contains itself, or is nested more than {MAX_DEPTH} deep")
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _missing(value)
        return float(value)
    if isinstance(value, enum.Enum):
        return _plain(value.value, depth + 1)
    if isinstance(value, str | int):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        raise _Refused(TypeError, "is bytes; pass text, or base64.b64encode(data).decode()")
    if isinstance(value, Mapping):
        return _mapping(value, depth)
    if isinstance(value, Sequence | Set | ValuesView | Iterator):
        items = list(itertools.islice(value, MAX_ITEMS + 1))
        if len(items) > MAX_ITEMS:
            raise _Refused(ValueError, f"has more than {MAX_ITEMS:,} items; send it in parts")
        return [_child(i, item, depth) for i, item in enumerate(items)]
    return _plain(_simpler(value), depth + 1)


def _mapping(value: Mapping[object, object], depth: int) -> dict[str, object]:
    result = {}
    for key, item in value.items():
        name = _child(key, key, depth)
        if isinstance(name, int | float) and not isinstance(name, bool):
            name = str(name)
        if not isinstance(name, str) or name in result:
            raise _Refused(TypeError, f"has the key {key!r}; JSON needs distinct strings")
        result[name] = _child(key, item, depth)
    return result


def _child(step: object, value: object, depth: int) -> object:
    try:
        return _plain(value, depth + 1)
    except _Refused as refused:
        refused.path.append(step)
        raise


def _simpler(value: Any) -> object:
    """Take a step towards a plain value. Libraries are known by name, so as not to import them."""
    kind = type(value).__name__
    dtype = getattr(getattr(value, "dtype", None), "kind", None)
    if kind in ("NAType", "NaTType") or (kind == "datetime64" and str(value) == "NaT"):
        raise _missing(value)
    if isinstance(value, datetime.timedelta) or dtype == "m":
        raise _Refused(TypeError, "is a duration; pass a number in the unit that the tool expects")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return _number(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, uuid.UUID) or kind in ("datetime64", "Period"):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if kind == "DataFrame" and hasattr(value, "reset_index"):
        return _records(value)
    if kind == "Series" and getattr(getattr(value, "index", None), "inferred_type", "") in _LABELS:
        raise _Refused(TypeError, "is a Series with labels; pass its .to_dict() or its .tolist()")
    if dtype == "M":  # tolist() would give nanoseconds as integers
        return list(value) if value.ndim else value[()]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    raise _Refused(TypeError, f"is a {kind}, which JSON cannot hold; pass text, a number or a dict")


def _records(frame: Any) -> object:
    """Keep a named index as columns: after groupby() it is what says which row is which."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    if not frame.columns.is_unique:
        raise _Refused(ValueError, "has two columns of one name; rename one")
    return frame.to_dict("records")


def _number(value: decimal.Decimal) -> int | float:
    if not value.is_finite():
        raise _missing(value)
    if value.as_tuple().exponent == 0:
        return int(value)
    if decimal.Decimal(repr(float(value))) != value:
        raise _Refused(ValueError, "has more digits than a float holds; pass str(it) or float(it)")
    return float(value)


def _missing(value: object) -> _Refused:
    return _Refused(ValueError, f"is {value}, which JSON cannot hold; pass None or leave it out")
