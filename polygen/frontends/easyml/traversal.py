"""Walk and rewrite graphs of terms. Chains of equations are long, so nothing here recurses."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from polygen.frontends.easyml.terms import STIMULUS, TIME, Term, apply


def postorder(roots: Iterable[Term], enters: Callable[[Term], bool] = lambda _: True) -> list[Term]:
    """List the roots and their subterms, each after its operands. A term that fails `enters` counts as a leaf."""
    found: dict[Term, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        term, is_ready = pending.pop()
        if is_ready or (term not in found and not enters(term)):
            found[term] = None
        elif term not in found:
            pending += [(term, True), *((operand, False) for operand in reversed(term.operands))]
    return list(found)


def rewrite(
    roots: Iterable[Term], change: Callable[[Term, Term], Term], enters: Callable[[Term], bool] = lambda _: True
) -> dict[Term, Term]:
    """Map each subterm to `change(old, new)`, bottom up, where `new` is `old` with its operands rewritten."""
    new: dict[Term, Term] = {}
    for term in postorder(roots, enters):
        operands = tuple(new[operand] for operand in term.operands) if enters(term) else term.operands
        new[term] = change(term, term if operands == term.operands else apply(term.op, *operands))
    return new


def substitute(roots: Sequence[Term], values: Mapping[Term, Term]) -> list[Term]:
    new = rewrite(roots, lambda old, term: values.get(old, term), lambda term: term not in values)
    return [new[root] for root in roots]


def find_dependents(
    roots: Iterable[Term], is_source: Callable[[Term], bool], hides: Callable[[Term], bool] = lambda _: False
) -> set[Term]:
    """Return the subterms that are sources or contain one, but for a term that `hides` its own."""
    found: set[Term] = set()
    for term in postorder(roots):
        if (is_source(term) or not found.isdisjoint(term.operands)) and not hides(term):
            found.add(term)
    return found


def find_varying(roots: Iterable[Term]) -> set[Term]:
    """Return the subterms that differ from cell to cell, or from step to step."""
    return find_dependents(roots, lambda term: term.op == "cell" or term in (TIME, STIMULUS))


def are_linear(roots: Sequence[Term], variables: Collection[Term]) -> bool:
    """Whether each root is an affine function of the variables."""
    moving = find_dependents(roots, variables.__contains__)
    for term in postorder(roots, lambda part: part not in variables):
        if term in moving and term not in variables:
            moves = [operand in moving for operand in term.operands]
            allowed = {"*": not all(moves), "/": not moves[-1], "choose": not moves[0]}
            if not allowed.get(term.op, term.op in ("+", "-", "negative", "regular")):
                return False
    return True
