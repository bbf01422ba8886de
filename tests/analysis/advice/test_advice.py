"""The line to change, whose the fix is, and advice that is true of the program."""

import pytest
from made_up_projects import MadeUpProject
from made_up_runs import JOIN, STANDARD, frame

from importdiag.model.stack import Stack

STACK = frame(f"{STANDARD}/inspect.py", "stack")
TRY_BIG = "Try importing big on first use. whatif checks that it has no side effects."


@pytest.fixture
def run(tmp_path):
    return MadeUpProject(tmp_path)


def test_all_calls_of_a_helper_are_one_finding_at_the_helper(run):
    helper = run.write("marks.py", "import inspect\ndef mark():\n    return inspect.stack('x')")
    for number in range(30):
        with run.own_module(f"m{number}"):
            run.computes(10, 2, [STACK, frame(helper, "mark", 3)])
    (finding,) = run.analysed().report.findings
    assert (finding.fix_file, finding.fix_line, finding.call) == (helper, 3, "inspect.stack")
    assert (finding.ms, finding.spread_over, finding.fix_in) == (300, 30, "project")
    assert "sys._getframe" in finding.advice


@pytest.mark.parametrize(
    ("body", "callers", "advice"),
    [
        ("lib.make()", 1, "It runs during the import. Do it on first use"),
        ("[lib.make() for _ in x]", 1, "It runs during the import, in a loop."),
        ("lib.make()", 5, "It runs during the import, for at least 5 callers."),
        ("lib.make(", 1, "It runs during the import. Do it on first use"),
    ],
)
def test_other_work_is_said_to_be_repeated_only_on_evidence(run, body, callers, advice):
    calls = [frame(run.install("lib"), "make"), frame(f"{run.root}/app.py", "build", 2)]
    with run.own_module("app", f"def build():\n    {body}"):
        for caller in range(callers):
            run.computes(100, 3 + caller, calls)
    finding = run.analysed().finding("python-hotspot")
    assert finding.advice.startswith(advice) and finding.fix_line == 2
    assert finding.call == "lib.make"


@pytest.mark.parametrize(
    ("inner", "error", "advice"),
    [
        ("scanner", None, "CSafeLoader"),
        ("scanner", "ModuleNotFoundError", "which this one lacks"),
        ("constructor", None, "It runs during the import."),
    ],
)
def test_the_cheap_form_is_advised_only_where_it_would_help(run, inner, error, advice):
    calls = [frame(f"{run.site}/yaml/{inner}.py", "next"), frame(run.install("yaml"), "load")]
    with run.own_module("app", "import yaml\nyaml.load(text)"):
        with run.importing("yaml._yaml", origin=None, error=error):
            pass
        run.computes(100, 2, calls)
    assert advice in run.analysed().finding("python-hotspot").advice


@pytest.mark.parametrize(
    ("use", "left"),
    [
        ("def f(): return lib.x", " You can try putting off the import at app.py:1."),
        ("class A(lib.Base): pass", ""),
    ],
)
def test_a_fix_in_a_dependency_names_it_and_what_is_left_to_the_reader(run, use, left):
    file = run.install(
        "lib", "import time\n\ntime.sleep(1)", distribution="Some_Lib", version="2.5"
    )
    with run.own_module("app", f"import lib\n{use}"):
        with run.importing("lib", origin=file):
            run.sleeps(500, line=3)
        run.sleeps(100, line=9)
    result = run.analysed()
    theirs, ours = result.report.findings
    assert (theirs.fix_in, theirs.distribution, theirs.version) == ("dependency", "some-lib", "2.5")
    assert theirs.advice.endswith(f"This is some-lib's code (2.5 is installed).{left}")
    assert (theirs.fix_file, theirs.fix_line, theirs.own_line, ours.fix_in) == (
        file,
        3,
        1,
        "project",
    )
    assert "app.py:1 lib → lib/__init__.py:3 time.sleep" in " ".join(result.out.split())
    assert result.out.index("lib sleeps") < result.out.index("app sleeps")


@pytest.mark.parametrize(
    ("use", "advice", "fix_in"),
    [
        ("def f(): big.x", TRY_BIG, "project"),
        ("", TRY_BIG, "project"),
        ("def f(: big.x", "Its source was not read.", "project"),
        ("class A(big.B): pass", "app.py:2 uses it at once, as a base class, so", "dependency"),
        ("@big.d\ndef f(): pass", "app.py:2 uses it at once, as a decorator, so", "dependency"),
        ("X = big.x", "app.py:2 uses it at once, while it loads.", "project"),
    ],
)
def test_an_import_is_the_one_to_try_unless_it_is_needed_at_once(run, use, advice, fix_in):
    with run.own_module("app", f"import big\n{use}"):
        run.imports_heavy("big")
    result = run.analysed()
    finding, is_to_try = result.finding("heavy-import"), advice == TRY_BIG
    assert advice in finding.advice and (finding.fix_in, finding.fix_line) == (fix_in, 1)
    assert ("Try importing" in finding.advice, finding.cannot_wait) == (is_to_try, not is_to_try)
    assert ("See what helps: importdiag whatif" in result.out) == is_to_try


