"""Count the loop over a sliding window by its offset, as a convolution does.

    for (u = i - r; u <= i + r; u++)        =>        for (u = -r; u <= r; u++)
      s += x[u];                                        s += x[i + u];

Nothing changes its order. The window can then be unrolled, or move outside the loop that it slides along.
"""

from itertools import product
from operator import mul

from polygen.common import sets
from polygen.scop.analysis.products import levels_of
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import loops_of, replace_statements, shift_counter

# To compare widths: a parameter that lengthens a loop that the window may slide along, and any other.
_LONG, _SHORT = 1000, 3


def rebase_windows(scop: Scop) -> Scop:
    for loop in (loop for loop in loops_of(scop.statements) if len(loop) > 1):
        level, body = len(loop) - 1, loops_of(scop.statements)[loop]
        if origin := _find_origin(body[0], level):
            moved = {statement: [shift_counter(statement, level, origin)] for statement in body}
            if all(_is_convolution(statement, level, origin) for (statement,) in moved.values()):
                scop = replace_statements(scop, moved)
    return scop


def _find_origin(statement: Statement, level: int) -> tuple[int, ...]:
    """The sum of outer counters, by their factors, that a loop's narrowest pair of bounds moves with, if any."""
    affs = [constraint.get_aff() for constraint in statement.domain.simple_hull().get_constraints()]
    bounds = [(row, aff) for aff in affs if (row := sets.coefficients(aff)) and not any(row[level + 1 :])]
    along = {k for row, _ in bounds if row[level] for k in range(level) if row[k]}
    ends = (aff for row, aff in bounds if not row[level] and any(row[k] < 0 for k in along))
    outer = [sets.coefficients(aff, sets.PARAM) for aff in ends]
    sizes = [_LONG if max(column) > 0 else _SHORT for column in zip(*outer, strict=True)]
    widths = []
    for (row, low), (other, high) in product(bounds, repeat=2):
        if row[level] == 1 and all(a == -b for a, b in zip(row, other, strict=True)):
            gap = low.add(high)
            width = sum(map(mul, sets.coefficients(gap, sets.PARAM), sizes)) + gap.get_constant_val().to_python()
            widths.append((width, any(row[:level]), tuple(-factor for factor in row[:level])))
    _, slides, origin = min(widths, default=(0, False, ()))
    return origin if slides else ()


def _is_convolution(statement: Statement, level: int, origin: tuple[int, ...]) -> bool:
    """Whether a rebased loop only reads, and each array slides along one subscript. A banded matrix would along two."""
    sliding = {outer for outer, factor in enumerate(origin) if factor}
    return not any(
        (effect.is_write and level in levels_of(effect.access))
        or sum(bool(sliding & levels_of(index)) for index in effect.access.indices) > 1
        for effect in statement.effects
    )
