"""The HTML report, in each real browser: with a mouse on a desktop, and by touch on a phone."""

import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import cycle

import pytest
from browsers import DESKTOP, PHONE, PROBLEMS, PROGRAMS, Browser, paths_of
from made_up_reports import (
    LONG_EVENT_NAME,
    LONG_THREAD_NAME,
    PARTS,
    full_report,
    job_report,
    large_report,
    whatif_report,
    with_every_text,
)
from selenium.webdriver.common.keys import Keys

import importdiag
from importdiag.model.report import Import, LedgerRow, PackageCost, Report, Row, Step
from importdiag.output.html import notebook, views
from importdiag.output.html import page as html_page

ROW = 22
NAMES, CRUMBS, SLICE = "#modules tbody button", "#crumbs button", "#slice b"
TABBED_PATCH = (
    "git apply <<'EOF'\n--- a/app.py\n+++ b/app.py\n@@ -1,3 +1,3 @@\n-import  helper\n def run():\n"
    "+\timport helper  # <é> &amp; ``` \n \treturn helper.x\nEOF"
)
# For what does not depend on the screen.
once = pytest.mark.parametrize("screen", ["desktop"], indirect=True)


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    if not all(paths_of(request.param)):
        pytest.skip(f"{request.param} or {PROGRAMS[request.param][1]} is not on PATH")
    with closing(Browser(request.param)) as started:
        yield started


@pytest.fixture(params=["desktop", "phone"])
def screen(request, browser):
    browser.resize(*{"desktop": DESKTOP, "phone": PHONE}[request.param])
    browser.pointer = "touch" if request.param == "phone" else "mouse"


@pytest.fixture
def open_report(browser, screen, tmp_path):
    """Any script error, refusal or request fails the test, and so does scrolling sideways."""

    def open_it(report, address=""):
        path = tmp_path / "report.html"
        path.write_text(html_page.render(report), encoding="utf-8")
        browser.driver.get(path.as_uri() + address)
        assert browser.value("document.body.dataset.ready")
        return browser

    yield open_it
    assert browser.value(PROBLEMS) == []
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")


def rows_report():
    """The focus has every kind of row. Its costliest `engine` is not the one that they describe."""
    report = job_report()
    worker = report.focused
    worker.imports += [
        Import("other", None, 0, 500, None, 470, line_index=0),
        Import("engine", "other", 1, 500, 6, 470, file="other.py", line=1, line_index=0),
        Import("filler", "engine", 499, 499, 7, 471, line_index=0),
    ]
    worker.imports[7].error = "ImportError"
    worker.lines[0].imports.append(PackageCost("other", 500, 3))
    worker.findings[0].import_index = 3
    sides = [LedgerRow("python", "code", 100), LedgerRow("native", "constructor", 300)]
    way = [Step("sdk/core.py", 4, "init", "engine.load"), Step("engine/load.py", 0, "<module>")]
    beneath = [PackageCost("engine.kernels", 221, 2), PackageCost("engine.tiny", 1, 1)]
    worker.breakdown = [
        Row("engine", 400, False, "train.py", 12, sides, way, 3, beneath, import_index=3),
        Row("a lock at exit", 200, True, start_ms=800, finding_index=1),
        Row("garbage collection", 150, True),
        Row("the rest of sdk", 100, modules=41, is_rest=True),
        Row("exit", 100, True, start_ms=900),
    ]
    worker.breakdown[0].finding_index = 0
    worker.opened = Row("sdk.init", 360, way=[Step("train.py", 12, "<module>", "sdk.init"), way[0]])
    worker.included = [Row("dataclasses", 73), Row("inspect.getframeinfo", 46)]
    return report


def focused_text(page):
    return page.value("document.activeElement.textContent")


def colour_at(page, share, row, canvas="#icicle"):
    pixel = page.value(
        """((canvas, share, y) => {
            canvas.scrollIntoView({block: "center"});
            return [...canvas.getContext("2d").getImageData(canvas.width * share, y, 1, 1).data];
        })(document.querySelector(arguments[0]), arguments[1], arguments[2])""",
        *(canvas, share, ROW * row + 2),
    )
    return "#{:02x}{:02x}{:02x}".format(*pixel)


def colour_of(page, cause):
    return page.value(f"getComputedStyle(document.body).getPropertyValue('--{cause}')")