@pytest.mark.parametrize(("use", "file"), [("def f(): table.A", "app"), ("table.A()", "table")])
def test_the_importer_of_what_is_needed_at_once_is_the_one_to_try(run, use, file):
    app = run.own_module("app", f"import os\nimport table\n{use}")
    with app, run.own_module("table", "import big\nclass A(big.B): pass", line=2):
        run.imports_heavy("big")
    finding = run.analysed().finding("heavy-import")
    assert ("Try importing table (app.py:2)" in finding.advice) == (file == "app")
    assert finding.fix_file.endswith(f"{file}.py")


def test_the_framework_that_runs_the_program_is_not_to_be_put_off(run):
    with run.own_module("app", "import web\ndef main(): web.serve()"):
        run.imports_heavy("web")
        serving = [frame(f"{run.site}/web/__init__.py", "serve")]
        with run.own_module("views", "import big\ndef f(): big", line=2, python=serving):
            run.imports_heavy("big", 100)
    web, big = run.analysed().findings("heavy-import")
    assert web.advice.startswith("web runs the program") and web.fix_in == "dependency"
    assert big.fix_file.endswith("views.py") and TRY_BIG in big.advice


def test_the_imports_that_one_call_sets_off_are_one_finding(run):
    init = [frame(run.install("sdk"), "_init")]
    with run.own_module("app", "from sdk import init\ninit(key='secret')"):
        for name, ms in (("a", 100), ("b", 200), ("c", 50), ("d", 50)):
            with run.importing(f"sdk.{name}", 2, init, origin=f"{run.site}/sdk/{name}.py"):
                run.imports_heavy(name, ms)
    result = run.analysed()
    (finding,) = result.report.findings
    assert finding.title.startswith("sdk.init imports b, a, c and 1 more")
    assert (finding.fix_line, finding.call, round(finding.ms)) == (2, "sdk.init", 400)
    assert [row.name for row in result.report.main.breakdown[:2]] == ["b", "a"]
    assert "app.py:2 sdk.init" in result.out and "secret" not in repr(result.report)


def test_a_loop_over_plugins_is_one_finding_and_a_statement_is_not(run):
    with run.own_module("app", "import a, b\nfor name in names: __import__(name)"):
        for name, line in (("a", 1), ("b", 1), ("c", 2), ("d", 2)):
            run.imports_heavy(name, 100, line=line)
    titles = sorted(finding.title.partition(" (")[0] for finding in run.analysed().report.findings)
    assert titles == ["app imports a", "app imports b", "one line imports c, d"]


@pytest.mark.parametrize("has_switch", [True, False])
@pytest.mark.parametrize(
    ("package", "switch"),
    [("albumentations", "NO_ALBUMENTATIONS_UPDATE"), ("huggingface_hub", "HF_HUB_OFFLINE")],
)
def test_a_switch_is_offered_only_if_the_installed_version_has_it(run, package, switch, has_switch):
    file = run.install(package, f"os.getenv({switch!r})" * has_switch)
    with run.own_module("app"):
        with run.importing(package, origin=file):
            pass
        calls = [frame(file, "get"), frame(f"{run.site}/models.py", "load")]
        run.blocks(100, "socket", "recvfrom", "10.0.0.1:443", python=calls)
    finding = run.analysed().finding("network")
    assert (switch in finding.advice, switch in finding.switches) == (has_switch, has_switch)
    assert finding.fix_in == ("environment" if has_switch else "project")


SHUTDOWN = frame(f"{STANDARD}/threading.py", "_shutdown")


@pytest.mark.parametrize(
    ("calls", "advice", "line"),
    [
        ([SHUTDOWN], "It is not a daemon.", 7),
        (
            [JOIN, frame(f"{STANDARD}/concurrent/futures/thread.py", "_python_exit"), SHUTDOWN],
            "A pool's tasks",
            7,
        ),
        ([JOIN, frame("/src/app.py", "flush", 3)], "Have the handler tell that thread", 3),
    ],
)
def test_advice_on_a_thread_at_exit_agrees_with_what_waits_for_it(run, calls, advice, line):
    with run.own_module("app"):
        run.finishes()
    thread = run.starts_thread("writer", f"{run.root}/app.py")
    thread.sleeps(100, line=7)
    run.joins(thread, python=calls)
    finding = run.analysed().finding("wait")
    assert finding.advice.startswith(advice) and (finding.at_exit, finding.fix_line) == (True, line)


