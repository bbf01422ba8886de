"""`--until-ok`, on real servers."""

import json
import queue
import socket
import time
import zipfile

import pytest
from budget_project import check, configure

from importdiag.capture.launch import client as client_module
from importdiag.capture.launch.client import Client
from importdiag.capture.watch.family import Family
from importdiag.model.errors import UsageError
from importdiag.model.target import Settings

SERVER = """
    import http.server, sys
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            import model
            self.send_response(200)
            self.end_headers()
    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
CLIENT = """
    import os, socket, sys
    assert "IMPORTDIAG_JOURNAL" not in os.environ
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
        server.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        assert b" 200 " in server.recv(100)
"""
SLEEPER = ["-c", "import time; time.sleep(60)"]


@pytest.fixture
def service(stage):
    """Gives the command that asks, and the server's."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    stage.write("app.py", SERVER), stage.write("ask.py", CLIENT)
    stage.write("model.py", "import time\ntime.sleep(0.4)  # culprit")
    return f"{stage.python} -S ask.py {port} --token hush-hush-42", [stage.python, "app.py", port]


def test_the_first_request_is_measured_and_the_client_is_not(stage, service):
    ask, server = service
    result = stage.run("--timeout", 60, "--until-ok", ask, "--", *server)
    assert (result.code, len(result.report.processes)) == (0, 1)
    stage.assert_blames(next(it for it in result.seen("wait") if it.module == "model"), "model.py")
    assert result.imported("model").total_ms >= 400


def test_a_budget_counts_what_the_first_request_imports(stage, service):
    ask, server = service
    target = f"command = {json.dumps(server)}\nuntil_ok = {json.dumps(ask)}"
    configure(stage, f'{target}\nforbid = ["model"]\nmax_ms = 50')
    result = check(stage, "--max-seconds", 0.1)
    assert (result.code, result.rules["forbid"]["verdict"]) == (1, "fail")
    assert result.rules["max_ms"]["runs_ms"] and result.rules["max_ms"]["verdict"] != "pass"
    assert "hush" not in result.text + json.dumps(result.budgets)


def test_one_that_never_succeeds_ends_at_the_timeout_with_its_last_output(stage):
    ask = "echo first; echo no luck with hush-hush-42; exit 7"
    result = stage.run("--timeout", 0.5, "--until-ok", ask, *SLEEPER)
    assert (result.code, result.report.status) == (3, "timeout")
    assert "exited with code 7: no luck with hush-hush-42" in " ".join(result.out.split())

    stage.tool("bundle", "-o", "b.zip", "--until-ok", ask, "--python", stage.python, "-c", "pass")
    with zipfile.ZipFile(stage.folder / "b.zip") as bundle:
        assert json.loads(bundle.read("report.json"))["status"] == "failed"
        assert not any(b"hush" in bundle.read(name) for name in bundle.namelist())


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "HEAD_START_S", 0.3)

    def started(command, is_cancelled=bool):
        client = Client(Settings(until_ok=command, folder=str(tmp_path)), answers.put)
        client.start(is_cancelled)
        return client

    started.answers = answers = queue.Queue()
    return started


def test_an_attempt_under_way_is_waited_for(client, tmp_path):
    asking = client("while ! test -f up; do sleep 0.02; done")
    assert client.answers.empty()
    (tmp_path / "up").touch()
    asking._head_start_s = 60
    assert client.answers.get(timeout=60) and asking.give_up(is_patient=False) is None


def test_a_command_that_is_only_slow_is_not_believed(client):
    asking = client("sleep 1.5")
    client.answers.get(timeout=60)
    with pytest.raises(UsageError, match="whether or not the target is up"):
        asking.give_up(is_patient=False)


def test_no_attempt_is_left_behind(client, tmp_path):
    pids = tmp_path / "pids"
    stuck = client("sleep 60 & echo $! >> pids; wait")
    assert "was still under way" in stuck.give_up(is_patient=False).type
    client("sleep 60 & echo $! >> pids; exit 1").give_up(is_patient=True)
    with pytest.raises(KeyboardInterrupt):
        client("echo $$ >> pids; sleep 60", lambda: True)
    left, deadline = Family(), time.monotonic() + 30
    for pid in pids.read_text().split():
        left.add(int(pid))
    while left.refresh():
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("ask", "said"), [("true", "before the target has started"), ("no-such-curl", "not found")]
)
def test_a_command_that_cannot_tell_is_refused_before_the_target_runs(stage, ask, said):
    result = stage.tool("--until-ok", ask, "-c", "open('ran', 'w')")
    assert (result.code, said in result.err) == (2, True)
    assert not (stage.folder / "ran").exists()
