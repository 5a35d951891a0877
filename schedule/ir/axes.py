"""Find the loops below a `Parallel` mark that run along one of its axes.

    mark Parallel               for each chunk
      band [i / 32]               for i_tile in max(..., first / 32) .. min(..., last / 32)
        band [k]          =>        for k
          band [i / 4]                for strip in max(..., first / 4) .. min(..., last / 4)
            band [i], unrolled

A chunk has the values `first` to `last` of the axis `i`, and every loop over `i` or over its tiles is clamped to them.
Chunks end at multiples of the axis's grain. So a loop whose step divides the grain gives each of its iterations to one
chunk, and a coarser one may repeat an iteration in several.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Added, Intrinsic, Parallel, RegisterTile, Simd, Storage
from polygen.schedule.ir.tree import Kind, Loop, Node
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement


def untile(loop: Loop, statement: Statement) -> tuple[isl.Aff, int] | None:
    """Write a loop as `value / size`, for one statement. None if it is any other function."""
    function = tree.loop_for(loop, statement)
    if function.n_piece() != 1:
        return None
    ((_, aff),) = function.get_pieces()
    divisions = [k for k in range(aff.dim(sets.DIV)) if not aff.get_coefficient_val(sets.DIV, k).is_zero()]
    size = sets.val(1)
    if divisions and aff.get_coefficient_val(sets.DIV, divisions[0]).is_one():
        quotient = aff.get_div(divisions[0])
        size = quotient.get_denominator_val()
        aff = aff.sub(quotient.floor()).add(quotient).scale_val(size)
    return None if aff.involves_locals() or not aff.get_denominator_val().is_one() else (aff, size.to_python())


def steps_along(band: Node, axis: Loop, statements: Mapping[str, Statement]) -> dict[int, int]:
    """The members of a band that can be clamped along an axis, each with the values that one iteration covers."""
    names, mark = sets.names_in(band.get_universe_domain()), tree.mark_of(band.parent())
    if not all(name in statements for name in names) or (isinstance(mark, Simd) and mark.is_short):
        return {}

    def step_of(loop: Loop, statement: Statement) -> int:
        found = untile(loop, statement)
        return found[1] if found and tree.loop_for(axis, statement).is_equal(isl.PwAff.from_aff(found[0])) else 0

    steps = {}
    for member, loop in enumerate(tree.loops_of(band)):
        found = {step_of(loop, statements[name]) for name in names}
        if len(found) == 1 and 0 not in found and not tree.is_unrolled(band, member):
            steps[member] = found.pop()
    return steps


def find_grain(node: Node, axis: Loop, statements: Mapping[str, Statement]) -> tuple[int, bool]:
    """The finest grain of an axis below a `Parallel` mark, or 0 for none, and whether chunks then repeat some copies.

    Each instance must belong to one chunk. Only a copy may be repeated: if it goes to the thread's own memory, from
    an array that no other chunk writes.
    """
    mark, below = tree.mark_of(node), tree.statements_at(node, statements)
    assert isinstance(mark, Parallel)
    reduced = {reduction.array for reduction in mark.reductions}
    written = {array for statement in below for array in statement.writes} - reduced
    grains, copies = [], []

    def visit(at: Node, step: int, storages: Sequence[Storage]) -> None:
        kind, inner = sets.kind_of(at), tree.mark_of(at)
        if kind == Kind.leaf or isinstance(inner, RegisterTile | Intrinsic):
            own = {buffer.array for storage in storages for buffer in storage.buffers}
            for added in _added_at(at, storages):
                if not isinstance(added, Statement) or not _may_repeat(added, own | reduced, written):
                    grains.append(step)
                elif reduced.isdisjoint(added.arrays):
                    copies.append(step)
            return
        if kind == Kind.band:
            step = min([*steps_along(at, axis, statements).values(), *[step] * (step > 0)], default=0)
        for child in tree.children(at):
            visit(child, step, [*storages, inner] if isinstance(inner, Storage) else storages)

    visit(node.child(0), 0, [])
    grain = math.lcm(*grains)
    return grain, any(not step or grain % step for step in copies)


def _added_at(leaf: Node, storages: Sequence[Storage]) -> Iterator[Added | None]:
    """For each statement at a leaf: itself if one of some marks has added it, and otherwise None."""
    added = {statement.name: statement for storage in storages for statement in storage.added}
    return map(added.get, sets.names_in(leaf.get_universe_domain()))


def _may_repeat(copy: Statement, own: Collection[Array], written: set[Array]) -> bool:
    return all(array in own for array in copy.writes) and written.isdisjoint(copy.arrays)
