"""Turns the words of a target into modules, a statement or a command.

What has one meaning is taken so, and what has two is refused with both. A bare word is never run as
a command, as a slip of the pen could then run anything.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil

from importdiag.capture.launch import interpreter
from importdiag.cli.parser import ENTRY_POINT, SCRIPT_SUFFIXES
from importdiag.model.errors import UsageError
from importdiag.model.paths import environment_of, is_python_program
from importdiag.model.target import is_module_name, module_in_command

DISTRIBUTION = re.compile(r"[A-Za-z0-9][\w.-]*")
STATEMENT = re.compile(r"(?:^|[;\n])\s*(?:lazy\s+)?(?:from|import)\s+[\w.]|^[\w.]+\(.*\)$", re.S)
SCRIPTS_START = 1 << 16


def read_target(options: argparse.Namespace) -> None:
    """Leaves the target in `modules`, `code` or `command`."""
    python = options.python
    if options.program:
        typed, options.program = options.program, []
        options.command = _command_for(typed)
        if options.command is not typed and not interpreter.environments_interpreter(python):
            _choose_interpreter(options)
    elif options.modules and options.code is None and not options.command:
        words = options.modules
        if words[0] in ("import", "from"):
            words = [" ".join(words)]
        if len(words) == 1 and STATEMENT.search(words[0]):
            options.modules, options.code = [], words[0].strip()
        else:
            options.modules = _modules_in(words, python)
    if options.command and python is not None:
        _refuse_two_interpreters(options.command[0], python)


def _command_for(words: list[str]) -> list[str]:
    first, *arguments = words
    if first.startswith("-m"):
        if not is_module_name(module := module_in_command(["python", *words]) or ""):
            raise UsageError(f"-m needs a module's name{f', not {module!r}' if module else ''}")
        return ["python", *words]
    if point := ENTRY_POINT.fullmatch(first):
        # As a console script does.
        name = point["object"].partition(".")[0]
        code = f"from {point['module']} import {name}; raise SystemExit({point['object']}())"
        return ["python", "-c", code, *arguments]
    if is_python_program(first):
        return words
    if not os.path.exists(first):
        raise UsageError(_no_such_file(first))
    if os.path.isfile(os.path.join(first, "__init__.py")):
        name = _package_in(first)[1]
        raise UsageError(f"{first} can be imported or run: write `{name}` or `-m {name}`")
    is_a_program = not first.endswith(SCRIPT_SUFFIXES) and shutil.which(first)
    return words if is_a_program else ["python", *words]


def _package_in(folder: str) -> tuple[str, str]:
    """The entry of the search path that it would be found under, and its name."""
    parent, name = os.path.split(os.path.abspath(folder))
    while os.path.isfile(os.path.join(parent, "__init__.py")) and os.path.basename(parent):
        parent, name = os.path.dirname(parent), f"{os.path.basename(parent)}.{name}"
    return parent, name


def _name_for(word: str) -> str:
    """A shell completes a package's name with a slash."""
    if is_module_name(word) or not os.path.isdir(word):
        return word
    entry, name = _package_in(word)
    if os.path.samefile(entry, os.curdir):
        return name
    is_package = os.path.isfile(os.path.join(word, "__init__.py"))
    wanted = f"the name by which it is installed, as `{name}`" if is_package else "a module's name"
    raise UsageError(f"{word} is a folder: give {wanted}")


def _no_such_file(path: str) -> str:
    from importdiag.capture.host.distributions import listing
    from importdiag.capture.host.missing_modules import did_you_mean

    folder, name = os.path.split(path)
    near = did_you_mean(name, {it: os.path.join(folder, it) for it in listing(folder or os.curdir)})
    module = path.removesuffix(".py")
    if not near and is_module_name(module):
        near = f"To import a module, write `{module}`"
    return f"{path}: no such file. {near}".rstrip(". ")


def _choose_interpreter(options: argparse.Namespace) -> None:
    """With no environment, a script is given the interpreter that its imports would be."""
    from importdiag.capture.host.small_files import read_text

    _, first, *rest = options.command
    if module := module_in_command(options.command):
        modules = [module]
    elif first == "-c":
        modules = interpreter.IMPORT_STATEMENT.findall(rest[0])
    else:
        modules = interpreter.IMPORT_STATEMENT.findall(read_text(first, SCRIPTS_START))
    chosen = interpreter.interpreter_that_finds(modules)
    if shutil.which(os.path.basename(chosen)) == chosen:
        options.command[0] = os.path.basename(chosen)
    else:
        options.python = chosen


def _modules_in(words: list[str], python: str | None) -> list[str]:
    from importdiag.capture.launch.module_names import modules_named

    names = [
        _name_for(name.strip()) for word in words for name in word.split(",") if name.strip()
    ] or words
    for name in names:
        if not (is_module_name(name) or DISTRIBUTION.fullmatch(name)):
            raise UsageError(_why_not_a_module(name))
    return modules_named(names, python)


def _why_not_a_module(name: str) -> str:
    problem = f"{name!r} is not a module name"
    if requirement := re.fullmatch(r"([\w.-]+)\s*(?:\[[\w,-]+\]|[=<>~!]=.*)", name):
        return f"{problem}: give {requirement[1]} alone, for the version that is installed"
    return f"{problem}. Put a command after --, without quotes, and Python code after -c"


def _refuse_two_interpreters(program: str, python: str) -> None:
    if is_python_program(program) and os.path.dirname(program):
        chosen = interpreter.checked_interpreter(python)
        if environment_of(os.path.abspath(program)) != environment_of(chosen):
            raise UsageError(f"two interpreters are named, {python} and {program}: leave one out")
