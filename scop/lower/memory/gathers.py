"""Find the range of a subscript that depends on data, for the test that a gather misses what is written.

There are two ways, and the entry test tries the cheaper one first. The subscript's types and operators may limit it,
which costs nothing but can be too wide. Or it is measured. For that it is split into terms without a common counter,
and the least and the greatest value of each are found over the elements that it reads:

    table[row[i + k] * n + j]    =>    extremes of `row[e] * n` over each element e    +    extremes of j

The sum of the terms' extremes encloses the subscript, and is exact where the loops form a box.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.scop.c import literals
from polygen.scop.lower.integers.intervals import Interval, bound_value
from polygen.scop.lower.integers.parameters import ParameterTable
from polygen.scop.lower.integers.polynomial import count_divisions, counters_in, drop_counters, unbind_aff, unbind_set
from polygen.scop.lower.memory.arrays import ArrayTable
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.model.checks import IndexLimits, IndexRange, IndexTerm, MeasuredIndex, Sweep
from polygen.scop.model.expr import (
    Access,
    Call,
    Expr,
    Index,
    Literal,
    Local,
    Op,
    affine_parts,
    element,
    is_op,
    rewrite,
    structural_key,
    walk,
)
from polygen.scop.model.types import INT, LONG

_LIMITS_BUDGET = 300_000  # isl operations
_WIDEST = 1 << 24  # elements. Limits that are always further apart would take in other allocations.


class IndexRangeFinder:
    """Finds the ranges of a nest's subscripts. Equal subscripts, and equal terms of different ones, are shared."""

    def __init__(self, arrays: ArrayTable, parameters: ParameterTable) -> None:
        self._arrays, self._parameters = arrays, parameters
        self._ranges: dict[tuple[object, ...], IndexRange | None] = {}
        self._terms: dict[tuple[str, ...], IndexTerm] = {}

    def find(self, subscript: Expr, reference: RawAccess, largest: int, *, can_replay: bool) -> IndexRange | None:
        """The range of one of a reference's subscripts, or None if there is no way to tell.

        Limits beyond `largest` are not used. Unless the entry test `can_replay` the subscript, it is not measured.
        """
        where = reference.where
        key = structural_key(subscript), str(where), reference.sweeps, largest, can_replay
        if key not in self._ranges:
            limits = None
            with suppress(OverBudget), budget(_LIMITS_BUDGET):
                limits = self._find_limits(subscript, where, largest)
            sweeps = self._arrays.resolve_sweeps(reference.sweeps, None)
            measured = self._measure(self._arrays.resolve(subscript, None), where, sweeps) if can_replay else None
            self._ranges[key] = IndexRange(drop_counters(where), limits, measured) if limits or measured else None
        return self._ranges[key]

    def _find_limits(self, subscript: Expr, where: isl.Set, largest: int) -> IndexLimits | None:
        interval, holds = bound_value(subscript, where, self._parameters)
        holds = holds.intersect(interval.within(-largest, largest)).intersect(drop_counters(where)).coalesce()
        if holds.is_disjoint(sets.shift(interval.low, _WIDEST).ge_set(interval.high)):
            return None
        return IndexLimits(holds, *(end.gist_params(holds).coalesce() for end in interval))

    def _measure(self, subscript: Expr, where: isl.Set, sweeps: tuple[Sweep, ...]) -> MeasuredIndex:
        affine, terms = Interval.of(0, 0), []
        for group in _group_by_counters(list(split_sum(subscript, 1))):
            if all(isinstance(part, Index) and not count_divisions(part.value) for _, part in group):
                values = (sets.scale(part.value, sign) for sign, part in group if isinstance(part, Index))
                affine = affine.add(Interval.of_affine(reduce(isl.PwAff.add, values), where))
            elif len(group) == 1:
                terms.append((group[0][0], self._term_of(group[0][1], where, sweeps)))
            else:
                terms.append((1, self._term_of(add_terms(group), where, sweeps)))
        return MeasuredIndex(*affine, tuple(terms))

    def _term_of(self, value: Expr, where: isl.Set, sweeps: tuple[Sweep, ...]) -> IndexTerm:
        if not LONG.holds(value.type) or value.type.kind in ("char", "bool"):
            value = Op(LONG if value.type.size > 1 else INT, "cast", (value,))
        if sweeps or (term := self._over_elements(value, where)) is None:
            points, depths = project_iterations(
                where, value, *(end for sweep in sweeps for end in (sweep.low, sweep.end))
            )
            is_flat = len(sweeps) == 1 and _reads_along(value, sweeps[0].counter)
            term = IndexTerm(
                value if is_flat else self._arrays.resolve(value, depths),
                points,
                self._arrays.resolve_sweeps(sweeps, depths),
                is_flat,
            )
        key = structural_key(term.value), str(term.points), *(sweep.counter.name for sweep in sweeps)
        return self._terms.setdefault(key, term)

    def _over_elements(self, value: Expr, where: isl.Set) -> IndexTerm | None:
        """A term that varies only through one affine read, as a function of the element that this reads."""
        reads = (node for node in walk(value) if isinstance(node, Access) and node.is_affine and _counters_of(node))
        if (read := next(reads, None)) is None:
            return None
        key, depths = structural_key(read), counters_in(where, *read.values)

        def replace_read(other: Expr) -> Expr:
            return rewrite(value, lambda n: other if isinstance(n, Access) and structural_key(n) == key else n)

        if _counters_of(replace_read(Literal(INT, "0"))):
            return None
        points = unbind_set(where, depths)
        elements = points.apply(sets.relation(points.get_space(), [unbind_aff(v, depths) for v in read.values]))
        if (elements := elements.coalesce()).involves_locals():
            return None
        if (run := self._join_rows(read, elements)) is not None:
            return IndexTerm(
                replace_read(element(read.array, [sets.constant(0), *sets.coordinates(run.get_space())])), run
            )
        return IndexTerm(replace_read(element(read.array, sets.coordinates(elements.get_space()))), elements)

    def _join_rows(self, read: Access, elements: isl.Set) -> isl.Set | None:
        """The offsets of elements of a flat matrix, if they are whole rows. One long loop beats many short ones."""
        brackets = [step for step in read.array.steps if not isinstance(step, str)]
        if list(map(len, brackets)) != [2] or len((stride := brackets[0][0]).parameters) != 1:
            return None
        length, space = sets.scale(self._parameters.product(stride.parameters), stride.factor), elements.get_space()
        first, after = elements.dim_min(0).coalesce(), sets.shift(elements.dim_max(0).coalesce(), 1)
        rows, columns = sets.coordinates(space)
        if not elements.is_equal(_between(rows, first, after).intersect(_between(columns, sets.constant(0), length))):
            return None
        ends = (self._parameters.multiply(row.gist_params(elements.params()), length) for row in (first, after))
        return _between(sets.coordinate(sets.set_space(1), 0), *ends).intersect_params(elements.params()).coalesce()


