"""Explains the syntax errors that come of writing code in a magic."""

from __future__ import annotations

import ast
import re
import warnings

from IPython.core.inputtransformer2 import TransformerManager

from importdiag.model.errors import UsageError

LONG_OPTION = re.compile(r"(?<=\s)--[a-z][a-z-]*")


def refuse_what_is_not_python(code: str) -> None:
    """Any other syntax error is left to the target, which may be a newer Python than this one."""
    number = _line_of_error(code)
    if number is None:
        return
    if TransformerManager().transform_cell(code).count("get_ipython(") > code.count("get_ipython("):
        raise UsageError(
            f"line {number} is not plain Python. The code runs in a fresh process without IPython, "
            "so move each !command, %magic and name? to another cell"
        )
    for option in LONG_OPTION.finditer(code):
        if _line_of_error(code[: option.start()]) is None:
            raise UsageError(f"{option[0]} must come before the code, on the magic's line")


def _line_of_error(code: str) -> int | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The target gives them itself.
        try:
            ast.parse(code)
        except (SyntaxError, ValueError) as error:
            return getattr(error, "lineno", None) or 1
    return None
