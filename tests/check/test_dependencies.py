"""Each side of --against has its own dependencies. The installers are real."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv
from budget_project import check, commit, configure, site_packages, snapshot
from packaging.requirements import Requirement

from importdiag.check.against.dependencies.installed import Installed

BUDGET = 'module = "app"\nmax_regression = "10%"'
AGAINST = ("--against", "main", "--max-seconds", "100")
SLOW = "import time\ntime.sleep(0.08)\n"
PINNED = 'package = [{name = "dep", version = "2.0"}]'


class Index:
    def __init__(self, stage, installer):
        self.stage, self.folder = stage, stage.folder.parent / "wheels"
        self.folder.mkdir()
        env = {k: v for k, v in stage.env.items() if not k.startswith(("PIP_", "UV_"))}
        for tool in ("PIP", "UV"):
            env |= {f"{tool}_FIND_LINKS": str(self.folder), f"{tool}_NO_INDEX": "1"}
        env |= {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(stage.folder.parent / "cache")}
        folders = [it for it in env["PATH"].split(os.pathsep) if not shutil.which("uv", path=it)]
        if installer == "uv":
            (self.folder / "uv").symlink_to(uv.find_uv_bin())
            folders.insert(0, str(self.folder))
        stage.env = env | {"PATH": os.pathsep.join(folders), "PIP_CONFIG_FILE": os.devnull}

    def publish(self, name, version, source="", requires=(), file=None, script=None):
        info = f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {it}\n" for it in requires)
        members = {
            file or f"{name}/__init__.py": source,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{script or ''}",
        }
        members[f"{info}/RECORD"] = "".join(f"{it},,\n" for it in [*members, f"{info}/RECORD"])
        with zipfile.ZipFile(self.folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for member, text in members.items():
                wheel.writestr(member, text)

    def uv(self, *words):
        command, stage = [uv.find_uv_bin(), *words], self.stage
        done = subprocess.run(command, env=stage.env, cwd=stage.folder, capture_output=True)
        assert not done.returncode, done.stderr

    def install(self, *requirements):
        self.uv("pip", "install", "--python", self.stage.python, *requirements)


@pytest.fixture
def index(own_stage, request):
    configure(own_stage, BUDGET)
    own_stage.write("app.py", "import dep")
    return Index(own_stage, getattr(request, "param", "uv"))


def bump(stage, old, new):
    stage.write("requirements.txt", old)
    commit(stage)
    stage.write("requirements.txt", new)


def causes(result):
    assert result.code == 1, result.text
    return [
        re.sub(r": [+-].*", "", it["cause"]) for it in result.rules["max_regression"]["problems"]
    ]


@pytest.mark.parametrize("index", ["uv", "pip"], indirect=True)
def test_a_bump_fails_with_its_versions_and_leaves_the_environment_alone(index):
    stage = index.stage
    index.publish("dep", "1.0", "import ns.base, ns.other", ["base<2", "other"])
    index.publish("dep", "2.0", "import ns.base, ns.other", ["base>=2", "other"])
    index.publish("base", "1.0", file="ns/base.py")
    index.publish("base", "2.0", SLOW, file="ns/base.py")
    index.publish("other", "1.0", file="ns/other.py")
    bump(stage, "dep==1.0", "# Bumped.\ndep==2.0")
    index.install("dep==2.0")
    # Only the user has it, so it must not be asked of the index.
    (index.folder / "other-1.0-py3-none-any.whl").unlink()
    before = snapshot(Path(site_packages(stage)))

    result = check(stage, *AGAINST)
    assert causes(result)[:2] == ["base 1.0 → 2.0", "dep 1.0 → 2.0"]
    assert re.search(r"base 1.0 → 2.0: \+(\d\d\d?) ms", result.text)
    assert snapshot(Path(site_packages(stage))) == before
    assert "importdiag-" not in result.text


def test_a_uv_lock_and_a_command_that_uv_runs(index):
    stage = index.stage
    for version, source in (("1.0", ""), ("2.0", SLOW)):
        index.publish("dep", version, f"{source}main = int", script="tool = dep:main")
    project = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n'
    budget = 'command = ["uv", "run", "tool"]\nmax_regression = "10%"\nmax_modules = 40'
    stage.write(
        "pyproject.toml", f'{project}dependencies = ["dep"]\n[[tool.importdiag.budgets]]\n{budget}'
    )
    stage.write(".gitignore", ".venv")
    stage.env["UV_PYTHON"] = os.path.realpath(stage.python)
    index.uv("lock", "--no-index", "--upgrade-package", "dep==1.0")
    commit(stage)
    index.uv("lock", "--no-index", "--upgrade-package", "dep==2.0")
    # As on a fresh runner, uv has to probe the interpreter.
    shutil.rmtree(stage.env["UV_CACHE_DIR"])
    stage.env["UV_FROZEN"] = "1"

    result = check(stage, *AGAINST)
    assert causes(result)[0] == "dep 1.0 → 2.0"
    problem = result.rules["max_regression"]["problems"][0]
    lines = (stage.folder / "uv.lock").read_text().splitlines()
    assert lines[problem["line"] - 1] == 'name = "dep"'
    assert result.rules["max_modules"]["verdict"] == "pass"
    assert [it.name for it in stage.folder.glob(".venv/lib/*/*/dep-*")] == ["dep-2.0.dist-info"]


@pytest.mark.parametrize(("at_ref", "code"), [(None, 1), ("2.0", 0)])
def test_a_forgotten_lock_counts_only_where_there_is_no_other(index, at_ref, code):
    stage = index.stage
    index.publish("dep", "1.0", "import time; time.sleep(0.05)")
    index.publish("dep", "2.0", f"{SLOW}time.sleep(0.05)")
    stage.write("poetry.lock", 'package = [{name = "dep", version = "1.0"}]')
    bump(stage, f"dep=={at_ref}" * bool(at_ref), "dep==2.0  # From now on.")
    index.install("dep==2.0")
    assert check(stage, *AGAINST).code == code


@pytest.mark.parametrize(
    ("file", "text", "besides"),
    [
        ("docker/Dockerfile", "RUN pip install 'dep=={}'", {}),
        ("requirements.txt", "dep=={}", {"uv.lock": PINNED}),
        ("requirements.txt", "dep=={}", {"uv.lock": PINNED, ".gitignore": "uv.lock"}),
        ("requirements.txt", "dep=={} --hash=sha256:{}", {}),
    ],
    ids=["no known form", "an unrelated lock", "an ignored lock", "hashes"],
)
def test_a_bump_is_found_wherever_it_is_declared(index, file, text, besides):
    for name, content in besides.items():
        index.stage.write(name, content)
    for version, source in (("1.0", ""), ("2.0", SLOW)):
        commit(index.stage)
        index.publish("dep", version, source)
        wheel = next(index.folder.glob(f"dep-{version}-*")).read_bytes()
        index.stage.write(file, text.format(version, hashlib.sha256(wheel).hexdigest()))
    index.install("dep==2.0")
    index.stage.env |= {"UV_REQUIRE_HASHES": "1"} if "hash" in text else {}
    assert causes(check(index.stage, *AGAINST))[0] == "dep 1.0 → 2.0"


def test_a_site_hook_that_comes_with_a_bump_counts_for_a_command(index):
    index.publish("hook", "1.0", file="hook.pth")
    index.publish("hook", "2.0", "import time; time.sleep(0.2)", file="hook.pth")
    configure(index.stage, 'command = ["python", "app.py"]\nmax_regression = "10%"')
    index.stage.write("app.py")
    bump(index.stage, "hook==1.0", "hook==2.0")
    index.install("hook==2.0")
    result = check(index.stage, *AGAINST)
    assert result.code == 1 and min(result.rules["max_regression"]["runs_ms"]) > 100


def test_a_fork_is_not_taken_for_its_upstream(tmp_path):
    (folder := tmp_path / "dep-1.0.dist-info").mkdir()
    origin = {"url": "https://x.invalid/fork", "vcs_info": {"requested_revision": "main"}}
    (folder / "direct_url.json").write_text(json.dumps(origin))
    has = Installed([str(tmp_path)], {}).has
    ends = ("fork@main", "upstream@main", "fork@v1")
    found = [has(Requirement(f"dep @ git+https://x.invalid/{it}")) for it in ends]
    assert found == [True, False, False]


def test_own_code_that_was_not_recognised_is_not_compared_with_itself(index):
    stage = index.stage
    index.publish("dep", "1.0", SLOW)
    index.publish("built", "1.0", "import dep")
    stage.write("requirements.txt", "dep")
    commit(stage)
    index.install("dep", "built")
    result = check(stage, "built", "--max-regression", "10%", *AGAINST)
    assert result.code == 2 and "imports nothing from" in result.text
    assert check(stage, "dep", "--max-regression", "10%", *AGAINST).code == 0


def test_uv_is_held_to_the_indexes_that_pip_would_use(index):
    stage = index.stage
    for version, source in (("1.0", ""), ("2.0", SLOW)):
        index.publish("dep", version, source)
    bump(stage, "dep==1.0", "dep==2.0")
    pip = [sys.executable, "-m", "pip", "--python", stage.python, "install", "-q", "dep==2.0"]
    subprocess.run(pip, env=stage.env, check=True)
    del stage.env["UV_FIND_LINKS"], stage.env["UV_NO_INDEX"]
    settings = stage.write("../pip.conf", f"[global]\nfind-links = {stage.temporary}")
    stage.env["PIP_CONFIG_FILE"] = str(settings)
    assert causes(check(stage, *AGAINST))[0] == "dep 1.0 → 2.0"
    (index.folder / "dep-1.0-py3-none-any.whl").unlink()
    (index.folder / "dep-2.0-py3-none-any.whl").unlink()
    assert "provided package locations" in check(stage, *AGAINST).text


def test_the_old_side_does_not_find_a_package_that_was_added(index):
    index.publish("dep", "1.0", "try: import extra\nexcept ImportError: pass")
    index.publish("extra", "1.0", SLOW)
    bump(index.stage, "dep", "dep\nextra")
    index.install("dep", "extra")
    assert causes(check(index.stage, *AGAINST))[0] == "extra 1.0, added"


def test_the_working_tree_gets_what_it_declares_though_that_is_not_installed(index):
    index.publish("dep", "1.0")
    index.publish("dep", "2.0", SLOW)
    bump(index.stage, "dep<2", "dep>=2")
    index.install("dep==1.0")
    assert causes(check(index.stage, *AGAINST))[0] == "dep 1.0 → 2.0"


def test_the_old_side_gets_what_only_it_imports(index):
    stage = index.stage
    for name in ("dep", "dropped"):
        index.publish(name, "1.0", SLOW)
    index.publish("dep", "2.0")
    stage.write("app.py", "import dep, dropped")
    bump(stage, "dep==1.0\ndropped", "dep==2.0")
    stage.write("app.py")
    index.install("dep==2.0")
    result = check(stage, *AGAINST)
    assert result.code == 0 and "dep 1.0 → 2.0; dropped 1.0, removed" in result.text


def test_what_the_target_does_not_import_is_not_installed(index):
    index.publish("dep", "1.0", SLOW)
    index.publish("linter", "2.0")
    bump(index.stage, "dep==1.0\nlinter==1.0", "dep==1.0\nlinter==2.0")
    index.install("dep", "linter")
    assert check(index.stage, *AGAINST).code == 0


def test_a_dependency_that_was_imported_and_is_now_declared_is_no_news(index):
    index.publish("dep", "1.0", SLOW)
    bump(index.stage, "", "dep")
    index.install("dep")
    assert check(index.stage, *AGAINST).code == 0


@pytest.mark.parametrize("index", ["uv", "pip"], indirect=True)
def test_a_version_that_cannot_be_installed_is_not_checked(index, request):
    index.publish("dep", "2.0")
    bump(index.stage, "dep==1.0", "dep==2.0")
    index.install("dep")
    result = check(index.stage, *AGAINST)
    summary, installer = result.rules["max_regression"]["summary"], request.node.callspec.id
    assert result.code == 2 and f"{installer} cannot install dep==1.0 for main: " in summary
    assert re.search("no version of dep==1.0|No matching distribution found", summary)


def test_a_changed_line_that_names_no_distribution_is_not_checked(index):
    index.publish("dep", "1.0", SLOW)
    line = "dep\ngit+https://me:hunter2@example.invalid/x.git@"
    bump(index.stage, f"{line}v1", f"{line}v2")
    index.install("dep")
    result = check(index.stage, *AGAINST)
    assert result.code == 2 and "requirements.txt:2" in result.text
    assert "hunter2" not in result.text
    for version in ("v1", "v2"):
        commit(index.stage)
        index.stage.write("requirements-docs.txt", f"git+https://example.invalid/x@{version}")
    assert check(index.stage, *AGAINST).code == 0
