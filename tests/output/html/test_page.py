"""The HTML report, in a real browser."""

import shutil

import pytest
from made_up_reports import PARTS, full_report, large_report, with_every_text
from playwright.sync_api import sync_playwright

import importdiag
from importdiag.model.report import Line
from importdiag.output.html import notebook
from importdiag.output.html import page as html_page

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_report(browser, tmp_path):
    """Any script error, refusal or request fails the test."""
    page, problems, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type != "error" or problems.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request))

    def open_it(report):
        path.write_text(html_page.render(report), encoding="utf-8")
        page.goto(path.as_uri())
        assert page.get_attribute("body", "data-ready")
        return page

    yield open_it
    page.close()
    assert problems == []


def names(page):
    return page.locator("#modules tbody button").all_inner_texts()


def point(page, canvas, share, row):
    return {"x": page.locator(canvas).bounding_box()["width"] * share, "y": 22 * row + 8}


def colour_at(page, share, row):
    pixel = """([share, y]) => {
        const canvas = document.getElementById("icicle");
        return [...canvas.getContext("2d").getImageData(canvas.width * share, y, 1, 1).data];
    }"""
    return "#{:02x}{:02x}{:02x}".format(*page.evaluate(pixel, [share, 22 * row + 2]))


def test_every_part_is_shown(open_report):
    text = open_report(full_report()).inner_text("body")
    assert [part for part in PARTS if part not in text] == []


def test_the_icicle_colours_self_time_by_cause_and_zooms(open_report):
    page = open_report(full_report())
    filesystem, gc = page.evaluate("[colourOf('filesystem'), colourOf('gc')]")
    assert (colour_at(page, 0.3, 3), colour_at(page, 0.75, 3)) == (filesystem, gc)
    page.hover("#icicle", position=point(page, "#icicle", 0.3, 3))
    assert "app.native: self time" in page.inner_text("#tip")
    page.click("#icicle", position=point(page, "#icicle", 0.75, 2))
    assert page.locator("#crumbs button").all_inner_texts() == ["main", "app", "helper"]
    assert colour_at(page, 0.3, 1) == gc
    page.keyboard.press("Escape")
    assert page.locator("#crumbs button").all_inner_texts() == ["main", "app"]
    page.click("text=Show app.native")
    assert "imported by app.py:2" in page.inner_text("#crumbs")


def test_the_table_sorts_searches_and_filters(open_report):
    page = open_report(full_report())
    assert names(page) == ["app.native", "helper", "app"]
    page.click("[data-sort=total]")
    assert names(page) == ["app", "app.native", "helper"]
    page.click("[data-sort=total]")
    assert names(page) == ["helper", "app.native", "app"]
    page.click("[data-cause=gc]")
    assert names(page) == ["helper"]
    page.click("[data-cause=gc]")
    page.check("#by-package")
    page.fill("#search", "APP")
    assert page.inner_text("#matches") == "1 package, 700 ms of self time"
    page.fill("#search", "")
    page.select_option("#process", "1")
    assert names(page) == ["in_child"]


def test_the_timeline_has_each_process_and_zooms(open_report):
    page = open_report(full_report())
    assert {"walk /data", "in_child"} <= set(page.evaluate("timeline.cells.map((c) => c.name)"))
    ends = [point(page, "#timeline", share, 0) for share in (0.3, 0.5)]
    page.drag_and_drop("#timeline", "#timeline", source_position=ends[0], target_position=ends[1])
    assert "in_child" not in page.evaluate("timeline.cells.map((c) => c.name)")
    page.dblclick("#timeline")
    assert page.inner_text("#range") == "0 to 1.00 s"


def test_the_theme_follows_the_system_and_the_button(open_report):
    page = open_report(full_report())
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light


def test_a_strangers_text_stays_text(open_report):
    markup = "</script><!--<script>\"'><img src=x onerror=alert(1)>{{7*7}}\udc80"
    page = open_report(with_every_text(full_report(), markup))
    page.hover("#icicle", position=point(page, "#icicle", 0.3, 2))
    assert page.locator("img").count() == 0
    assert "<img src=x" in names(page)[0]
    assert "{{7*7}}" in page.inner_text("h1")


def test_twenty_thousand_modules_make_a_small_page_that_can_be_searched(open_report):
    page = open_report(large_report(20_000))
    assert page.locator("*").count() < 1000
    page.keyboard.type("/module19999")
    page.keyboard.press("Enter")
    assert page.locator("#crumbs button").last.inner_text() == "package99.module19999"


@pytest.mark.parametrize(
    ("log", "modules"), [("import time: 5 | 5 | a\n", ["a"]), ("getpid() = 5\n", [])]
)
def test_a_log_has_no_timeline(open_report, tmp_path, log, modules):
    (tmp_path / "log").write_text(log)
    page = open_report(importdiag.load(tmp_path / "log"))
    assert names(page) == modules
    assert page.is_hidden("#timeline")


def test_the_slowest_own_lines_are_listed(open_report):
    report = full_report()
    report.main.lines = [Line(file="app.py", line=7, ms=400, call="yaml.safe_load")]
    assert "app.py:7\tyaml.safe_load" in open_report(report).inner_text("main")


def test_in_a_notebook_the_page_works_but_cannot_reach_the_notebook(browser):
    markup = "\"'></iframe></pre><img src=x>&amp;"
    report = with_every_text(full_report(), markup)
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_content(notebook.notebook_html(report, f"screen{markup}", f"tree{markup}", False))
    frame = page.query_selector("iframe").content_frame()
    frame.click("[data-cause^=gc]")
    assert names(frame) == [f"helper{markup}"]
    reach = "() => { try { return parent.document.title } catch (error) { return error.name } }"
    assert frame.evaluate(reach) == "SecurityError"
    assert page.locator("pre:visible").all_inner_texts() == [f"tree{markup}"]
    page.click("summary")
    assert page.inner_text("details pre") == f"screen{markup}"
    assert (page.locator("img").count(), errors) == (0, [])
    page.close()


def test_a_notebook_gets_the_screen_in_place_of_too_large_a_page(monkeypatch):
    monkeypatch.setattr(notebook, "LARGEST_PAGE", 10_000)
    shown = notebook.notebook_html(full_report(), "the screen", "the tree", False)
    assert "<iframe" not in shown
    assert all(part in shown for part in ("the screen", "the tree", "--html FILE"))
