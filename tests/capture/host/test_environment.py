"""The facts about a machine and an installation."""

import os
from pathlib import Path

from importdiag.capture.host.environment import describe_environment
from importdiag.model.report import Process, Report


def install(stage, folder, name, version, installer, package=None):
    stage.write(f"{folder}/{name}-{version}.dist-info/INSTALLER", installer)
    stage.write(f"{folder}/{name}-{version}.dist-info/RECORD", f"{package or name}/__init__.py,,")
    stage.write(f"{folder}/{package or name}/__init__.py")


def test_the_installation_is_described_from_its_files(own_stage):
    stage = own_stage
    install(stage, "one", "torch", "2.1.0", "pip")
    stage.write("one/torch/__init__.py", "print('ran', file=open('runs', 'a'))")
    stage.write(
        "one/torch/version.py",
        "__version__ = '2.1.0+rocm5.6'\ncuda: Optional[str] = None\nhip: Optional[str] = '5.6.3'",
    )
    stage.write(Path(stage.python).parent.parent / "conda-meta/pytorch-1.13.1-py3_0.json", "{}")
    install(stage, "one", "PyYAML", "6.0", "uv", package="yaml")
    install(stage, "two", "PyYAML", "5.4", "conda", package="yaml")
    install(stage, "one", "unused", "1.0", "pip")
    stage.env |= {"PYTHONPATH": "one:two", "OMP_NUM_THREADS": "3", "UNRELATED": "private"}

    report = stage.run("--syscalls", "off", "torch", "yaml", bytecode=False).report
    facts = report.environment.facts()
    assert facts["torch build"] == "ROCm 5.6.3 (2.1.0+rocm5.6)"
    assert facts["torch is also installed as"].startswith("1.13.1 by conda")
    assert (facts["pyyaml version"], facts["Installer"]) == ("6.0", "pip, uv")
    assert facts["pyyaml is also installed as"].startswith("5.4 by conda in ")
    assert facts["Installation"] == "virtual environment (venv)"
    assert "compiled from source" in facts["Bytecode"]
    assert (facts["$OMP_NUM_THREADS"], facts["CPUs"]) == ("3", str(len(os.sched_getaffinity(0))))
    assert len(report.environment.filesystems) == len(report.main.search_path)
    assert facts["Filesystem of the standard library"] in report.environment.filesystems.values()
    assert not [name for name in facts if "/" in name]
    assert not [fact for fact in facts.items() if "unused" in fact[0] or "private" in fact[1]]
    assert (stage.folder / "runs").read_text() == "ran\n"


def test_two_runs_give_the_same_facts(stage):
    first, second = (stage.run("json").report.environment.facts() for _ in range(2))
    assert first == second
    assert {"Python", "System", "libc", "CPU quota", "Container"} <= first.keys()


def test_an_impossible_path_costs_only_its_own_facts():
    report = Report("ok", 1, [], [], [Process(1, "main", 1, search_path=["/a\0b"])])
    assert describe_environment(report, {}).cpus
