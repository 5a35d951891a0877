"""Join neighbouring statements that the scheduler should not take apart.

Statements that pass a value through a scalar belong together: apart, the scalar would have to
become an array. In a long loop body everything is joined, since scheduling time grows steeply
with the number of statements while tiling and vectorizing need none of that freedom.
"""

from dataclasses import replace
from itertools import groupby

import islpy as isl

from polygen.scop.model.expr import Array, Expr, block, if_then
from polygen.scop.model.scop import Scop, Statement

_MANY_STATEMENTS = 24


def merge_statements(scop: Scop) -> Scop:
    """Join each group of adjacent statements that scalars link, or all adjacent ones if there are many groups."""
    runs = [list(run) for _, run in groupby(scop.statements, lambda statement: statement.position[:-1])]
    groups = [group for run in runs for group in _group_by_scalars(run)]
    return replace(scop, statements=tuple(map(join_statements, groups if len(groups) <= _MANY_STATEMENTS else runs)))


def _group_by_scalars(run: list[Statement]) -> list[list[Statement]]:
    starts: list[int] = []  # where each group begins
    last_write: dict[Array, int] = {}
    for index, statement in enumerate(run):
        reach = min((last_write.get(array, index) for array in statement.reads), default=index)
        starts = [start for start in [*starts, index] if start <= reach]
        for array in statement.writes:
            if array.rank == 0 or (array.is_temporary and array.private_depth == statement.depth):
                last_write[array] = index
    return [run[start:end] for start, end in zip(starts, [*starts[1:], len(run)], strict=True)]


def join_statements(group: list[Statement]) -> Statement:
    """One statement for some that follow each other in a loop's body."""
    if len(group) == 1:
        return group[0]
    runs: list[tuple[isl.Set, list[Expr]]] = []  # of statements with the same domain
    for statement in group:
        domain = statement.domain.reset_tuple_id()
        runs += [] if runs and runs[-1][0].plain_is_equal(domain) else [(domain, [])]
        runs[-1][1].append(statement.body)
    whole = runs[0][0]
    for domain, _ in runs[1:]:
        whole = whole if domain.is_subset(whole) else whole.union(domain).coalesce()
    parts: list[Expr] = []
    for domain, bodies in runs:
        body = block(*bodies) if len(bodies) > 1 else bodies[0]
        parts.append(body if whole.is_subset(domain) else if_then(domain.gist(whole), body))
    return replace(group[0], domain=whole.set_tuple_name(group[0].name), body=block(*parts))
