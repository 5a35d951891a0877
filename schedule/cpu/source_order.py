"""The loops in the order of the source, with threads on the outermost that is parallel, and lanes on innermost ones.

Always legal, since nothing is reordered but the iterations of a loop that carries no dependence, or only reductions.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from polygen.schedule.cpu.reduction import mark_parallel
from polygen.schedule.cpu.state import CpuState
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.marks import Reduction, Simd
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.transform.reduction import find_reductions
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.scop import Statement, source_loop


def build_in_source_order(
    state: CpuState, leaf: Node, statements: Sequence[Statement], context: ScheduleContext
) -> Node:
    """Build the statements' loops inside the `context`, whose loops must be the source's outer ones."""
    level, ordered = len(context.loops), sorted(statements, key=lambda statement: statement.position)
    runs = [list(run) for _, run in groupby(ordered, lambda statement: statement.position[level])]

    def build(at: Node, run: list[Statement]) -> Node:
        if run[0].depth == level:
            return tree.build_sequence(at, run, lambda statement: [statement], lambda below, _: below)
        return _build_loop(state, at, run, context.restrict_to(Band(tuple(run), ())))

    return tree.build_sequence(leaf, runs, lambda run: run, build)


def _build_loop(state: CpuState, leaf: Node, statements: list[Statement], context: ScheduleContext) -> Node:
    level, node = len(context.loops), leaf
    loop, is_innermost = source_loop(statements, level), all(s.depth == level + 1 for s in statements)
    if not context.is_threaded and (sums := _find_sums(state, node, statements, loop, context, False)) is not None:
        size = state.sizes.parallel_tile(statements, 1, 0, 1)[0] if is_innermost else 1
        node = mark_parallel(
            node, statements, replace(state.parallel_mark(statements, context, [size]), reductions=sums)
        )
        node = tree.enter_band(node, [tree.tiles_of(loop, size)] if is_innermost else [])
        context = replace(context, is_threaded=True)
    if is_innermost and state.uses_lanes and state.gains_from_lanes(statements, loop, context):
        sums = _find_sums(state, node, statements, loop, context, True)
        node = node if sums is None else mark_parallel(node, statements, Simd(state.lanes(statements), sums))
    inside = tree.enter_band(node, [loop])
    return tree.ancestor_at(build_in_source_order(state, inside, statements, context.inside([loop])), leaf)


def _find_sums(
    state: CpuState, leaf: Node, statements: list[Statement], loop: Loop, context: ScheduleContext, in_lanes: bool
) -> tuple[Reduction, ...] | None:
    """The reductions with which a loop can run in parallel. None if it cannot."""
    if not carries(loop, context.dependences):
        return ()
    above = tree.loops_above(leaf)
    return find_reductions(above, statements, loop, context.loops, state.problem, is_innermost=in_lanes) or None
