"""Bound an integer that depends on data, from its types and operators alone.

    bytes[i] >> 4                          =>    0 .. 15
    hash % n                               =>    0 .. n - 1, if it is unsigned
    k < 0 ? 0 : k > n - 1 ? n - 1 : k      =>    0 .. n - 1

The bounds are functions of the parameters. They hold under a condition on those, which rules out the sizes that
would need further cases: negative ones, and ones at which arithmetic wraps.
"""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.scop.c import literals
from polygen.scop.c.lexer import is_name
from polygen.scop.lower.integers.parameters import ParameterTable
from polygen.scop.lower.integers.polynomial import counters_in, drop_counters, unbind_aff, unbind_set
from polygen.scop.lower.syntax import COMPARISONS
from polygen.scop.model.expr import (
    STORES,
    Expr,
    Index,
    Invariant,
    Literal,
    Op,
    inline_choice,
    is_op,
    structural_key,
    walk,
)
from polygen.scop.model.types import INT, Scalar, common_type

_MAX_PIECES = 4
_MAX_NODES = 400
_USUAL_SIZE = 8  # or more
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: isl.PwAff
    high: isl.PwAff

    @classmethod
    def of(cls, low: int, high: int) -> "Interval":
        return cls(sets.constant(low), sets.constant(high))

    @classmethod
    def of_type(cls, scalar: Scalar) -> "Interval":
        return cls.of(-128, 255) if scalar.kind == "char" else cls.of(scalar.lowest, scalar.highest)

    @classmethod
    def of_affine(cls, value: isl.PwAff, where: isl.Set) -> "Interval":
        """The values of a function of the loop counters in some iterations. Divisions may widen it a little."""
        depths = counters_in(where, value)
        values = unbind_set(where, depths).apply(isl.Map.from_pw_aff(unbind_aff(value, depths))).remove_divs()
        return cls(values.dim_min(0).coalesce(), values.dim_max(0).coalesce())

    def negate(self) -> "Interval":
        return Interval(self.high.neg(), self.low.neg())

    def add(self, other: "Interval") -> "Interval":
        return Interval(self.low.add(other.low), self.high.add(other.high))

    def intersect(self, other: "Interval") -> "Interval":
        return Interval(self.low.max(other.low), self.high.min(other.high))

    def within(self, low: int, high: int) -> isl.Set:
        """The parameters at which both ends lie between two numbers."""
        return sets.between(self.low, low, high).intersect(sets.between(self.high, low, high))


_Facts = Mapping[str, Interval]  # what the conditions around an expression tell, by structural key


def bound_value(expr: Expr, where: isl.Set, parameters: ParameterTable) -> tuple[Interval, isl.Set]:
    """An interval around the values of an expression in the iterations `where`, and when it holds."""
    nodes = list(walk(expr))
    if len(nodes) > _MAX_NODES or any(is_op(node, *STORES) for node in nodes):
        return Interval.of_type(expr.type), sets.ALWAYS
    finder = _IntervalFinder(where, parameters)
    return finder.bound(expr, {}), finder.holds