def project_iterations(where: isl.Set, *values: Expr) -> tuple[isl.Set, list[int]]:
    """The iterations of only the loops that some values depend on, and the depths of those loops."""
    depths = counters_in(*(part for value in values for part in affine_parts(value)))
    if not depths:  # they are invariant, and evaluated once
        return unbind_set(drop_counters(where).intersect(sets.parameter("i0").zero_set()), [0]), [0]
    return unbind_set(drop_counters(where, frozenset(depths)), depths), depths


def _reads_along(value: Expr, counter: Local) -> bool:
    """Whether a value only depends on a counter, and on elements at it. Those between two of them exist too."""
    reads = [node for node in walk(value) if isinstance(node, Access) and not node.is_affine]
    is_plain = all(
        all(
            isinstance(node, Local | Literal | Index) or is_op(node, "cast", "+", "-")
            for node in walk(read.indices[-1])
        )
        and not read.array.pointer_rank
        and all(isinstance(index, Index) for index in read.indices[:-1])
        for read in reads
    )
    is_safe = not any(isinstance(node, Call) or is_op(node, "/", "%", "?:", "&&", "||") for node in walk(value))
    return is_plain and is_safe and not _counters_of(value) and counter in walk(value)


def _between(index: isl.PwAff, first: isl.PwAff, after: isl.PwAff) -> isl.Set:
    first, after = (sets.on_space(end, index.get_domain_space()) for end in (first, after))
    return first.le_set(index).intersect(index.lt_set(after))


def _counters_of(value: Expr) -> set[int]:
    return set(counters_in(*affine_parts(value)))


def split_sum(value: Expr, sign: int) -> Iterator[tuple[int, Expr]]:
    """The signed terms of a sum that cannot wrap, or wraps as addresses do."""
    is_exact = value.type.kind == "signed" or value.type.size == LONG.size
    match value:
        case Op(op="+" | "-", operands=(*others, last)) if is_exact:
            yield from (term for other in others for term in split_sum(other, sign))
            yield from split_sum(last, sign if value.op == "+" else -sign)
        case Op(op="cast", operands=(inner,)) if inner.type.is_integer and (
            value.type.holds(inner.type) or value.type.size == LONG.size
        ):
            yield from split_sum(inner, sign)
        case Literal() if (number := literals.integer_value(value.text)) is not None and number <= INT.highest:
            yield sign, Index(LONG, sets.constant(number))
        case _:
            yield sign, value


def add_terms(terms: list[tuple[int, Expr]]) -> Expr:
    total: Expr = Literal(INT, "0")
    for position, (sign, value) in enumerate(terms):
        term = value if value.type == LONG else Op(LONG, "cast", (value,))
        total = term if sign > 0 and not position else Op(LONG, "+" if sign > 0 else "-", (total, term))
    return total


def _group_by_counters(terms: list[tuple[int, Expr]]) -> list[list[tuple[int, Expr]]]:
    """Join the terms that have a counter in common, directly or through others."""
    groups: list[tuple[set[int], list[tuple[int, Expr]]]] = []
    for term in terms:
        counters = _counters_of(term[1])
        linked = [group for group in groups if group[0] & counters]
        groups = [group for group in groups if not group[0] & counters]
        groups.append((counters.union(*(g[0] for g in linked)), [*(t for g in linked for t in g[1]), term]))
    return [group for _, group in groups]
