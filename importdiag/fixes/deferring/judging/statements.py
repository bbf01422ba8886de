"""What statements that ran during an import were there for, where no comparison can show it.

A library may keep a setting in native code, and `load_dotenv()` changes nothing on a machine with
no such file. But a call whose result is thrown away was made for an effect.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property

from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.importing_file import ImportingFile, outside_functions
from importdiag.fixes.source import lines_of
from importdiag.fixes.survey import Effect, NameUse, Survey

# These change nothing but their arguments, or what is observed in every run.
WITHOUT_STATE = re.compile(
    r"(time\.sleep|gc\.collect|importlib\.import_module|.*\.abc\.\w+\.register)$|"
    r"(abc|ast|bisect|copy|dataclasses|functools|hashlib|heapq|inspect|itertools|json|math|numbers|"
    r"operator|pickle|re|typing|warnings|zlib)\."
)
CLOCK = re.compile(r"time\.(time|monotonic|perf_counter)|datetime\.\w+\.(now|utcnow|today)")
# What a module may read as it loads, and the code that would change it before a later import.
CHANGEABLE = {
    re.compile(r"os\.getcwd|pathlib\.Path\.cwd"): r"chdir\(",
    re.compile(r"sys\.argv"): r"sys\.argv(\[.*\])? \+?= |sys\.argv\.(pop|remove|insert|append)",
    re.compile(r"sys\.std(out|err)$"): r"sys\.std(out|err) = |redirect_std",
}
ENVIRONMENT = re.compile(r"os\.(environ|getenv)")
SETS_A_VARIABLE = re.compile(
    r"""(?m)^([ \t]*).*(?:environ\[(?:['"](\w+)['"]|.*)\] = |"""
    r"""environ\.(?:setdefault|update|pop)\((?:['"](\w+))?|load_dotenv\()"""
)


def _root_of(node: ast.expr, through: tuple[type, ...]) -> ast.Name | None:
    while isinstance(node, through):
        node = node.func if isinstance(node, ast.Call) else node.value  # type: ignore[attr-defined]
    return node if isinstance(node, ast.Name) else None


def _acts_in(file: ImportingFile) -> dict[tuple[int, str], ast.expr]:
    """By line and name, each call whose result is thrown away, and each target of a store."""
    acts: dict[tuple[int, str], ast.expr] = {}
    for node in ast.walk(file.source.tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if root := _root_of(node.value.func, (ast.Attribute,)):
                acts[root.lineno, root.id] = node.value
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            root = _root_of(node, (ast.Attribute, ast.Subscript, ast.Call))
            acts.update({(root.lineno, root.id): node} if root else {})
    return acts


class Statements:
    def __init__(self, hazards: Hazards, survey: Survey, own: Collection[str]) -> None:
        self._hazards, self._own, self._acts = hazards, own, cache(_acts_in)
        self._lines = cache(lambda file: hazards.text_of(file).split("\n"))
        self._uses: dict[str, list[NameUse]] = defaultdict(list)
        for use in (it for it in survey.uses if it.origin.place.file == it.file):
            self._uses[use.origin.owner].append(use)
        self._targets = {
            (place.file, name): binding
            for (place, part), name in survey.bound_names.items()
            for binding in hazards.graph.at_place.get(place, ())
            if part == (binding.attribute or binding.module)
        }

    def effects_of(self, module: str) -> Iterator[Effect]:
        for use in self._uses[module] if self._hazards.file_of(module) in self._own else ():
            name, dot, rest = use.dotted.partition(".")
            binding = self._targets.get((use.file, name))
            if not binding or self._hazards.file_of(binding.module) in self._own:
                continue
            is_as_written = not binding.attribute and binding.module.partition(".")[0] == name
            subject = use.dotted if is_as_written else binding.target + dot + rest
            # Parsing every file would take long, so the line's text has the first word.
            text = "".join(self._lines(use.file)[use.origin.place.line - 1 :][:1])
            may_act = re.search(rf"(^|[:;=]|del)\s*{name}\b", text)
            may_keep = use.file == self._hazards.file_of(module) and self._changes(subject, text)
            if not (may_act or may_keep) or not (source := self._hazards.sources.get(use.file)):
                continue
            file = self._hazards.importing_file(source.file, binding.owner)
            act = self._acts(file).get((use.origin.place.line, name))
            if isinstance(act, ast.Attribute):
                yield Effect(module, use.origin.place, "attribute", f"{subject}.{act.attr}", "")
            elif isinstance(act, ast.Subscript):
                yield Effect(module, use.origin.place, "table", subject, "")
            elif act and not WITHOUT_STATE.match(subject):
                yield Effect(module, use.origin.place, "call", subject, "")
            elif may_keep and self._is_kept(file, use.origin.place.line):
                yield Effect(module, use.origin.place, "moment", subject, "")

    def _changes(self, subject: str, line: str) -> bool:
        """Whether reading it later could give another value."""
        if ENVIRONMENT.match(subject):
            return any(it in line for it in self._variables_set)
        patterns = (writes for read, writes in CHANGEABLE.items() if read.match(subject))
        texts = self._hazards.program_texts.values()
        return bool(CLOCK.match(subject)) or any(re.search(p, t) for p in patterns for t in texts)

    @cached_property
    def _variables_set(self) -> set[str]:
        """With the empty name if a function may set any."""
        texts = self._hazards.program_texts.values()
        settings = (it for text in texts if "env" in text for it in SETS_A_VARIABLE.findall(text))
        return {first or second for indent, first, second in settings if first or second or indent}

    def _is_kept(self, file: ImportingFile, line: int) -> bool:
        """In a name that is read after the module has loaded, or in a default."""
        for node in outside_functions(file.source.tree):
            if isinstance(node, ast.Assign | ast.AnnAssign) and line in lines_of(node):
                names = {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}
                kept = names.intersection(file.uses.rebound)
                read = {*file.uses.in_functions, *self._hazards.taken_from(file)}
                return not kept or not kept.isdisjoint(read)
            if isinstance(node, ast.FunctionDef) and node.lineno <= line < node.body[0].lineno:
                return True
        return False
