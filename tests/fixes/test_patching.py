"""Edits, diffs and the sums behind them, on made-up runs."""

import ast
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.analysis.advice.slow_calls import slow_calls
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import MOST_GIVEN_UP, carrying, unused_imports
from importdiag.fixes.patching import diff
from importdiag.fixes.project import Project
from importdiag.fixes.source import Sources
from importdiag.fixes.survey import NameUse, Origin, Place, Request, Survey
from importdiag.model.report import Import, Process

NOWHERE = Place("", 0)


def planner_for(folder, costs, statements, used=(), version=(3, 11)):
    """`statements` has each importer, line and module. Every module is the user's own."""
    survey = Survey(was_observed=True)
    files = {name: str(folder / f"{name}.py") for name in ["__main__", *costs]}
    for at, (importer, line, module) in enumerate(statements):
        place = Place(files[importer], line)
        survey.requests.append(Request(Origin(importer, place, place), True, module, ()))
        survey.bound_names[place, module] = module
        if at in used:
            survey.uses.append(NameUse(Origin(importer, NOWHERE, NOWHERE), place.file, module))
    rows = [Import(name, None, ms, ms, origin=files[name]) for name, ms in costs.items()]
    project = Project(Process(1, "main", 99, rows, folder=str(folder)), {*files.values()}, (), ())
    return Planner(survey, project, Sources(), version)


def planned(folder, content, version=(3, 11), name="app"):
    """For a file whose `import heavy` is never used."""
    file = folder / f"{name}.py"
    file.write_bytes(content)
    line = 1 + content[: content.index(b"import heavy")].count(b"\n")
    statements = [("__main__", 1, name), (name, line, "heavy")]
    planner = planner_for(folder, {name: 1, "heavy": 50}, statements, {0}, version)
    return planner, planner.graph.in_file[str(file)]


def patched(folder, content, version=(3, 11), name="app"):
    planner, bindings = planned(folder, content, version, name)
    change = planner.change("", bindings)
    patch = diff(change.edits, planner.sources, planner.project)
    subprocess.run(["git", "apply"], input=patch, cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.py").read_bytes()


CLEAN = '# Café.\nimport heavy  # Naïve.\n\n\ndef f():\n    """É."""\n    return heavy.A\n'
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "no last line end": lambda text: text.rstrip().encode(),
    "form feed": lambda text: f"\f\n# \u2028 \x1c\n{text}".encode(),
}


@pytest.mark.parametrize("version", [(3, 11), (3, 15)])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_keeps_its_form_and_gets_the_same_edit_as_a_clean_one(tmp_path, form, version):
    clean = patched(tmp_path, CLEAN.encode(), version).decode()
    assert clean != CLEAN and "# Naïve." in clean
    assert patched(tmp_path, FORMS[form](CLEAN), version) == FORMS[form](clean)


@pytest.mark.parametrize("folder", ["my app", 'q"uo\\te', "é\tü", "$(a)"])
def test_a_path_stays_text_in_a_patch(tmp_path, folder):
    (tmp_path / folder).mkdir()
    assert b"__lazy_modules__" in patched(tmp_path, CLEAN.encode(), (3, 15), f"{folder}/app")


LATER = "from __future__ import annotations\n"
USE = "\ndef f(): return heavy\n"


