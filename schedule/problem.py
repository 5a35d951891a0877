"""What a strategy is given, and what it hands back."""

from dataclasses import dataclass, field

import islpy as isl

from polygen.schedule.config import Config
from polygen.scop.analysis.dependences import Dependences
from polygen.scop.model.scop import Scop


@dataclass(frozen=True)
class Problem:
    scop: Scop
    dependences: Dependences
    config: Config
    fast_math: bool
    always_transform: bool


@dataclass(frozen=True)
class Plan:
    schedule: isl.Schedule | None  # None if the nest is best left as written
    least_work: int  # with fewer statement instances than this, the original loops are faster
    remarks: list[str] = field(default_factory=list)  # why something was not done
