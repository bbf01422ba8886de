"""Targets as people type them, and the environment that each is run in."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.capture.launch import interpreter
from importdiag.capture.launch.interpreter import choose_interpreter, with_environment_first
from importdiag.capture.launch.plan import plain_arguments
from importdiag.cli import run, target_options
from importdiag.cli.parser import Parser
from importdiag.cli.typed_target import read_target
from importdiag.model.errors import ImportdiagError, UsageError
from importdiag.model.target import Settings, Target


def parsed(*words):
    parser = Parser("importdiag", None)
    parser.add_argument("--version", action="version", version="ours")
    run.add_arguments(parser)
    return parser.parse_words(list(map(str, words)))


def target(*words):
    return target_options.target_from(parsed(*words))


def touch(*paths, text=""):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def install(site, name, *files):
    touch(*(site / file for file in files))
    record = "".join(f"{file},,\n" for file in (*files, "../../../bin/tool.py"))
    touch(site / f"{name}-1.0.dist-info/RECORD", text=record)


@pytest.fixture
def project(tmp_path, monkeypatch, make_environment):
    """A project's folder, with a .venv that is not activated. Gives its site-packages."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    make_environment(tmp_path / ".venv")
    touch("pyproject.toml", "app.py", "my app.py", "pkg/__init__.py", "pkg/sub/__init__.py")
    touch(".venv/bin/flask")
    os.chmod(".venv/bin/flask", 0o755)
    touch("zipped/__main__.py", "both/__init__.py", "both/__main__.py", "src/lib/__init__.py")
    return Path(interpreter.site_packages_in(str(tmp_path / ".venv"))[0])


CALL = "from pkg.cli import App; raise SystemExit(App.run())"


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["app.py", "--runs", "3", "--", "x"], ["python", "app.py", "--runs", "3", "--", "x"]),
        (["--runs", "2", "my app.py", "-c"], ["python", "my app.py", "-c"]),
        (["--json", "app.py", "-m", "pkg", "--version"], ["python", "-m", "pkg", "--version"]),
        (["-mpkg"], ["python", "-mpkg"]),
        (["zipped/", "-h"], ["python", "zipped/", "-h"]),
        (["python3", "-X", "dev", "app.py"], ["python3", "-X", "dev", "app.py"]),
        (["pkg.cli:App.run", "--help"], ["python", "-c", CALL, "--help"]),
        (["import jinja2", "--runs", "2"], "import jinja2"),
        (["import", "a,", "b"], "import a, b"),
        (["from", "a", "import", "b"], "from a import b"),
        (["import os; os.stat('a/b.py')"], "import os; os.stat('a/b.py')"),
        (["a,b", "c", "--runs=2"], ("a", "b", "c")),
        (["flask,app"], ("flask", "app")),
        (["flask", "jinja2"], ("flask", "jinja2")),
        (["pkg/", "./pkg/sub/", "--all"], ("pkg", "pkg.sub")),
    ],
)
def test_what_has_one_meaning_is_taken_so(project, words, meant):
    form = {list: "command", str: "code", tuple: "modules"}[type(meant)]
    assert target(*words) == Target(**{form: list(meant) if form == "modules" else meant})


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["mkdocs", "--version"], ["`-- mkdocs --version`", "leave out --version"]),
        (["mkdocs", "build", "--site-key=hush"], ["`-- mkdocs build --site-key ...`"]),
        (["uv", "run", "app.py"], ["`-- uv run app.py`"]),
        (["uvicorn", "app:api"], ["`-- uvicorn app:api`"]),
        (["json", "--rums", "3"], ["did you mean --runs"]),
        (["--python", "a", "--python", "b", "json"], ["given twice", "diff a b TARGET"]),
        (["-c", "a", "-c", "b"], ["-c is given twice"]),
        (["--python", ".venv", "--", "/usr/bin/python3"], ["two interpreters"]),
        (["both/"], ["`both` or `-m both`"]),
        (["src/lib"], ["is a folder", "`lib`"]),
        (["ap.py"], ["no such file", "Did you mean app.py"]),
        # It would import the package pkg, and only then fail.
        (["pkg.py"], ["no such file"]),
        (["app.pyy"], ["Did you mean app.py"]),
        (["app.py:main"], ["leave out .py"]),
        (["flask", "app"], ["`-- flask app`", "`flask,app`"]),
        (["--python", ".venv", "--", "python3.99"], ["two interpreters"]),
        (["mkdocs --version"], ["after --", "after -c"]),
        (["jinja2==3.1"], ["give jinja2 alone"]),
        (["-m"], ["needs a module"]),
        (["no-such-thing"], ["no module or distribution", ".venv"]),
    ],
)
def test_what_has_two_meanings_or_none_is_refused(project, words, said):
    with pytest.raises(ImportdiagError) as refusal:
        target(*words)
    assert all(part in str(refusal.value) for part in said), refusal.value
    assert "hush" not in str(refusal.value)


@given(st.lists(st.sampled_from(["--", "-h", "--runs", "-c", "-m", "x.py", "a b", "", "--pid=1"])))
def test_all_that_follows_a_script_is_its_own(arguments):
    options = parsed("--runs", 2, "app.py", *arguments)
    assert (options.program, options.runs, options.code) == (["app.py", *arguments], 2, None)


