"""The steps that a user takes on named loops. Each is pure, and `validate` judges what it returns.

The loops are `Band`s, as a strategy's are, with two differences. Each has one loop, because a user names loops one by
one. And they start exactly as the source nests them, where `source_bands_of` distributes all that it can.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import islpy as isl

from polygen.common import sets
from polygen.common.diagnostics import IllegalTransform
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.scop.model.scop import Statement, domain_of, source_loop

Namer = Callable[[str], str]  # makes a name that no loop has yet, from a stem
Body = tuple[Band, ...]  # a `NamedLoop` for each loop, and a band without loops for each statement


class NamedLoop(Band):
    """A band of one loop, with the user's name for it and the user's choice of how it runs."""

    names: tuple[str, ...] = ()  # a fused loop answers to those of all its parts
    is_parallel: bool = False
    lanes: int | None = None  # if vectorized; 0 for as many as the machine has
    unroll: int = 1

    @property
    def name(self) -> str:
        return self.names[0]

    def with_body(self, body: Body) -> "NamedLoop":
        """The same loop around other bands, and defined on just their statements."""
        statements = tuple(statement for band in body for statement in band.statements)
        loop = self.loops[0].intersect_domain_union_set(domain_of(statements).universe())
        return replace(self, statements=statements, loops=(loop,), inner=body)


def name_loops(statements: Sequence[Statement], fresh: Namer, depth: int = 0) -> Body:
    """The source's loops, from `depth` inward."""
    body: list[Band] = []
    for _, members in groupby(sorted(statements, key=lambda s: s.position), lambda s: s.position[depth]):
        group = tuple(members)
        if group[0].depth == depth:
            body += (Band((statement,), ()) for statement in group)
        else:
            name = fresh(group[0].loops[depth] or "loop")
            body.append(NamedLoop(group, (source_loop(group, depth),), name_loops(group, fresh, depth + 1), (name,)))
    return tuple(body)


def loops_in(body: Body) -> Iterator[NamedLoop]:
    for loop in (band for band in body if isinstance(band, NamedLoop)):
        yield from (loop, *loops_in(loop.inner))


def substitute(body: Body, changes: Mapping[Band, Body]) -> Body:
    """Replace some loops, at any depth, by other bands for the same statements."""
    bands = (changes[b] if b in changes else (replace(b, inner=substitute(b.inner, changes)),) for b in body)
    return tuple(band for replacement in bands for band in replacement)


def tile(body: Body, sizes: Mapping[NamedLoop, int], fresh: Namer) -> Body:
    """for i, for j   =>   for i_tile, for j_tile, for i, for j

    A tile loop takes over the threads of its loop.
    """
    chain = _perfect_nest(body, list(sizes))
    tiles = [
        NamedLoop((), (tree.tiles_of(loop.loops[0], sizes[loop]),), (), (fresh(f"{loop.name}_tile"),), loop.is_parallel)
        for loop in chain
        if loop in sizes
    ]
    points = [replace(loop, is_parallel=False) if loop in sizes else loop for loop in chain]
    return substitute(body, {chain[0]: _nest([*tiles, *points], chain[-1].inner)})


def interchange(body: Body, a: NamedLoop, b: NamedLoop) -> Body:
    chain = _perfect_nest(body, [a, b])
    return substitute(body, {chain[0]: _nest([chain[-1], *chain[1:-1], chain[0]], chain[-1].inner)})


def skew(body: Body, loop: NamedLoop, by: NamedLoop, factor: int) -> Body:
    """for t, for i   =>   for t, for i + factor * t"""
    if loop not in loops_in(by.inner) and not (by in loops_in(loop.inner) and _perfect_nest(body, [loop, by])):
        raise _illegal(f"'{loop.name}' and '{by.name}' are not one inside the other", body[0])
    offset = by.with_body(loop.inner).loops[0].scale_val(sets.val(factor))
    return substitute(body, {loop: (replace(loop, loops=(loop.loops[0].add(offset),)),)})


def fuse(body: Body, a: NamedLoop, b: NamedLoop, shift: int) -> Body:
    """for a {A}, for b {B}   =>   for a {A, B}, where B's iteration k runs in a's iteration k + shift."""
    siblings = next(bands for bands in (body, *(loop.inner for loop in loops_in(body))) if a in bands)
    if siblings[siblings.index(a) + 1 :][:1] != (b,):
        raise _illegal(f"'{b.name}' does not come right after '{a.name}'", a, "fuse the loops around them first")
    shifted = b.loops[0].add(isl.UnionPwAff.val_on_domain(b.loops[0].domain(), sets.val(shift)))
    fused = replace(a, names=a.names + b.names, loops=(a.loops[0].union_add(shifted),))
    return substitute(body, {a: (fused.with_body(a.inner + b.inner),), b: ()})


def distribute(body: Body, loop: NamedLoop, after: int | None, fresh: Namer) -> Body:
    """for i {A, B}   =>   for i {A}, for i_2 {B}"""
    if not 0 < (after or 1) < len(loop.inner) or after == 0:
        count = f"{len(loop.inner)} part{'s' * (len(loop.inner) > 1)}"
        raise _illegal(f"the body of '{loop.name}' has {count}, and cannot be cut there", loop)
    first, *others = [loop.inner[:after], loop.inner[after:]] if after else [(band,) for band in loop.inner]
    copies = [replace(loop, names=(fresh(loop.name),)).with_body(part) for part in others]
    return substitute(body, {loop: (loop.with_body(first), *copies)})


def check_modes(body: Body) -> None:
    """Raise `IllegalTransform` for nested parallel loops, or a vectorized loop that is not innermost."""
    for loop in loops_in(body):
        for inner in loops_in(loop.inner):
            if loop.lanes is not None:
                raise _illegal(f"the vectorized loop '{loop.name}' would hold the loop '{inner.name}'", loop)
            if loop.is_parallel and inner.is_parallel:
                raise _illegal(f"the parallel loop '{loop.name}' would hold another, '{inner.name}'", loop)
        if loop.is_parallel and loop.lanes is not None:
            advice = "tile it, and then parallelize the tile loop"
            raise _illegal(f"'{loop.name}' would have both threads and vector lanes", loop, advice)


def _perfect_nest(body: Body, loops: Sequence[NamedLoop]) -> list[NamedLoop]:
    """All loops from the outermost of some to the innermost. Raises unless they are perfectly nested."""
    chain = [next(loop for loop in loops_in(body) if loop in loops)]
    while missing := [loop for loop in loops if loop not in chain]:
        last, (inner, *others) = chain[-1], chain[-1].inner
        if missing[0] not in loops_in(last.inner):
            raise _illegal(f"'{missing[0].name}' is not inside '{last.name}'", last)
        if others or not isinstance(inner, NamedLoop):
            message = f"'{last.name}' holds more than the loops around '{missing[0].name}'"
            raise _illegal(message, last, f"distribute '{last.name}' first")
        chain.append(inner)
    return chain


def _nest(loops: Sequence[NamedLoop], body: Body) -> Body:
    for loop in reversed(loops):
        body = (loop.with_body(body),)
    return body


def _illegal(message: str, band: Band, advice: str = "") -> IllegalTransform:
    return IllegalTransform(message, band.statements[0].span, "illegal", advice)
