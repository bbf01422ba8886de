"""Whole programs: commands, their workers, and hooks."""

import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from processes import free_port, is_gone, wait_for

import importdiag

NAP = "import time\ntime.sleep(0.2)  # culprit"


@pytest.mark.parametrize("flags", [["-I"], ["-E"], ["-S"], ["-I", "-S"]], ids="".join)
def test_isolated_interpreters_are_seen(edge_stage, flags):
    edge_stage.write("nap.py", NAP)
    edge_stage.write("job.py", "import sys\nsys.path.append('.')\nimport nap")
    result = edge_stage.run("--", edge_stage.python, *flags, "job.py")
    edge_stage.assert_blames(result.finding("wait"), "nap.py")
    assert result.err == ""


@pytest.mark.parametrize(
    "command",
    [
        ["{python}", "-m", "job"],
        ["./launcher"],
        ["sh", "-c", "sleep 0.1; {python} job.py; true"],
        ["{python}", "-c", "import os, sys; os.execv(sys.executable, [sys.executable, 'job.py'])"],
    ],
    ids=["module", "console-script", "wrapper", "exec"],
)
@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_ways_to_start_a_program(stage, command, hooks):
    stage.write("nap.py", NAP)
    stage.write("job.py", "import nap")
    stage.write("launcher", f"#!{stage.python}\nimport job").chmod(0o755)
    result = stage.run(*hooks, "--", *(word.format(python=stage.python) for word in command))
    assert result.finding("wait").module == "nap"
    assert [process.role for process in result.report.processes] == ["main"]
    assert result.observed.finished >= max(
        each.end for each in result.observed.spans if each.name == "nap"
    )


def test_arguments_streams_and_exit_code_pass_through(stage):
    code = "import sys; print(sys.argv[1:], input()); print('err', file=sys.stderr); sys.exit(7)"
    result = stage.tool("--", stage.python, "-c", code, "--json", "a b", "--", input="typed\n")
    assert result.out.startswith("['--json', 'a b', '--'] typed\n")
    assert (result.code, result.err) == (3, "err\n")
    assert "exited with code 7" in result.out


def test_signals_reach_the_command(stage):
    stage.write(
        "server.py",
        """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: print("goodbye") or sys.exit(0))
        print("up", file=open("up", "w"), flush=True)
        # A signal that comes just before a sleep is handled only after it.
        for _ in range(1200):
            time.sleep(0.1)
        """,
    )
    tool = stage.start("--", stage.python, "server.py")
    wait_for(stage.folder / "up")
    tool.send_signal(signal.SIGTERM)
    assert tool.communicate(timeout=60)[0].startswith("goodbye\n")
    assert tool.returncode == 0


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_no_importtime_row_reaches_a_child(stage, hooks):
    stage.write(
        "parent.py",
        """
        import subprocess, sys
        flags = subprocess._args_from_interpreter_flags()
        assert flags == []
        def rows(*flags):
            command = [sys.executable, *flags, "-c", "import csv"]
            return subprocess.run(command, capture_output=True).stderr
        assert rows() == b""
        assert b"csv" in rows("-X", "importtime")
        """,
    )
    result = stage.run(*hooks, "parent")
    assert (result.code, result.err) == (0, "")


SERVER = """
    import os, socket, sys, time
    time.sleep(0.2)
    server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print("ready as", os.getpid(), flush=True)
    server.accept()
    print("someone connected")
"""


@pytest.mark.parametrize("by_port", [False, True])
def test_until_ends_the_measurement_and_stops_the_server(stage, by_port):
    stage.write("server.py", SERVER)
    port = free_port()
    until = ["--until-port", port] if by_port else ["--until", "ready as"]
    result = stage.run(*until, "--timeout", "60", "--", stage.python, "server.py", port)
    assert (result.code, result.report.status) == (0, "ok")
    assert result.finding("wait").line == 2
    assert "someone connected" not in result.out
    assert is_gone(result.report.main.pid)