def column(page, number):
    return page.texts(f"#modules tbody td:nth-child({number})")


def at_the_timeline(page):
    """It is drawn when it comes near."""
    page.find("#timeline")
    page.wait_for(lambda: page.texts(".lane h3"))
    return page


def search_for(page, text):
    page.click("#search")
    page.type(text, Keys.ENTER)


def test_every_part_is_shown(open_report):
    text = open_report(full_report()).text("body")
    assert [part for part in PARTS if part not in text] == []


def test_the_page_opens_with_the_rows_and_each_leads_to_its_place(open_report):
    page = open_report(rows_report(), "#search=other&cause=gc")
    assert page.texts("section h2")[:2] == [
        "What takes the time Python native system",
        "What you can do",
    ]
    assert page.texts(".opened, .row, .beneath") == [
        "72% is beneath train.py:12 sdk.init → sdk/core.py:4 engine.load",
        "400 ms 80% engine train.py:12 libk.so runs 9 constructors "
        "→ sdk/core.py:4 engine.load → engine/load.py (many lines) "
        "with engine.kernels 221 ms, engine.tiny 1.0 ms",
        "200 ms aside a lock at exit it waits on a lock that nobody releases",
        "100 ms 20% the rest of sdk 41 modules",
        "Aside: garbage collection 150 ms, exit 100 ms",
        "Included above: dataclasses 73 ms, inspect.getframeinfo 46 ms",
    ]
    assert page.texts(".breakdown button") == ["engine", "a lock at exit", "exit"]
    widths = page.value("[...document.querySelectorAll('.row i')].map((it) => it.style.width)")
    assert widths == ["25%", "75%", "50%", "25%"]
    page.click(".row button")
    assert page.texts(CRUMBS) == ["worker 1", "sdk.core", "engine"]
    assert (focused_text(page), page.text("#matches")) == ("engine", "")
    page.find(".row [data-moment]").send_keys(Keys.ENTER)
    assert (page.text("#range"), page.text(SLICE)) == ("780 ms to 1.02 s", "waiting for a lock")
    assert page.value("document.activeElement.id") == "timeline"
    assert page.value("document.querySelector('.moment').getBoundingClientRect().top < innerHeight")


@once
def test_a_link_opens_the_import_that_it_describes_and_the_keyboard_follows(open_report):
    page = open_report(rows_report())
    page.click(".lines summary")
    page.click("#by-package")
    assert (page.texts(NAMES)[1], column(page, 6)[1]) == ("engine", "sdk.core")
    finding, package = ".finding .shows button", "button.package"
    for link in (finding, package, "#modules tbody tr:nth-child(2) button"):
        page.find(link).send_keys(Keys.ENTER)
        assert page.texts(CRUMBS) == ["worker 1", "sdk.core", "engine"]
        assert focused_text(page) == "engine"
        page.type(Keys.ESCAPE, Keys.ESCAPE)
    page.find("[data-cause=gc]").send_keys(Keys.ENTER)
    assert focused_text(page) == "In gc"


@once
def test_the_table_follows_the_zoom_and_gives_a_hook_its_time(open_report):
    report = job_report()
    report.focused.imports[4].hook, report.focused.imports[4].hook_ms = "sdk", 200
    page = open_report(report, "#zoom=3")
    assert page.texts(NAMES) == ["engine.kernels", "engine", "engine.tiny"]
    assert page.text("#scope") == "within engine"
    page.click("#by-package")
    assert (page.texts(NAMES), column(page, 2)) == (["sdk", "engine"], ["200 ms", "101 ms"])
    assert column(page, 6)[0] == "its hook, in engine.kernels"
    page.click("#show-all button")
    assert page.texts(NAMES) == ["sdk", "engine", "re"]
    assert column(page, 2) == ["300 ms", "101 ms", "2.0 ms"]
    assert column(page, 3) == ["401 ms", "301 ms", "2.0 ms"]


@once
def test_a_log_opens_on_its_focus_and_sorts_by_the_bars(open_report, monkeypatch):
    report = job_report()
    for process in report.processes:
        process.pid, process.ledger = None, []
        process.imports = [replace(row, ledger=[]) for row in process.imports]
    monkeypatch.setattr(Report, "focused", property(lambda _: report.processes[2]))
    page = open_report(report, "#sort=name")
    assert (page.texts(CRUMBS), len(page.texts(".finding"))) == (["worker 1"], 2)
    assert page.text("[data-sort=cause]") == "Self, to scale"
    page.click("[data-sort=cause] button")
    assert page.texts(NAMES)[:3] == ["engine.kernels", "sdk.core", "engine"]
    page.click("[data-sort=cause] button")
    assert page.texts(NAMES)[:3] == ["engine.tiny", "sdk", "re"]