def test_a_sleep_in_an_exit_handler_is_not_to_be_moved_to_first_use(run):
    with run.own_module("app"):
        run.sleeps(50)
    run.finishes()
    run.sleeps(300, python=[frame(f"{run.root}/app.py", "goodbye", 4)])
    result = run.analysed()
    assert result.report.findings[0].advice.startswith("This is in an exit handler, app.goodbye.")
    assert result.out.index("at exit, the program sleeps") < result.out.index("app sleeps")


def test_a_helper_that_modules_call_to_reach_several_hosts_is_one_finding(run):
    for number in range(3):
        with run.own_module(f"m{number}"):
            fetch = [frame("/src/http_tools.py", "fetch", 5)]
            run.blocks(100, "socket", "recvfrom", f"10.0.0.{number}:80", python=fetch)
    (finding,) = run.analysed().report.findings
    assert (finding.fix_line, finding.count, len(finding.subjects)) == (5, 3, 3)


@pytest.mark.parametrize(("system_call", "call"), [("clock_nanosleep", "time.sleep"), (None, None)])
def test_of_several_calls_with_no_frame_only_one_that_was_seen_is_named(run, system_call, call):
    with run.own_module("app", "json.dumps([time.sleep(1), sorted(x)])"):
        run.blocks(100, "sleep", system_call) if system_call else run.computes(100)
    assert run.analysed().report.main.lines[0].call == call


def test_the_users_own_sleep_is_kept_apart_from_a_dependencys(run):
    with run.own_module("app"):
        run.sleeps(300, line=2)
        run.sleeps(400, line=3, python=[frame(run.install("lib"), "connect", 8)])
    findings = [(it.ms, it.fix_line, it.fix_in) for it in run.analysed().report.findings]
    assert findings == [(400, 8, "dependency"), (300, 2, "project")]
    assert run.analysed().report.findings[0].title == "lib sleeps"


def test_python_is_not_blamed_for_waiting_at_exit(run):
    run.finishes()
    timer = run.starts_thread("timer", f"{STANDARD}/threading.py")
    timer.blocks(100, "lock", "futex", has_time_limit=True)
    run.joins(timer, python=[SHUTDOWN])
    finding = run.analysed().finding("wait")
    assert (finding.fix_in, finding.fix_line, finding.distribution) == (None, None, None)


def test_a_server_is_not_blamed_for_what_its_event_loop_awaits(run):
    run.process.script = str(run.site.parents[2] / "bin/serve")
    loop = [
        frame(f"{STANDARD}/asyncio/base_events.py", "_run_once"),
        frame(run.install("cli"), "main"),
    ]
    run._files[0] = run.process.script
    run.blocks(100, "pipe", "epoll_wait", python=loop)
    finding = run.analysed().finding("wait")
    assert (finding.fix_in, finding.fix_line) == (None, None)


def test_imports_that_a_base_class_sets_off_are_not_to_be_made_later(run):
    with run.own_module("app", "import orm\nclass A(orm.Model): pass"):
        run.imports_heavy("big", line=2, python=[frame(run.install("orm"), "__new__")])
    finding = run.analysed().finding("heavy-import")
    assert (finding.call, finding.cannot_wait) == ("orm.Model", True)
    assert finding.advice.startswith("They come with that definition")


def test_the_largest_part_of_a_package_of_many_modules_is_the_one_to_try(run):
    init = run.write("app/__init__.py", "from . import plots")
    with run.importing("app", origin=init), run.own_module("app.plots"):
        for number in range(60):
            with run.importing(f"app.plots.m{number}"):
                run.computes(5)
    (finding,) = run.analysed().report.findings
    assert finding.advice.startswith("Try importing app.plots") and finding.fix_line == 1


def test_collections_and_several_small_causes_do_not_explain_a_heavy_import_away(run):
    with run.own_module("app", "import big"), run.importing("big", origin=run.install("big")):
        run.imports_heavy("part", 100)
        run.sleeps(90)
        run.blocks(90, "socket", "recvfrom", "10.0.0.1:80")
        with run.phase("gc", "0"):
            run.computes(400, is_sampled=False)
    assert run.analysed().finding("heavy-import").subject == "big"


def test_a_slow_call_is_known_from_the_call_alone_where_the_wait_has_no_stack(run):
    with run.own_module("app"):
        run.calls("spawn", "ldconfig -p", 2, [frame(f"{STANDARD}/ctypes/util.py", "find_library")])
        run.blocks(100, "child", "wait4").stack = Stack()
    finding = run.analysed().finding("subprocess")
    assert finding.advice.startswith("find_library runs programs.") and finding.fix_line == 2
