"""Build the entry tests that stores at subscripts from data reach other elements in each iteration.

    out[order[i]] = ...                                  the values of order[i] are distinct
    for (e = start[i]; e < start[i + 1]; e++) v[e] = ... the ranges of e do not overlap
    packed[i * (i + 1) / 2 + j] = ...                    nor do those of the whole subscript, for each i

The test is of whole arrays: all their references must have the same data in one subscript.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.scop.lower.expressions import ExpressionLowerer
from polygen.scop.lower.integers.polynomial import Polynomial, counters_in, inner_counters_in, unbind_aff, unbind_set
from polygen.scop.lower.memory.arrays import ArrayStorage, ArrayTable
from polygen.scop.lower.memory.gathers import add_terms, split_sum
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.model.checks import DistinctRanges
from polygen.scop.model.expr import Expr, Index, Local, Op, affine_parts, structural_key, walk
from polygen.scop.model.types import LONG


class _Subscript(NamedTuple):
    """A subscript as a part from data that lies between `low` and `high`, plus an affine part."""

    bracket: int
    low: Expr
    high: Expr
    offset: isl.PwAff
    where: isl.Set

    @property
    def key(self) -> tuple[object, ...]:
        return self.bracket, structural_key(self.low), structural_key(self.high)


def build_distinct_tests(exprs: ExpressionLowerer, arrays: ArrayTable) -> Iterator[DistinctRanges]:
    """The tests, for the arrays that allow one. `arrays` then marks their subscripts as `Distinct`."""
    for storage in arrays.all:
        is_scattered = storage.is_written and storage.indirect == storage.references
        if not is_scattered or storage.array.is_temporary or storage.array.pointer_rank:
            continue
        found = [subscript for ref in storage.references if (subscript := _read_subscript(exprs, arrays, storage, ref))]
        if len(found) < len(storage.references) or len({subscript.key for subscript in found}) > 1:
            continue
        first = found[0]
        depths = counters_in(*affine_parts(first.low), *affine_parts(first.high))
        if not counters_in(*affine_parts(first.low)) or inner_counters_in(
            *affine_parts(first.low), *affine_parts(first.high)
        ):
            continue
        offsets = sets.unite(_offsets_by_iteration(subscript, depths) for subscript in found)
        low, high = (
            Op(LONG, "+", (arrays.resolve(data, depths), Index(LONG, end.coalesce())))
            for data, end in ((first.low, offsets.dim_min(0)), (first.high, offsets.dim_max(0)))
        )
        arrays.owners[storage] = depths
        yield DistinctRanges(storage.array, offsets.domain().coalesce(), low, high, not storage.sample.sweeps)


def _read_subscript(
    exprs: ExpressionLowerer, arrays: ArrayTable, storage: ArrayStorage, reference: RawAccess
) -> _Subscript | None:
    brackets = [k for k in storage.subscripts if not isinstance(reference.indices[k], Polynomial)]
    index = reference.replayed[brackets[0]] if reference.replayed and brackets else None
    if not isinstance(index, Expr) or (reference.is_guarded and not exprs.is_safe_ahead(index)):
        return None
    terms = list(split_sum(arrays.resolve(index, None), 1))
    affine = (sets.scale(term.value, sign) for sign, term in terms if isinstance(term, Index))
    lows = [(sign, term) for sign, term in terms if not isinstance(term, Index)]
    highs = [*lows]
    if reference.sweeps:
        sweep, *others = reference.sweeps
        swept = [(sign, term) for sign, term in lows if any(isinstance(node, Local) for node in walk(term))]
        if others or [(sign, structural_key(term)) for sign, term in swept] != [(1, structural_key(sweep.counter))]:
            return None
        # Other loads in the loop happen only if it runs at all.
        if len(lows) > 1 and not exprs.is_safe_ahead(index):
            return None
        lows = [term for term in lows if term not in swept]
        highs = [*lows, (1, arrays.resolve(sweep.end, None)), (-1, Index(LONG, sets.constant(1)))]
        lows.append((1, arrays.resolve(sweep.low, None)))
    offset = reduce(isl.PwAff.add, affine, sets.constant(0))
    return _Subscript(brackets[0], add_terms(lows), add_terms(highs), offset, reference.where)


def _offsets_by_iteration(subscript: _Subscript, depths: list[int]) -> isl.Map:
    """The values of the affine part, for each value of the counters at `depths`."""
    every = [*depths, *(depth for depth in counters_in(subscript.where, subscript.offset) if depth not in depths)]
    values = isl.Map.from_pw_aff(unbind_aff(subscript.offset, every)).intersect_domain(
        unbind_set(subscript.where, every)
    )
    return values.project_out(sets.IN, len(depths), len(every) - len(depths))
