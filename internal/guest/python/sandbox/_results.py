"""An MCP result to plain Python data."""

import json
from typing import Any, NoReturn


def plain_result(result: dict[str, Any], unwrap: bool) -> Any:
    """Return the structured content, else the one text block, else the list of blocks.

    `unwrap` says that the tool's output schema has the sole property "result".
    """
    structured = result.get("structuredContent")
    if structured is not None:
        if unwrap and isinstance(structured, dict) and structured.keys() == {"result"}:
            return structured["result"]
        return structured
    match blocks := result.get("content") or []:
        case [{"type": "text", "text": str(text)}]:
            return _parse_container(text)
        case _:
            return blocks


def _parse_container(text: str) -> Any:
    """Parse only objects and arrays: "00420" and "null" may well be meant as text."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return json.loads(text, parse_constant=_reject)
        except (ValueError, RecursionError):
            pass
    return text


def _reject(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