def test_the_focus_has_its_lines_and_whose_fix_each_finding_is(open_report):
    page = open_report(job_report())
    assert "95% waiting for a child at job.py:20" in page.text("#chooser")
    page.click(".lines summary")
    assert page.texts(".line") == [
        "401 ms 42% train.py:12 sdk.init loads 5 modules engine 301 ms, 82 MB sdk 100 ms, 2.0 MB"
    ]
    assert page.texts(".fix") == [
        "Fix in your code: train.py:30",
        "Fix in a dependency, engine 2.1: engine/load.py:7",
    ]
    assert f"in thread {LONG_THREAD_NAME}" in page.texts(".finding")[0]
    page.click(".package:nth-of-type(2)")
    assert page.texts(CRUMBS) == ["worker 1", "sdk.core"]
    assert "adds 83 MB in all · brought in by train.py:12" in page.text("#zoomed")


def test_the_heading_is_not_squeezed_and_both_times_of_constructors_are_labelled(open_report):
    page = open_report(job_report())
    heading, window = page.box("h1"), page.value("innerWidth")
    assert heading["width"] > min(600, 0.75 * window)
    assert heading["height"] < 90
    said = "310 ms is the constructors' own work. From start to end they took 420 ms"
    assert said in page.texts(".finding")[1]
    assert page.texts("[data-label='Constructors, start to end']") == ["420 ms"]


def test_choosing_a_process_shows_all_of_it(open_report):
    page = open_report(job_report())
    assert page.texts("tr:has([data-process='2']) td")[-1].endswith("that nobody releases")
    page.click("[data-process='1']")
    assert page.texts(".finding .title") == ["it asks a server"]
    assert page.texts(".cause") == ["network 300 ms 100%"]
    page.click(".lines summary")
    assert page.texts(".line .place") == ["fetch.py:2"]
    assert page.texts(NAMES) == ["in_other"]
    page.find("#timeline")
    page.wait_for(lambda: page.texts(".lane.chosen h3") == ["worker 0 (pid 2): main thread"])
    assert "libk.so" not in page.text("main")
    page.choose("#tools .process", "0")
    assert page.texts(".finding .title") == ["the program waits for its workers"]
    assert page.find("#chooser select").get_property("value") == "0"


@once
def test_a_process_beyond_the_limit_has_its_imports_and_a_note(open_report, monkeypatch):
    monkeypatch.setattr(views, "MOST_VIEWS", 2)
    page = open_report(job_report())
    assert page.texts("#no-view") == []
    page.choose("#chooser select", "1")
    assert "importdiag show --process" in page.text("#no-view")
    assert (page.texts(NAMES), page.texts(".finding")) == (["in_other"], [])


def test_whatif_opens_with_its_result_and_the_copied_patch_applies(open_report, tmp_path):
    page = open_report(whatif_report(TABBED_PATCH))
    assert page.texts("main h2")[0].startswith("1.00 s before, 700 ms after: 30% less")
    change, text = page.value(
        """[".experiment .title", ".experiment .paste"].map(
            (it) => document.querySelector(it).getBoundingClientRect().toJSON())"""
    )
    assert text["left"] == pytest.approx(change["left"], abs=1)
    assert 0 < text["top"] - change["bottom"] < 3 * ROW
    assert page.value("document.querySelector('.paste code').textContent") == TABBED_PATCH
    assert "swallows the tabs" in page.texts(".experiment")[0]
    page.click(".paste button")
    assert page.texts(".paste button")[0] == "Copied"
    (tmp_path / "app.py").write_text("import  helper\ndef run():\n\treturn helper.x\n")
    subprocess.run(["sh", "-c", page.clipboard()], cwd=tmp_path, check=True, capture_output=True)
    changed = "def run():\n\timport helper  # <é> &amp; ``` \n\treturn helper.x\n"
    assert (tmp_path / "app.py").read_text() == changed


