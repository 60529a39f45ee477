"""How many calls this process can run at once, within the machine's and a container's limits."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

BASE_BYTES = 768 * 2**20
"""Libraries, both networks and what is known of a slide."""
THREAD_BYTES = 140 * 2**20
"""What each call adds, with its share of the decoded tiles."""
_M_ARENA_MAX = -8
_MOST_HEAPS = 4


def default_threads(lanes: int = 1, root: Path = Path("/")) -> int:
    """For each lane: one a core, or as many as the memory at hand allows. At least one."""
    room = (memory_bytes(root) - BASE_BYTES) / THREAD_BYTES / lanes
    return max(int(min(usable_cores(root), room)), 1)


def usable_cores(root: Path = Path("/")) -> int:
    """Those that it may run on, or its CPU quota, rounded up, if that is less."""
    linux = hasattr(os, "sched_getaffinity")
    cores = [len(os.sched_getaffinity(0)) if linux else os.cpu_count() or 1]
    for group in _control_groups(root, "cpu"):
        quota = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:  # With no quota there is only a period.
            cores.append(math.ceil(quota[0] / quota[1]))
    return min(cores)


def memory_bytes(root: Path = Path("/")) -> float:
    """The least of a container's limit and what the machine has free. Infinite if none says."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    groups = _control_groups(root, "memory")
    limits = [limit for group in groups for limit in _numbers(*(group / name for name in names))]
    lines = _text(root / "proc/meminfo").splitlines()
    free = [1024 * int(line.split()[1]) for line in lines if line.startswith("MemAvailable:")]
    return min(limits + free, default=math.inf)


def share_heaps(threads: int) -> None:
    """Each heap keeps its high-water mark. glibc and Arrow would each make one for every thread."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, min(threads, _MOST_HEAPS))


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders, of either version, of this process's group and of each group above it."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            yield from (mount / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Those in the files that exist. "max" and -1, which mean no limit, are left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""
