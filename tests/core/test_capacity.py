import os

import pytest

from secondread.serving.capacity import BASE_BYTES, THREAD_BYTES, default_threads

THREE_THREADS = str(BASE_BYTES + 3 * THREAD_BYTES + 1024)
V1 = {"/proc/self/cgroup": "4:memory:/pod/one\n2:cpu,cpuacct:/pod/one\n0::/\n"}
V2 = {"/proc/self/cgroup": "0::/pod/one\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 32),
        (V2 | {"cpu.max": "max 100000", "memory.max": "max"}, 32),
        (V2 | {"cpu.max": "250000 100000"}, 3),
        (V2 | {"pod/cpu.max": "200000 100000", "pod/one/cpu.max": "800000 100000"}, 2),
        (V2 | {"other/cpu.max": "100000 100000"}, 32),
        (V2 | {"pod/one/memory.max": THREE_THREADS}, 3),
        (V2 | {"memory.max": "1000000"}, 1),
        (V1 | {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 32),
        (V1 | {"cpu/cpu.cfs_quota_us": "10000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (V1 | {"memory/pod/memory.limit_in_bytes": THREE_THREADS}, 3),
        ({"/proc/meminfo": f"MemFree: 1 kB\nMemAvailable: {int(THREE_THREADS) // 1024} kB\n"}, 3),
    ],
)
def test_default_threads_keep_within_the_quota_and_the_memory(
    tmp_path, monkeypatch, files, expected
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    for name, text in files.items():
        path = tmp_path / (name[1:] if name.startswith("/") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert default_threads(root=tmp_path) == expected
