"""Finds a nest's distributed arrays (`--distribute`), and checks that it uses them in a supported way."""

from collections.abc import Collection, Iterator
from itertools import chain

from polygen.common.diagnostics import Unsupported
from polygen.scop.model.expr import Access, Array, Expr, Invariant, walk
from polygen.scop.model.scop import Scop

MAX_RANK = 6


def find_distributed(scop: Scop, names: Collection[str]) -> list[Array]:
    """Return the arrays with these names. Raises `Unsupported` for a use that needs more than a rank's part."""

    def is_named(array: Array) -> bool:
        return isinstance(array.base, Invariant) and array.base.text in names and bool(array.steps)

    def refusal(array: Array, why: str) -> Unsupported:
        span = next((s.span for s in scop.statements if array in s.arrays and s.span), scop.span)
        advice = f"do not distribute '{array.label}'; these loops now fetch it element by element"
        return Unsupported(f"'{array.label}' is distributed, but {why}", span, "distribute", advice)

    for node in (node for expr in _at_entry(scop) for node in walk(expr)):
        if isinstance(node, Access) and is_named(node.array):
            raise refusal(node.array, "bounds or subscripts depend on it")
    for access in (effect.access for statement in scop.statements for effect in statement.effects):
        if is_named(access.array) and not access.is_affine:
            raise refusal(access.array, "a subscript of it is not linear in the loop counters")
        if is_named(access.array) and access.array.rank > MAX_RANK:
            raise refusal(access.array, f"it has more than {MAX_RANK} dimensions")
    return list(filter(is_named, scop.arrays))


def _at_entry(scop: Scop) -> Iterator[Expr]:
    """Yield the expressions that are evaluated before the ranks have exchanged anything."""
    yield from (parameter.value for parameter in scop.parameters)
    yield from (condition for condition in scop.checks.conditions if isinstance(condition, Expr))
    measured = (index.measured for index in scop.checks.index_ranges if index.measured)
    yield from (term.value for index in measured for _, term in index.terms)
    extents = chain((scan.extent for scan in scop.checks.scans), *scop.reaches.values())
    yield from (index for extent in extents for index in extent.first.indices)
