"""Speed-ups and their means, which every output shows alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from study.catalog import CATEGORIES, OWN_GROUPS
from study.records import KernelRecord, Mode, Result, Survey, Variant

BEST_PEER = "best peer"
LONG_SECONDS = 0.1
SLOWER = 0.9


@dataclass(frozen=True)
class Column:
    """A tool in a timed mode, or the best of the peers for each kernel."""

    tool: str
    mode: Mode
    variants: tuple[Variant, ...]

    @property
    def is_polygen(self) -> bool:
        return any(variant.is_polygen for variant in self.variants)

    def result(self, kernel: KernelRecord) -> Result | None:
        """The fastest correct one; failing that, any."""
        results = filter(None, (kernel.result(variant.tool, variant.mode) for variant in self.variants))
        return min(results, key=lambda result: (result.status != "ok", result.seconds or 0), default=None)

    def seconds(self, kernel: KernelRecord) -> float | None:
        result = self.result(kernel)
        return result.seconds if result else None


@dataclass(frozen=True)
class Group:
    name: str
    kernels: Sequence[KernelRecord]


class Summary:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        # Without a time for the baseline, a kernel has no speed-ups and is in no mean.
        self.rated = [kernel for kernel in survey.kernels if self.baseline_seconds(kernel)]
        self.polybench = [kernel for kernel in self.rated if kernel.category not in OWN_GROUPS]
        self.columns = [*self._columns("sequential"), *self._columns("parallel")]

    def _columns(self, mode: Mode) -> list[Column]:
        others = [variant for variant in self.survey.variants[1:] if variant.mode != "simulated"]
        columns = [Column(variant.tool, mode, (variant,)) for variant in others if variant.mode == mode]
        # With threads to spare, a peer's sequential code is still among the choices.
        peers = tuple(found for found in others if not found.is_polygen and found.mode in (mode, "sequential"))
        if columns and len(peers) > 1:
            columns.append(Column(BEST_PEER, mode, peers))
        return sorted(columns, key=lambda column: column.is_polygen)

    def modes(self) -> dict[Mode, list[Column]]:
        modes = dict.fromkeys(column.mode for column in self.columns)
        return {mode: [column for column in self.columns if column.mode == mode] for mode in modes}

    def threads(self, mode: Mode) -> int:
        return self.survey.settings.threads if mode == "parallel" else 1

    def title(self, mode: Mode) -> str:
        return f"Parallel, {self.threads(mode)} threads" if self.threads(mode) > 1 else mode.capitalize()

    def baseline_seconds(self, kernel: KernelRecord) -> float | None:
        result = kernel.result(self.survey.settings.baseline, "sequential")
        return result.seconds if result else None

    def speedup(self, kernel: KernelRecord, result: Result | None) -> float | None:
        """A failure counts as 1: its user would go back to the baseline."""
        baseline = self.baseline_seconds(kernel)
        if not baseline or not result or result.mode == "simulated":
            return None
        return baseline / result.seconds if result.status == "ok" and result.seconds else 1

    def speedups(self, column: Column, kernels: Iterable[KernelRecord]) -> list[float]:
        return [self.speedup(kernel, column.result(kernel)) or 1 for kernel in kernels]

    def geomean(self, column: Column, group: Group) -> float:
        return geometric_mean(self.speedups(column, group.kernels))

    def groups(self) -> list[Group]:
        """The overall mean first. No group is empty."""
        long = [kernel for kernel in self.polybench if (self.baseline_seconds(kernel) or 0) >= LONG_SECONDS]
        names = (*CATEGORIES, *OWN_GROUPS)
        groups = [
            Group("overall", self.polybench),
            Group(f"over {LONG_SECONDS} s", long),
            *(Group(name, [kernel for kernel in self.rated if kernel.category == name]) for name in names),
        ]
        return [group for group in groups if group.kernels]

    def failures(self, column: Column) -> int:
        results = (column.result(kernel) for kernel in self.rated)
        return sum(1 for result in results if result and result.status != "ok")

    def slowdowns(self, column: Column) -> int:
        return sum(speedup < SLOWER for speedup in self.speedups(column, self.rated))

    def with_mode(self, mode: Mode) -> list[tuple[KernelRecord, Result]]:
        return [(kernel, found) for kernel in self.survey.kernels for found in kernel.results if found.mode == mode]

    def on_roofline(self) -> list[KernelRecord]:
        return [kernel for kernel in self.rated if gflops(kernel, self.baseline_seconds(kernel))]

    def counters(self) -> list[str]:
        results = (result for kernel in self.survey.kernels for result in kernel.results)
        return list(dict.fromkeys(name for result in results for name in result.counters))

    def simulated_totals(self) -> list[str]:
        return list(dict.fromkeys(name for _, result in self.with_mode("simulated") for name in result.simulated))


def gflops(kernel: KernelRecord, seconds: float | None) -> float | None:
    """None for kernels on integers."""
    return kernel.operations / seconds / 1e9 if seconds and kernel.number_type.startswith("float") else None
