"""Edit a model's tree of loops, and keep track of what became of the source's.

A loop is known by its *prefix*: what the positions of its statements start with.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.scop.model.expr import STORES, Access, Array, Expr, Op, is_op, pull_back, rewrite, walk
from polygen.scop.model.scop import AbsorbedLoop, Scop, Statement, arrays_of

Prefix = tuple[int, ...]


def loops_of(statements: Iterable[Statement]) -> dict[Prefix, list[Statement]]:
    """The statements in each loop. A loop comes before those inside it."""
    loops: dict[Prefix, list[Statement]] = {}
    for statement in statements:
        for depth in range(1, statement.depth + 1):
            loops.setdefault(statement.position[:depth], []).append(statement)
    return loops


def statements_across(scop: Scop, members: Sequence[Statement], depth: int) -> list[Statement]:
    """All statements from the first member's to the last's loop or line, inside their `depth` outer loops."""
    places = [member.position[: depth + 1] for member in members]
    first, last = min(places), max(places)
    return [statement for statement in scop.statements if first <= statement.position[: depth + 1] <= last]


def outer_iteration(statement: Statement, depth: int) -> isl.Map:
    """The map from a statement's instances to the values of its `depth` outer counters."""
    space = statement.domain.get_space()
    return sets.relation(space, sets.coordinates(space)[:depth]).intersect_domain(statement.domain)


def have_same_directives(statements: Iterable[Statement]) -> bool:
    """Whether the user's OpenMP directives let statements come into one body. If joined, all get the first one's."""
    return len({statement.omp for statement in statements}) == 1


def has_nested_store(body: Expr) -> bool:
    """Whether some store is part of an expression, so that its order among the reads around it is open."""
    if isinstance(body, Op) and body.op in ("block", "if"):
        tests = body.operands[: body.op == "if"]
        return any(map(_has_store, tests)) or any(map(has_nested_store, body.operands[len(tests) :]))
    return any(map(_has_store, body.operands)) if isinstance(body, Op) and body.op in STORES else _has_store(body)


def _has_store(expr: Expr) -> bool:
    return any(is_op(node, *STORES) for node in walk(expr))


def change_accesses(statement: Statement, change: Callable[[Access], Expr]) -> Statement:
    body = rewrite(statement.body, lambda node: change(node) if isinstance(node, Access) else node)
    return replace(statement, body=body)


def shift_counter(statement: Statement, level: int, factors: Sequence[int] = (), constant: int = 0) -> Statement:
    """Count a loop from another origin: a constant, plus the outer counters times their `factors`."""
    space = sets.set_space(statement.depth)
    old = list(sets.coordinates(space))
    for counter, factor in zip(old[:level], factors, strict=False):
        old[level] = old[level].add(sets.scale(counter, factor))
    old[level] = sets.shift(old[level], constant)
    counters = sets.tuple_of(space, old, space)
    domain = statement.domain.reset_tuple_id().preimage_multi_pw_aff(counters)
    return replace(statement, domain=domain.set_tuple_name(statement.name), body=pull_back(statement.body, counters))


def replace_statements(scop: Scop, changes: Mapping[Statement, Sequence[Statement]]) -> Scop:
    """Put any number of statements, which have positions of their own, in the place of each of some."""
    statements = (new for old in scop.statements for new in changes.get(old, [old]))
    return replace(scop, statements=tuple(sorted(statements, key=lambda statement: statement.position)))


def _make_room(scop: Scop, after: Prefix, count: int) -> Scop:
    """Free `count` positions after a loop or a statement."""
    level = len(after) - 1

    def move(position: Prefix) -> Prefix:
        is_later = position[:level] == after[:level] and position[level:][:1] > after[level:]
        return (*position[:level], position[level] + count, *position[level + 1 :]) if is_later else position

    return _renumber(scop, move)


def _renumber(scop: Scop, move: Callable[[Prefix], Prefix]) -> Scop:
    moved = (s if move(s.position) == s.position else replace(s, position=move(s.position)) for s in scop.statements)
    tokens = {move(prefix): token for prefix, token in scop.loop_tokens.items()}
    return replace(scop, statements=tuple(moved), loop_tokens=tokens)


def remove_loop(scop: Scop, loop: Prefix, body: Sequence[Statement], host: Prefix, fate: str = "") -> Scop:
    """Replace a loop by statements that lack its counter, but whose positions and names of loops still have it.

    `host` is the loop that does its work from now on.
    """
    level, old = len(loop) - 1, [s for s in scop.statements if s.position[: len(loop)] == loop]
    places = [*(s.position for s in body), *(prefix for prefix in scop.loop_tokens if prefix[: len(loop)] == loop)]
    scop = _make_room(scop, loop, max(place[level + 1] for place in places if place != loop))
    scop = record_absorbed(scop, loop, old[0].loops[level], host, fate)
    inner = {a: replace(a, private_depth=a.private_depth - 1) for a in arrays_of(body) if a.private_depth > level}

    def lift(position: Prefix) -> Prefix:
        if position[: len(loop)] != loop:
            return position
        return (*loop[:level], loop[level] + position[level + 1], *position[level + 2 :])

    lifted = (replace(s, loops=s.loops[:level] + s.loops[level + 1 :], position=lift(s.position)) for s in body)
    kept = [*(s for s in scop.statements if s not in old), *(replace_arrays(s, inner) for s in lifted)]
    tokens = {lift(prefix): token for prefix, token in scop.loop_tokens.items() if prefix != loop}
    statements = tuple(sorted(kept, key=lambda statement: statement.position))
    return replace(scop, statements=statements, loop_tokens=tokens)


def record_absorbed(scop: Scop, loop: Prefix, name: str, host: Prefix, fate: str = "") -> Scop:
    """Note what became of a loop, if it is one of the source's."""
    if loop not in scop.loop_tokens:
        return scop
    absorbed = AbsorbedLoop(scop.loop_tokens[loop], name, scop.loop_tokens[host], fate)
    return replace(scop, absorbed_loops=(*scop.absorbed_loops, absorbed))


def replace_arrays(statement: Statement, arrays: Mapping[Array, Array]) -> Statement:
    if not arrays:
        return statement
    return change_accesses(statement, lambda access: replace(access, array=arrays.get(access.array, access.array)))
