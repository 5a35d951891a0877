"""Recognize two loops that walk flat arrays from end to end, however short the rows are at run time.

    for (p = 0; p < pixels; p++)                       p = 0;
      for (c = 0; c < channels; c++)            =>     for (c = 0; c < pixels * channels; c++)
        out[p * channels + c] = ...;                     out[p * channels + c] = ...;

The product of two parameters is not affine, so the tree keeps both loops and the printer joins them. That is legal
because the same elements are reached in the same order, and nothing else looks at the counters.
"""

from collections.abc import Sequence

from polygen.common import sets
from polygen.schedule.analysis.contraction import mentions
from polygen.scop.model.expr import Access, Condition, Expr, Index, Stride, children
from polygen.scop.model.scop import Statement


def has_flat_rows(statements: Sequence[Statement], level: int) -> bool:
    """Whether the loop at a level holds only one more, and the two could be joined."""
    first = statements[0]
    if any(s.depth != level + 2 or s.position[: level + 2] != first.position[: level + 2] for s in statements):
        return False
    domain = first.domain.reset_tuple_id()
    columns = sets.coordinate(domain.get_space(), level + 1)
    strides = (step for array in first.arrays for step in array.steps[-1:] if not isinstance(step, str))
    for row in (step[-2] for step in strides if len(step) > 1 and len(step[-2].parameters) == 1):
        length = sets.scale(sets.parameter(row.parameters[0], domain.get_space()), row.factor)
        rows = domain.eliminate(sets.SET, level + 1, 1) & columns.nonneg_set() & columns.lt_set(length)
        return all(s.domain.reset_tuple_id().is_equal(rows) and _is_flat(s.body, level, row) for s in statements)
    return False


def _is_flat(expr: Expr, level: int, row: Stride) -> bool:
    """Whether an expression uses the two counters only as `row * first + second`, in its last brackets."""
    if isinstance(expr, Index | Condition):
        return not mentions(expr, level) and not mentions(expr, level + 1)
    parts = children(expr)
    if isinstance(expr, Access) and expr.indices and tuple(expr.array.steps[-1][-2:]) == (row, Stride()):
        pieces = (sets.only_piece(index.value) if isinstance(index, Index) else None for index in parts[-2:])
        moves = [sets.coefficients(aff)[level:] if aff else None for aff in pieces]
        parts = parts[:-2] if moves == [[1, 0], [0, 1]] else parts
    return all(_is_flat(part, level, row) for part in parts)
