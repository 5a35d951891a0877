"""Map tiles to the blocks of a grid, and their points to threads.

mark GridLaunch            on the host, a launch with a block for each tile
  filter                   the instances of the tile
    mark SlotLoops         in each thread, a turn for each of its slots
      filter               the instances of one point
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.gpu.marks import BARRIER, GridLaunch, SlotLoops, ThreadAxis, ThreadLoop
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Action, Reduction, tile_name
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.transform import binding
from polygen.schedule.transform.promotion import insert_copies
from polygen.scop.model.expr import Condition
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import INT

MOST_AXES = 3


class GridAxis(Record):
    """A loop whose tiles go to blocks. Without a `share`, the loop over a tile's iterations is left to the subtree."""

    loop: Loop
    size: int = 1
    share: ThreadAxis | None = None


class GridMapping(Record):
    """The mapping of some statements' instances to blocks and threads."""

    statements: Sequence[Statement]
    axes: Sequence[GridAxis]
    threads: int
    reductions: tuple[Reduction, ...] = ()  # whose elements several blocks update

    @property
    def shares(self) -> tuple[ThreadAxis, ...]:
        return tuple(axis.share for axis in reversed(self.axes) if axis.share)  # the one along memory last

    def _start(self, position: int) -> isl.PwAff:
        return sets.scale(sets.parameter(tile_name(position)), self.axes[position].size)

    def point(self, position: int) -> isl.PwAff:
        """A thread's value of the loop along one axis."""
        start, share = self._start(position), self.axes[position].share
        return start.add(sets.parameter(share.name)) if share else start

    def restrict_to_block(self, statement: Statement) -> Statement:
        for position, axis in enumerate(self.axes):
            statement = binding.restrict_loop(statement, axis.loop, self._start(position), axis.size)
        return statement

    def restrict_to_thread(self, statement: Statement) -> Statement:
        for position, axis in enumerate(self.axes):
            count = 1 if axis.share else axis.size
            statement = binding.restrict_loop(statement, axis.loop, self.point(position), count)
        return statement

    def launch(self, leaf: Node, *, has_register_tile: bool = False, is_cooperative: bool = False) -> Node:
        """Insert a launch, and return the leaf for a tile. If it `is_cooperative`, threads read each other's stores."""
        loops, statements, axes = tree.loops_above(leaf), self.statements, self.axes
        tiles = [tree.tiles_of(axis.loop, axis.size) for axis in axes]
        ranges = [binding.range_of(loops, tile, statements) for tile in tiles]
        node, bounds = binding.insert_bounds(leaf, ranges)
        labels = tuple(tree.label_of(axis.loop, statements) + ("_tile" if axis.size > 1 else "_block") for axis in axes)
        guards = (up.guard_get_guard().params() for up in tree.ancestors(leaf) if sets.kind_of(up) == tree.Kind.guard)
        launches = reduce(isl.Set.intersect_params, guards, tree.iterations_of(loops, statements))
        owners = tuple(axis.loop if axis.share else tile for axis, tile in zip(axes, tiles, strict=True))
        written = frozenset(array for statement in statements for array in statement.writes if is_cooperative)
        grid = GridLaunch(self.threads, labels, bounds, launches, owners, self.reductions, has_register_tile, written)
        node = binding.declare_parameters(tree.insert_mark(node, grid).child(0), list(map(tile_name, range(len(axes)))))
        for position, (first, _) in enumerate(ranges):
            if (least := sets.as_int(first)) is not None:
                node = binding.assume(node, sets.shift(sets.parameter(tile_name(position)), -least).nonneg_set())
        return _insert_filter(node, map(self.restrict_to_block, statements))

    def spread(self, leaf: Node, statements: Sequence[Statement], *, are_single: bool) -> Node:
        """Map a tile's points to threads, and return the leaf for one. If they `are_single`, it has no loops."""
        pieces = [self.restrict_to_thread(statement) for statement in statements]
        several = tuple(share for share in self.shares if share.slots > 1)
        if not are_single or not several:
            return _insert_filter(_insert_spread(leaf, self.shares), pieces)
        # Each thread tests for itself, so that it has no tests left in a tile that is only cut along another side.
        single = tuple(share for share in self.shares if share.slots == 1)
        node, loops = _insert_spread(leaf, single) if single else leaf, tree.loops_above(leaf)
        reached = reduce(isl.Set.intersect, (tree.placement_of(loops, piece).range() for piece in pieces))
        missed = isl.Set.universe(reached.get_space()).intersect_params(offsets_of(several)).subtract(reached)
        whole = sets.project_out_params(missed, [share.name for share in several]).complement().coalesce()
        node, test = binding.insert_values(node, {"is_whole": Condition(INT, whole)})
        return _insert_filter(_insert_spread(node, several, test), pieces)


def _insert_spread(leaf: Node, shares: tuple[ThreadAxis, ...], test: str = "") -> Node:
    node = declare_shares(tree.insert_mark(leaf, SlotLoops(shares, test)).child(0), shares)
    return binding.assume(node, offsets_of(shares))


def declare_shares(leaf: Node, shares: Iterable[ThreadAxis]) -> Node:
    return binding.declare_parameters(leaf, [name for share in shares for name in (share.name, share.slot_name)])


def offsets_of(shares: Iterable[ThreadAxis]) -> isl.Set:
    offsets = (sets.between(sets.parameter(share.name), 0, share.size - 1) for share in shares)
    return reduce(isl.Set.intersect, offsets, sets.ALWAYS)


def slots_of(shares: Iterable[ThreadAxis]) -> tuple[tuple[int, ...], tuple[isl.PwAff, ...]]:
    """The sizes and the indices of an array in which a thread has an element for each of its slots."""
    several = [share for share in shares if share.slots > 1]
    return tuple(share.slots for share in several), tuple(sets.parameter(share.slot_name) for share in several)


def insert_sweep(
    leaf: Node, statements: Sequence[Statement], loop: Loop, reductions: tuple[Reduction, ...] = ()
) -> tuple[Node, list[Statement]]:
    """Let a block's threads take the iterations of a loop in turn. Returns the leaf for one, and its instances."""
    name = tree.fresh_name(leaf, "point")
    node, bounds = binding.insert_bounds(leaf, [binding.range_of(tree.loops_above(leaf), loop, statements)])
    mark = ThreadLoop(name, tree.label_of(loop, statements), bounds, reductions, (loop,))
    pieces = [binding.restrict_loop(statement, loop, sets.parameter(name), 1) for statement in statements]
    return _insert_filter(binding.declare_parameters(tree.insert_mark(node, mark).child(0), [name]), pieces), pieces


def insert_barrier_after(leaf: Node, statements: Sequence[Statement]) -> Node:
    """Insert a barrier after a leaf, and return the leaf."""
    active = tree.iterations_of(tree.loops_above(leaf), statements)
    wait = Action(active.set_tuple_name(tree.fresh_name(leaf, BARRIER)), BARRIER)
    return tree.seal(insert_copies(leaf, (), (), [wait]))


def _insert_filter(leaf: Node, pieces: Iterable[Statement]) -> Node:
    return leaf.insert_filter(sets.union_set(piece.domain for piece in pieces)).child(0)
