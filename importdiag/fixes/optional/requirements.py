"""The distributions that a project says it needs, leaving out those of its extras and groups."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from importdiag.capture.host.distributions import normal_name
from importdiag.capture.host.small_files import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LARGEST = 1 << 20
NAME = re.compile(r"(?m)^\s*([A-Za-z0-9][\w.-]*)")
IN_SETUP_CFG = re.compile(r"(?m)^install_requires *=(.*(?:\n[ \t].*)*)")
IN_SETUP_PY = re.compile(r"""install_requires\s*=\s*\[((?:"[^"]*"|'[^']*'|#.*|[^]"'#])*)""")


def required_by_project(root: str) -> set[str]:
    def text_of(name: str) -> str:
        return read_text(os.path.join(root, name), LARGEST)

    in_setup_py = "".join(IN_SETUP_PY.findall(text_of("setup.py")))
    rows = [
        *_in_pyproject(text_of("pyproject.toml")),
        *IN_SETUP_CFG.findall(text_of("setup.cfg")),
        *re.findall(r"""["']([^"']+)["']""", in_setup_py),
        text_of("requirements.txt"),
    ]
    return {normal_name(name) for row in rows for name in NAME.findall(row)}


def _in_pyproject(text: str) -> Iterator[str]:
    # A table of another shape than expected is for the project's own tools to complain of.
    with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
        settings = tomllib.loads(text)
        yield from map(str, settings.get("project", {}).get("dependencies", ()))
        for name, its in settings.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
            if not (isinstance(its, dict) and its.get("optional")):
                yield name
