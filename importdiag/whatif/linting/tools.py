"""Which tools a project configures, with what options, and where they are installed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from importdiag.capture.host.small_files import read_text
from importdiag.model.paths import folders_above

RUFF_FORMAT = "ruff format"
OWN_FILES = {
    "ruff": ("ruff.toml", ".ruff.toml"),
    "isort": (".isort.cfg",),
    "black": (),
    "flake8": (".flake8",),
    "mypy": ("mypy.ini", ".mypy.ini"),
}
SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "setup.py")
HOOKS_FILE = ".pre-commit-config.yaml"
HOOK = re.compile(r"(?m)^( *)- +id: *['\"]?([\w-]+).*((?:\n(?:\1 .*)?$)*)")
HOOK_OPTIONS = re.compile(r"\bargs:\s*(?:\[([^]]*)\]|((?:- .*\s*)+))")
HOOK_NAMES = {"ruff-check": "ruff", "ruff-format": RUFF_FORMAT, "black-jupyter": "black"}
KEYWORDS = re.compile(r"\bkeywords *= *(?:\[[^]]*\]|.*)")
RUFF_FORMATS = re.compile(r"(?m)ruff\.format\b|^\[format\]|^\s*format(?:\.[\w-]+ *=| *= *\{)")
RUFF_SORTS = re.compile(
    r"""(?m)(?:ruff|lint)\.isort\b|^\[isort\]|select *= *\[[^]]*['"](?:I|I001|ALL)['"]"""
)
# These say what to do with the result, which is for us to choose.
NOT_A_SETTING = re.compile(
    r"--(fix|fix-only|(unsafe|show)-fixes|exit-.*|check|check-only|diff|force-exclude|no-cache"
    r"|install-types|non-interactive|(output-)?format=.*|quiet)|-[cq]"
)


class Tool(NamedTuple):
    name: str
    # Empty if it is not installed.
    command: list[str]
    # Where its settings are. mypy and flake8 must be started there.
    folder: str
    # Those that pre-commit gives it.
    options: list[str]
    # Ruff may be there only to lint. Then its formatter gets only the files that it would pass.
    is_guessed: bool = False

    @property
    def program(self) -> str:
        return self.name.split()[0]


class Places(NamedTuple):
    """Where a tool may be installed."""

    python: str
    search_path: Sequence[str]
    path_variable: str | None


def settings_folders(start: str) -> list[str]:
    """Upwards, to the top of the repository. Settings in the home folder are no project's."""
    folders: list[str] = []
    for folder in folders_above(start):
        is_top = any(os.path.exists(os.path.join(folder, it)) for it in (".git", ".hg"))
        if folders and folder == os.path.realpath(os.path.expanduser("~")):
            break
        folders.append(folder)
        if is_top:
            break
    return folders


def configured_tools(folders: Sequence[str], places: Places) -> list[Tool]:
    """In the order in which they are run."""
    hooks = {folder: _hooks(_text(folder, [HOOKS_FILE])) for folder in folders}
    tools, rivals = [], _taken_over_by_ruff(hooks)
    for name in OWN_FILES:
        mentioned = None if name in rivals else _mentioned_in(name, folders)
        if folder := _configured_in(name, hooks) or mentioned:
            options = next((its[name] for its in hooks.values() if name in its), [])
            tools.append(Tool(name, _command(name, folders, places), folder, options))
    found = {tool.name: tool for tool in tools if tool.command}
    if "ruff" in found and "black" not in found:
        ruff = found["ruff"]
        hooked = [its[RUFF_FORMAT] for its in hooks.values() if RUFF_FORMAT in its]
        settings = _text(ruff.folder, [*SHARED_FILES, *OWN_FILES["ruff"]])
        is_used = hooked or RUFF_FORMATS.search(settings) or "ruff format" in settings
        options = hooked[0] if hooked else []
        tools.append(Tool(RUFF_FORMAT, ruff.command, ruff.folder, options, not is_used))
    return tools


def _taken_over_by_ruff(hooks: Mapping[str, Mapping[str, object]]) -> set[str]:
    """The tools whose work ruff is set up to do. A bare mention of one then counts for nothing."""
    folder = _configured_in("ruff", hooks)
    settings = _text(folder, ["pyproject.toml", *OWN_FILES["ruff"]]) if folder else ""
    formats = RUFF_FORMATS.search(settings) or any(RUFF_FORMAT in its for its in hooks.values())
    return {
        name for name, does in (("black", formats), ("isort", RUFF_SORTS.search(settings))) if does
    }


def _text(folder: str, names: Sequence[str]) -> str:
    """Without comments."""
    text = "\n".join(read_text(os.path.join(folder, name), 1 << 20) for name in names)
    return re.sub(r"(?m)(^|[ \t])#.*|[\r\ufeff]", "", text)


def _hooks(text: str) -> dict[str, list[str]]:
    """The options of each of pre-commit's hooks. A YAML parser would be one more dependency."""
    hooks: dict[str, list[str]] = {}
    for _, name, details in HOOK.findall(text):
        words: list[str] = []
        if listed := HOOK_OPTIONS.search(details):
            items = shlex.shlex(listed[1] or re.sub(r"(?m)^\s*- ", "", listed[2] or ""), posix=True)
            items.whitespace_split = True
            items.whitespace += "," if listed[1] else ""
            try:
                words = [word for word in items if not NOT_A_SETTING.fullmatch(word)]
            except ValueError:
                words = []
        hooks.setdefault(HOOK_NAMES.get(name, name), words)
    return hooks


def _configured_in(name: str, hooks: Mapping[str, Mapping[str, object]]) -> str | None:
    """The nearest folder with its settings, or else with a hook that runs it."""
    section = re.compile(rf"(?m)^\s*\[+(tool[.:])?{name}[].-]")
    for folder in hooks:
        has_file = any(os.path.isfile(os.path.join(folder, it)) for it in OWN_FILES[name])
        if has_file or section.search(_text(folder, SHARED_FILES)):
            return folder
    hooked = (folder for folder, its in hooks.items() if any(it.split()[0] == name for it in its))
    return next(hooked, None)


def _mentioned_in(name: str, folders: Sequence[str]) -> str | None:
    """As a command, or in a list of requirements."""
    # isort has a profile that is called black.
    named = re.compile(
        rf"(?m)^(?!.*profile)(.*(['\"=]|-m ))?[ \t]*{name}(?=$|['\"<>=~\[]| +[-\w<>=~.{{])"
    )
    texts = ((it, KEYWORDS.sub("", _text(it, SHARED_FILES))) for it in folders)
    return next((folder for folder, text in texts if named.search(text)), None)


def _command(name: str, folders: Sequence[str], places: Places) -> list[str]:
    if program := shutil.which(name, path=os.path.dirname(places.python)):
        return [program]
    installed = (entry for entry in places.search_path if entry not in folders)
    if any(os.path.isfile(os.path.join(it, name, "__main__.py")) for it in installed):
        return [places.python, "-m", name]
    beside = (os.path.join(it, ".venv", part) for it in folders for part in ("bin", "Scripts"))
    if program := shutil.which(name, path=os.pathsep.join(beside)):
        return [program]
    if program := shutil.which(name, path=places.path_variable):
        # From there, mypy would not see the packages that the project uses.
        sees_target = ["--python-executable", places.python] if name == "mypy" else []
        return [os.path.abspath(program), *sees_target]
    return []