def test_each_command_is_copied_exactly(open_report):
    report = job_report()
    report.focused.findings[0].switches = {"LAZY": "a b"}
    page, copies = open_report(report), []
    for part in (".finding:first-of-type", ".finding:last-of-type", "#next"):
        page.click(f"{part} .paste button")
        copies.append(page.clipboard())
    whatif = "importdiag whatif -- torchrun --nproc-per-node=2 experiments/train_the_model.py"
    assert copies == ["fuser  -v\t'/a  b'", "export LAZY='a b'", whatif]


@once
def test_what_a_copy_would_hide_is_shown(open_report):
    page = open_report(whatif_report("echo \x1b[8m\u202eone\x0c"))
    assert page.texts(".paste mark") == ["\\x1b", "\\u202e", "\\x0c"]
    page.click(".paste button")
    assert page.clipboard() == "echo \x1b[8m\u202eone\x0c"


def test_the_icicle_colours_self_time_by_cause_and_zooms(open_report):
    report = full_report()
    report.findings[0].import_index = 1
    page = open_report(report)
    filesystem, gc = colour_of(page, "filesystem"), colour_of(page, "gc")
    assert (colour_at(page, 0.3, 3), colour_at(page, 0.75, 3)) == (filesystem, gc)
    # A late scroll event hides the tip, and only a move to another spot brings it back.
    shares, tip = cycle([0.3, 0.35]), "app.native: self time"
    page.wait_for(
        lambda: page.hover("#icicle", next(shares), 3.5 * ROW) or tip in page.text("#tip")
    )
    page.click("#icicle", 0.75, 2.5 * ROW)
    assert page.texts(CRUMBS) == ["main", "app", "helper"]
    assert colour_at(page, 0.3, 1) == gc
    page.type(Keys.ESCAPE)
    assert page.texts(CRUMBS) == ["main", "app"]
    page.click(".finding .shows button")
    assert "imported by app.py:2" in page.text("#zoomed")


def test_the_table_is_ordered_by_a_figure_that_it_shows(open_report):
    page = open_report(job_report())
    page.click("[data-sort=memory] button")
    assert (page.texts(NAMES)[0], column(page, 4)[0]) == ("engine", "80 MB")
    page.click("[data-sort=memory] button")
    assert page.texts(NAMES)[-1] == "engine"
    page.click("[data-cause=gc]")
    assert page.texts("th[aria-sort=descending]") == ["In gc"]
    assert page.texts(NAMES) == ["engine", "engine.kernels", "sdk.core"]
    assert column(page, 2) == ["50 ms", "20 ms", "10 ms"]
    figure, table = page.box("#modules td:nth-child(2)"), page.box("#modules .scrolls")
    assert table["left"] <= figure["left"] < figure["right"] - 40 < table["right"] - 40


def test_an_empty_table_says_why(open_report):
    page = open_report(job_report())
    page.click("[data-cause=wait]")
    assert page.text("#no-rows") == (
        "No module has time in wait: all 547 ms of it came while nothing was being imported."
    )
    page.choose("#cause", "gc")
    search_for(page, "tiny")
    assert page.text("#no-rows") == "No module with time in gc has “tiny” in its name."


def test_a_package_or_a_match_leads_to_its_costliest_import_and_escape_leads_out(open_report):
    page = open_report(job_report())
    page.click("#by-package")
    assert (page.texts(NAMES), column(page, 4)[0]) == (["engine", "sdk", "re"], "82 MB")
    page.click("#modules tbody tr:nth-child(2) button")
    assert page.texts(CRUMBS) == ["worker 1", "sdk.core"]
    page.click("#by-package")
    # `sdk.core` has these letters too, and is costlier.
    search_for(page, "RE")
    assert page.texts(CRUMBS) == ["worker 1", "re"]
    page.type(Keys.BACKSPACE * 2, "e.", Keys.ENTER)
    assert page.texts(CRUMBS)[-1] == "engine.kernels"
    page.type(Keys.ESCAPE)
    assert (page.texts(CRUMBS), page.text("#matches")) == (["worker 1"], "")
    assert page.value("document.activeElement.id") == "search"


@once
def test_the_keyboard_keeps_its_place_when_a_part_is_drawn_again(open_report):
    page = open_report(large_report(20), "#sort=name")
    page.find("#more").send_keys(Keys.ENTER)
    assert focused_text(page) == page.texts(NAMES)[15]
    page.type(Keys.ENTER, Keys.ESCAPE)
    assert page.value("document.activeElement === document.querySelector('#crumbs').lastChild")


