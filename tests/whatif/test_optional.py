"""Optional packages and plugins: which are tried without, and that the target then lacks them."""

from pathlib import Path

import pytest
from workbench import Workbench

from importdiag.fixes.applying import apply_text, combinable, combined
from importdiag.fixes.optional.packages import OptionalPackages
from importdiag.fixes.optional.requirements import required_by_project
from importdiag.whatif.safety import Safety

APP = """
    import importlib.metadata, importlib.util, os, sys
    import host, space.kept
    try:
        import tried, wanted, declared, also_plain
        import space.part
        import fast
    except ImportError:
        pass
    try:
        import insisted
    except ImportError:
        raise SystemExit("install it")
    if importlib.util.find_spec("asked"):
        import asked
    import also_plain
    off = os.environ.get("PYTEST_ADDOPTS", "").split()
    loaded = [
        f"{each.name}-1.0"
        for distribution in sorted(importlib.metadata.distributions(), key=lambda it: it.name)
        for each in distribution.entry_points
        if f"no:{each.name}" not in off and each.load()
    ]
    print("plugins:", *loaded)
"""


def install(stage, name, file=None, requires=(), plugin_of=None, installer="pip"):
    (site,) = Path(stage.python).parent.parent.glob("lib/*/site-packages")
    file, metadata = file or f"{name}/__init__.py", site / f"{name}-1.0.dist-info"
    stage.write(site / file)
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    stage.write(metadata / "METADATA", f"Name: {name}\nVersion: 1.0\n{needs}")
    stage.write(metadata / "RECORD", f"{file},,\n")
    stage.write(metadata / "INSTALLER", installer)
    if plugin_of:
        stage.write(metadata / "entry_points.txt", f"[{plugin_of}]\n{name} = {name}\n")


def test_what_is_optional_is_tried_without(own_stage, monkeypatch):
    monkeypatch.setattr("importdiag.fixes.optional.packages.is_worth_showing", lambda *ms: True)
    stage = own_stage
    for name in ("tried", "wanted", "declared", "also_plain", "insisted", "behind"):
        install(stage, name)
    install(stage, "asked", installer="uv")
    install(stage, "host", requires=["wanted>=1", "tried; extra == 'all'"])
    install(stage, "part", "space/part.py")
    install(stage, "kept", "space/kept.py")
    install(stage, "addon", plugin_of="host.plugins")
    for name in ("one", "two"):
        install(stage, name, plugin_of="pytest11")
    (plugin,) = Path(stage.python).parent.parent.glob("lib/*/site-packages/one/__init__.py")
    plugin.write_text("import sys; print('one is old', file=sys.stderr)")
    stage.write("fast.py", "import behind")
    stage.write("pyproject.toml", '[project]\ndependencies = ["Declared>=1"]')
    stage.write("app.py", APP)
    stage.env["PYTEST_ADDOPTS"] = "-q"
    bench = Workbench(stage, "app.py")
    found = OptionalPackages(bench.planner).changes(stage.python, stage.env)
    changes = {change.title.split()[-1]: change for change in found}
    assert {*changes} == {"tried", "asked", "part", "behind", "addon", "one", "two"}
    assert all(change.condition for change in changes.values())
    assert changes["asked"].uninstalling == [f"uv pip uninstall --python {stage.python} asked"]

    parts = [changes[name] for name in ("part", "asked", "addon", "one", "two")]
    whole = combined(combinable(parts, bench.planner), bench.planner)
    assert whole.environment == {"PYTEST_ADDOPTS": "-q -p no:one -p no:two"}
    text = apply_text(whole, [], stage.python, bench.runs.sources, bench.project)
    assert text.startswith('export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -p no:one -p no:two"\n')
    variant = bench.runs.variant(whole)
    assert Safety(bench.runs, bench.planner).rehearse(variant) is None
    assert variant.output()[0] == "plugins:\n"
    assert whole.warnings == ['Standard error then lacks "one is old".']
    # Without space.part, the import after it is not reached.
    assert {"space.kept", "fast", "asked"} & variant.surveys()[0].requested() == {"space.kept"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "# b\n-r other.txt\nA_b[x]==1\n"),
        ("setup.cfg", "[options]\ninstall_requires =\n    a.b>=1\nzip_safe = no"),
        ("setup.py", "setup(install_requires=['a-b[x]'], extras_require={'c': ['c']})"),
        ("pyproject.toml", "[tool.poetry.dependencies]\na-b = '*'\nc = {optional = true}"),
    ],
)
def test_a_project_may_declare_its_needs_in_any_usual_place(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert required_by_project(str(tmp_path)) == {"a-b"}
