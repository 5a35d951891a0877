"""What the user says about sizes, such as `n >= 64 && n % 8 == 0`. It joins the tests at a nest's entry."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.common.diagnostics import Diagnostic, PolygenError, Unsupported
from polygen.scop.model.scop import Scop

_LONGEST = 400  # characters
_LARGEST = 1 << 31
_PREFIX = "size_"  # keeps the user's names apart from Python's keywords and from the model's own
_WORDS = {"&&": " and ", "||": " or ", "and": "and", "or": "or"}
_COMPARISONS: dict[type[ast.cmpop], Callable[[isl.PwAff, isl.PwAff], isl.Set]] = {
    ast.Lt: isl.PwAff.lt_set,
    ast.LtE: isl.PwAff.le_set,
    ast.Gt: isl.PwAff.gt_set,
    ast.GtE: isl.PwAff.ge_set,
    ast.Eq: isl.PwAff.eq_set,
    ast.NotEq: isl.PwAff.ne_set,
}


class Assumptions:
    def __init__(self, conditions: Sequence[str]) -> None:
        self._holds = sets.ALWAYS
        for text in [conditions] if isinstance(conditions, str) else conditions:
            self._holds = self._holds.intersect(_parsed(text)).coalesce()
            if self._holds.is_empty():
                raise PolygenError(f"the assumption {text!r} can never hold", code="assume")
        self._names = [self._holds.get_dim_name(sets.PARAM, k) or "" for k in range(self._holds.dim(sets.PARAM))]

    def applied(self, scop: Scop) -> Scop:
        """With what follows for the sizes that this nest has."""
        names = {_PREFIX + parameter.label: parameter.name for parameter in reversed(scop.parameters)}
        if names.keys().isdisjoint(self._names):
            return scop
        holds = sets.renamed(sets.without_parameters(self._holds, set(self._names) - names.keys()), names)
        if all(statement.domain.params().intersect(scop.context).is_disjoint(holds) for statement in scop.statements):
            raise Unsupported("these loops never run at the sizes that are assumed", scop.span, "assume")
        checks = replace(scop.checks, holds=scop.checks.holds.intersect(holds).coalesce())
        return replace(scop, checks=checks, context=scop.context.intersect(holds))

    def unused(self, sizes: Collection[str]) -> Iterator[Diagnostic]:
        """A warning for each name that is none of the `sizes` of a file's nests."""
        advice = f"the sizes are {', '.join(dict.fromkeys(sizes))}" if sizes else ""
        for name in (own.removeprefix(_PREFIX) for own in self._names):
            if name not in sizes:
                yield Diagnostic("warning", f"no loop depends on '{name}', which is assumed", None, "assume", advice)


def _parsed(text: str) -> isl.Set:
    words = re.sub(r"&&|\|\||\b[A-Za-z_]\w*", lambda word: _WORDS.get(word[0], _PREFIX + word[0]), text)
    try:
        if len(text) > _LONGEST or not re.fullmatch(r"[\w\s<>=!&|()+*%-]+", text, re.ASCII):
            raise ValueError
        return _truth(ast.parse(words.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        advice = "compare sums of sizes and their multiples, like 'n >= 64 && n % 8 == 0'"
        raise PolygenError(f"cannot assume {text[:_LONGEST]!r}", code="assume", help=advice) from None


def _truth(node: ast.expr) -> isl.Set:
    match node:
        case ast.BoolOp(op, values):
            return reduce(isl.Set.intersect if isinstance(op, ast.And) else isl.Set.union, map(_truth, values))
        case ast.Compare(left, operators, others):
            sides = [_value(side) for side in (left, *others)]
            parts = (_COMPARISONS[type(own)](sides[k], sides[k + 1]) for k, own in enumerate(operators))
            return reduce(isl.Set.intersect, parts)
    raise ValueError


def _value(node: ast.expr) -> isl.PwAff:
    match node:
        case ast.Constant(int(number)) if number <= _LARGEST:
            return sets.constant(number)
        case ast.Name(name):
            return sets.parameter(name)
        case ast.UnaryOp(ast.USub(), operand):
            return _value(operand).neg()
        case ast.BinOp(left, ast.Add(), right):
            return _value(left).add(_value(right))
        case ast.BinOp(left, ast.Sub(), right):
            return _value(left).sub(_value(right))
        case ast.BinOp(left, ast.Mult(), right) if (a := _value(left)).is_cst() | (b := _value(right)).is_cst():
            return a.mul(b)
        case ast.BinOp(left, ast.Mod(), ast.Constant(int(divisor))) if 0 < divisor <= _LARGEST:
            return _value(left).mod_val(sets.val(divisor))
    raise ValueError
