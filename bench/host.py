"""What sandboxes cost the host, read from /proc."""

import contextlib
from pathlib import Path

# All that the kernel cannot take back. The images' page cache is shared, and is left out.
_HELD = ("AnonPages", "Shmem", "PageTables", "KernelStack", "SUnreclaim")


def held_memory_mib() -> float:
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(int(fields[name + ":"]) for name in _HELD) / 1024


def sandbox_cpu_seconds(home: Path) -> float:
    """Add up the processor time of a home's sentries and of the processes under them."""
    parents: dict[str, str] = {}
    family: set[str] = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended
            parents[process.name] = (process / "stat").read_text().rpartition(")")[2].split()[1]
            if f"--bundle={home}/".encode() in (process / "cmdline").read_bytes():
                family.add(process.name)
    if not family:
        raise RuntimeError(f"no sandbox of {home} is running")
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    threads = (path for pid in family for path in Path("/proc", pid).glob("task/*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9
