"""Control groups, laid out as the kernel's documents for versions 1 and 2 describe them."""

import pytest

from importdiag.capture.host import cpus

V1 = {"cpu.cfs_quota_us": "150000\n", "cpu.cfs_period_us": "100000\n"}
V1["cpu.stat"] = "nr_periods 9\nnr_throttled 2\nthrottled_time 7000\n"
V2 = {"cpu.max": "150000 100000\n", "cpu.stat": "usage_usec 1\nthrottled_usec 7\n"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def lay_out(groups, top, filesystem, folder, files):
        (tmp_path / "mount" / folder).mkdir(parents=True)
        for name, text in files.items():
            (tmp_path / "mount" / folder / name).write_text(text)
        (tmp_path / "cgroup").write_text(groups)
        other = f"29 24 0:25 / {tmp_path} rw - cgroup cgroup rw,cpuset"
        ours = f"30 24 0:26 {top} {tmp_path / 'mount'} rw,nosuid shared:9 - {filesystem}"
        (tmp_path / "mountinfo").write_text(f"{other}\n{ours}\n")
        return cpus.cpu_quota(), cpus.throttled_ns()

    monkeypatch.setattr(cpus, "PROC", tmp_path)
    monkeypatch.setattr(cpus, "_cpu_cgroups", cpus._cpu_cgroups.__wrapped__)
    return lay_out


@pytest.mark.parametrize(
    "layout",
    [
        ("5:cpuset:/\n4:cpu,cpuacct:/a/b\n", "/", "cgroup cgroup rw,cpu,cpuacct", "a/b", V1),
        ("4:cpuacct,cpu:/slurm/job/step\n", "/", "cgroup x rw,cpuacct,cpu", "slurm/job", V1),
        ("4:cpu:/docker/id/inner\n0::/\n", "/docker/id", "cgroup cgroup ro,cpu", "inner", V1),
        ("0::/a/b\n", "/", "cgroup2 cgroup2 rw", "a", V2),
    ],
    ids=["version 1", "a limit further up", "a container's mount", "version 2"],
)
def test_a_quota_and_its_throttling_are_found(machine, layout):
    assert machine(*layout) == (1.5, 7000)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"},
        {"cpu.max": "max 100000\n"},
        {"cpu.cfs_quota_us": "5", "cpu.cfs_period_us": "0", "cpu.stat": "\nthrottled_time\n"},
        {},
    ],
)
def test_no_limit_or_a_missing_field_is_no_quota(machine, files):
    assert machine("odd\n1:cpu:/\n", "/", "cgroup none rw,cpu", "", files) == (None, 0)
