"""python-hotspot, native-call, native-constructor, link, gc, trace-hook and shutdown."""

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.model.recording import MILLISECOND

BURN = [frame("/src/burner.py", "burn")]


def hotspot(**details):
    run = MadeUpRun()
    with run.importing("app"):
        run.computes(300, **details)
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.ms) == ("python-hotspot", pytest.approx(300, abs=0.01))
    return finding


@pytest.mark.parametrize(
    ("functions", "advice"),
    [(["_compile", "compile"], "Compile the patterns on first use."), (["match"], "backtracking")],
)
def test_matching_a_pattern_is_told_from_compiling_one(functions, advice):
    finding = hotspot(python=[frame(f"{STANDARD}/re/__init__.py", name) for name in functions])
    assert finding.title == f"app is busy in re.{functions[-1]}" and advice in finding.advice


def test_time_is_folded_by_the_package_that_burned_it():
    run = MadeUpRun()
    with run.importing("app"), run.importing("schemas"):
        for number in range(150):
            with run.importing(f"schemas.m{number}"):
                run.computes(2, python=BURN)
    (finding,) = run.analysed().report.findings
    assert (finding.title, finding.ms) == (
        "150 modules keep burner.burn busy",
        pytest.approx(300, abs=1),
    )


def test_time_without_samples_is_said_to_be_unseen():
    assert hotspot(is_sampled=False).title.endswith("or in a call that it makes")


def test_a_hotspot_says_when_it_ran_under_a_hook():
    hook = MadeUpRun().function("/usr/bin/python3")
    assert "trace hook" in hotspot(python=BURN, hook=hook).evidence[0]
    assert hotspot(python=BURN).evidence == []


def test_a_hooks_time_is_not_the_traced_codes():
    run = MadeUpRun()
    with run.importing("spy"):
        run.calls("hook", "sys.settrace", line=4)
    with run.importing("library"):
        run.computes(200, in_callback=True, hook=run.function("/usr/bin/python3"))
        run.computes(50)
    hook, rest = run.analysed().report.findings
    assert (hook.title, hook.line) == ("spy's sys.settrace hook runs during the imports", 4)
    assert (hook.ms, rest.ms) == pytest.approx((200, 50), abs=0.01)


def test_a_native_call_is_named_by_its_outermost_function_with_a_name():
    run = MadeUpRun()
    native = [run.function("/libtls.so"), run.function("/libtls.so", "load_roots")]
    run.computes(300, native=native)
    result = run.analysed()
    (finding,) = result.report.findings
    assert finding.title == "the program calls load_roots in libtls.so"
    assert (finding.symbol, result.ms("code", "native")) == ("libtls.so+0x8", 300)


@pytest.mark.parametrize(
    ("slowest_ms", "what"), [(160, "the constructor fill"), (140, "9 constru")]
)
def test_one_constructor_is_named_if_it_takes_most_of_the_time(slowest_ms, what):
    run = MadeUpRun()
    slowest = [(run.function("/libx.so", "fill"), slowest_ms * MILLISECOND)]
    with run.loading("/libx.so", constructor_count=9, constructors=slowest):
        run.computes(300)
    assert run.analysed().finding("native-constructor").title.startswith(f"libx.so runs {what}")


@pytest.mark.parametrize(("count", "which"), [(3, "lib0.so above all"), (5, "each quick")])
def test_relocation_is_link_and_names_a_library_that_stands_out(count, which):
    run = MadeUpRun()
    for number in range(count):
        with run.loading(f"/lib{number}.so", "relocate"):
            run.computes(30)
    (finding,) = run.analysed().report.findings
    assert (finding.title, finding.ms) == (f"linking {count} libraries, {which}", 30 * count)


@pytest.mark.parametrize(("young", "advice"), [(8, "Remove the gc.collect()"), (9, "gc.disable()")])
def test_collections_were_asked_for_if_over_a_tenth_are_full(young, advice):
    run = MadeUpRun()
    with run.importing("hoard"):
        for generation, ms in [("0", 1)] * young + [("2", 100)]:
            with run.phase("gc", generation):
                run.computes(ms)
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.module, finding.ms) == ("gc", "hoard", 100 + young)
    assert advice in finding.advice


@pytest.mark.parametrize(
    ("python", "library", "title"),
    [
        ([], None, "the interpreter is slow to exit"),
        ([frame("/src/tidy.py", "save")], None, "tidy.save runs at exit"),
        ([], "/libx.so", "libx.so cleans up at exit"),
    ],
)
def test_exit_is_split_by_what_ran(python, library, title):
    run = MadeUpRun()
    run.computes(1)
    run.finishes()
    run.computes(200, python=python, native=[run.function(library)] if library else [])
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.title, finding.ms) == ("shutdown", title, 200)
