"""The memory limit, so that a task that cannot fit is refused before it starts."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from harflow.core import HarflowError

CGROUPS = Path("/sys/fs/cgroup")


@cache
def get_memory_limit() -> float:
    """Return the smallest of physical memory, the cgroup limits and `ulimit -v`, in bytes."""
    limits = [float("inf")]
    with suppress(AttributeError, ImportError, ValueError):  # Not available on Windows.
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _list_cgroup_files():
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _list_cgroup_files() -> list[Path]:
    """Return the limit files of this process's cgroups and their ancestors, for v1 and v2."""
    paths = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            cgroup = Path(line.partition(":/")[2])
            for group in (cgroup, *cgroup.parents):
                paths.append(CGROUPS / group / "memory.max")
                paths.append(CGROUPS / "memory" / group / "memory.limit_in_bytes")
    return paths


def check_memory(required_bytes: float, task: str) -> None:
    """Raise `HarflowError` if `required_bytes` exceed the limit. `task` starts the message."""
    if required_bytes > get_memory_limit():
        raise HarflowError(
            f"{task} needs about {required_bytes / 1e9:.1f} GB of memory, "
            f"and the limit here is {get_memory_limit() / 1e9:.1f} GB"
        )
