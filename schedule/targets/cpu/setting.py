"""What the parts of the CPU strategy share while they build one tree."""

from dataclasses import dataclass

from polygen.schedule.cost.cpu_sizes import CpuSizes
from polygen.schedule.problem import Problem


@dataclass
class Setting:
    problem: Problem  # replaced when a step lets some updates commute
    sizes: CpuSizes
    has_reordered: bool = False  # whether some innermost loop does more than the source's, vectorized

    @property
    def uses_registers(self) -> bool:
        return self.problem.config.register_tiles != 0

    @property
    def uses_lanes(self) -> bool:
        return self.problem.config.vectorize != 0

    @property
    def may_split(self) -> bool:
        return not self.problem.is_hurried
