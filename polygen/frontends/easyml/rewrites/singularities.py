"""Remove the 0/0 from formulas such as `x / (exp(x) - 1)`, which rates and GHK currents are full of.

In a product that has a factor `exp(u) - 1` on one side of the bar, and one with the same root on the other, a variable
of `u` is moved up a little wherever `u` is within 1e-8 of 0. There both the move and the cancellation cost about 8
digits. Elsewhere the value is the formula's own, bit for bit.

The moved variable is a "nudged" term, and the product is wrapped in a "regular" one. Between the two, a term is only a
part of the 0/0, and must not be approximated.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from polygen.frontends.easyml.calculus import differentiate
from polygen.frontends.easyml.model import IonicModel
from polygen.frontends.easyml.terms import ARITHMETIC, ONE, ZERO, Term, cell, choose, make_term, number
from polygen.frontends.easyml.traversal import are_linear, find_dependents, find_varying, postorder, rewrite, substitute

_NEAR = 1e-8
_SAME_ROOT = 1e-13
_LARGEST_MOVE = 1e-4  # with a flatter exponent, the move would show in the other factors
_MOST_FACTORS = 100


def remove_singularities(model: IonicModel) -> IonicModel:
    roots = model.terms
    parents = (term for term in postorder(roots) if not _is_product(term))
    whole = {*roots, *(operand for parent in parents for operand in parent.operands)}
    as_written: dict[Term, Term] = {}  # by "regular" term
    nudges_of: dict[Term, dict[Term, Term]] = {}
    preferred = [cell(name) for name in (model.potential, *(state.name for state in model.states)) if name]

    def protect(old: Term, product: Term) -> Term:
        """Nudge a whole product. A factor from another equation may have the pole that a zero here cancels."""
        if old not in whole or not _is_product(product) or any(islice(_factors(product), _MOST_FACTORS, None)):
            return product
        opened = rewrite([product], lambda term, new: as_written.get(term, new), _is_product)[product]
        nudges, enters = _find_nudges(opened, preferred)
        if not nudges or any(nudges_of.get(factor) == nudges for factor, _ in _factors(product)):
            return product
        regular = make_term("regular", rewrite([opened], lambda term, new: nudges.get(term, new), enters)[opened])
        as_written[regular], nudges_of[regular] = opened, nudges
        return regular

    return model.map_terms(rewrite(roots, protect).__getitem__)


def find_singular_parts(roots: Sequence[Term]) -> set[Term]:
    """Return the terms between a "nudged" term and its "regular" one."""
    return find_dependents(roots, lambda term: term.op == "nudged", lambda term: term.op == "regular")


def _is_product(term: Term) -> bool:
    return term.op in ("*", "/", "negative")


def _find_nudges(product: Term, preferred: Sequence[Term]) -> tuple[dict[Term, Term], Callable[[Term], bool]]:
    """Return the replacement for each variable, and a test for the terms in which to replace them."""
    factors = dict.fromkeys(islice(_factors(product), _MOST_FACTORS))
    zeros = {factor: found for factor, _ in factors if (found := _zero_of(factor))}
    calls = {call for _, found in zeros.values() for call in found}

    def enters(term: Term) -> bool:
        """Leave out comparisons, and other calls, which would then be computed twice."""
        return term.op in ARITHMETIC or term in calls

    shifts: dict[Term, Term] = {}
    for factor, divides in (pair for pair in factors if pair[0] in zeros):
        exponent = zeros[factor][0]
        opposite = {other: postorder([other], enters) for other, side in factors if side != divides}
        if variable := _variable_of(exponent, {term for terms in opposite.values() for term in terms}, preferred):
            shift = _nudge_size(variable, exponent, [other for other, terms in opposite.items() if variable in terms])
            shifts |= {} if shift is ZERO else {variable: shifts.get(variable, ZERO) + shift}
    return {variable: make_term("nudged", variable, shift) for variable, shift in shifts.items()}, enters


def _nudge_size(variable: Term, exponent: Term, opposite: Sequence[Term]) -> Term:
    """Return the shift of a variable: 0 unless an opposite factor has the same root. That mostly is a constant."""
    (slope,) = differentiate([exponent], variable)
    root, scale = -substitute([exponent], {variable: ZERO})[0] / slope, ONE / abs(slope)
    is_shared = ZERO
    for factor, factor_slope in zip(opposite, differentiate(opposite, variable), strict=True):
        value, steepness = map(abs, substitute([factor, factor_slope], {variable: root}))
        is_shared |= value <= number(_SAME_ROOT) * scale * steepness
    is_shared &= scale <= number(_LARGEST_MOVE / (2 * _NEAR))
    return choose(abs(exponent) < number(_NEAR), choose(is_shared, number(2 * _NEAR) * scale, ZERO), ZERO)


def _factors(product: Term) -> Iterator[tuple[Term, bool]]:
    """Yield each factor of a product, with whether it divides. They may come from other equations."""
    pending = [(product, False)]
    while pending:
        term, divides = pending.pop()
        if _is_product(term):
            pending += [(operand, divides != (term.op == "/" and k == 1)) for k, operand in enumerate(term.operands)]
        else:
            yield term, divides


def _zero_of(factor: Term) -> tuple[Term, list[Term]] | None:
    """For a factor like `exp(u) - 1`, return `u` and the calls that have it as their argument."""
    if factor.op in ("expm1", "sinh", "tanh"):
        return factor.operands[0], [factor]
    if factor.op == "+" and ONE in factor.operands:
        negated = (operand.operands[0] for operand in factor.operands if operand.op == "negative")
        factor = next((ONE - term for term in negated), factor)
    calls = [operand for operand in factor.operands if operand.op == "exp"]
    if factor.op == "-" and len(calls) == 2:
        return calls[0].operands[0] - calls[1].operands[0], calls
    if calls and {"-": ONE, "+": -ONE}.get(factor.op) in factor.operands:
        return calls[0].operands[0], calls
    return None


def _variable_of(exponent: Term, opposite: Collection[Term], preferred: Sequence[Term]) -> Term | None:
    """Find a term in which the exponent is linear, and that also occurs on the other side of the bar."""
    atoms = [term for term in postorder([exponent], lambda part: part.op in ARITHMETIC) if term.op not in ARITHMETIC]
    # Constants count only if nothing else varies: moving one by a little need not move a product.
    changing = find_varying(atoms)
    candidates = [atom for atom in atoms if atom in changing] or [atom for atom in atoms if atom.op != "number"]
    candidates = [*(atom for atom in preferred if atom in candidates), *candidates]
    return next((atom for atom in candidates if atom in opposite and are_linear([exponent], [atom])), None)