@once
def test_sums_that_can_exceed_the_ledger_say_so(open_report):
    report = job_report()
    report.focused.imports[0].thread = 4
    page = open_report(report, "#cause=gc")
    assert page.text("#matches") == "3 imports, 80 ms of self time in gc over all threads"
    page.click(".lines summary")
    assert "only while that was waited for" in page.text(".lines p")


def test_back_undoes_each_step_in_the_charts_and_the_controls_alike(open_report):
    page = open_report(job_report())

    def everything():
        controls = (
            "[...document.querySelectorAll('input, select')].map((it) => it.value + it.checked)"
        )
        parts = (CRUMBS, NAMES, ".finding .title", "[aria-pressed=true]", "#range")
        return [page.value(controls), *map(page.texts, parts)]

    steps, seen = [
        lambda: page.click(NAMES),
        lambda: page.click("[data-cause=gc]"),
        lambda: (page.click("#search"), page.type("eng")),
        lambda: page.click("#by-package"),
        lambda: at_the_timeline(page).click("#reader [data-key=Enter]"),
        lambda: page.choose("#chooser select", "1"),
    ], [everything()]  # fmt: skip
    for step in steps:
        step()
        assert everything() not in seen
        seen.append(everything())
    page.driver.get("about:blank")
    for expected in reversed(seen):
        page.driver.back()
        page.wait_for(lambda expected=expected: everything() == expected)


@once
def test_an_address_from_another_report_does_no_harm(open_report):
    page = open_report(full_report(), "#process=1&zoom=99&sort=toString&from=x&constructor=1")
    assert (page.texts(CRUMBS), page.texts(NAMES)) == (["worker 0"], ["in_child"])
    page.driver.get(page.driver.current_url.replace("process=1", "process=7"))
    page.wait_for(lambda: page.texts(CRUMBS) == ["main"])


def test_the_timeline_has_whole_labels_and_the_threads_names(open_report):
    page = at_the_timeline(open_report(job_report()))
    assert page.texts(".lane h3") == [
        "worker 1 (pid 3): resident memory, at most 2.0 GB at 400 ms",
        "worker 1 (pid 3): main thread",
        f"worker 1 (pid 3): {LONG_THREAD_NAME}",
        "main (pid 1): main thread",
        "worker 0 (pid 2): main thread",
    ]
    cut = "[...document.querySelectorAll('.lane h3')].some((it) => it.scrollWidth > it.clientWidth)"
    assert not page.value(cut)
    written = page.value(
        "[...document.querySelectorAll('.lane canvas')].map((it) => it.dataset.written)"
    )
    labels = set("".join(filter(None, written)).splitlines())
    assert {"worker 1", "sdk.core", "waiting for a lock", "filesystem"} <= labels
    assert not [label for label in labels if "…" in label or label.startswith("walk")]


@once
def test_a_picked_cause_dims_the_rest_of_the_timeline(open_report):
    page, lane = at_the_timeline(open_report(job_report())), ".lane:nth-child(3) canvas"
    assert colour_at(page, 0.7, 0, lane) == colour_of(page, "filesystem")
    page.click("[data-cause=gc]")
    page.wait_for(lambda: colour_at(page, 0.7, 0, lane) != colour_of(page, "filesystem"))


def test_a_slice_is_read_by_pointing_at_it_and_a_drag_zooms(open_report):
    page = at_the_timeline(open_report(job_report()))
    page.click(".lane:nth-child(3) canvas", 0.5, ROW / 2)
    assert page.texts("#slice > *") == [
        LONG_EVENT_NAME,
        f"500 ms, from 300 ms · filesystem · worker 1 (pid 3): {LONG_THREAD_NAME}",
    ]
    # It is narrower than a pixel, and the finger lands beside it.
    page.click(".lane:nth-child(3) canvas", 0.91, ROW / 2)
    assert page.text(SLICE) == "stat"
    page.click("#reader [data-key=ArrowUp]")
    assert page.text(SLICE) == "waiting for a lock"
    page.click("#reader [data-key=Enter]")
    assert page.text("#range") == "790 ms to 1.01 s"
    page.click("#reader [data-key=Escape]")
    assert page.text("#range") == "0 to 1.00 s"
    page.click(".lane:nth-child(2) canvas", 0.25, ROW / 2, drag_to=0.75)
    start, end = (int(word) for word in page.text("#range").split() if word.isdigit())
    assert (start, end) == pytest.approx((250, 750), abs=10)


