"""A word match over the functions under /mnt/servers."""

import ast
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

from sandbox._packages import CUSTOM_INIT, ROOT

MAX_LIMIT = 100
MAX_DESCRIPTION_CHARACTERS = 300
_NAME_WEIGHT = 3


def search_tools(query: str, limit: int = 10) -> list[dict[str, str]]:
    """Find tools and hand-written functions that hold the words of `query`, best first.

    Each item has `name`, `import`, `signature` and `description`. An empty query lists all.
    """
    if not 1 <= limit <= MAX_LIMIT:
        raise ValueError(f"limit is {limit}; pass a number from 1 to {MAX_LIMIT}")
    wanted = _words(query)
    found = []
    for module, function in _functions():
        item = _describe(module, function)
        name = _words(f"{item['name']} {function.name}")
        text = _words(f"{item['signature']} {ast.get_docstring(function) or ''}")
        score = sum(_NAME_WEIGHT * _holds(name, word) + _holds(text, word) for word in wanted)
        if score or not wanted:
            found.append((score, item))
    found.sort(key=lambda match: (-match[0], match[1]["name"]))
    return [item for _, item in found[:limit]]


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return set(re.findall(r"[^\W_]+", spaced.casefold()))


def _holds(words: set[str], wanted: str) -> bool:
    """Match whole words, and longer words by their start, so that "deal" finds "deals"."""
    stem = wanted.removesuffix("s")
    if not wanted.isascii():  # some scripts put no spaces between words
        return any(wanted in word for word in words)
    return wanted in words or (len(stem) > 2 and any(word.startswith(stem) for word in words))


def _functions() -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    """Read the files without importing them, since a search must not run hand-written code."""
    spec = importlib.util.find_spec(ROOT)
    for root in (spec and spec.submodule_search_locations) or ():
        for path in Path(root).rglob("*.py"):
            try:
                statements = ast.parse(path.read_bytes()).body
            except (SyntaxError, ValueError):  # importing it will say what is wrong
                continue
            is_init = path.name in ("__init__.py", CUSTOM_INIT)
            location = path.parent if is_init else path.with_suffix("")
            module = ".".join((ROOT, *location.relative_to(root).parts))
            for statement in statements:
                if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and (
                    _wire_name(statement) or not statement.name.startswith("_")
                ):
                    yield module, statement


def _wire_name(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str | None:
    match function.decorator_list:
        case [ast.Call(func=ast.Name(id="tool"), args=[ast.Constant(value=str(name))])]:
            return name
    return None


def _describe(module: str, function: ast.FunctionDef | ast.AsyncFunctionDef) -> dict[str, str]:
    wire_name = _wire_name(function)
    source = module.removesuffix(f".{function.name}") if wire_name else module
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    first_paragraph = (ast.get_docstring(function) or "").partition("\n\n")[0]
    return {
        "name": wire_name or f"{module}.{function.name}".removeprefix(f"{ROOT}."),
        "import": f"from {source} import {function.name}",
        "signature": f"{function.name}({ast.unparse(function.args)}){returns}",
        "description": " ".join(first_paragraph.split())[:MAX_DESCRIPTION_CHARACTERS],
    }