def test_a_command_that_never_starts_python_says_so(stage):
    assert "never started Python" in stage.run("--", "true").out


def test_a_process_that_could_not_be_instrumented_is_listed(stage):
    stage.write(
        "job.py",
        """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import time; time.sleep(0.6)"], env={})
        """,
    )
    result = stage.run("--", stage.python, "job.py")
    assert [process.instrumented for process in result.report.processes] == [True, False]


WORKERS = """
    import multiprocessing, os, signal, sys
    def work(rank):
        import heavy
        if rank:
            os.kill(os.getpid(), signal.SIGKILL)
        os._exit(0)
    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
        workers = [context.Process(target=work, args=(rank,)) for rank in range(2)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_worker_has_its_own_ledger_however_it_ends(edge_stage, method):
    edge_stage.write("heavy.py", "import burner\nburner.burn(0.15)")
    edge_stage.write("job.py", WORKERS)
    result = edge_stage.run("--", edge_stage.python, "job.py", method)
    workers = [each for each in result.report.processes if each.role in ("worker 0", "worker 1")]
    assert {(each.role_kind, each.role_number) for each in workers} == {
        ("worker", 0),
        ("worker", 1),
    }
    for worker in workers:
        assert next(row for row in worker.imports if row.name == "heavy").total_ms >= 150
        assert "burner" in [
            finding.subject for finding in (*worker.findings, *worker.minor_findings)
        ]
    assert "heavy" in [finding.subject for finding in result.findings("repeated-import")]
    assert result.seen("subprocess")


def test_forked_workers_have_stacks_when_the_parents_id_is_also_part_of_a_pointer(stage):
    decoy = stage.compile("thread_id_decoy.c")
    stage.write("heavy.py", "import burner\nburner.burn(0.15)  # culprit")
    stage.write("job.py", WORKERS)
    # The last library's constructor runs first.
    command = f'LD_PRELOAD="$LD_PRELOAD:{decoy}" exec {stage.python} job.py fork'
    processes = stage.run("--", "sh", "-c", command).report.processes
    worker = next(each for each in processes if each.role == "worker 0")
    hotspot = next(each for each in worker.findings if each.kind == "python-hotspot")
    assert hotspot.subject == "burner"
    stage.assert_blames(hotspot, "heavy.py")


def test_forked_workers_of_a_parent_that_has_imported_repeat_nothing(stage):
    stage.write("heavy.py", "import burner\nburner.burn(0.15)")
    stage.write("job.py", "    import heavy" + WORKERS)
    assert not stage.run("--", stage.python, "job.py", "fork").findings("repeated-import")


def test_a_parent_gives_its_childs_cause_as_evidence(stage):
    stage.write("nap.py", NAP)
    stage.write(
        "asks.py", "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import nap'])"
    )
    result = stage.run("asks")
    assert result.finding("subprocess").child_kind == "wait"
    assert not result.findings("wait")


def write_library_of_many_calls(stage, seconds):
    stage.write(
        "library.py",
        f"""
        import burner, stopwatch
        def step(n):
            return n + 1
        with stopwatch.timed():
            for _ in burner.turns({seconds}):
                for number in range(500):
                    step(number)
        """,
    )


@pytest.mark.parametrize(
    "install",
    [
        "sys.settrace(on_event)",
        "sys.setprofile(on_event)",
        "m = sys.monitoring; m.use_tool_id(2, 'x'); m.set_events(2, m.events.LINE);"
        " m.register_callback(2, m.events.LINE, on_event)",
    ],
    ids=["settrace", "setprofile", "monitoring"],
)
def test_a_python_hook_is_named_with_who_installed_it(edge_stage, install):
    if "monitoring" in install and edge_stage.plain("-c", "import sys; sys.monitoring").returncode:
        pytest.skip("sys.monitoring needs Python 3.12")
    callback = "def on_event(*event):\n    sorted(range(200))\n    return on_event"
    edge_stage.write("spy.py", f"import sys\n{callback}\n{install}  # culprit")
    write_library_of_many_calls(edge_stage, 0.2)
    result = edge_stage.run("spy", "library")
    finding = result.finding("trace-hook")
    assert finding.subject == "spy"
    assert finding.ms > (edge_stage.planted_ms - result.ms("scheduler")) / 2, result.out
    edge_stage.assert_blames(finding, "spy.py")


@pytest.mark.parametrize(
    ("tool", "owner"), [(["coverage", "run"], "coverage"), (["cProfile"], "cProfile")]
)
def test_real_tools_with_hooks_in_c(stage, tool, owner):
    write_library_of_many_calls(stage, 0.6)
    stage.write("job.py", "import library")
    result = stage.run("--", sys.executable, "-m", *tool, "job.py")
    assert result.code == 0
    assert result.finding("trace-hook").subject == owner


def test_a_hook_that_slows_the_import_system_is_no_path_hook(stage):
    code = "import sys; sys.setprofile(lambda *event: sorted(range(3000))); import json, argparse"
    result = stage.run("-c", code)
    assert result.seen("trace-hook") and not result.findings("search-path")
    calls = stage.run("--no-native", "-c", code).observed.calls
    assert [(call.kind, call.subject) for call in calls] == [("hook", "sys.setprofile")]


@pytest.mark.parametrize("start", ["import tracemalloc; tracemalloc.start(20)", ""])
def test_tracemalloc_is_named(stage, start):
    code = f"{start}\nfor number in range(250_000): str(number)"
    variable = "PYTHONTRACEMALLOC=" + ("" if start else "20")
    result = stage.run("--", "env", variable, stage.python, "-c", code)
    assert result.observed.traces_allocations
    if b"tracemalloc_alloc" in Path(interpreter_code()).read_bytes():
        assert result.finding("trace-hook").subject == "tracemalloc"


def interpreter_code():
    paths = Path("/proc/self/maps").read_text().split()
    return next((path for path in paths if "/libpython" in path), sys.executable)


def test_a_wait_for_the_fork_server_gives_its_cause(stage):
    stage.write("nap.py", "import time\ntime.sleep(1)")
    stage.write(
        "job.py",
        """
        import multiprocessing
        if __name__ == "__main__":
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["nap"])
            with context.Pool(2) as pool:
                pool.map(abs, [1, 2])
        """,
    )
    result = stage.run("--", stage.python, "job.py")
    finding = result.finding("subprocess")
    assert (finding.subject, finding.child_kind) == ("fork server", "wait")
    assert not result.findings("network")


def test_a_command_that_outlives_its_first_python_is_followed(stage):
    stage.write("nap.py", NAP)
    result = stage.run("--", "sh", "-c", f"{stage.python} -c pass; {stage.python} nap.py")
    first, second = result.report.processes
    assert (first.command[-1], second.command[-1]) == ("pass", "nap.py")


def test_a_sample_says_whether_a_hook_was_set(stage):
    work = "import burner; burner.burn(0.2)"
    traced = stage.run("-c", f"import sys; sys.settrace(lambda *event: None); {work}")
    assert any(sample.hook for sample in traced.observed.samples)
    assert not any(sample.hook for sample in stage.run("-c", work).observed.samples)


def test_a_hook_that_was_removed_or_an_audit_hook_is_no_trace_hook(stage):
    stage.write(
        "app.py",
        """
        import sys, burner
        sys.settrace(lambda *event: None)
        sys.settrace(None)
        burner.burn(0.1)
        sys.addaudithook(lambda event, arguments: event == "mine" and burner.burn(0.2))
        sys.audit("mine")
        """,
    )
    assert not stage.run("app").findings("trace-hook")


def test_a_preloaded_allocator_is_a_trace_hook(stage):
    library = stage.compile("slow_allocator.c")
    # A bytearray comes from malloc, which the library slows. bytes(n) would come from calloc.
    code = "import burner; [bytearray(2000)[0] for _ in burner.turns(0.3) for _ in range(100)]"
    result = stage.run(
        "--", "sh", "-c", f'LD_PRELOAD="{library}:$LD_PRELOAD" exec {stage.python} -c "{code}"'
    )
    finding = result.finding("trace-hook")
    assert (finding.subject, finding.symbol) == ("libslow_allocator.so", "malloc")


def test_the_traces_have_a_track_for_each_process_and_nest_properly(stage):
    stage.write("heavy.py", "import decimal, gc, time\ngc.collect()\ntime.sleep(0.1)")
    stage.write("job.py", WORKERS)
    stage.run("--trace", "t.json", "--speedscope", "s.json", "--", stage.python, "job.py", "spawn")
    events = json.loads((stage.folder / "t.json").read_text())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert {"main", "worker 0", "worker 1"} <= names
    assert {"import", "gc", "wait", "subprocess"} <= {event.get("cat") for event in events}
    assert any(event["ph"] == "C" for event in events)
    open_until = {}
    for event in (event for event in events if event["ph"] == "X"):
        ends = [end for end in open_until.get(event["tid"], []) if end > event["ts"]]
        assert all(event["ts"] + event["dur"] <= end for end in ends)
        open_until[event["tid"]] = [*ends, event["ts"] + event["dur"]]

    for profile in json.loads((stage.folder / "s.json").read_text())["profiles"]:
        stack, times = [], [event["at"] for event in profile["events"]]
        assert times == sorted(times)
        for event in profile["events"]:
            if event["type"] == "O":
                stack.append(event["frame"])
            else:
                assert stack.pop() == event["frame"]
        assert not stack


def test_each_rank_saves_its_report_and_only_the_first_prints(stage):
    stage.env["SLURM_NTASKS"] = "8"
    for variable, rank in (("SLURM_PROCID", 0), ("SLURM_PROCID", 1), ("RANK", 2)):
        stage.env[variable] = str(rank)
        result = stage.tool("--output-dir", "out", "--python", stage.python, "keyword")
        assert (result.code, bool(result.out)) == (0, rank == 0)
        assert len(list(stage.folder.glob(f"out/rank{rank}-*.json"))) == 1
    job = importdiag.load(stage.folder / "out").job
    assert job.missing == 5
    assert [(each.name, each.host) for each in job.ranks] == [
        (f"rank {rank}", os.uname().nodename) for rank in range(3)
    ]


def test_a_hook_set_from_c_belongs_to_its_extension(stage):
    stage.compile("c_tracer.c", output="c_tracer.so")
    stage.write("app.py", "import c_tracer\nimport library")
    write_library_of_many_calls(stage, 0.2)
    finding = stage.run("app").finding("trace-hook")
    assert (finding.subject, finding.side, finding.symbol) == ("c_tracer", "native", "on_event")


def test_a_server_that_a_script_leaves_in_the_background_is_awaited(stage):
    stage.write(
        "server.py", "import time\ntime.sleep(0.3)\nprint('ready', flush=True)\ntime.sleep(99)"
    )
    result = stage.run("--until", "ready", "--", "sh", "-c", f"{stage.python} server.py &")
    assert result.finding("wait").line == 2
    assert (
        not psutil.pid_exists(pid := result.report.main.pid)
        or psutil.Process(pid).status() == "zombie"
    )


def test_a_helper_is_known_by_its_command(edge_stage):
    code = "import multiprocessing as m; p = m.get_context('spawn').Process(); p.start(); p.join()"
    report = edge_stage.run("-c", code).report
    assert "resource tracker" in [process.role for process in report.processes]
    assert report.main.command[1:] == ["-c", code]
