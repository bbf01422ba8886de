"""Plans the deferrals for small dependencies, as `kit --lazy` does."""

import os
import time

import pytest

from importdiag.capture.launch.signals import catching_signals
from importdiag.capture.launch.workspace import workspace
from importdiag.fixes.project import project_of
from importdiag.kit.lazy.planning import plan_deferrals
from importdiag.measuring import measure
from importdiag.model.errors import UsageError
from importdiag.model.target import Settings, Target
from importdiag.whatif.containing import contain_and_rehearse
from importdiag.whatif.runs import Runs

SLOW = "import time\ntime.sleep(0.004)\n"


def install(stage, files):
    (packages,) = (stage.folder.parent / "venv").glob("**/site-packages")
    for name, text in files.items():
        stage.write(packages / name, text)


def planned(stage, verify=None):
    target, kept = Target(command=[stage.python, "-B", "app.py"]), []
    settings = Settings(folder=str(stage.folder), streams="discard", syscalls="off")
    report = measure(target, settings, keep=kept.append)
    project = project_of(report, recording := kept[0].described)
    with catching_signals() as caught, workspace() as folder:
        runs = Runs(report, target, settings, folder, caught, time.monotonic() + 250, project.files)
        contain_and_rehearse(runs, project, recording)
        return plan_deferrals(runs, project, recording, verify, lambda doing: None), report.notes


def output_with(stage, deferrals, code):
    for file, source in deferrals.edited.items():
        stage.write(file).write_bytes(source.content)
    done = stage.plain("-B", "-c", code)
    return done.stdout.split() or done.stderr


SDK = {
    "sdk/__init__.py": """
        import sdk.table
        from sdk.calls import often, rarely
        from sdk.operators import Add
        from sdk.extras import extra
        import sdk.quiet
        from sdk.kinds import Used
        from sdk.implied import unused
        def name():
            return implied.__name__
    """,
    "sdk/calls.py": """
        import os
        from bulky import solve
        if os.sep:
            from tuned import tune
        try:
            from bulky import newer
        except ImportError:
            newer = None
        from .table import TABLE
        def often():
            return len(TABLE)
        def rarely():
            return solve(), tune(), newer
    """,
    "sdk/table.py": "TABLE = {}",
    "sdk/operators.py": SLOW + "from .table import TABLE\nclass Add: pass\nTABLE['add'] = Add",
    "sdk/extras.py": SLOW + "from shapes.table import names\nfrom shapes.round import Round\n"
    "def extra(): return names, Round",
    "sdk/quiet.py": SLOW,
    "sdk/kinds/__init__.py": "from .used import Used\nfrom .spare import Spare",
    "sdk/kinds/used.py": "class Used: pass",
    "sdk/kinds/spare.py": SLOW + "class Spare: pass",
    "sdk/implied.py": SLOW + "unused = 0",
    "shapes/__init__.py": "",
    "shapes/table.py": SLOW + "names = []",
    "shapes/round.py": SLOW + "from .table import names\nclass Round: pass\nnames.append(Round)",
    "bulky.py": "from solver import solve",
    "solver.py": SLOW + "def solve(): return 42",
    "tuned.py": SLOW + "import threads\ndef tune(): return 7",
    "threads.py": "import os\nos.environ['THREADS'] = '2'",
}


def test_unused_imports_wait_and_effects_stay(edge_stage):
    install(edge_stage, SDK)
    edge_stage.write("app.py", "import sdk\nsdk.often()\nfrom sdk.extras import extra\nsdk.Used")
    deferrals, _ = planned(edge_stage)
    assert deferrals.avoided == {
        "solver",
        "tuned",
        "shapes",
        "shapes.table",
        "shapes.round",
        "sdk.kinds.spare",
    }
    reasons = {it.module: it.reason for it in deferrals.kept}
    assert "registers something in sdk.table.TABLE" in reasons["sdk.operators"]
    assert "only for its effect" in reasons["sdk.quiet"]
    assert "uses sdk.implied without importing it" in reasons["sdk.implied"]
    code = """if 1:
        import os, sdk, sys
        print(os.environ["THREADS"], sdk.often(), "tuned" in sys.modules)
        print(len(sdk.extras.names), *sdk.rarely())
    """
    assert output_with(edge_stage, deferrals, code) == ["2", "1", "False", "1", "42", "7", "None"]


def test_what_breaks_the_output_or_the_tests_is_found_and_left_out(own_stage):
    names = ("fine", "loud", "tested")
    files = {f"{name}.py": SLOW + "print('hello')" * (name == "loud") for name in names}
    files["sdk.py"] = "import fine\nimport loud\nimport tested\ndef f(): fine, loud, tested"
    install(own_stage, files)
    own_stage.write("app.py", "import sdk, sys\nprint('fine' in sys.modules)")
    verify = "python -c \"import sdk, sys; sys.modules['tested']\""
    deferrals, notes = planned(own_stage, verify)
    assert [(it.module, os.path.basename(it.file), it.line) for it in deferrals.deferred] == [
        ("fine", "sdk.py", 1)
    ]
    reasons = {it.module: it.reason for it in deferrals.kept}
    assert "output differs" in reasons["loud"]
    assert "KeyError" in reasons["tested"]
    assert not any("never imported" in note for note in notes)
    assert any("prints whether a deferred module is loaded" in note for note in notes)


def test_tests_that_fail_or_try_nothing_are_pointed_out(own_stage):
    install(own_stage, {"sdk.py": "import bulky\ndef f(): bulky", "bulky.py": SLOW})
    own_stage.write("app.py", "import sdk")
    assert "never imported an edited file" in planned(own_stage, "exit 0")[1][-1]
    with pytest.raises(UsageError, match="--verify fails"):
        planned(own_stage, "exit 1")


def test_what_no_comparison_of_tables_shows_stays_and_a_patch_is_not_kept(own_stage):
    bodies = {
        "codec": "import codecs\ncodecs.register(lambda name: None)",
        "digits": "import decimal\ndecimal.getcontext().prec = 5",
        "alias": "import sys\nsys.modules['old_name'] = sys",
        "plugin": "from core import register\n@register\nclass Png: pass",
        "mode": "import os\nMODE = os.environ.get('MODE')",
        "copied": "",
        "limit": "import core\ncore.LIMIT = 2",
        "level": "import logging\nlogging.getLogger('another').setLevel(5)",
        "harmless": "import copyreg\nclass Own: pass\ncopyreg.pickle(Own, print)",
    }
    files = {f"{name}.py": f"{SLOW}{body}\ndef go(): return 1" for name, body in bodies.items()}
    files["core.py"] = "def register(kind):\n    register.all.append(kind)\nregister.all = []"
    files["core.py"] += "\nLIMIT = 1"
    files["sdk.py"] = "import core\ncore.register\n" + "".join(
        f"from {name} import go as {name}\ndef use_{name}(): return {name}()\n" for name in bodies
    )
    files["offering.py"] = """
        import sys
        for name in list(sys.modules):
            if name.startswith("copied"):
                sys.modules[f"{__name__}.{name}"] = sys.modules[name]
    """
    install(own_stage, files)
    own_stage.write("app.py", "import os, sdk, offering\nos.environ['MODE']='b'")
    deferrals, _ = planned(own_stage)
    assert deferrals.avoided & set(bodies) == {"harmless"}
    code = "import sdk, harmless; harmless.go = lambda: 'patched'; print(sdk.use_harmless())"
    assert output_with(own_stage, deferrals, code) == ["1"]
