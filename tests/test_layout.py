"""What import-linter cannot hold: the size of folders, the C files, and names in pyproject.toml."""

import importlib.util
import re
import subprocess
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

from stage import ROOT

from importdiag.check.files import read_budgets

SOURCE_SUFFIXES = (".py", ".c", ".h", ".js")


def test_no_folder_but_the_labels_has_more_than_20_source_files():
    files = (
        path for top in ("importdiag", "native_hooks", "tests") for path in ROOT.glob(f"{top}/**/*")
    )
    sizes = Counter(path.parent for path in files if path.suffix in SOURCE_SUFFIXES)
    assert [folder.name for folder, size in sizes.items() if size > 20] == ["labels"]


def test_the_tests_folders_are_the_packages():
    folders = {path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py")}
    others = [folder for folder in folders if not (ROOT / "importdiag" / folder).is_dir()]
    assert others == [Path("platforms")]


def test_the_modules_that_our_budgets_forbid_exist():
    for budget in read_budgets(ROOT / "pyproject.toml"):
        assert all(map(importlib.util.find_spec, budget.forbid)), budget.name


def test_the_preloaded_librarys_files_need_one_another_in_no_circle(tmp_path):
    sources = ROOT.glob("native_hooks/preload/**/*.c")
    subprocess.run(["cc", "-c", "-D_GNU_SOURCE", "-fPIC", *sources], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", "-Ag", *tmp_path.glob("*.o")], text=True)
    rows = re.findall(r"(\w+)\.o:\w* +(\w) (\S+)", symbols)
    homes = {name: file for file, kind, name in rows if kind != "U"}
    needs = TopologicalSorter()
    for file, kind, name in rows:
        needs.add(file, *([homes[name]] if kind == "U" and name in homes else []))
    order = list(needs.static_order())
    assert order.index("probe_functions") < order.index("interpreter") < order.index("process")
