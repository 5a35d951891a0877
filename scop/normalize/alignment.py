"""Shift the counters of decreasing loops, so that only one tile of each is partial.

    for (i = n - 1; i >= 0; i--)        -n < i_down <= 0        =>        -n <= i_down < 0

Tiles start at multiples of their size, so the last iteration would have one to itself, and a pass over the data.
"""

from polygen.scop.model.scop import Scop
from polygen.scop.normalize.editing import loops_of, replace_statements, shift_counter


def align_decreasing_loops(scop: Scop) -> Scop:
    for loop in loops_of(scop.statements):
        level, body = len(loop) - 1, loops_of(scop.statements)[loop]
        if all(s.domain.is_box() and s.domain.dim_max_val(level).is_zero() for s in body):
            scop = replace_statements(scop, {s: [shift_counter(s, level, constant=1)] for s in body})
    return scop
