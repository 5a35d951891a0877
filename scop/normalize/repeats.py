"""Run a loop once if all its iterations store the same values.

    for (t = 0; t < steps; t++)                 if (steps > 0)
      for (i = 0; i < n; i++)           =>        for (i = 0; i < n; i++)
        y[i] = 2 * x[i];                            y[i] = 2 * x[i];

Legal because nothing in the loop depends on its counter, or reads what an earlier iteration has written.
"""

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.scop.analysis.products import levels_of
from polygen.scop.model.expr import pull_back
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import loops_of, remove_loop


def drop_repeats(scop: Scop) -> Scop:
    for loop, body in loops_of(scop.statements).items():
        level, inner = len(loop) - 1, (statement.position[: len(loop) + 1] for statement in body)
        host = next((prefix for prefix in inner if prefix in scop.loop_tokens), None)
        if host and _repeats(body, level):
            once = [_without_counter(statement, level) for statement in body]
            return drop_repeats(remove_loop(scop, loop, once, host, "it runs once, since it repeats the same stores"))
    return scop


def _repeats(body: Sequence[Statement], level: int) -> bool:
    written = {array for statement in body for array in statement.writes}
    if any(s.omp.is_threaded or level in levels_of(s.body) or written.intersection(s.reads) for s in body):
        return False
    domains = [statement.domain.reset_tuple_id() for statement in body]
    iterations = sets.unite(_outer_part(domain, level + 1) for domain in domains)
    return all(
        (domain.eliminate(sets.SET, level, 1) & iterations.add_dims(sets.SET, s.depth - level - 1)).is_subset(domain)
        for s, domain in zip(body, domains, strict=True)
    )


def _outer_part(domain: isl.Set, depth: int) -> isl.Set:
    return domain.project_out(sets.SET, depth, domain.dim(sets.SET) - depth)


def _without_counter(statement: Statement, level: int) -> Statement:
    space = sets.set_space(statement.depth - 1)
    counters = sets.coordinates(space)
    counters.insert(level, sets.constant(0, space))
    body = pull_back(statement.body, sets.tuple_of(space, counters, sets.set_space(statement.depth)))
    return replace(
        statement, domain=statement.domain.project_out(sets.SET, level, 1).set_tuple_name(statement.name), body=body
    )