def test_the_keyboard_reaches_every_slice(open_report):
    page = open_report(job_report())
    # Tab can come up before the timeline is first drawn.
    page.value(
        """addEventListener("keyup", () =>
            (window.read ??= []).push(document.querySelector("#slice b")?.textContent))"""
    )
    page.value(f"[...document.querySelectorAll('{NAMES}')].at(-1).focus()")
    left, right, down = Keys.LEFT, Keys.RIGHT, Keys.DOWN
    page.type(Keys.TAB, down, down, left, left, right, right, *down * 5, left, *down * 4)
    assert list(dict.fromkeys(filter(None, page.value("read")))) == [
        "worker 1", "sdk.core", "sdk", "re", "engine", "engine.kernels", "engine.tiny",
        "waiting for a lock", "stat", LONG_EVENT_NAME, "main", "launcher", "worker 0", "in_other",
    ]  # fmt: skip
    page.type(Keys.ENTER)
    assert page.text("#range") == "58 ms to 102 ms"
    page.type(Keys.ESCAPE)
    assert page.text("#range") == "0 to 1.00 s"


@once
def test_the_theme_follows_the_system_and_the_button(open_report):
    page = open_report(full_report())
    scheme = "getComputedStyle(document.documentElement).colorScheme"
    first, second = ("dark", "light") if page.name == "firefox" else ("light", "dark")
    assert page.value(scheme) == first
    page.click("#theme")
    assert page.value(scheme) == second


@pytest.mark.parametrize("make", [full_report, rows_report])
@once
def test_a_strangers_text_stays_text(open_report, make):
    markup = "</script><!--<script>\"'><img src=x onerror=alert(1)>{{7*7}}\udc80"
    page = open_report(with_every_text(make(), markup))
    page.hover("#icicle", 0.1, 1.5 * ROW)
    at_the_timeline(page).click(".lane.chosen canvas", 0.5, ROW / 2)
    assert page.value("document.images.length") == 0
    assert all("<img src=x" in page.text(part) for part in (NAMES, SLICE, "h1"))
    assert "{{7*7}}" in page.text("h1")


@once
def test_twenty_thousand_modules_make_a_small_page_that_can_be_searched(open_report):
    page = open_report(large_report(20_000), "#search=module1999")
    assert page.value("document.querySelectorAll('*').length") < 1000
    page.type("/", Keys.END, "9", Keys.ENTER)
    assert page.texts(CRUMBS)[-1] == "package99.module19999"


@pytest.mark.parametrize(
    ("log", "modules"), [("import time: 5 | 5 | a\n", ["a"]), ("getpid() = 5\n", [])]
)
@once
def test_a_log_has_no_timeline(open_report, tmp_path, log, modules):
    (tmp_path / "log").write_text(log)
    page = open_report(importdiag.load(tmp_path / "log"))
    assert (page.texts(NAMES), page.texts("#timeline")) == (modules, [])


@once
def test_in_a_notebook_the_page_works_but_cannot_reach_the_notebook(browser, screen, tmp_path):
    markup = "\"'></iframe></pre><img src=x>&amp;"
    report = with_every_text(whatif_report("a\tb"), markup)
    cell = notebook.notebook_html(report, f"screen{markup}", f"tree{markup}", False)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{cell}", encoding="utf-8")
    browser.driver.get((tmp_path / "notebook.html").as_uri())
    steps = browser.value("history.length")
    browser.driver.switch_to.frame(0)
    browser.find("[data-cause^=gc]").click()
    assert browser.texts(NAMES) == [f"helper{markup}"]
    browser.find(".paste button").click()
    reach = "(() => { try { return parent.document.title } catch (error) { return error.name } })()"
    assert browser.value(reach) == "SecurityError"
    browser.driver.switch_to.default_content()
    assert browser.clipboard() == f"a\tb{markup}"
    assert browser.texts("pre") == [f"tree{markup}"]
    browser.click("summary")
    assert browser.text("details pre") == f"screen{markup}"
    assert browser.value("[document.images.length, history.length]") == [0, steps]
