"""What `importdiag whatif --patch` does for real command-line tools, from their sdists.

For each tool and interpreter: does the patch apply, do the tool's tests fare as before, do its
own linters have a new complaint, and how does its saving compare with making all of the package's
imports lazy, and with static rewriters?

It installs and runs other people's code. `--steps install` needs a package index, and the other
steps no network. `time` needs an idle machine, and makes the patch that `test` and `lint` examine.
"""

from __future__ import annotations

import argparse
import ast
import json
import re
import shutil
import subprocess
import tarfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from interleaving import ENVIRONMENT, TOOL, paired_ratio, rounds

from importdiag.fixes.source import first_line


class Tool(NamedTuple):
    release: str
    package: str
    test_needs: str
    tests: str = "tests"
    option: str = "--version"


TOOLS = {
    "cookiecutter": Tool("2.7.1", "cookiecutter", "freezegun pytest-cov pytest-mock"),
    "twine": Tool(
        "7.0.0", "twine", "build pretend pytest-socket", "tests --ignore tests/test_integration.py"
    ),
    "datasette": Tool(
        "0.65.7",
        "datasette",
        "beautifulsoup4 cogapp pytest-asyncio pytest-timeout trustme",
        "tests --ignore tests/test_black.py",
    ),
    "sqlite-utils": Tool("4.4", "sqlite_utils", "cogapp hypothesis", option="--help"),
    "check-jsonschema": Tool("0.40.0", "src/check_jsonschema", "identify responses", "tests/unit"),
    "litecli": Tool("1.17.1", "litecli", "llm pexpect"),
    "mkdocs": Tool("1.6.1", "mkdocs", "babel", "mkdocs/tests -o python_files=*tests.py"),
    "bandit": Tool(
        "1.9.4",
        "bandit",
        "beautifulsoup4 fixtures GitPython testscenarios testtools",
        "tests/unit tests/functional",
    ),
}


class Checks(NamedTuple):
    """What a project installs to check its code, and the checks that it runs on its package."""

    needs: str
    commands: tuple[str, ...]


RUFF, RUFF_FORMAT = "ruff check --no-fix --no-cache --output-format concise", "ruff format --diff"
ISORT, BLACK, MYPY = "isort --check --diff", "black --check --diff", "mypy --no-pretty"
CHECKS = {
    "cookiecutter": Checks(
        "ruff mypy types-PyYAML types-requests types-python-slugify", (RUFF, RUFF_FORMAT, MYPY)
    ),
    "twine": Checks(
        "isort black flake8 flake8-docstrings mypy types-requests", (ISORT, BLACK, "flake8", MYPY)
    ),
    "datasette": Checks("black==24.4.2 flake8", (BLACK, "flake8")),
    "sqlite-utils": Checks(
        "black flake8 flake8-pyproject mypy types-pluggy types-python-dateutil types-tabulate",
        (BLACK, "flake8", MYPY),
    ),
    "check-jsonschema": Checks(
        "isort flake8 mypy types-jsonschema types-requests", (ISORT, "flake8", MYPY)
    ),
    "litecli": Checks("ruff", (RUFF, RUFF_FORMAT)),
    "mkdocs": Checks(
        "ruff isort black mypy types-Markdown types-pytz types-PyYAML types-setuptools",
        (RUFF, ISORT, BLACK, MYPY),
    ),
    "bandit": Checks("black flake8", (f"{BLACK} --line-length=79 --target-version=py38", "flake8")),
}
# A linter's line about a place, or a line that a formatter would add or remove.
COMPLAINT = re.compile(r"(?m)^(?:\S+:\d+:(?!\d*:? note:).*|(?!\+\+\+|---)[-+].*)")
REWRITERS = {
    "pep810": "pep810 apply --write",
    "flake8-lazy": "flake8-lazy --apply list",
}
# A filter under -X lazy_imports=all would also turn off the standard library's own lazy imports.
ALL_LAZY = '__lazy_modules__ = type("All", (), {"__contains__": lambda *_: True})()\n'
BUDGET_S, ROUNDS = 60, 30


def call(*command: str | Path, folder: Path | None = None, **more: str) -> tuple[int, str]:
    environment = ENVIRONMENT | more
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


def must(*command: str | Path, folder: Path | None = None, **more: str) -> str:
    code, output = call(*command, folder=folder, **more)
    if code:
        raise SystemExit(f"{command} failed:\n{output}")
    return output


def make_all_lazy(file: Path) -> None:
    text = file.read_text(encoding="utf-8")
    for node in ast.parse(text).body:
        if not (isinstance(node, ast.Expr) or getattr(node, "module", None) == "__future__"):
            lines = text.split("\n")
            lines[first_line(node) - 1] = ALL_LAZY + lines[first_line(node) - 1]
            file.write_text("\n".join(lines), encoding="utf-8")
            return


