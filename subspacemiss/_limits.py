"""Refuse a job that cannot fit in memory, before the system kills the process for it."""

import os
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath

# Smaller requests go unchecked, which keeps system calls out of small jobs.
_TRIVIAL_BYTES = 2**26
# A pass may hold a slab of input, one of output, and a library's working copies of each.
_BUFFER_SHARE = 8


def require_memory(size: float, what: str, advice: str) -> None:
    if size > _TRIVIAL_BYTES and size > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would need {size / 1e9:,.2f} GB, and this process can have "
            f"{limit / 1e9:,.2f} GB. {advice}."
        )


def spare_memory(size: int) -> int:
    """As much of `size` bytes as one buffer may take."""
    return size if size <= _TRIVIAL_BYTES else int(min(size, memory_limit() / _BUFFER_SHARE))


def memory_limit() -> float:
    """The least of the machine's memory, its control groups' limits and the process's own."""
    if sys.platform == "win32":  # Windows does not overcommit, so an allocation fails by itself.
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits + cgroup_limits(Path("/")) if limit > 0)


def cgroup_limits(root: Path) -> list[int]:
    """The memory limits of this process's control group and of each group above it.

    Slurm and systemd set theirs part of the way down. A container sees its own at the top.
    """
    files = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:  # Version 2
                    files.append(folder / "memory.max")
                elif "memory" in controllers.split(","):
                    files.append(controllers / folder / "memory.limit_in_bytes")
    limits = []
    for file in files:
        with suppress(OSError, ValueError):  # No limit is "max", or no file.
            limits.append(int((root / "sys/fs/cgroup" / file).read_text()))
    return limits
