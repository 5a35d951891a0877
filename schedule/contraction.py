"""Recognize statements that a register tile can compute.

Such a statement updates an element that is fixed along one loop (the *step*), from values that
each ignore one of two parallel loops (the *row* and the *lane*). The operators do not matter: a
sum of products qualifies, and so does a sum of squared differences.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import islpy as isl

from polygen.common import sets
from polygen.schedule.bands import Band
from polygen.schedule.config import Config
from polygen.schedule.strides import index_steps, is_contiguous, unit
from polygen.schedule.tree import loop_for
from polygen.scop.model.expr import Access, Condition, Expr, Index, Local, Op, key, walk
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import common_type

ACCUMULATOR = "accumulator"
_MIN_STEPS = 8  # with fewer, loading and storing the tile costs as much as computing it


@dataclass(frozen=True)
class Contraction:
    statement: Statement
    positions: tuple[int, int, int]  # of the row, lane and step loops in the band
    levels: tuple[int, int, int]  # of the same loops in the statement
    target: Access
    row_values: dict[str, Expr]
    lane_values: dict[str, Expr]
    update: Expr  # in terms of a `Local` for each of these, and for the `ACCUMULATOR`

    @property
    def padded_domain(self) -> isl.Set:
        """The domain without bounds on rows and lanes."""
        return _unbounded(self.statement.domain, self.levels[:2])


class _NotAContraction(Exception):
    pass


def find_contraction(band: Band, parallel: int) -> Contraction | None:
    """Look at a band whose first `parallel` loops are parallel, and whose last loop may be the step."""
    statement = band.statements[0]
    body = statement.body
    if len(band.statements) > 1 or band.has_inner_loops or parallel < 2 or parallel == len(band.loops):
        return None
    if not isinstance(body, Op) or body.op not in ("=", "+=", "-=", "*=") or not isinstance(body.operands[0], Access):
        return None
    target, levels = body.operands[0], [_level_of(loop_for(loop, statement)) for loop in band.loops]
    step = levels[-1]
    is_vector_type = target.type.size in (4, 8) and target.type.kind in ("real", "signed", "unsigned")
    if None in levels or step is None or not is_vector_type or _mentions(target, step):
        return None
    if sum(effect.is_write for effect in statement.effects) != 1 or any(isinstance(n, Local) for n in walk(body)):
        return None
    known = [level for level in levels if level is not None]
    pairs = sorted(
        permutations(range(parallel), 2), key=lambda p: (not is_contiguous(target, unit(statement, known[p[1]])), -p[0])
    )
    for row, lane in pairs:
        chosen = (known[row], known[lane], step)
        if _is_product(statement.domain, chosen) and all(
            any(index_steps(target, unit(statement, k))) for k in chosen[:2]
        ):
            found = Contraction(statement, (row, lane, len(levels) - 1), chosen, target, {}, {}, body)
            try:
                found = replace(found, update=_over_values(body, found))
            except _NotAContraction:
                continue
            if found.row_values and found.lane_values:
                return found
    return None


def alike(found: dict[Band, Contraction | None]) -> dict[Band, Contraction]:
    """The contractions that can share their tiles with the first: the same rows and lanes, of the same type."""
    kinds = {band: (own.positions[:2], own.target.type) for band, own in found.items() if own}
    return {band: own for band, own in found.items() if own and kinds[band] == next(iter(kinds.values()))}


def _level_of(loop: isl.PwAff) -> int | None:
    counters = sets.coordinates(loop.get_domain_space())
    return next((level for level, counter in enumerate(counters) if loop.is_equal(counter)), None)


def _mentions(expr: Expr, level: int) -> bool:
    return any(
        (isinstance(node, Index) and node.value.involves_dims(sets.IN, level, 1))
        or (isinstance(node, Condition) and node.holds.involves_dims(sets.SET, level, 1))
        for node in walk(expr)
    )


def _unbounded(domain: isl.Set, levels: Sequence[int]) -> isl.Set:
    for level in levels:
        domain = domain.eliminate(sets.SET, level, 1)
    return domain.coalesce()


def _is_product(domain: isl.Set, levels: tuple[int, int, int]) -> bool:
    """Whether every element takes the same unbroken range of steps, and enough of them."""
    steps = _unbounded(domain, levels[:2])
    if steps.n_basic_set() != 1 or steps.involves_locals():
        return False
    low, high = steps.dim_min_val(levels[2]), steps.dim_max_val(levels[2])
    if low.is_int() and high.is_int() and high.to_python() - low.to_python() + 1 < _MIN_STEPS:
        return False
    return steps.intersect(_unbounded(domain, levels[2:])).is_subset(domain)


def _over_values(expr: Expr, found: Contraction) -> Expr:
    """Replace the largest subexpressions that ignore the row or the lane by `Local`s, adding them to `found`."""
    scalar = found.target.type
    if isinstance(expr, Access) and key(expr) == key(found.target):
        return Local(scalar, ACCUMULATOR, "sum")
    uses_target = any(isinstance(node, Access) and node.array is found.target.array for node in walk(expr))
    by_row, by_lane = (_mentions(expr, level) for level in found.levels[:2])
    if not uses_target and not (by_row and by_lane):
        if common_type(expr.type, scalar) != scalar:
            raise _NotAContraction
        values = found.lane_values if by_lane else found.row_values
        values.setdefault(key(expr), expr)
        return Local(scalar, key(expr), "value")
    operators = ("+", "-", "*") if scalar.is_integer else ("+", "-", "*", "/")
    if not isinstance(expr, Op) or expr.type != scalar or not (expr.op in operators or expr is found.statement.body):
        raise _NotAContraction
    return replace(expr, operands=tuple([_over_values(operand, found) for operand in expr.operands]))


def register_shape(found: Contraction, registers: int, config: Config, *, rows: Sequence[int]) -> tuple[int, int]:
    """The rows and vectors that fit the registers and do the most updates per load."""
    shapes = [
        (count, vectors)
        for count in rows
        for vectors in (1, 2, 3, 4)
        if vectors in rows and count * vectors + vectors * len(found.lane_values) + len(found.row_values) < registers
    ]
    best = max(shapes, key=lambda shape: (shape[0] * shape[1] / sum(shape), shape[0]), default=(1, 1))
    return config.register_rows or best[0], config.register_vectors or best[1]
