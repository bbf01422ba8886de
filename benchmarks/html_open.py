"""Times how long the HTML report takes to open in a browser, and to answer a search.

Usage: python benchmarks/html_open.py [--runs N] [--browser NAME] [--against CHECKOUT]
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import importdiag
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.report import Report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from browsers import DESKTOP, PAINTED, PROGRAMS, Browser
from made_up_reports import large_report

RANKS = 32
# It counts from the start of the navigation.
NOTE_FIRST_FRAME = f"""() => addEventListener("DOMContentLoaded", () => {{
    window.firstFrame = {PAINTED}.then(() => performance.now());
}})"""
SEARCH = f"""(() => {{
    const start = performance.now(), box = document.getElementById("search");
    box.value = "e";
    box.dispatchEvent(new Event("input"));
    return {PAINTED}.then(() => performance.now() - start);
}})()"""


def reports() -> Iterator[tuple[str, Report]]:
    torch = importdiag.profile("torch", python=sys.executable, syscalls="off")
    if torch.status != "ok":
        raise SystemExit("torch could not be imported")
    yield "torch", torch
    ranks = [replace(torch.main, pid=1 + rank, role=f"rank {rank}") for rank in range(RANKS)]
    yield f"{RANKS} x torch", replace(torch, processes=ranks)
    yield "20,000 modules", large_report(20_000)


def page_of(saved: Path, checkout: Path, name: str) -> Path:
    page = saved.with_name(f"{name}.html")
    command = [sys.executable, "-m", "importdiag", "show", str(saved), "--html", str(page)]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    return page


def open_and_search(browser: Browser, page: Path) -> tuple[float, float]:
    browser.driver.get("about:blank")
    browser.driver.get(page.as_uri())
    if not browser.value("document.body.dataset.ready"):
        raise SystemExit("the page's script failed")
    return browser.value("firstFrame"), browser.value(SEARCH)


def ratios(new: list[float], old: list[float]) -> str:
    low, middle, high = statistics.quantiles(a / b for a, b in zip(new, old, strict=True))
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def measure(browser: Browser, name: str, pages: list[Path], runs: int) -> None:
    times: dict[Path, list[tuple[float, float]]] = {page: [] for page in pages}
    for _ in range(runs):
        for page in random.sample(pages, len(pages)):
            times[page].append(open_and_search(browser, page))
    row = f"{name:<16}{pages[0].stat().st_size // 1000:>7,} kB"
    for column, what in enumerate(("open", "search")):
        ours, *others = ([pair[column] for pair in times[page]] for page in pages)
        row += f"  {what} {statistics.median(ours):>4.0f} ms"
        row += "".join(f", {ratios(ours, other)} times" for other in others)
    print(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--browser", choices=PROGRAMS, default="chromium")
    parser.add_argument("--against", type=Path, help="another checkout, whose pages are compared")
    options = parser.parse_args()
    checkouts = [Path(__file__).parent.parent, *filter(None, [options.against])]
    print(f"Medians of {options.runs} interleaved rounds; ratios have their quartiles.")
    for name, report in reports():
        # A driven Firefox keeps the memory of past pages, so each report gets a new browser.
        with tempfile.TemporaryDirectory() as folder, closing(Browser(options.browser)) as browser:
            browser.resize(*DESKTOP)
            browser.driver.script.pin(NOTE_FIRST_FRAME)
            saved = Path(folder, "report.json")
            saved.write_text(to_json(report), encoding="utf-8")
            pages = [page_of(saved, it, str(number)) for number, it in enumerate(checkouts)]
            measure(browser, name, pages, options.runs)


if __name__ == "__main__":
    main()
