"""Parses standard input with the target's Python, whose syntax may be newer than importdiag's."""

import ast
import marshal
import sys
from typing import Any


def plain(value: object) -> Any:
    if isinstance(value, ast.AST):
        return (type(value).__name__, {name: plain(it) for name, it in vars(value).items()})
    return list(map(plain, value)) if isinstance(value, list) else value


if __name__ == "__main__":
    sys.stdout.buffer.write(marshal.dumps(plain(ast.parse(sys.stdin.buffer.read())), 4))
