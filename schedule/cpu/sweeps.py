"""Fuse loops that sweep the same matrix, so that it comes from memory once.

A *sweep* is a band of two loops that visits each element of a matrix once, beside vectors that it reuses. Fusion by
parallel tiles cannot join them all: a loop that sums columns is not parallel along the rows, unless each thread sums
into a private copy.
"""

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from polygen.schedule.analysis.footprints import is_safe_to_copy
from polygen.schedule.analysis.fusion import FusionGroup, dependences_between
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop, loop_for
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.problem import Problem
from polygen.schedule.transform.reduction import arrays_carried_by
from polygen.scop.analysis.dependences import carries
from polygen.scop.analysis.reductions import match_reduction
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement


class MatrixSweep(FusionGroup, kw_only=True):
    """Fused sweeps in execution order. They share their first loop, which runs over the matrix's rows."""

    matrix: Array
    summed: tuple[Array, ...]  # the arrays that all rows add to


def fuse_sweeps(bands: Sequence[Band], context: ScheduleContext, problem: Problem) -> list[Band | MatrixSweep]:
    """The bands in a legal order, where each that sums columns is fused with a neighbour on the same matrix."""
    fused: list[tuple[Band, MatrixSweep | None]] = []
    for band in bands:
        new = _match_sweep(band, context, problem)
        for position in reversed(range(len(fused))) if new else ():
            assert new is not None
            earlier = fused[position][1]
            passed = [statement for later, sweep in fused[position + 1 :] for statement in (sweep or later).statements]
            is_free = earlier and dependences_between(context.dependences, earlier.statements, passed).is_empty()
            if earlier and is_free and (both := _fuse(earlier, new, context.dependences)):
                del fused[position]
                new = both
                break
        fused.append((band, new))
    return [sweep if sweep and len(sweep.statements) > len(band.statements) else band for band, sweep in fused]


def _match_sweep(band: Band, context: ScheduleContext, problem: Problem) -> MatrixSweep | None:
    statement = band.statements[0]
    if len(band.loops) != 2 or len(band.statements) > 1 or band.has_inner_loops:
        return None
    loops = [loop_for(loop, statement) for loop in band.loops]
    for access in (effect.access for effect in statement.effects if effect.access.is_affine):
        order = [k for index in access.values[-2:] for k, loop in enumerate(loops) if index.sub(loop).is_cst()]
        if sorted(order) != [0, 1]:
            continue
        summed = arrays_carried_by(band.loops[order[0]], context.loops, band.statements, problem)
        if all(_can_sum_per_thread(statement, array, problem) for array in summed):
            return MatrixSweep((band.move_to_front(order),), 1, matrix=access.array, summed=tuple(summed))
    return None


def _can_sum_per_thread(statement: Statement, array: Array, problem: Problem) -> bool:
    is_sum = match_reduction(statement, array, fast_math=problem.fast_math) == "+"
    return is_sum and array.rank > 0 and is_safe_to_copy([statement], problem.scop.statements, array)


def _fuse(first: MatrixSweep, second: MatrixSweep, dependences: isl.UnionMap) -> MatrixSweep | None:
    both = replace(first, parts=first.parts + second.parts, summed=first.summed + second.summed)
    crossing = dependences_between(dependences, first.statements, second.statements)
    is_private = all(sum(array in statement.arrays for statement in both.statements) == 1 for array in both.summed)
    if first.matrix is not second.matrix or not both.summed or not is_private or carries(both.loops[0], crossing):
        return None
    last, new = first.parts[-1], second.parts[0]
    loops = tuple(map(Loop.union_add, last.loops, new.loops))
    if carries(loops[1], dependences_between(dependences, last.statements, new.statements)):
        return both
    return replace(both, parts=(*first.parts[:-1], Band(last.statements + new.statements, loops)))
