"""Keeps secrets out of a kit, which is copied around more freely than a project is."""

from __future__ import annotations

import ast
import os
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

from importdiag.model.paths import folders_above
from importdiag.sharing.secret_patterns import LONG_WORD, SECRET_NAME, looks_random, secrets_in

READ_BY_OTHERS = stat.S_IRGRP | stat.S_IROTH
SHORTEST_SECRET = 4


def not_for_everyone(files: Iterable[str], kit: str) -> str | None:
    """One of those files, or a folder above it, that keeps out people who could read that kit."""
    if os.name != "posix":
        return None
    seen = set(folders_above(os.path.realpath(kit)))
    for file in files:
        for path in takewhile(lambda it: it not in seen, folders_above(os.path.realpath(file))):
            seen.add(path)
            with suppress(OSError):
                mode = os.stat(path).st_mode
                if not mode & (stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH):
                    return path
    return None


def looks_secret(text: str) -> bool:
    return any(secrets_in(text)) or any(map(looks_random, LONG_WORD.findall(text)))


def may_hold_a_secret(file: str) -> bool:
    """It errs towards yes, as that costs only a little time."""
    try:
        with open(file, "rb") as source, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return True
    if _was_made_private(file) or any(map(looks_secret, _texts_in(tree))):
        return True
    named = (pair for node in ast.walk(tree) for pair in _named_values(node))
    return any(
        len(text) >= SHORTEST_SECRET and SECRET_NAME.search(name)
        for name, value in named
        if not isinstance(value, ast.Lambda | ast.Subscript | ast.Call)
        for text in _texts_in(value)
    )


def _was_made_private(file: str) -> bool:
    os.umask(mask := os.umask(0o077))
    return bool(READ_BY_OTHERS & ~mask) and not os.stat(file).st_mode & READ_BY_OTHERS


def _texts_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Each value with whatever says what it is for."""
    pairs: Iterable[tuple[ast.AST | None, ast.AST | None]] = ()
    if isinstance(node, ast.keyword):
        yield node.arg or "", node.value
    elif isinstance(node, ast.Assign):
        pairs = ((target, node.value) for target in node.targets)
    elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
        pairs = [(node.target, node.value)]
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
    elif isinstance(node, ast.Tuple) and len(node.elts) == 2:
        pairs = [(node.elts[0], node.elts[1])]
    elif isinstance(node, ast.Compare):
        pairs = [(node.left, node.comparators[0])]
    elif isinstance(node, ast.arguments):
        positional = zip([*node.posonlyargs, *node.args][::-1], node.defaults[::-1], strict=False)
        pairs = [*positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True)]
    elif isinstance(node, ast.Call):
        # As in `set_password("...")` and `environ.get("PASSWORD", "...")`.
        pairs = (
            (name, value)
            for value in node.args
            for name in (node.func, node.args[0])
            if name is not value and isinstance(value, ast.Constant)
        )
    yield from ((_last_name_in(name), value) for name, value in pairs if name and value)


def _last_name_in(node: ast.AST) -> str:
    """Of `session.add`, only `add` says what its argument is."""
    node = node.slice if isinstance(node, ast.Subscript) else node
    names = (getattr(node, field, None) for field in ("id", "attr", "arg", "value"))
    return next((name for name in names if isinstance(name, str)), "")
