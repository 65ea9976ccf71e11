"""Turns a cell's text into code objects."""

import ast
import io
import linecache
from collections.abc import Callable
from types import CodeType
from typing import NamedTuple

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Compiled(NamedTuple):
    statements: CodeType | None
    last_expression: CodeType | None
    silenced: bool  # by a semicolon


def compile_cell(text: str, filename: str, expand_magics: Callable[[str], str]) -> Compiled:
    text = text.removeprefix("\ufeff")
    lines = _split(text)
    # With no modification time, linecache never drops the entry.
    linecache.cache[filename] = (len(text), None, lines, filename)
    try:
        tree = _parse(text, filename)
    except SyntaxError:
        tree = None
    if tree is None:
        # Only text that is not Python goes to IPython, which rewrites some that is.
        blank = next((n for n, line in enumerate(lines) if line.strip()), 0)
        text = "\n" * blank + expand_magics("".join(lines[blank:]))
        lines = _split(text)
        tree = _parse(text, filename)

    last = tree.body[-1] if tree.body else None
    expression, silenced = None, False
    if isinstance(last, ast.Expr):
        tree.body.pop()
        expression = compile(ast.Expression(last.value), filename, "eval", _FLAGS, True)
        rest = lines[(last.end_lineno or 1) - 1].encode()[last.end_col_offset :]
        silenced = rest.lstrip().startswith(b";")
    statements = compile(tree, filename, "exec", _FLAGS, True) if tree.body else None
    return Compiled(statements, expression, silenced)


def _split(text: str) -> list[str]:
    """Split where the compiler does; str.splitlines also breaks at form feeds."""
    return io.StringIO(text, newline=None).readlines()


def _parse(text: str, filename: str) -> ast.Module:
    tree: ast.Module = compile(text, filename, "exec", _FLAGS | ast.PyCF_ONLY_AST, True)
    return tree
