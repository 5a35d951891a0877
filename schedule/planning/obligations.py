"""What new loops must preserve besides results: the user's threads, floating-point flags and `errno`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import KernelLaunch, Parallel
from polygen.schedule.ir.tree import Node
from polygen.schedule.planning.problem import Plan, Problem
from polygen.schedule.planning.thresholds import box_volume
from polygen.scop.model.scop import Scop, Statement

LOSES_THREADS = "polygen would run the 'omp parallel for' on fewer threads, so the loops keep their own threads"
_DEEP_CALLS = (
    "calls take much stack, or an unknown amount, so threads are used only if theirs is large enough or as large "
    "as the caller's; see OMP_STACKSIZE"
)


def why_as_written(problem: Problem, *, is_remote: bool) -> str:
    """Why any new loops would change what the program observes, or "". `is_remote` is for devices and ranks."""
    seen = problem.scop.surroundings.observers
    # Threads pass an error on, but cannot tell which of two came last.
    if seen.reads_errno and len(seen.errors) > (0 if is_remote else 1) and not problem.fast_math:
        return "the file reads errno, which the math functions here may set, so the loops stay as they are"
    if problem.keeps_flags and is_remote:
        return "the file reads the floating-point flags, so the loops stay on the processor that has them"
    return ""


def enforce_obligations(problem: Problem, make_plan: Callable[[], Plan], *, is_remote: bool) -> Plan:
    """A target's plan, or the loops as written where that plan would break an obligation."""
    if why := why_as_written(problem, is_remote=is_remote):
        return Plan(None, 0, [why])
    plan = make_plan()
    if plan.schedule is None:
        return plan
    if loses_threads(problem, plan.schedule, plan.recomputed):
        return Plan(None, 0, [LOSES_THREADS])
    threaded = any(tree.marks_in(schedule, Parallel) for schedule in plan.schedules)
    has_new_threads = threaded and not is_remote and not problem.scop.threaded_statements
    is_deep = has_new_threads and problem.scop.surroundings.observers.stack_bytes
    return replace(plan, remarks=[*plan.remarks, _DEEP_CALLS]) if is_deep else plan


def loses_threads(problem: Problem, schedule: isl.Schedule, recomputed: Sequence[Statement] = ()) -> bool:
    """Whether a tree runs on one thread some statement that the user has threaded."""
    if not problem.scop.threaded_statements or problem.config.parallel == 0:
        return False
    threaded = {statement.name for statement in recomputed}
    for node, statements in _parallel_marks(schedule, problem.scop):
        threaded.update(statement.name for statement in statements if not _is_one_tile(node, statements))
    return any(statement.name not in threaded for statement in problem.scop.threaded_statements)


def _is_one_tile(node: Node, statements: Sequence[Statement]) -> bool:
    """Whether the bounds leave a parallel band one iteration at most."""
    if not isinstance(mark := tree.mark_of(node), Parallel) or sets.kind_of(node.child(0)) != tree.Kind.band:
        return False
    loops = [*tree.loops_above(node), *mark.divisible_loops(tree.loops_of(node.child(0)))]
    return box_volume(tree.iterations_of(loops, statements).remove_divs()) < 2


def _parallel_marks(schedule: isl.Schedule, scop: Scop) -> Iterator[tuple[Node, list[Statement]]]:
    """The marks below which work runs in parallel, each with the nest's statements there."""
    for node in tree.descendants(schedule.get_root()):
        if isinstance(tree.mark_of(node), Parallel | KernelLaunch):
            yield node, tree.statements_at(node, scop.by_name)