def test_an_option_of_ours_after_a_script_is_pointed_out(project, capfd):
    parsed("app.py", "--epochs", 3, "--help")
    assert not capfd.readouterr().err
    parsed("app.py", "--json=out.json")
    assert "--json is passed to the target" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("typed", "name", "files", "module"),
    [
        ("PyYAML", "pyyaml", ["yaml/__init__.py", "yaml/a.py", "_yaml/__init__.py"], "yaml"),
        ("pillow", "Pillow", ["PIL/__init__.py", "pillow.libs/libz.so", "tests/a.py"], "PIL"),
        ("python-dateutil", "python_dateutil", ["dateutil/__init__.py"], "dateutil"),
        ("ruamel.yaml", "ruamel.yaml", ["ruamel/yaml/__init__.py"], "ruamel.yaml"),
        (
            "protobuf",
            "protobuf",
            ["google/protobuf/__init__.py", "google/_upb/m.so"],
            "google.protobuf",
        ),
        ("Py-Fast", "py_fast", ["fast.cpython-312-x86_64-linux-gnu.so"], "fast"),
        ("Attrs", "attrs", ["attr/__init__.py", "attrs/__init__.py"], "attrs"),
        # A module of that name goes first.
        ("app", "app", ["other.py"], "app"),
    ],
)
def test_a_distribution_stands_for_its_module(project, typed, name, files, module):
    install(project, name, *files)
    Path("pillow").mkdir()  # A clone of its repository is no module.
    assert target(typed).modules == [module]


def test_an_editable_distribution_and_one_of_several_modules(project, tmp_path):
    install(project, "my_lib", "_my_lib.pth")
    touch(project / "_my_lib.pth", text=f"{tmp_path / 'src'}\n")
    assert target("my-lib").modules == ["lib"]
    install(project, "kit", "one.py", "two/__init__.py")
    with pytest.raises(UsageError, match="kit has 2 modules: one, two"):
        target("kit")


def test_the_environment_is_found_in_uvs_order(project, tmp_path, monkeypatch, make_environment):
    def chosen(folder=None):
        return Path(choose_interpreter(Target(["json"]), None, folder)).parent.parent.name

    for name in ("conda", "active", "moved"):
        make_environment(tmp_path / name)
    assert chosen() == chosen(str(tmp_path / "pkg/sub")) == ".venv"
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert (chosen(), chosen(str(tmp_path.parent))) == (".venv", "conda")
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "moved")
    assert chosen() == "moved"
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "work")
    assert chosen() == "conda"
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    assert chosen() == "active"


def test_a_broken_environment_is_not_passed_over(project):
    for program in Path(".venv/bin").glob("python*"):
        program.unlink()
    with pytest.raises(UsageError, match=r"\.venv has no working interpreter"):
        target("json")
    whole = Target(command=[sys.executable, "app.py"])
    assert with_environment_first(whole, Settings()) == Settings()


def test_a_strangers_environment_in_a_public_folder_is_not_run(project, tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    if os.getuid() == 0:
        os.chown(".venv", 1234, 1234)
    else:
        monkeypatch.setattr(os, "getuid", lambda: 1234)
    assert choose_interpreter(Target(["json"]), None) == sys.executable


def test_a_command_is_looked_up_in_the_environment_first(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join(["/usr/bin", str(tmp_path / ".venv/bin")]))
    for python in (None, ".venv"):
        settings = with_environment_first(Target(command=["tool"]), Settings(python=python))
        assert os.get_exec_path(settings.environment)[0] == str(tmp_path / ".venv/bin")
        assert with_environment_first(Target(command=["tool"]), settings) == settings
    exact = os.path.realpath(sys.executable)
    assert plain_arguments(Target(command=["python", "a.py"]), Settings(exact)) == [exact, "a.py"]


def test_with_no_environment_a_script_gets_the_interpreter_that_has_its_imports(
    project, monkeypatch
):
    Path(".venv").rename("elsewhere")
    monkeypatch.setenv("PATH", os.path.abspath("elsewhere/bin"))

    def program(text):
        touch("app.py", text=text)
        options = parsed("app.py")
        return plain_arguments(target_options.target_from(options), Settings(options.python))[0]

    assert (program("import rich"), program("import not_ours")) == (sys.executable, "python3")
    assert program("import pkg") == sys.executable
    monkeypatch.setattr(interpreter, "MARKS_OF_A_TOOL", ["pyvenv.cfg"])
    assert program("import pkg") == "python3"


def test_a_script_that_is_saved_in_a_budget_is_named_from_its_folder(
    project, tmp_path, monkeypatch
):
    Path(".venv").rename("elsewhere")
    touch("pkg/app.py", text="import rich")
    monkeypatch.chdir("pkg")
    read_target(options := parsed("app.py"), saved_in=str(tmp_path))
    assert (options.command, options.python) == (["python3", "./pkg/app.py"], None)


def test_a_script_and_a_tool_run_in_the_projects_environment(stage, make_environment):
    python = make_environment(stage.folder / ".venv")
    text = stage.write("app.py", "import sys; print(sys.prefix, *sys.argv[1:])").read_text()
    stage.write(".venv/bin/mytool", f"#!{python}\n{text}").chmod(0o755)
    for words in (["app.py", "--version"], ["--", "mytool", "--version"]):
        result = stage.tool(*words)
        assert (result.code, result.out.splitlines()[0]) == (0, f"{python.parents[1]} --version")


def test_a_missing_module_gets_one_line(stage, make_environment):
    make_environment(stage.folder / ".venv")
    stage.write("jinja2.py")
    result = stage.tool("--json", "report.json", "jinja")
    said = (
        "ModuleNotFoundError: No module named 'jinja' in .venv/bin/python. Did you mean jinja2?\n"
    )
    assert (result.code, result.out + result.err) == (3, said)
    assert stage.tool("show", "report.json").out == said
    assert stage.tool("-m", "jinja").out == said

    make_environment(stage.folder / "venv")
    touch(Path(interpreter.site_packages_in(str(stage.folder / "venv"))[0], "flask.py"))
    stage.write("app.py", "import flask")
    result = stage.tool("app.py")
    assert "Traceback" in result.err
    assert "It is in venv: give --python venv." in " ".join(result.out.split())
