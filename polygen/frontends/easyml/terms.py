"""Formulas as a hash-consed graph: equal terms are one object, so common subexpressions are computed once.

sympy would reorder the user's arithmetic, and its trees grow exponentially in a chain of equations.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from operator import add, eq, ge, gt, le, lt, mul, ne, neg, not_, sub, truediv
from typing import Any
from weakref import WeakValueDictionary

_Evaluators = dict[str, Callable[..., Any]]

ARITHMETIC: _Evaluators = {"+": add, "-": sub, "*": mul, "/": truediv, "negative": neg}
COMPARISONS: _Evaluators = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
TRUTHS: _Evaluators = COMPARISONS | {"&": lambda a, b: bool(a and b), "|": lambda a, b: bool(a or b), "!": not_}
# C's names, by the number of their arguments.
FUNCTIONS = {
    **dict.fromkeys("exp expm1 log log1p log2 log10 sqrt cbrt fabs floor ceil trunc erf erfc".split(), 1),
    **dict.fromkeys("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split(), 1),
    **dict.fromkeys("pow atan2 hypot fmod".split(), 2),
}
_EVALUATORS = ARITHMETIC | TRUTHS | {name: getattr(math, name) for name in FUNCTIONS}
_LARGEST_MULTIPLIED_POWER = 16


def _operator(op: str) -> Callable[..., "Term"]:
    return lambda *operands: apply(op, *operands)


class Term:
    """An operation on terms, or a leaf: a "number", a "cell"'s variable, a "parameter", or an "input" of the step."""

    __slots__ = ("__weakref__", "name", "op", "operands", "value")

    def __init__(self, op: str, operands: tuple["Term", ...], name: str, value: float) -> None:
        self.op, self.operands, self.name, self.value = op, operands, name, value

    __add__, __sub__, __mul__, __truediv__, __and__, __or__ = map(_operator, "+-*/&|")
    __neg__, __invert__, __abs__ = map(_operator, ("negative", "!", "fabs"))
    # These give terms too. Only `==` keeps its meaning in Python, since terms are keys.
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))


_KNOWN: WeakValueDictionary[tuple[object, ...], Term] = WeakValueDictionary()


def make_term(op: str, *operands: Term, name: str = "", value: float = 0.0) -> Term:
    """Return the unique term with these parts, without simplifying it."""
    return _KNOWN.setdefault((op, operands, name, value.hex()), Term(op, operands, name, value))


def number(value: float) -> Term:
    return make_term("number", value=float(value))


def cell(name: str) -> Term:
    return make_term("cell", name=name)


def parameter(name: str) -> Term:
    return make_term("parameter", name=name)


ZERO, ONE, HALF, NAN = number(0), number(1), number(0.5), number(math.nan)
TIME, DT, STIMULUS, CLAMPED = (make_term("input", name=name) for name in ("t", "dt", "stimulus", "clamped"))


def apply(op: str, *operands: Term) -> Term:
    """Build an operation, with constants folded and identities such as `x * 1` simplified."""
    if op in _EVALUATORS and all(operand.op == "number" for operand in operands):
        with suppress(ArithmeticError, ValueError):  # C has an answer to those
            return number(_EVALUATORS[op](*(operand.value for operand in operands)))
    first, last = operands[0], operands[-1]
    match op:
        case "+" | "-" if last is ZERO:
            return first
        case "+" | "-" if first is ZERO:
            return last if op == "+" else -last
        case "*" if ZERO in operands:
            return ZERO
        case "*" | "/" if last is ONE:
            return first
        case "*" if first is ONE:
            return last
        case "negative" if first.op == "negative":
            return first.operands[0]
        case "&" | "|" if first.op == "number" or last.op == "number":
            known, other = (first, last) if first.op == "number" else (last, first)
            return other if bool(known.value) == (op == "&") else known
        case "choose" if first.op == "number" or operands[1] is last:
            return operands[1] if first.value else last
        case "pow" if last is HALF:
            return apply("sqrt", first)
        case "pow" if last.op == "number" and last.value.is_integer() and abs(last.value) <= _LARGEST_MULTIPLIED_POWER:
            return _power(first, int(last.value))
    return make_term(op, *operands)


IS_CLAMPED = apply("!=", CLAMPED, ZERO)


def _power(base: Term, exponent: int) -> Term:
    if exponent <= 0:
        return ONE / _power(base, -exponent) if exponent else ONE
    root = _power(base, exponent // 2)
    return root * root * (base if exponent % 2 else ONE)


def choose(test: Term, chosen: Term, otherwise: Term) -> Term:
    return apply("choose", test, chosen, otherwise)


def clamp(value: Term, lowest: Term | None, highest: Term | None) -> Term:
    """Limit a value to its bounds. NaN stays NaN, so that a bound hides no failure."""
    value = choose(value < lowest, lowest, value) if lowest else value
    return choose(value > highest, highest, value) if highest else value
