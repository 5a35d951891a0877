"""What one thread runs: loops in order, with accumulators and its own temporaries in registers."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.bands import Band
from polygen.schedule.grid_marks import Share
from polygen.schedule.marks import Buffer, Storage
from polygen.schedule.problem import Problem
from polygen.schedule.transform.grid import slots_of
from polygen.schedule.transform.promotion import footprint, is_accumulator, keep_in_variables
from polygen.schedule.transform.temporaries import buffer_over
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop, Statement, arrays_of, domain_of

_MOST_BYTES = 512  # of a temporary that each thread has a copy of


def in_one_thread(
    leaf: Node, bands: Sequence[Band], pieces: Sequence[Statement], scop: Scop, kept: Collection[Array] = ()
) -> Node:
    """`pieces` are the thread's instances. The arrays `kept` are in registers already."""
    by_name = {piece.name: piece for piece in pieces}

    def build(at: Node, band: Band) -> Node:
        own, loops, node = [by_name[s.name] for s in band.statements], tree.loops_above(at), at
        written = dict.fromkeys(array for statement in own for array in statement.writes if array not in kept)
        repeats = band.loops and not all(tree.placement(loops, statement).is_injective() for statement in own)
        sums = [array for array in written if repeats and is_accumulator(loops, (), own, scop, array)]
        for array in sums:
            node = tree.insert_mark(keep_in_variables(node, own, array, array.element), Storage()).child(0)
        node = tree.below_band(node, band.loops, lambda on: in_one_thread(on, band.inner, own, scop, (*kept, *sums)))
        return tree.up_to(node, at)

    return tree.up_to(tree.in_sequence(leaf, bands, lambda band: band.statements, build), leaf)


def with_own_temporaries(
    leaf: Node,
    statements: Sequence[Statement],
    pieces: Sequence[Statement],
    owners: Sequence[Loop],
    problem: Problem,
    shares: Sequence[Share] = (),
) -> tuple[Node, list[Array]]:
    """Give each thread, or each of its slots, the small temporaries whose values stay in one iteration of `owners`.

    Returns the leaf below them, and which they are.
    """
    loops, buffers = tree.loops_above(leaf), []
    sizes, slot = slots_of(shares)
    for array in arrays_of(statements):
        users = [statement for statement in problem.scop.statements if array in statement.arrays]
        effects = (effect for user in users for effect in user.effects if effect.access.array is array)
        if not array.is_temporary or not all(effect.access.is_affine for effect in effects):
            continue
        flow = problem.dependences.flow.get(array, sets.union_map([]))
        if not domain_of(users).is_subset(domain_of(statements)) or any(carries(k, flow) for k in (*loops, *owners)):
            continue
        name = tree.fresh_name(leaf, f"{array.name}_own")
        one = buffer_over(footprint(loops, pieces, array), loops, array, name=name)
        if one.bytes is not None and one.bytes <= _MOST_BYTES:
            local = Array.temporary(name, array.label, array.element, len(sizes) + len(one.sizes))
            origin = one.origin if one.sizes else ()
            buffers.append(replace(one, array=local, sizes=(*sizes, *one.sizes), slot=slot, origin=origin))
    return _declared(leaf, buffers), [buffer.replaces for buffer in buffers if buffer.replaces]


def _declared(leaf: Node, buffers: Sequence[Buffer]) -> Node:
    return tree.insert_mark(leaf, Storage(tuple(buffers))).child(0) if buffers else leaf
