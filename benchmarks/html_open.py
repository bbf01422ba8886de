"""Times how long the HTML report takes to open in Chromium, and to answer a search.

Usage: python benchmarks/html_open.py [--runs N]
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import importdiag
from importdiag.output.html import page as html_page

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from made_up_reports import large_report

# The second callback runs once the first frame has been painted.
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
OPEN = f"{PAINTED}.then(() => performance.now())"
SEARCH = f"""() => {{
    const start = performance.now(), box = document.getElementById("search");
    box.value = "e";
    box.dispatchEvent(new Event("input"));
    return {PAINTED}.then(() => performance.now() - start);
}}"""


def open_and_search(browser: Browser, path: Path) -> tuple[float, float]:
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(path.as_uri())
    times = page.evaluate(OPEN), page.evaluate(SEARCH)
    if not page.get_attribute("body", "data-ready"):
        raise SystemExit("the page's script failed")
    page.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    torch = importdiag.profile("torch", python=sys.executable, syscalls="off")
    if torch.status != "ok":
        raise SystemExit("torch could not be imported")
    print(f"Medians of {runs}. Opening is from navigation to the first painted frame.")
    print(f"{'report':<10}{'modules':>9}{'kB':>8}{'write ms':>10}{'open ms':>9}{'search ms':>11}")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, report in (("torch", torch), ("made up", large_report(20_000))):
            path, writes = Path(folder, "report.html"), []
            for _ in range(runs):
                start = time.perf_counter()
                path.write_text(html_page.render(report), encoding="utf-8")
                writes.append(1000 * (time.perf_counter() - start))
            opens, searches = zip(
                *(open_and_search(browser, path) for _ in range(runs)), strict=True
            )
            write, opened, search = map(statistics.median, (writes, opens, searches))
            size = f"{len(report.main.imports):>9,}{path.stat().st_size // 1000:>8,}"
            print(f"{name:<10}{size}{write:>10.0f}{opened:>9.0f}{search:>11.0f}")


if __name__ == "__main__":
    main()
