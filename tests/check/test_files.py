import pytest
from hypothesis import given
from hypothesis import strategies as st
from stage import FIXTURES

from importdiag.check.files import read_budgets, read_lock, tomllib
from importdiag.check.lock import LockEntry, from_document, to_toml
from importdiag.model.errors import InputError

BUDGETS, LOCK = FIXTURES / "budgets/budgets.toml", FIXTURES / "budgets/format-1.lock"
TABLE = "[[tool.importdiag.budgets]]\n"
APP = f'{TABLE}module = "app"\n'


def test_the_samples_open():
    cli, command, code = read_budgets(BUDGETS)
    assert (cli.target.modules, cli.max_ms, cli.max_regression) == (["mypkg.cli"], 150, 0.1)
    assert (command.target.command, command.timeout) == (["mytool", "--help"], 30)
    assert code.name == "import mypkg; mypkg.connect"
    (entry,) = read_lock(LOCK)
    assert (entry.key, entry.children) == (("cli", "3.11", "linux-x86_64"), ["git"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("sample", "read"), [(BUDGETS, read_budgets), (LOCK, read_lock)])
def test_a_bom_and_crlf_change_nothing(tmp_path, sample, read, encoding):
    (tmp_path / "copy").write_bytes(sample.read_text().replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path / "copy") == read(sample)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (APP + "max-ms = 5", "budget 1: unknown key 'max-ms'; did you mean 'max_ms'?"),
        (APP + 'name = "x"\nmax_ms = "5"', "budget 'x': max_ms should be a positive number"),
        (APP + "max_ms = nan", "max_ms should be"),
        (APP + "max_modules = true", "max_modules should be a whole number"),
        (APP + 'forbid = "torch"', "forbid should be a list"),
        (APP + 'forbid = ["numpy>=2"]', "'numpy>=2' is not a package's name"),
        (APP + 'lock = "yes"', "lock should be true or false"),
        (APP + 'forbid_findings = ["fs_walk"]', "unknown kind 'fs_walk'; did you mean 'fs-walk'?"),
        (APP + "max_regression = 10", 'max_regression should be a percentage such as "10%"'),
        (APP + 'code = "pass"', "exactly one of module, code and command"),
        (APP + APP, "two budgets have the name 'app'"),
        (TABLE + 'command = "tool --help"', "command should be a list"),
        (TABLE + "module = 3", "module should be"),
        ("[[tool.importdiag.budget]]", "did you mean 'budgets'?"),
        ('[tool.importdiag.budgets]\nmodule = "app"', "double brackets"),
        ("[project]", "no budgets"),
        ("tool = 1", "no budgets"),
        (APP + "max_ms =", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_budgets_is_named(tmp_path, text, complaint):
    (tmp_path / "budgets.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        read_budgets(tmp_path / "budgets.toml")
    assert complaint in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format = 1", "format = 2", "upgrade"),
        ("format = 1", "", "no 'format' number"),
        ("children", "childs", "did you mean 'children'?"),
        ('"git"', "7", r"children\[0\] should be text"),
        ("children", "<<<<<<< HEAD\nchildren", "not valid TOML"),
    ],
)
def test_a_damaged_lock_is_named(tmp_path, old, new, complaint):
    (tmp_path / "lock").write_text(LOCK.read_text().replace(old, new))
    with pytest.raises(InputError, match=complaint):
        read_lock(tmp_path / "lock")


@pytest.mark.parametrize(
    ("old", "new", "is_to_be_mended"),
    [("format = 1", "format = 2", False), ("children", "upgrade", True)],
)
def test_only_a_damaged_lock_is_to_be_mended_or_deleted(tmp_path, old, new, is_to_be_mended):
    (tmp_path / "lock").write_text(LOCK.read_text().replace(old, new))
    with pytest.raises(InputError) as caught:
        read_lock(tmp_path / "lock")
    assert ("delete it" in str(caught.value)) == is_to_be_mended


@given(st.text(), st.lists(st.text()))
def test_any_text_survives_the_lock(name, walks):
    entry = LockEntry(name, "3.11", "linux-x86_64", walks=sorted(walks))
    assert from_document(tomllib.loads(to_toml([entry]))) == [entry]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ((), "has no rule"),
        (("--only", "ap"), "did you mean 'app'?"),
        (("--max-ms", "5"), "--max-ms needs a target"),
        (("--config", "none.toml"), "none.toml: No such file"),
    ],
)
def test_the_command_exits_with_2_and_one_line(tool, tmp_path, words, complaint):
    (tmp_path / "pyproject.toml").write_text(APP)
    result = tool("check", *words)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert complaint in result.err