@pytest.mark.parametrize(
    ("app", "other", "objection"),
    [
        (f"{LATER}import heavy\ndef f(a: heavy.A): pass\nrun(f)", "import typer", "at run time"),
        (f"{LATER}import heavy\nclass A:\n  a: heavy.A", "get_type_hints(A)", "at run time"),
        (f"{LATER}import heavy\nclass A:\n  a: heavy.ClassVar", "", "at run time"),
        (f"{LATER}import heavy\ndef f(a: heavy.A): pass\nf(1)", "import typer", None),
        (f"import heavy{USE}", "import app\napp.heavy = None", "other.py:2 sets app.heavy"),
        (f"import heavy{USE}", "import app as a\npatch.object(a, 'heavy')", "sets app.heavy"),
        (f"import heavy{USE}", "import app\nkind: app.heavy = None", None),
        (f"import heavy{USE}", "snapp.heavy = None", None),
        (f"import heavy{USE}'''\n>>> heavy.A\n'''", "", "in a doctest"),
        (f"if os:\n  import heavy\n  print(){USE}", "", "does other things too"),
        (f"A = 1\nif A:\n  import heavy\nA = 0{USE}", "", "depends on A"),
        ("if os:\n  import heavy\ndef f(os): return heavy", "", "has its own os"),
        ("import heavy\ndef f(): g(heavy, **locals())", "", "all its local variables"),
        (f"import heavy\nfrom b import *{USE}", "", "may replace heavy"),
        ("import heavy\ndef f(text): return eval(text)", "", "runs text as code"),
        (f"environ['A'] = '1'\nimport heavy\ndel environ['A']{USE}", "", "changes to environ"),
        (f"environ['A'] = '1'\nimport heavy\nB = environ['B']{USE}", "", None),
        (f"try:\n  import heavy\nexcept:\n  raise E('''a\nb'''){USE}", "", "several lines"),
    ],
)
def test_an_import_stays_where_moving_it_would_change_the_meaning(tmp_path, app, other, objection):
    (tmp_path / "other.py").write_text(other)
    planner, (binding,) = planned(tmp_path, app.encode())
    found = planner.objection(binding)
    assert found is None if objection is None else objection in str(found)


@pytest.mark.parametrize(
    ("app", "settings"),
    [
        ("import heavy\n", '[project.scripts]\nadmin = "app:heavy"'),
        ("import heavy\ndef f(name): return getattr(sys.modules[__name__], name)\n", ""),
    ],
)
def test_a_name_that_is_looked_up_by_text_is_still_served(tmp_path, app, settings):
    (tmp_path / "pyproject.toml").write_text(settings)
    assert b"def __getattr__" in patched(tmp_path, app.encode())


TYPED = """\
{before}import heavy

__all__ = ["heavy"]


def f(a: int) -> int:
    return a
"""


@pytest.mark.parametrize(
    ("before", "flag", "after"),
    [
        ("import typing as t\n\n", "t.TYPE_CHECKING", "import typing as t\n\n"),
        (
            "from typing import Any\n\n",
            "TYPE_CHECKING",
            "from typing import TYPE_CHECKING, Any\n\n",
        ),
        ("import os\n\n", "TYPE_CHECKING", "import os\n\nTYPE_CHECKING = False\n\n"),
        ("", "TYPE_CHECKING", "TYPE_CHECKING = False\n\n"),
    ],
)
def test_a_getattr_is_typed_and_hidden_from_checkers_as_the_file_spells_it(
    tmp_path, before, flag, after
):
    text = patched(tmp_path, TYPED.format(before=before).encode()).decode()
    assert text.startswith(f"{after}if {flag}:\n    import heavy\n\nif not {flag}:\n\n")
    assert "    def __getattr__(name: str) -> object:\n" in text
    assert 'attribute {name!r}")\n\n\n__all__' in text


def test_a_function_gets_only_the_part_of_a_guard_that_it_reads(tmp_path):
    guard = "try:\n  import heavy\n  HAS = True\nexcept ImportError:\n  HAS = False\n"
    text = patched(tmp_path, f"{guard}def f():\n  heavy\ndef g():\n  HAS\n".encode()).decode()
    first, second = text.split("def g")
    assert "import heavy\n  except ImportError:\n    pass\n" in first
    assert second.count("HAS") == 3


@pytest.mark.parametrize(
    ("old", "new"), [("['heavy', 'a']", "['a']"), ("{'a', 'heavy',}", "{'a',}"), ("['heavy']", "")]
)
def test_a_moved_import_leaves_the_projects_list_of_lazy_modules(tmp_path, old, new):
    text = patched(tmp_path, f"__lazy_modules__ = {old}\nimport heavy{USE}".encode()).decode()
    assert text.partition("def")[0] == (new and f"__lazy_modules__ = {new}\n")


