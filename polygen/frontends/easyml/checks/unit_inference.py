"""Infer the unit of a formula from the marked variables in it.

A factor without a unit counts as unitless, and a summand without one has the unit of the others. Bare numbers are kept
apart from the unit, since they may be conversions by hand.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import product

from polygen.common.records import ValueRecord
from polygen.frontends.easyml.checks.roles import NameRoles
from polygen.frontends.easyml.parser.equations import Equations
from polygen.frontends.easyml.parser.expressions import names_in
from polygen.frontends.easyml.parser.units import PhysicalUnit, parse_unit
from polygen.frontends.easyml.terms import COMPARISONS, Term, make_term
from polygen.frontends.easyml.traversal import postorder, rewrite

_STANDARD = [parse_unit(text) for text in ("ms", "1/ms", "mV", "1/mV")]
_UNITLESS = PhysicalUnit()
_NO_NUMBERS = frozenset({0.0})
_MOST_NUMBERS = 16
_BARE = ("number", "constant")


class InferredUnit(ValueRecord):
    """The unit of a formula, and the evidence for and against it."""

    unit: PhysicalUnit | None = _UNITLESS  # None if it is ambiguous
    source: str = ""  # a marked variable that the unit comes from
    numbers: frozenset[float] = _NO_NUMBERS  # common logarithms of its bare factors, and of their products
    is_complete: bool = False  # every factor has a unit
    has_bare_summand: bool = False  # it has a summand without a unit, other than an offset as in `V + 40`
    foreign: str = ""  # a variable that it reads, whose time is not in ms or whose voltage is not in mV
    clash: str = ""  # says where it mixes two scales of one quantity

    @property
    def has_numbers(self) -> bool:
        return any(abs(number) > 1e-9 for number in self.numbers)

    def may_convert(self, factor: float) -> bool:
        """Whether a bare factor is nearer to this one than to 1, as 500 is to 1,000."""
        return any(abs(number - math.log10(factor)) < abs(number) for number in self.numbers)


def infer_units(equations: Equations, roles: NameRoles, units: Mapping[str, PhysicalUnit]) -> dict[str, InferredUnit]:
    """Infer a unit for each variable's formula. `units` has those of the marked variables."""
    expanded: dict[str, Term] = {}
    inlined: dict[str, Term] = {}
    order, stored = _order_formulas(equations, roles)

    def inline(_: Term, term: Term) -> Term:
        return inlined.get(term.name, term) if term.op == "name" else term

    for name in order:
        formula = equations.values[name]
        expanded[name] = rewrite([formula], inline)[formula]
        if name not in units and name not in stored:
            # Folded into its neighbours, a constant could hide a conversion: `1000 * a * k` with `a = 0.01`.
            term = expanded[name]
            inlined[name] = make_term("constant", name=name, value=term.value) if term.op == "number" else term
    found: dict[Term, InferredUnit] = {}
    for term in postorder(expanded.values()):
        found[term] = _infer(term, [found[operand] for operand in term.operands], units)
    return {name: found[term] for name, term in expanded.items()}


def _order_formulas(equations: Equations, roles: NameRoles) -> tuple[list[str], set[str]]:
    """Return the variables in dependence order, and those that are read as they were a step before."""
    reads = {name: equations.values.keys() & names_in(formula) for name, formula in equations.values.items()}
    stored = {name for name in reads if equations.markup(name, "store")}
    stored |= {name for name in reads if name in reads[name] and roles.initial(name)}
    while True:
        graph = {name: sorted(others - stored - {name}) for name, others in reads.items()}
        try:
            return list(TopologicalSorter(graph).static_order()), stored
        except CycleError as error:
            if not (kept := set(filter(roles.initial, error.args[1]))):
                return [], stored  # `Definitions` reports the cycle
            stored |= kept


