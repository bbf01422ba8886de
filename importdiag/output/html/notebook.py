"""The report as HTML for a notebook's cell: the page in a frame that isolates it, and the text."""

from __future__ import annotations

from html import escape

from importdiag.model.report import Report
from importdiag.output.html.page import render

# In bytes. A notebook keeps every output, and is sent whole each time that it is saved.
LARGEST_PAGE = 2_000_000
TOO_LARGE = "The page would add {:.1f} MB to the notebook, so it is left out. --html FILE saves it."
# Without allow-same-origin, the page's scripts can reach neither the notebook nor its server.
# Nothing outside can learn the page's height either, so the user can drag the frame's corner.
FRAME = (
    '<iframe sandbox="allow-scripts" title="importdiag report" srcdoc="{}" style="display:block;'
    'width:100%;height:640px;margin:6px 0;border:0;resize:vertical;overflow:auto"></iframe>'
)


def notebook_html(report: Report, screen: str, views: str, wants_screen: bool) -> str:
    """`screen` and `views` are the terminal's text. With no screen, there is no page either."""
    views = _preformatted(views) if views else ""
    if not screen:
        return views
    page = escape(render(report), quote=False).replace('"', "&quot;")
    if (size := len(page.encode())) > LARGEST_PAGE:
        return f"{_preformatted(screen)}{views}<p>{TOO_LARGE.format(size / 1e6)}</p>"
    # A viewer that does not trust the notebook removes the frame, and leaves this.
    text = (
        f"<details{' open' * wants_screen}><summary>The report as text</summary>"
        f"{_preformatted(screen)}</details>"
    )
    return f"<div>{views}{FRAME.format(page)}{text}</div>"


def _preformatted(text: str) -> str:
    return f'<pre style="white-space:pre;overflow-x:auto;line-height:1.3">{escape(text)}</pre>'
