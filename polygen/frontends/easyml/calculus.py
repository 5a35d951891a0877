"""Symbolic derivatives. sympy differentiates each operation once, and the chain rule carries that through the graph.

So sympy never sees a name of the user's, and a Jacobian shares its terms with the model.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import Any

from polygen.frontends.easyml.terms import FUNCTIONS, ONE, TRUTHS, ZERO, Term, apply, choose, make_term, number
from polygen.frontends.easyml.traversal import postorder

_STEPWISE = {*TRUTHS, "floor", "ceil", "trunc"}


def differentiate(roots: Sequence[Term], variable: Term) -> list[Term]:
    """Return each root's derivative. A piecewise formula is differentiated piece by piece."""
    found = {variable: ONE}
    for term in postorder(roots, lambda part: part is not variable):
        if term is variable or term.op in _STEPWISE or not any(operand in found for operand in term.operands):
            continue
        inner = [found.get(operand, ZERO) for operand in term.operands]
        if term.op == "choose":
            found[term] = choose(term.operands[0], *inner[1:])
        else:
            parts = (_partial(term, position) * slope for position, slope in enumerate(inner) if slope is not ZERO)
            found[term] = reduce(operator.add, parts, ZERO)
    return [found.get(root, ZERO) for root in roots]


def finite_or_zero(term: Term) -> Term:
    """Replace a slope that is infinite or NaN, such as that of a square root at 0, with 0."""
    return term if term.op == "number" and math.isfinite(term.value) else make_term("finite_or_zero", term)


def _partial(term: Term, position: int) -> Term:
    if term.op == "fmod":
        return -apply("trunc", apply("/", *term.operands)) if position else ONE
    return _from_sympy(_rule(term.op, position), dict(zip("abr", (*(term.operands * 2)[:2], term), strict=True)))


@cache
def _rule(op: str, position: int) -> Any:
    """Return an operation's partial derivative, in terms of its operands `a` and `b` and its result `r`."""
    import sympy  # not at the top, since a model of plain gates needs no derivative

    a, b, r = sympy.symbols("a b r", real=True)
    formulas = {
        "+": a + b,
        "nudged": a + b,
        "regular": a,
        "-": a - b,
        "*": a * b,
        "/": a / b,
        "negative": -a,
        "pow": a**b,
        "expm1": sympy.exp(a) - 1,
        "log1p": sympy.log(1 + a),
        "log2": sympy.log(a, 2),
        "log10": sympy.log(a, 10),
        "fabs": abs(a),
        "hypot": sympy.sqrt(a**2 + b**2),
    }
    formula = formulas[op] if op in formulas else getattr(sympy, op)(*(a, b)[: FUNCTIONS[op]])
    rule = formula.diff((a, b)[position])
    if op == "cbrt":  # sympy's is complex below 0
        return rule.subs(a, sympy.Symbol("r", positive=True) ** 3)
    return rule.subs(formula, r) if op in ("/", "pow", "sqrt") else rule


def _from_sympy(formula: Any, symbols: Mapping[str, Term]) -> Term:
    if formula.is_number:
        return number(float(formula))
    if formula.is_Symbol:
        return symbols[formula.name]
    operands = [_from_sympy(argument, symbols) for argument in formula.args]
    if formula.is_Add or formula.is_Mul:
        return reduce(operator.add if formula.is_Add else operator.mul, operands)
    name = "pow" if formula.is_Pow else formula.func.__name__
    return choose(operands[0] < ZERO, -ONE, ONE) if name == "sign" else apply(name, *operands)
