"""Turns the words of a target into modules, a statement or a command.

What has one meaning is taken so, and what has two is refused with both. A bare word is never run as
a command, as a slip of the pen could then run anything.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys

from importdiag.capture.launch import interpreter
from importdiag.cli.parser import ENTRY_POINT, SCRIPT_SUFFIXES
from importdiag.model.errors import InputError, UsageError
from importdiag.model.imports import package_of
from importdiag.model.paths import environment_of, is_python_program
from importdiag.model.target import Target, is_module_name, module_in_command

DISTRIBUTION = re.compile(r"[A-Za-z0-9][\w.-]*")
STATEMENT = re.compile(r"(?:^|[;\n])\s*(?:lazy\s+)?(?:from|import)\s+[\w.]|^[\w.]+\(.*\)$", re.S)
SCRIPTS_START = 1 << 16


def read_target(options: argparse.Namespace, saved_in: str | None = None) -> None:
    """Leaves the target in `modules`, `code` or `command`. `saved_in` is the folder that it will be
    run from later, by its words alone. A file that is not there raises InputError."""
    python = options.python
    if options.program:
        typed, options.program = options.program, []
        options.command = _command_for(typed, saved_in)
        is_python_implied = options.command[0] == "python" and typed[0] != "python"
        if is_python_implied and not interpreter.environments_interpreter(python):
            options.command[0] = interpreter.PYTHON_ON_PATH
            if saved_in is None:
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


def _command_for(words: list[str], saved_in: str | None) -> list[str]:
    first, *arguments = words
    if first.startswith("-m"):
        if not is_module_name(module := module_in_command(["python", *words]) or ""):
            raise UsageError(f"-m needs a module's name{f', not {module!r}' if module else ''}")
        return ["python", *words]
    if point := ENTRY_POINT.fullmatch(first):
        if point["module"].endswith(".py"):
            raise UsageError(f"{first}: leave out .py, as a module's name comes before the colon")
        # As a console script does.
        name = point["object"].partition(".")[0]
        code = f"from {point['module']} import {name}; raise SystemExit({point['object']}())"
        return ["python", "-c", code, *arguments]
    if is_python_program(first):
        return words
    if not os.path.exists(first):
        raise InputError(_no_such_file(first))
    if os.path.isfile(os.path.join(first, "__init__.py")):
        name = _package_in(first)[1]
        raise UsageError(f"{first} can be imported or run: write `{name}` or `-m {name}`")
    is_a_program = not first.endswith(SCRIPT_SUFFIXES) and shutil.which(first)
    if saved_in and not (os.path.isabs(first) or os.path.samefile(saved_in, os.curdir)):
        first = os.path.join(os.curdir, os.path.relpath(first, saved_in))
    return [first, *arguments] if is_a_program else ["python", first, *arguments]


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

    program, first, *rest = options.command
    if module := module_in_command(options.command):
        modules = [module]
    elif first == "-c":
        modules = interpreter.IMPORT_STATEMENT.findall(rest[0])
    else:
        modules = interpreter.IMPORT_STATEMENT.findall(read_text(first, SCRIPTS_START))
    chosen = interpreter.interpreter_that_finds(modules)
    if shutil.which(program) != chosen:
        options.command[0], options.python = "python", chosen


def _modules_in(words: list[str], python: str | None) -> list[str]:
    from importdiag.capture.launch.module_names import modules_named

    names = [
        _name_for(name.strip()) for word in words for name in word.split(",") if name.strip()
    ] or words
    for name in names:
        if not (is_module_name(name) or DISTRIBUTION.fullmatch(name)):
            raise UsageError(_why_not_a_module(name))
        # Python would run that file, and only then find that it is no package.
        top = package_of(name)
        if top != name and os.path.isfile(f"{top}.py") and not os.path.isdir(top):
            raise UsageError(f"{name} is neither a script nor a module. Did you mean {top}.py?")
    _refuse_a_command(words, python)
    return modules_named(names, python)


def _refuse_a_command(words: list[str], python: str | None) -> None:
    """As `flask run` beside a run.py. Installed modules are no one's arguments."""
    first, *rest = words
    if any(map(_is_here, rest)) and not (_is_here(first) or first in sys.stdlib_module_names):
        chosen = interpreter.choose_interpreter(Target([first]), python)
        if "," not in first and shutil.which(first, path=os.path.dirname(chosen)):
            raise UsageError(
                f"{first} can be a command or a module. For the command, write "
                f"`-- {shlex.join(words)}`. For the imports, write `{','.join(words)}`"
            )


def _is_here(word: str) -> bool:
    return os.path.exists(word) or os.path.isfile(f"{word}.py")


def _why_not_a_module(name: str) -> str:
    problem = f"{name!r} is not a module name"
    if requirement := re.fullmatch(r"([\w.-]+)\s*(?:\[[\w,-]+\]|[=<>~!]=.*)", name):
        return f"{problem}: give {requirement[1]} alone, for the version that is installed"
    return f"{problem}. Put a command after --, without quotes, and Python code after -c"


def _refuse_two_interpreters(program: str, python: str) -> None:
    if is_python_program(program) and program not in ("python", "python3"):
        chosen = interpreter.checked_interpreter(python)
        found = shutil.which(program, path=interpreter.path_with(chosen, os.get_exec_path()))
        if environment_of(os.path.abspath(found or program)) != environment_of(chosen):
            raise UsageError(f"two interpreters are named, {python} and {program}: leave one out")