def test_comments_move_with_their_import_and_a_string_is_no_comment(tmp_path):
    before = "A = 1\n\n# Why.\nimport heavy  # How.\n\ndef f():\n  '''a\n  # b'''\n  heavy\n"
    after = "A = 1\n\ndef f():\n  '''a\n  # b'''\n  # Why.\n  import heavy  # How.\n\n  heavy\n"
    assert patched(tmp_path, before.encode()).decode() == after


@pytest.mark.parametrize("old", ["[]", "{'a'}", "(\n    'a',\n)"])
def test_a_list_of_lazy_modules_is_added_to(tmp_path, old):
    new = patched(tmp_path, f"__lazy_modules__ = {old}\nimport heavy\n".encode(), (3, 15))
    assert set(ast.literal_eval(ast.parse(new).body[0].value)) == {"heavy", *ast.literal_eval(old)}


@pytest.mark.parametrize(
    ("name", "text", "oldest"),
    [
        ("pyproject.toml", '[project]\nrequires-python = ">=3.15,<4"', (3, 15)),
        ("pyproject.toml", "\ufeffrequires-python='!=3.7.*, >= 3.9.2'\r\n", (3, 9)),
        ("pyproject.toml", '# requires-python = ">=3.15"\nrequires-python = "~=3.10"', (3, 10)),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.11"', (3, 11)),
        ("pyproject.toml", 'requires-python = "<3.15"', None),
        ("setup.cfg", "[options]\npython_requires = >=3.8", (3, 8)),
        ("setup.py", "setup(name='a', python_requires='>=3.12')", (3, 12)),
    ],
)
def test_the_oldest_python_is_read_as_projects_write_it(tmp_path, name, text, oldest):
    (tmp_path / name).write_text(text)
    project = planner_for(tmp_path, {}, []).project
    assert project.oldest_python(str(tmp_path / "app.py")) == oldest


@st.composite
def programs(draw):
    costs = draw(st.dictionaries(st.sampled_from("abcdefg"), st.integers(0, 99), min_size=1))
    edges = st.tuples(st.sampled_from(["__main__", *costs]), st.sampled_from(list(costs)))
    loaded, statements = {"__main__"}, []
    for line, (importer, module) in enumerate(draw(st.lists(edges, unique=True)), start=1):
        if importer in loaded:
            loaded.add(module)
            statements.append((importer, line, module))
    return costs, statements, draw(st.sets(st.integers(0, len(statements))))


@given(program=programs())
def test_rows_add_up_to_the_saving_and_the_kept_edits_carry_it(tmp_path_factory, program):
    costs, statements, used = program
    planner = planner_for(tmp_path_factory.getbasetemp() / "none", *program)
    needed = {"__main__"}
    for _ in statements:
        needed |= {row[2] for at, row in enumerate(statements) if at in used and row[0] in needed}
    saving = sum(costs[name] for name in {row[2] for row in statements} - needed)
    rows = unused_imports(planner)
    assert len(rows) == len(statements) - len(used - {len(statements)})
    assert sum(row.ms for row in rows) == saving

    graph = planner.graph
    kept = carrying(graph, {it for each in graph.named.values() for it in each}, {})
    carried = graph.ms_of(graph.avoided(kept))
    assert carried >= (1 - MOST_GIVEN_UP) * saving
    assert all(graph.ms_of(graph.avoided(kept.keys() - {one})) < carried for one in kept)


REWRITES = [(it, rewrite) for it in slow_calls() for rewrite in it.rewrites if not it.imports]


@pytest.mark.parametrize(("known", "rewrite"), REWRITES)
def test_each_rewrite_gives_the_same_value(known, rewrite):
    names = {"A": "a: [1, b]" if known.name == "yaml.load" else {"a": [1]}, "B": None, "N": 0}
    exec("import inspect, platform, sys, yaml", names)
    wrapper = "list" if "_all" in rewrite.slow else ""
    assert eval(f"{wrapper}({rewrite.slow}) == {wrapper}({rewrite.cheap})", names)
