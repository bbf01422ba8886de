"""Budgets and git history on a stage."""

import json
import subprocess
import textwrap


def configure(stage, *budgets, name="pyproject.toml"):
    tables = (f"[[tool.importdiag.budgets]]\n{textwrap.dedent(each)}\n" for each in budgets)
    return stage.write(name, "\n".join(tables))


def check(stage, *words):
    """Adds `rules`: the JSON result of each of the first budget's rules."""
    saved = stage.folder.parent / "check.json"
    saved.unlink(missing_ok=True)
    python = [] if "--python" in words else ["--python", stage.python]
    result = stage.tool("check", *python, "--json", saved, *words)
    result.budgets = json.loads(saved.read_text())["budgets"] if saved.exists() else []
    result.rules = {rule["rule"]: rule for each in result.budgets[:1] for rule in each["rules"]}
    result.text = " ".join((result.out + result.err).split())
    assert not list(stage.temporary.glob("importdiag-*"))
    return result


def git(stage, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, words)]
    done = subprocess.run(command, cwd=stage.folder, env=stage.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def commit(stage):
    if not (stage.folder / ".git").exists():
        git(stage, "init", "-q", "-b", "main")
        (stage.folder / ".git/info").mkdir(exist_ok=True)
        (stage.folder / ".git/info/exclude").write_text("__pycache__/\n")
    git(stage, "add", "-A")
    git(stage, "commit", "-q", "--allow-empty", "-m", "A change")
    return git(stage, "rev-parse", "HEAD")


def site_packages(stage):
    return stage.plain("-c", "import site; print(site.getsitepackages()[0])").stdout.strip()


def add_package(stage, name, text=""):
    """A third party's module, outside the project."""
    stage.env["PYTHONPATH"] = str(stage.folder.parent / "site-packages")
    return stage.write(f"../site-packages/{name}.py", text)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}
