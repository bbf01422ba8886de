"""Runs uv, or else pip, on an environment of ours."""

from __future__ import annotations

import ast
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement

from importdiag.capture.host.distributions import installer_of
from importdiag.check.against.dependencies.installed import Installed
from importdiag.model.units import shortened

log = logging.getLogger(__name__)

TIMEOUT_S = 1800
# These would send files elsewhere, or hold the old side to today's versions.
LEFT_OUT = re.compile(r"PYTHONPATH|(PIP|UV)_(TARGET|PREFIX|ROOT|USER|CONSTRAINT|OVERRIDE)")
# Each overrides those before it.
PIPS_SECTIONS = ("global", "install", ":env:")
PIPS_INDEXES = "index-url|extra-index-url|find-links|no-index"
COMPLAINT = re.compile(r"(?ms)^\s*(?:ERROR:|error:|\N{MULTIPLICATION SIGN}) *(.*)")


class CannotBuild(Exception):
    """Why a side cannot have its own dependencies."""


def run_tool(
    words: Sequence[str], folder: str | Path, variables: Mapping[str, str] | None = None
) -> str:
    inherited = {name: value for name, value in os.environ.items() if not LEFT_OUT.fullmatch(name)}
    try:
        done = subprocess.run(
            words,
            cwd=folder,
            env={**(variables or {}), **inherited, "NO_COLOR": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_S,
        )
    except OSError as error:
        raise CannotBuild(f"{words[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise CannotBuild(f"no end after {TIMEOUT_S // 60} minutes") from None
    if done.returncode:
        said = found[1] if (found := COMPLAINT.search(done.stderr)) else done.stderr or done.stdout
        said = re.sub(r"(?<=://)[^/\s]+@|[\u2500-\u25ff]+|\(from versions: [^)]*\)", "", said)
        raise CannotBuild(shortened(" ".join(said.split()), 400))
    return done.stdout


class Installer:
    def __init__(self, python: str, users: Installed) -> None:
        """`python` is the user's. Its environment is only read."""
        self._users = users
        self._uv = shutil.which("uv") or shutil.which("uv", path=os.path.dirname(python))
        self.name = "uv" if self._uv else "pip"
        own = [sys.executable, "-I", "-m", "pip"] if find_spec("pip") else None
        # Earlier ones lack --python.
        self._pip = [python, "-m", "pip"] if users.has(Requirement("pip>=22.3")) else own

    def install(
        self,
        python: Path,
        folder: str,
        lines: Iterable[str],
        constraints: Iterable[str] | None,
    ) -> None:
        """Without `constraints`, nothing is resolved. `folder` may configure the installer."""
        prefix = python.parent.parent
        (prefix / "wanted.txt").write_text("\n".join(lines), encoding="utf-8")
        (prefix / "bounds.txt").write_text("\n".join(constraints or ()), encoding="utf-8")
        # uv would split a path at its spaces.
        files = ["-r", str(prefix / "wanted.txt"), "-c", (prefix / "bounds.txt").as_uri()]
        words = [*files[:2], "--no-deps"] if constraints is None else files
        words += ["--prefix", str(prefix), "--quiet"]
        log.info("%s installs into %s", self.name, prefix)
        if self._uv:
            variables = self._pips_indexes
            # uv has this only as an option.
            alone = {**variables, **os.environ}.get("UV_NO_INDEX", "").lower()
            words += ["--no-index"] * (alone in ("1", "true", "yes", "on"))
            run_tool(
                [self._uv, "pip", "install", "--python", str(python), *words], folder, variables
            )
        elif self._pip:
            quick = ["--no-compile", "--no-input", "--no-user", "--disable-pip-version-check"]
            run_tool([*self._pip, "--python", str(python), "install", *quick, *words], prefix)
        else:
            raise CannotBuild("it takes uv, or pip 22.3 or later")

    @cached_property
    def _pips_indexes(self) -> dict[str, str]:
        """uv does not read pip's settings, and would ask PyPI for a private package's name."""
        installers = [installer_of(it) for it in self._users.metadata.values()]
        if not self._pip or installers.count("pip") <= installers.count("uv"):
            return {}
        listed = run_tool([*self._pip, "config", "list"], os.sep)
        rows = (re.findall(rf"(?m)^{it}\.({PIPS_INDEXES})=(.*)", listed) for it in PIPS_SECTIONS)
        found = dict(chain.from_iterable(rows))
        variables = {"UV_INDEX_STRATEGY": "unsafe-best-match"}
        for name, value in found.items():
            separator = "," if name == "find-links" else " "
            key = f"UV_{name.upper().replace('-', '_')}"
            variables[key] = separator.join(ast.literal_eval(value).split())
        return variables
