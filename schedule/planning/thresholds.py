"""Evaluate a plan's run-time profitability tests at translation time, where the source fixes the sizes."""

import math

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir.tree import deepest_of
from polygen.schedule.planning.formula import Valuation
from polygen.schedule.planning.problem import Plan
from polygen.scop.model.scop import Scop

_SOME_THREADS = 8


def never_enters(plan: Plan, scop: Scop, sizes: isl.Set = sets.ALWAYS) -> bool:
    """Whether the nest has too little work for the new loops at all of these sizes."""
    if not plan.least_work:
        return False
    costs = sum(box_volume(points) * cost for points, cost in plan.costs if not sets.parameters_in(points))
    return work_bound(scop, sizes) < plan.least_work + costs


def never_forks(plan: Plan) -> bool:
    """Whether one thread does everything, at any size."""
    return plan.choice is not None and not any(version.threaded for version in plan.choice.versions)


def choose_at_known_sizes(plan: Plan, scop: Scop) -> tuple[bool, bool] | None:
    """Whether new loops would run and have threads, given a few, at the sizes that the file has now, if it has all."""
    if plan.choice is None or plan.choice.original is None:
        return None
    at = Valuation({p.name: p.estimate for p in scop.parameters if p.estimate is not None} | {"threads": _SOME_THREADS})
    options = [(plan.choice.original, False, False)]
    for version in plan.choice.versions:
        options += [
            (cycles, True, cycles is version.threaded) for cycles in (version.alone, version.threaded) if cycles
        ]
    if any(at.get(cycles) is None for cycles, *_ in options):
        return None
    return min(options, key=lambda option: at(option[0]))[1:]


def known_sizes(scop: Scop) -> isl.Set:
    """The parameters with macros and constants at their present values. Another build may change those."""
    sizes = sets.ALWAYS
    for parameter in scop.parameters:
        if (value := parameter.estimate) is not None:
            sizes = sizes.intersect(sets.between(sets.parameter(parameter.name), value, value))
    return sizes


def work_bound(scop: Scop, sizes: isl.Set = sets.ALWAYS) -> float:
    """An upper bound on the count of statement instances that the entry test computes."""
    return sum(box_volume(s.domain.intersect_params(sizes)) for s in deepest_of(scop.statements))


def box_volume(points: isl.Set) -> float:
    """The volume of the bounding box, over all parameters."""
    return 0 if points.is_empty() else math.prod(sets.length_of(points, k) for k in range(points.dim(sets.SET)))
