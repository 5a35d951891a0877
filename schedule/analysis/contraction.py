"""Recognize contractions: statements that update one element along a loop, the *step*.

    C[i][j] += A[i][k] * B[k][j]        target C[i][j], step k, operands A[i][k] and B[k][j]

An *operand* is a value that ignores one of two parallel loops, the *row* and the *lane*, so that a tile of elements
can share it. The operators do not matter: sums of squared differences and minima of sums qualify too.

`find_contraction` is the one recognizer. Each target then says which contractions it can run. The vector micro-kernels
of CPUs and Sunway need an `OuterProduct`. A GPU's threads run any scalar code, so `gpu/contraction.py` asks less.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.analysis.strides import index_steps, is_contiguous, unit_step
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import LoopCounter, loop_for
from polygen.scop.analysis.reductions import other_reads_of
from polygen.scop.model import expr as exprs
from polygen.scop.model.expr import Access, Condition, Expr, Index, Local, Op, is_op, structural_key, walk
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import common_type

ACCUMULATOR = "accumulator"
_STORES = exprs.ASSIGNMENTS | exprs.INCREMENTS
MIN_STEPS = 8  # with fewer, loading and storing the tile costs as much as computing it
_MAX_NODES = 200  # of an expression into which the values of variables are copied


class Contraction(Record):
    """A statement that stores to one element, which stays the same along the step loop."""

    statement: Statement
    target: Access
    step: int  # the level of that loop in the statement

    def is_operand(self, expr: Expr, levels: Sequence[int] = ()) -> bool:
        """Whether a value can be computed ahead of the updates. It must also ignore one of the `levels`, if given."""
        target = structural_key(self.target)
        for node in walk(expr):
            is_target = isinstance(node, Access) and structural_key(node) == target
            if is_target or isinstance(node, Local) or is_op(node, "block", "if", *_STORES):
                return False
        return not levels or not all(mentions(expr, level) for level in levels)


def find_contraction(statement: Statement, steps: Sequence[int]) -> Contraction | None:
    """The statement as a contraction over the levels `steps`, of which the last is the step loop."""
    stores = {structural_key(effect.access): effect.access for effect in statement.effects if effect.is_write}
    if len(stores) != 1:
        return None
    (target,) = stores.values()
    may_move = any(mentions(target, level) for level in steps) or any(isinstance(n, Local) for n in walk(target))
    return None if may_move else Contraction(statement, target, steps[-1])


class OuterProduct(Contraction):
    """A contraction whose update is plain arithmetic on row and lane operands, so that it can run in vectors."""

    positions: tuple[int, int, int]  # of the row, lane and step loops in the band
    levels: tuple[int, int, int]  # of the same loops in the statement
    row_values: dict[str, Expr]
    lane_values: dict[str, Expr]
    update: Expr  # over a `Local` for each operand and for the `ACCUMULATOR`. `select<` is `a < b ? c : d`.

    @property
    def counters(self) -> list[LoopCounter]:
        """The row, lane and step loops."""
        return [LoopCounter(self.statement.loops[level], level + 1) for level in self.levels]

    @property
    def padded_domain(self) -> isl.Set:
        """The domain without its bounds on rows and lanes."""
        return _drop_bounds(self.statement.domain, self.levels[:2])


class _NotAnOuterProduct(Exception):
    pass


def find_outer_product(band: Band, parallel: int, *, selects: bool = False) -> OuterProduct | None:
    """Match a band whose first `parallel` loops are parallel, with its last loop as the step."""
    statement = band.statements[0]
    if len(band.statements) > 1 or band.has_inner_loops or parallel < 2 or parallel == len(band.loops):
        return None
    levels = [level_of(loop_for(loop, statement)) for loop in band.loops]
    known = [level for level in levels if level is not None]
    if len(known) < len(levels) or any(not other_reads_of(statement, array).is_empty() for array in statement.writes):
        return None
    found = find_contraction(statement, known[-1:])
    products = outer_products_in(found, known, parallel, selects=selects) if found else ()
    return next((product for product in products if _is_rectangular(statement.domain, product.levels)), None)


def outer_products_in(
    contraction: Contraction, levels: Sequence[int], parallel: int, *, selects: bool
) -> Iterator[OuterProduct]:
    """The choices of row and lane that make a contraction's expression an outer product, best first.

    Rows and lanes are among the first `parallel` of the `levels`, and the last is the step. The domain is not checked.
    With `selects`, the update may choose between values by comparing them.
    """
    statement, target, step = contraction.statement, contraction.target, contraction.step
    body = _as_assignment(statement.body)
    if not isinstance(body, Op) or body.op not in ("=", "+=", "-=", "*=") or not isinstance(body.operands[0], Access):
        return
    is_vector_type = target.type.size in (4, 8) and target.type.kind in ("real", "signed", "unsigned")
    if not is_vector_type or any(isinstance(node, Local) for node in walk(body)):
        return
    is_strided = [not is_contiguous(target, unit_step(statement, level)) for level in levels[:parallel]]
    for row, lane in sorted(permutations(range(parallel), 2), key=lambda pair: (is_strided[pair[1]], -pair[0])):
        chosen = (levels[row], levels[lane], step)
        if all(any(index_steps(target, unit_step(statement, k))) for k in chosen[:2]):
            found = OuterProduct(statement, target, step, (row, lane, len(levels) - 1), chosen, {}, {}, body)
            try:
                operands = tuple([_extract_operands(operand, found, selects) for operand in body.operands])
            except _NotAnOuterProduct:
                continue
            if found.row_values and found.lane_values:
                yield replace(found, update=replace(body, operands=operands))


def _as_assignment(body: Expr) -> Expr:
    """Rewrite a body that defines some locals and then stores, perhaps under a test, as one assignment."""
    *lines, last = body.operands if isinstance(body, Op) and body.op == "block" and body.operands else (body,)
    for line in reversed(lines):
        if not isinstance(line, Op) or line.op != "=" or not isinstance(variable := line.operands[0], Local):
            return body
        value = line.operands[1]
        value = value if value.type == variable.type else Op(variable.type, "cast", (value,))
        if any(is_op(node, *_STORES) for node in walk(value)) or sum(1 for _ in walk(last)) > _MAX_NODES:
            return body
        last = _substitute(last, variable, value)
    if isinstance(last, Op) and last.op == "if" and len(last.operands) == 2:
        test, store = last.operands[0], _as_assignment(last.operands[1])
        if is_op(store, "=") and _keys(exprs.children(store)) == _keys(exprs.children(test)):
            target, value = exprs.children(store)
            return exprs.assign(target, Op(target.type, "?:", (test, value, target)))
    return last


def _keys(values: Sequence[Expr]) -> set[str]:
    return set(map(structural_key, values))


def _substitute(expr: Expr, variable: Local, value: Expr) -> Expr:
    return exprs.rewrite(expr, lambda node: value if isinstance(node, Local) and node.name == variable.name else node)


def level_of(loop: isl.PwAff) -> int | None:
    """The level of the counter that a loop equals, if there is one."""
    counters = sets.coordinates(loop.get_domain_space())
    return next((level for level, counter in enumerate(counters) if loop.is_equal(counter)), None)


def mentions(expr: Expr, level: int) -> bool:
    """Whether an expression depends on the counter at a level."""
    return any(
        (isinstance(node, Index) and node.value.involves_dims(sets.IN, level, 1))
        or (isinstance(node, Condition) and node.holds.involves_dims(sets.SET, level, 1))
        for node in walk(expr)
    )


def _drop_bounds(domain: isl.Set, levels: Sequence[int]) -> isl.Set:
    for level in levels:
        domain = domain.eliminate(sets.SET, level, 1)
    return domain.coalesce()


def _is_rectangular(domain: isl.Set, levels: tuple[int, int, int]) -> bool:
    """Whether every element takes the same unbroken range of steps, and enough of them."""
    steps = _drop_bounds(domain, levels[:2])
    if steps.n_basic_set() != 1 or steps.involves_locals() or sets.length_of(steps, levels[2]) < MIN_STEPS:
        return False
    return steps.intersect(_drop_bounds(domain, levels[2:])).is_subset(domain)


def _extract_operands(expr: Expr, product: OuterProduct, selects: bool) -> Expr:
    """Replace the largest subexpressions that ignore the row or the lane by `Local`s, adding them to `product`."""
    scalar, target = product.target.type, structural_key(product.target)
    if isinstance(expr, Access) and structural_key(expr) == target:
        return Local(scalar, ACCUMULATOR, "sum")
    if product.is_operand(expr, product.levels[:2]):
        if common_type(expr.type, scalar) != scalar:
            raise _NotAnOuterProduct
        values = product.lane_values if mentions(expr, product.levels[1]) else product.row_values
        values.setdefault(structural_key(expr), expr)
        return Local(scalar, structural_key(expr), "value")
    expr = exprs.inline_choice(expr)
    if not isinstance(expr, Op) or expr.type != scalar:
        raise _NotAnOuterProduct
    if selects and expr.op == "?:" and is_op(test := expr.operands[0], "<", "<=", ">", ">="):
        assert isinstance(test, Op)
        sides = [*test.operands, *expr.operands[1:]]
        # Both outcomes are computed, which is safe if the test has read them anyway.
        if any(side.type != scalar for side in sides) or _keys(sides[2:]) - _keys(sides[:2]) - {target}:
            raise _NotAnOuterProduct
        return Op(scalar, f"select{test.op}", tuple([_extract_operands(side, product, selects) for side in sides]))
    if expr.op not in (("+", "-", "*") if scalar.is_integer else ("+", "-", "*", "/")):
        raise _NotAnOuterProduct
    return replace(expr, operands=tuple([_extract_operands(operand, product, selects) for operand in expr.operands]))
