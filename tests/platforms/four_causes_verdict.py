"""What must be said of fixtures/planted/four_causes.py, wherever it ran."""

from stage import FIXTURES

from importdiag.model.paths import basename

SOURCE = (FIXTURES / "planted" / "four_causes.py").read_text()
PLANTED_MS = {"wait": 300, "python-hotspot": 400, "subprocess": 300, "network": 500}


def planted_findings(report):
    """The costliest of each kind, once its line and its subject have been checked."""
    findings = {it.kind: it for it in reversed(report.findings) if it.kind in PLANTED_MS}
    lines = {text.rpartition("# ")[2]: at for at, text in enumerate(SOURCE.splitlines(), 1)}
    places = {kind: (basename(it.file or ""), it.line) for kind, it in findings.items()}
    assert places == {kind: ("four_causes.py", lines[kind]) for kind in PLANTED_MS}
    assert findings["wait"].title == "four_causes sleeps", findings["wait"].title
    assert basename(findings["python-hotspot"].fix_file) in ("burner.py", "four_causes.py")
    assert findings["subprocess"].subject.endswith("-c import time; time.sleep(0.3)")
    assert (findings["subprocess"].count, findings["subprocess"].child_kind) == (1, "wait")
    assert findings["network"].subject.startswith("127.0.0.1:")
    main, child = report.processes
    assert child.parent_pid == main.pid
    own = {row.line for row in main.lines if basename(row.file) == "four_causes.py"}
    assert own >= {lines[kind] for kind in ("wait", "subprocess", "network")}
    return findings