class _IntervalFinder:
    def __init__(self, where: isl.Set, parameters: ParameterTable) -> None:
        self._where, self._parameters = where, parameters
        self.holds = drop_counters(where)

    def bound(self, expr: Expr, facts: _Facts) -> Interval:
        found = self._bound_by_kind(inline_choice(expr), facts) or Interval.of_type(expr.type)
        if facts and (known := facts.get(structural_key(expr))):
            found = found.intersect(known)
        low, high = (end.gist_params(self.holds).coalesce() for end in found)
        is_simple = all(0 < end.n_piece() <= _MAX_PIECES for end in (low, high))
        return Interval(low, high) if is_simple else Interval.of_type(expr.type)

    def _assume(self, condition: isl.Set) -> bool:
        """Narrow the sizes to those that meet a condition, unless that leaves only tiny ones or splits them."""
        narrower, usual = self.holds.intersect(condition).coalesce(), self.holds
        for name in sorted(sets.parameters_in(condition)):
            larger = usual.intersect(sets.shift(sets.parameter(name), -_USUAL_SIZE).nonneg_set())
            usual = usual if larger.is_empty() else larger
        if narrower.is_disjoint(usual) or narrower.n_basic_set() > max(_MAX_PIECES, self.holds.n_basic_set()):
            return False
        self.holds = narrower
        return True

    def _is_natural(self, value: Interval) -> bool:
        return self.holds.is_subset(value.low.nonneg_set())

    def _convert(self, value: Interval | None, scalar: Scalar) -> Interval:
        """The interval after conversion to a type, which keeps it only if it fits."""
        fits = value and self._assume(value.within(scalar.lowest, scalar.highest))
        return value if value and fits else Interval.of_type(scalar)

    def _bound_as(self, expr: Expr, scalar: Scalar, facts: _Facts) -> Interval:
        value = self.bound(expr, facts) if expr.type.is_integer else None
        return value if value and scalar.holds(expr.type) else self._convert(value, scalar)

    def _bound_by_kind(self, expr: Expr, facts: _Facts) -> Interval | None:
        match expr:
            case Literal() if (number := literals.integer_value(expr.text)) is not None:
                return self._convert(Interval.of(number, number), expr.type)
            case Invariant() if expr.type.is_integer:
                value = self._parameters.add(expr, expr.text if is_name(expr.text) else "size")
                return Interval(value, value) if self._assume(sets.between(value, 0, INT.highest)) else None
            case Index():
                return self._convert(Interval.of_affine(expr.value, self._where), expr.type)
            case Op(op="cast" | "+", operands=(operand,)):
                return self._bound_as(operand, expr.type, facts)
            case Op(op="-", operands=(operand,)):
                return self._convert(self._bound_as(operand, expr.type, facts).negate(), expr.type)
            case Op(op="?:", operands=(test, then, otherwise)):
                a = self._bound_as(then, expr.type, self._learn(test, facts, is_true=True))
                b = self._bound_as(otherwise, expr.type, self._learn(test, facts, is_true=False))
                return Interval(a.low.min(b.low), a.high.max(b.high))
            case Op() if expr.op in COMPARISONS | {"!", "&&", "||"}:
                return Interval.of(0, 1)
            case Op(op="+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "<<" | ">>", operands=(left, right)):
                a, b = (self._bound_as(operand, expr.type, facts) for operand in (left, right))
                return self._convert(self._compute(expr.op, a, b), expr.type)
        return None

    def _compute(self, op: str, a: Interval, b: Interval) -> Interval | None:
        """The interval of a binary operator's exact result."""
        zero, least, most = sets.constant(0), sets.as_int(b.low), sets.as_int(b.high)
        number = least if least == most else None
        if op in ("+", "-"):
            return a.add(b if op == "+" else b.negate())
        if op == "<<" and number is not None and number in range(63):
            return Interval(*(sets.scale(end, 1 << number) for end in a))
        if op == ">>" and number is not None and number in range(63):
            return Interval(*(sets.floor_div(end, 1 << number) for end in a))
        if op == "/" and number is not None and number > 0:
            return Interval(*(end.tdiv_q(b.low) for end in a))
        if op == "*":
            return self._multiply(a, b)
        if op == "%" and self._assume(b.low.pos_set()):
            largest = sets.shift(b.high, -1)
            return Interval(zero if self._is_natural(a) else largest.neg(), largest)
        if op == "&":
            masks = [side.high for side in (a, b) if self._assume(side.low.nonneg_set())]
            return Interval(zero, reduce(isl.PwAff.min, masks)) if masks else None
        if op in ("|", "^", "/", ">>") and self._is_natural(a) and self._is_natural(b):
            return Interval(zero, a.high.add(b.high) if op in ("|", "^") else a.high)
        return None

    def _multiply(self, a: Interval, b: Interval) -> Interval | None:
        if any(all(sets.as_int(end) is not None for end in side) for side in (a, b)):
            corners = [x.mul(y) for x in a for y in b]
            return Interval(reduce(isl.PwAff.min, corners), reduce(isl.PwAff.max, corners))
        if all(self._assume(side.within(0, INT.highest)) for side in (a, b)):
            return Interval(self._parameters.multiply(a.low, b.low), self._parameters.multiply(a.high, b.high))
        return None

    def _learn(self, test: Expr, facts: _Facts, *, is_true: bool) -> _Facts:
        """The facts that hold once a test has come out one way."""
        if not isinstance(test, Op):
            return facts
        if test.op == "!":
            return self._learn(test.operands[0], facts, is_true=not is_true)
        if test.op == ("&&" if is_true else "||"):
            return reduce(lambda known, part: self._learn(part, known, is_true=is_true), test.operands, facts)
        if test.op not in _NEGATED:
            return facts
        op = test.op if is_true else _NEGATED[test.op]
        lesser, greater = test.operands if op[0] == "<" else reversed(test.operands)
        common = common_type(lesser.type, greater.type)
        if not common.is_integer:
            return facts
        a, b = self.bound(lesser, facts), self.bound(greater, facts)
        if common.kind == "unsigned" and not (self._is_natural(a) and self._is_natural(b)):
            return facts
        gap = int(len(op) == 1)
        below, above = Interval(a.low, sets.shift(b.high, -gap)), Interval(sets.shift(a.low, gap), b.high)
        pairs = (lesser, a.intersect(below)), (greater, b.intersect(above))
        return {**facts, **{structural_key(side): value for side, value in pairs if not isinstance(side, Literal)}}
