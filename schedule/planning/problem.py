"""The input and the result of a target's strategy."""

from dataclasses import field

import islpy as isl

from polygen.common.records import ValueRecord
from polygen.schedule.planning.config import Config
from polygen.schedule.planning.decisions import DecisionLog
from polygen.scop.analysis.dependences import Dependences
from polygen.scop.model.scop import Scop, Statement


class NotOffloadable(Exception):
    """Some loops cannot run on the device. The argument says why."""


class Problem(ValueRecord):
    """A nest to schedule, with the user's options."""

    scop: Scop
    dependences: Dependences
    config: Config
    fast_math: bool
    always_transform: bool
    micro_kernel: str | None = None  # the prefix of the names of the user's micro-kernels
    is_low_effort: bool = False  # a first attempt took too long, so steps that multiply the code are left out
    decisions: DecisionLog = field(default_factory=DecisionLog)

    @property
    def keeps_flags(self) -> bool:
        """Whether the nest has to raise exactly the floating-point flags that the original does."""
        return self.scop.surroundings.observers.reads_flags and self.scop.has_floating_point and not self.fast_math


class Plan(ValueRecord):
    """A strategy's schedule, with the amounts of work from which it is faster than the original loops."""

    schedule: isl.Schedule | None  # None if the nest is best left as written
    least_work: int  # with fewer statement instances than this, the original loops are faster
    remarks: list[str] = field(default_factory=list)  # why something was not done
    # Statements that are not in the tree, because their consumers compute their values where they need them:
    recomputed: tuple[Statement, ...] = ()
    # Sets with a point for each launch or other cost, and how many more instances it takes to repay one:
    costs: tuple[tuple[isl.Set, float], ...] = ()
    least_threaded_work: int = 0  # with fewer instances, one thread is faster
    dependences: Dependences | None = None  # in place of the problem's, where the tree reorders commuting updates
