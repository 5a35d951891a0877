"""The machine that a survey runs on, as Linux describes it."""

import os
import platform
import re
from pathlib import Path

from study.records import Machine

_CPUS = Path("/sys/devices/system/cpu")


def describe() -> Machine:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Machine(
        processor=model[1] if model else platform.machine(),
        cores=cores(),
        caches=_caches(),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
    )


def cores() -> int:
    """That this process may use; the hardware threads of one core count once."""
    siblings = (_CPUS / f"cpu{cpu}/topology/thread_siblings_list" for cpu in os.sched_getaffinity(0))
    return len({path.read_text() if path.exists() else path for path in siblings})


def _caches() -> dict[str, int]:
    sizes = {}
    for size in sorted(_CPUS.glob("cpu0/cache/index*/size")):
        level, kind = (size.with_name(name).read_text().strip() for name in ("level", "type"))
        if kind != "Instruction":
            sizes[f"L{level}"] = int(size.read_text().strip().removesuffix("K")) << 10
    return sizes


def beyond_caches(machine: Machine) -> int:
    """A number of bytes that does not stay in the caches."""
    return 2 * max(machine.caches.values(), default=32 << 20)
