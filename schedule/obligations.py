"""What new loops owe the program besides its results: its threads, its floating-point flags and its `errno`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.sets import kind_of
from polygen.schedule import tree
from polygen.schedule.grid_marks import Grid
from polygen.schedule.marks import Offload, Parallel
from polygen.schedule.problem import Plan, Problem
from polygen.schedule.tree import Node
from polygen.scop.model.scop import Scop, Statement

LOSES_THREADS = "polygen would not run all of the 'omp parallel for' in parallel, so the loops keep their own threads"
_DEEP_CALLS = (
    "calls take much stack, or an unknown amount, so threads are used only if theirs is large enough or as large "
    "as the caller's; see OMP_STACKSIZE"
)


def why_as_written(problem: Problem, *, is_remote: bool) -> str:
    """Why the file would notice any new loops, if it would. They are `is_remote` on a device or on other ranks."""
    seen = problem.scop.surroundings.observers
    if seen.reads_errno and seen.errno_setter and not problem.fast_math:
        return f"the file reads errno, which '{seen.errno_setter}' may set, so the loops stay as they are"
    if problem.keeps_flags and is_remote:
        return "the file reads the floating-point flags, so the loops stay on the processor that has them"
    return ""


def honour(problem: Problem, make_plan: Callable[[], Plan], *, is_remote: bool) -> Plan:
    """A target's plan, or the loops as written where that plan would break an obligation."""
    if why := why_as_written(problem, is_remote=is_remote):
        return Plan(None, 0, [why])
    plan = make_plan()
    if plan.schedule is None:
        return plan
    threaded = {s.name for _, statements in _shared_out(plan.schedule, problem.scop) for s in statements}
    threaded.update(statement.name for statement in plan.recomputed)
    if problem.config.parallel != 0 and any(s.name not in threaded for s in problem.scop.threaded_statements):
        return Plan(None, 0, [LOSES_THREADS])
    if problem.scop.surroundings.observers.stack_bytes and threaded and not is_remote:
        is_marked = bool(problem.scop.threaded_statements)
        return plan if is_marked else replace(plan, remarks=[*plan.remarks, _DEEP_CALLS])
    return plan


def shared_iterations(schedule: isl.Schedule, scop: Scop) -> Iterator[tuple[isl.Set, isl.Set]]:
    """For each parallel band over statements that the user threaded: a point for each visit, and for each iteration."""
    for node, statements in _shared_out(schedule, scop):
        if any(statement.marking.is_threaded for statement in statements) and kind_of(node.child(0)) == tree.Kind.band:
            above, shared = tree.loops_above(node), tree.loops_of(node.child(0))
            points = sets.united(tree.placement([*above, *shared], s).range() for s in statements).remove_divs()
            yield points.project_out(sets.SET, len(above), len(shared)), points


def _shared_out(schedule: isl.Schedule, scop: Scop) -> Iterator[tuple[Node, list[Statement]]]:
    """The marks below which work runs in parallel, each with the nest's statements there."""
    for node in tree.descendants(schedule.get_root()):
        if isinstance(tree.mark_of(node), Parallel | Offload | Grid):
            names = map(sets.name_of, sets.sets_in(node.get_universe_domain()))
            yield node, [scop.by_name[name] for name in names if name in scop.by_name]