@dataclass
class Setup:
    """One tool in one environment. Each variant is a copy of its source, first on the path."""

    name: str
    home: Path

    def __post_init__(self) -> None:
        self.tool, self.programs = TOOLS[self.name], self.home / "env" / "bin"
        self.path = f"{self.programs}:{ENVIRONMENT['PATH']}"

    def install(self, python: str) -> None:
        must(python, "-m", "venv", "--clear", self.home / "env")
        pip, wanted = self.programs / "pip", f"{self.name}=={self.tool.release}"
        must(pip, "download", "--no-deps", "--no-binary", self.name, "-d", self.home, wanted)
        with tarfile.open(next(self.home.glob("*.tar.gz"))) as archive:
            archive.extractall(self.home / "sdist", filter="data")
        source = self.fresh_copy("source")
        must(pip, "install", "--editable", source, "pytest", *self.tool.test_needs.split())
        must(pip, "install", *CHECKS[self.name].needs.split())

    def fresh_copy(self, variant: str) -> Path:
        shutil.rmtree(self.home / variant, ignore_errors=True)
        original = self.home / "source"
        if variant == "source":
            original = next((self.home / "sdist").iterdir())
        return Path(shutil.copytree(original, self.home / variant))

    def run(self, variant: str, *command: str) -> tuple[int, str]:
        folder = self.home / variant
        entry = str((folder / self.tool.package).parent)
        return call(*command, folder=folder, PATH=self.path, PYTHONPATH=entry)

    def make_patch(self) -> dict[str, Any]:
        source, patch = self.home / "source", self.home / "whatif.patch"
        patch.unlink(missing_ok=True)
        must(self.programs / "python", "-m", "compileall", "-qq", source / self.tool.package)
        options = [
            "--budget",
            str(BUDGET_S),
            "--patch",
            str(patch),
            "--json",
            str(self.home / "whatif.json"),
        ]
        command = [*TOOL, "whatif", *options, "--", self.name, self.tool.option]
        (self.home / "whatif.txt").write_text(must(*command, folder=source, PATH=self.path))
        patched = self.fresh_copy("whatif")
        if not patch.exists():
            return {"patch": None}
        experiments = json.loads((self.home / "whatif.json").read_text())["experiments"]
        (described,) = (each["patch"] for each in experiments if each["patch"])
        applies = not call("git", "apply", patch, folder=patched)[0]
        return {
            "patch": f"+{described['added_lines']} -{described['removed_lines']}",
            "applies": applies,
        }

    def measure(self, rewriters: Path) -> dict[str, Any]:
        result, variants = self.make_patch(), ["plain", "whatif"]
        self.fresh_copy("plain")
        if not call(self.programs / "python", "-c", "import sys; sys.set_lazy_imports")[0]:
            for file in (self.fresh_copy("all-lazy") / self.tool.package).rglob("*.py"):
                make_all_lazy(file)
            variants.append("all-lazy")
        for name, command in REWRITERS.items():
            program, *words = command.split()
            call(
                rewriters / "bin" / program, *words, self.tool.package, folder=self.fresh_copy(name)
            )
            variants.append(name)
        words = [self.name, self.tool.option]
        working = [variant for variant in variants if not self.run(variant, *words)[0]]

        def milliseconds(variant: str) -> float:
            began = time.perf_counter()
            self.run(variant, *words)
            return 1000 * (time.perf_counter() - began)

        times = rounds({variant: partial(milliseconds, variant) for variant in working}, ROUNDS)
        result["plain_ms"] = round(median(times["plain"]))
        for variant in variants[1:]:
            result[variant] = (
                paired_ratio(times[variant], times["plain"]) if variant in times else "breaks"
            )
        return result

    def test(self) -> dict[str, Any]:
        outcomes = {}
        for variant in ("plain", "whatif"):
            words = [
                "python",
                "-m",
                "pytest",
                "-q",
                "-rp",
                "--color=no",
                "--tb=no",
                "--continue-on-collection-errors",
            ]
            output = self.run(variant, *words, *self.tool.tests.split())[1]
            output = output.replace(str(self.home / variant), "")
            outcomes[variant] = set(re.findall(r"(?m)^PASSED (.*)", output))
        if not outcomes["plain"]:
            raise SystemExit(f"none of {self.name}'s tests pass:\n{output}")
        lost = sorted(outcomes["plain"] - outcomes["whatif"])
        return {"passed_before": len(outcomes["plain"]), "no_longer_pass": lost}

    def complaints(self, variant: str, command: str) -> Counter[str]:
        """Without numbers, as lines move."""
        code, output = self.run(variant, *command.split(), self.tool.package)
        found = COMPLAINT.findall(output.replace(str(self.home / variant), ""))
        if code and (not found or "prevented further checking" in output):
            if variant == "plain":
                raise SystemExit(f"{command} cannot check {self.name}:\n{output}")
            found.append(output.strip())
        return Counter(re.sub(r"\b\d+\b", "N", line) for line in found)

    def lint(self) -> dict[str, Any]:
        counts, new = {}, []
        for command in CHECKS[self.name].commands:
            name = command.partition(" -")[0]
            before, after = (self.complaints(variant, command) for variant in ("plain", "whatif"))
            counts[name] = {"before": before.total(), "after": after.total()}
            new += [f"{name}: {line}" for line in (after - before).elements()]
        return {"complaints": counts, "new_complaints": new}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append", required=True, help="the first must be 3.15")
    parser.add_argument("--folder", type=Path, default=Path("build/bench/real-tools"))
    parser.add_argument("--steps", nargs="+", default=["install", "time", "test", "lint"])
    parser.add_argument("--tools", nargs="+", default=list(TOOLS), choices=list(TOOLS))
    options = parser.parse_args()
    folder = options.folder.resolve()
    if "install" in options.steps:
        must(options.python[0], "-m", "venv", folder / "rewriters")
        must(folder / "rewriters/bin/pip", "install", "pep810==0.1.0", "flake8-lazy==0.10.1")
    for python in options.python:
        version = must(python, "-V").split()[1]
        for name in options.tools:
            setup, result = Setup(name, folder / version / name), {"python": version, "tool": name}
            if "install" in options.steps:
                setup.install(python)
            if "time" in options.steps:
                result |= setup.measure(folder / "rewriters")
            if "test" in options.steps:
                result |= setup.test()
            if "lint" in options.steps:
                result |= setup.lint()
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
