"""`--init` and `--update` lose nothing that was written while their targets ran."""

import threading

from budget_project import check, configure

from importdiag.check.files import editing, read_budgets, read_lock
from importdiag.check.lock import LockEntry, to_toml

ANOTHER = '[[tool.importdiag.budgets]]\nmodule = "other"\nmax_modules = 9\n'
EDITS_ONCE = f"""
import os
if not os.path.exists("edited"):
    open("edited", "w").close()
    with open("pyproject.toml", "a") as file:
        file.write({ANOTHER!r})
    with open("importdiag.lock", "w") as file:
        file.write({to_toml([LockEntry("other", "3.9", "linux")])!r})
"""


def locked(stage):
    return [entry.budget for entry in read_lock(stage.folder / "importdiag.lock")]


def test_init_keeps_a_budget_and_an_entry_that_came_meanwhile(stage):
    stage.write("app.py", EDITS_ONCE)
    assert check(stage, "--init", "app", "--max-ms", 60_000).code == 0
    assert [it.name for it in read_budgets(stage.folder / "pyproject.toml")] == ["other", "app"]
    assert locked(stage) == ["app", "other"]
    assert not list(stage.folder.glob(".*"))


def test_update_drops_only_what_was_stale_at_its_start(stage):
    stage.write("app.py", EDITS_ONCE.replace('"w") as', '"a") as').replace("format = 1", ""))
    configure(stage, 'module = "app"')
    stage.write("importdiag.lock", to_toml([LockEntry("gone", "3.9", "linux")]))
    assert check(stage, "--update").code == 0
    assert locked(stage) == ["app", "other"]


def test_editors_take_turns(tmp_path):
    path, has_entered = tmp_path / "importdiag.lock", threading.Event()

    def edit():
        with editing(path):
            has_entered.set()

    with editing(path):
        (other := threading.Thread(target=edit)).start()
        assert not has_entered.wait(0.1)
    other.join()
    assert has_entered.is_set()
