"""Shift the counters of decreasing loops, so that only one tile of each is partial.

    for (i = n - 1; i >= 0; i--)        -n < i_down <= 0        =>        -n <= i_down < 0

Tiles start at multiples of their size, so the last iteration would have one to itself, and a pass over the data.
"""

from dataclasses import replace

from polygen.common import sets
from polygen.scop.model.expr import pull_back
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import loops_of, replace_statements


def align_decreasing_loops(scop: Scop) -> Scop:
    for loop in loops_of(scop.statements):
        level, body = len(loop) - 1, loops_of(scop.statements)[loop]
        if all(s.domain.is_box() and s.domain.dim_max_val(level).is_zero() for s in body):
            scop = replace_statements(scop, {statement: [_shift(statement, level)] for statement in body})
    return scop


def _shift(statement: Statement, level: int) -> Statement:
    space = sets.set_space(statement.depth)
    old = sets.tuple_of(space, [sets.shift(c, int(k == level)) for k, c in enumerate(sets.coordinates(space))], space)
    domain = statement.domain.reset_tuple_id().preimage_multi_pw_aff(old)
    return replace(statement, domain=domain.set_tuple_name(statement.name), body=pull_back(statement.body, old))
