"""A container's limits count, on a machine of 64 cores with 100 GB free."""

from types import SimpleNamespace

import pytest

from pipeline import parallel

V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:cpuset:/\n0::/\n"
V2 = "0::/pods/own\n"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        (None, {}, 64, 100e9),
        (V2, {"pods/own/cpu.max": "max 100000", "pods/own/memory.max": "max"}, 64, 100e9),
        (V2, {"cpu.max": "150000 100000", "memory.max": 2000, "memory.current": 500}, 2, 1500),
        (V2, {"pods/cpu.max": "10000 100000", "pods/own/cpu.max": "400000 100000"}, 1, 100e9),
        (V2, {"cpu.max": "9900000 100000", "memory.max": 10, "memory.current": 12}, 64, 0),
        (
            V2,
            {
                "pods/memory.max": 2000,
                "pods/memory.current": 1900,
                "pods/memory.stat": "anon 900\nactive_file 300\ninactive_file 700\n",
            },
            64,
            1100,
        ),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, 100e9),
        (
            V1,
            {
                "cpu/cpu.cfs_quota_us": 300000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/docker/abc/memory.limit_in_bytes": 2000,
                "memory/docker/abc/memory.usage_in_bytes": 1000,
                "memory/docker/abc/memory.stat": "inactive_file 1\ntotal_inactive_file 200\n",
            },
            3,
            1200,
        ),
    ],
)
def test_the_tightest_limit_holds(tmp_path, monkeypatch, membership, files, cores, memory):
    for name, text in {**files, **({"membership": membership} if membership else {})}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}".strip() + "\n")
    monkeypatch.setattr(parallel, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(parallel, "_MOUNT", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100e9))
    assert (parallel.usable_cores(), parallel.available_memory()) == (cores, memory)