def _infer(term: Term, operands: list[InferredUnit], units: Mapping[str, PhysicalUnit]) -> InferredUnit:
    match term.op:
        case "number" | "constant" if term.value and math.isfinite(term.value):
            return InferredUnit(numbers=frozenset({math.log10(abs(term.value))}))
        case "name" if unit := units.get(term.name):
            return InferredUnit(unit, term.name, is_complete=True, foreign=term.name if _is_foreign(unit) else "")
        case "negative" | "fabs" | "floor" | "ceil" | "trunc":
            return operands[0]
        case "*" | "/":
            return _multiply(operands[0], operands[1], 1 if term.op == "*" else -1)
        case "sqrt" | "cbrt":
            return _multiply(InferredUnit(is_complete=True), operands[0], 1 / 2 if term.op == "sqrt" else 1 / 3)
        case "pow" if term.operands[1].op in _BARE and abs(term.operands[1].value) < 100:
            return _multiply(InferredUnit(is_complete=True), operands[0], term.operands[1].value)
        case "pow" if not _is_unitless(operands[0]):
            return replace(operands[0], unit=None)
        case "+" | "-" | "hypot" | "fmod" | "choose":
            total = _add(term.operands[-2:], *operands[-2:])
            return replace(total, clash=total.clash or operands[0].clash)
        case op if op in COMPARISONS or op == "atan2":
            return InferredUnit(clash=_add(term.operands, *operands).clash)
    arguments = [_as_pure_number(operand) for operand in operands]
    foreign = next((argument.foreign for argument in arguments if argument.foreign), "")
    clash = next((argument.clash for argument in arguments if argument.clash), "")
    return InferredUnit(is_complete=bool(operands), foreign=foreign, clash=clash)


def _multiply(a: InferredUnit, b: InferredUnit, power: float) -> InferredUnit:
    """Infer the unit of `a * b^power`."""
    unit = a.unit.times(b.unit, power) if a.unit and b.unit else None
    return InferredUnit(
        unit if unit and unit.is_in_range else None,
        a.source or b.source,
        _limit(x + y * power for x, y in product(a.numbers | _NO_NUMBERS, b.numbers | _NO_NUMBERS)),
        a.is_complete and b.is_complete,
        a.has_bare_summand or b.has_bare_summand,
        a.foreign or b.foreign,
        a.clash or b.clash,
    )


def _add(terms: tuple[Term, ...], a: InferredUnit, b: InferredUnit) -> InferredUnit:
    if b.source and not a.source:
        terms, a, b = terms[::-1], b, a
    total = replace(_multiply(a, b, 1), unit=None, numbers=_limit(a.numbers | b.numbers))
    if not a.unit or not b.unit:
        return total
    is_offset = terms[1].op in _BARE and not a.unit.time[0]
    if not a.source:  # the 40 of `x + 40` is no factor
        varying = [side.numbers for term, side in zip(terms, (a, b), strict=True) if term.op not in _BARE]
        return replace(total, unit=_UNITLESS, numbers=varying[0] if len(varying) == 1 else total.numbers)
    if not b.source:
        is_nothing = terms[1].op == "unset" or (terms[1].op in _BARE and not terms[1].value)
        total = replace(a, foreign=total.foreign, clash=total.clash)
        if is_nothing:
            return total
        if _is_unitless(total):
            return _as_pure_number(total)
        return replace(total, has_bare_summand=a.has_bare_summand or not is_offset)
    factor = b.unit.factor_to(a.unit)
    if factor is None:
        return total
    if factor == 1:
        return replace(total, unit=a.unit)
    if not a.has_numbers and not b.has_numbers:
        clash = f"it combines terms in '{a.source}' and '{b.source}' whose units differ by {max(factor, 1 / factor):g}"
        return replace(total, clash=total.clash or clash)
    if b.may_convert(factor):
        return replace(total, unit=a.unit, numbers=a.numbers)
    return replace(total, unit=b.unit, numbers=b.numbers) if a.may_convert(1 / factor) else total


def _as_pure_number(value: InferredUnit) -> InferredUnit:
    """Require that units cancel, as in an argument of `exp` or a ratio that is added to 1."""
    if not value.unit or (factor := value.unit.factor_to(_UNITLESS)) is None:
        return value
    if factor != 1 and not value.may_convert(factor):
        clash = f"the units of a term in '{value.foreign or value.source}' leave a factor of {factor:g}"
        return replace(value, unit=None, clash=value.clash or clash)
    return InferredUnit(is_complete=value.is_complete, foreign=value.foreign * value.has_numbers, clash=value.clash)


def _is_unitless(value: InferredUnit) -> bool:
    return value.unit is not None and value.unit.factor_to(_UNITLESS) is not None


def _is_foreign(unit: PhysicalUnit) -> bool:
    power, decade = unit.time
    return decade != -3 * power or any(factor not in (None, 1) for factor in map(unit.factor_to, _STANDARD))


def _limit(numbers: Iterable[float]) -> frozenset[float]:
    """Keep only the smallest and largest numbers, which are the likeliest conversions."""
    ordered = sorted({round(number, 12) for number in numbers})
    return frozenset(ordered[: _MOST_NUMBERS // 2] + ordered[-_MOST_NUMBERS // 2 :])
