"""Pack a contraction's values into dense panels, in the order in which its micro-kernel reads them.

Panels hold *values*, not array elements: `alpha * A[i][k]` is multiplied once, on the way in. So
any layout works, be it transposed, strided, behind row pointers or gathered through an index. That is why a packing
statement loops over the contraction's counters, where the copies of `transform/promotion.py` loop over a footprint.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.analysis.contraction import MIN_STEPS, OuterProduct, mentions
from polygen.schedule.analysis.footprints import may_skip_stores
from polygen.schedule.analysis.speculation import is_total_operation
from polygen.schedule.analysis.strides import locality_of, unit_step
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Added, Buffer, OperandStream, Simd
from polygen.schedule.ir.tree import Node
from polygen.schedule.transform.promotion import insert_copies
from polygen.schedule.transform.register_tile import computing_type, has_vector_targets, insert_register_tile
from polygen.scop.model.expr import (
    Access,
    Array,
    Expr,
    Invariant,
    Literal,
    Local,
    Op,
    assign,
    block,
    element,
    pull_back,
    walk,
)
from polygen.scop.model.scop import Statement, source_loop
from polygen.scop.model.types import INT


class Blocking(ValueRecord):
    """The sizes of a contraction's register tile and panels."""

    rows: int  # of a register tile
    vectors: int
    lanes: int
    steps: int  # in a panel
    columns: int  # of the lane loop's tile, a multiple of the register tile's width

    def shrink_to(self, product: OuterProduct) -> "Blocking":
        """No larger panels than a product of known size fills, since they are allocated and cleared at each entry."""
        _, columns, steps = product.extents
        width = self.vectors * self.lanes
        columns = math.ceil(min(max(1, columns), self.columns) / width) * width
        return replace(self, steps=int(min(max(MIN_STEPS, steps), self.steps)), columns=columns)


class _PanelAxis(ValueRecord):
    """One dimension of a panel: `size` values of a statement's counter, or `size` groups of `group` values."""

    level: int
    size: int
    group: int = 1


def pack_and_block(leaf: Node, contraction: OuterProduct, blocking: Blocking) -> Node:
    """Build the loops inside one tile of rows and lanes.

        band [step / steps]
          pack the lane values           (a panel that stays in the second-level cache)
          band [row / rows]
            pack the row values          (in the first-level cache)
            band [lane / width]
              micro-kernel               (on a padded copy of each target, unless the tile is whole)

    Legal because the tile writes none of the elements that the values read.
    """
    row, lane, step = contraction.levels
    statement, width = contraction.statement, blocking.vectors * blocking.lanes
    panels = _Panels(contraction, blocking.lanes)

    def tile_loop(node: Node, level: int, size: int) -> Node:
        return tree.enter_band(node, [tree.tiles_of(source_loop([statement], level), size)])

    def runs_along(value: Expr, level: int, other: int) -> bool:
        accesses = [node for node in walk(value) if isinstance(node, Access)]
        return locality_of(accesses, unit_step(statement, level)) >= locality_of(accesses, unit_step(statement, other))

    node = tile_loop(leaf, step, blocking.steps)
    steps, rows, columns = _PanelAxis(step, blocking.steps), _PanelAxis(row, blocking.rows), _PanelAxis(lane, width)
    for name, value in contraction.lane_values.items():
        axes = [_PanelAxis(lane, blocking.columns // width, width), steps, columns]
        node = panels.pack(node, name, axes, (1, 0, 2) if runs_along(value, lane, step) else (0, 1, 2))
    varying = {name: value for name, value in contraction.row_values.items() if not _is_constant(value)}
    for name in (name for name, value in varying.items() if not mentions(value, row)):
        node = panels.pack(node, name, [steps], (0,))
    node = tile_loop(node, row, blocking.rows)
    for name, value in varying.items():
        if mentions(value, row):
            node = panels.pack(node, name, [rows, steps] if runs_along(value, step, row) else [steps, rows], (0, 1))
    node = tile_loop(node, lane, width)
    placement = tree.placement_of(tree.loops_above(node), statement)
    in_place = has_vector_targets(contraction) and not any(map(panels.may_skip_store, contraction.accumulators))
    whole = _whole_tiles(contraction, placement, (blocking.rows, width)) if in_place else None
    for name in contraction.accumulators:
        node = panels.pack(node, name, [rows, columns], (0, 1), skip=whole)
    shape = blocking.rows, blocking.vectors, blocking.lanes
    return tree.ancestor_at(insert_register_tile(node, contraction, placement, shape, panels.operands, whole), leaf)


def _is_constant(value: Expr) -> bool:
    """Whether a value needs no panel, since it is the same throughout the nest and costs nothing."""
    return all(isinstance(node, Literal | Invariant | Op) and is_total_operation(node) for node in walk(value))


def _whole_tiles(contraction: OuterProduct, placement: isl.Map, sizes: tuple[int, int]) -> isl.Set:
    """The values of the loops above at which a register tile lacks no element."""
    counters = sets.coordinates(sets.set_space(contraction.statement.depth))
    element = sets.relation(sets.set_space(len(counters)), [counters[level] for level in contraction.levels[:2]])
    elements = placement.reverse().reset_tuple_id(sets.OUT).apply_range(element)
    active = elements.domain().coalesce()
    tiles = sets.coordinates(active.get_space())[-2:]
    sides = [(sets.scale(tile, size), size) for tile, size in zip(tiles, sizes, strict=True)]
    box = sets.in_box(active, isl.Set.universe(elements.get_space().range()), sides)
    return active.subtract(box.subtract(elements).domain()).coalesce()


class _Panels:
    """The panels of one contraction, by the names of their values."""

    def __init__(self, product: OuterProduct, lanes: int) -> None:
        self._product, self._lanes = product, lanes
        self._values = product.lane_values | product.row_values | product.accumulators
        self._targets = dict(zip(product.accumulators, product.targets, strict=True))
        self._layouts: dict[str, tuple[Array, list[_PanelAxis]]] = {}

    def operands(self, first: list[isl.PwAff]) -> tuple[list[OperandStream], dict[str, Expr]]:
        """The streams of the register tile that starts at the instance `first`, and each value in terms of them."""
        streams = []
        for name, (array, axes) in self._layouts.items():
            pitch, per = 1, dict.fromkeys(self._product.levels, 0)
            for axis in reversed(axes):
                per[axis.level] += pitch if axis.group == 1 else 0
                pitch *= axis.size
            # Tiles start at multiples of their size, so a position within one is a remainder.
            start = [sets.floor_div(first[axis.level], axis.group).mod_val(sets.val(axis.size)) for axis in axes]
            row, lane, step = per.values()
            streams.append(OperandStream(name, element(array, start), row, lane, step))
        return streams, self._values | {stream.name: Local(stream.start.type, stream.name, "") for stream in streams}

    def may_skip_store(self, name: str) -> bool:
        """Whether an accumulator may be stored only if it has changed."""
        target, statement = self._targets[name], self._product.statement
        stores = (effect for effect in statement.effects if effect.is_write and effect.access.array is target.array)
        is_everywhere = all(statement.domain.reset_tuple_id().is_subset(store.where) for store in stores)
        return not is_everywhere or self._values[name] is not target or may_skip_stores([statement], target.array)

    def pack(
        self, node: Node, name: str, axes: list[_PanelAxis], order: Sequence[int], skip: isl.Set | None = None
    ) -> Node:
        """Fill a panel before a subtree, but for the visits `skip`, and copy a target's back. Returns the subtree."""
        statement, loops, value = self._product.statement, tree.loops_above(node), self._values[name]
        label = next((part.array.label for part in walk(value) if isinstance(part, Access)), "value")
        target, scalar = self._targets.get(name), computing_type(value.type)
        array = Array.temporary(
            tree.fresh_name(node, "P"), label + ("_tile" if target else "_panel"), scalar, len(axes)
        )
        self._layouts[name] = array, axes

        # A copy's coordinates: the loops above, the counters that those determine, and the axes in `order`.
        outer = [_PanelAxis(level, 1) for level in range(statement.depth) if level not in self._product.levels]
        scanned, instances = [*outer, *(axes[k] for k in order)], sets.set_space(statement.depth)
        positions = (sets.floor_div(sets.coordinate(instances, axis.level), axis.group) for axis in scanned)
        to_scanned = sets.relation(instances, positions).set_tuple_name(sets.IN, statement.name)
        placement = tree.placement_of(loops, statement).detect_equalities()  # which removes a wavefront's divisions
        points = placement.flat_range_product(to_scanned).range().coalesce()
        space = points.get_space()
        by_axis = dict(zip(scanned, sets.coordinates(space)[len(loops) :], strict=True))
        by_level = {axis.level: coordinate for axis, coordinate in by_axis.items() if axis.group == 1}
        arguments = [by_level.get(level) or sets.constant(0, space) for level in range(statement.depth)]
        instance = sets.tuple_of(space, arguments, instances)
        slot = element(array, [by_axis[axis].mod_val(sets.val(axis.size)).gist(points) for axis in axes])
        points = points if skip is None else points.subtract(skip.add_dims(sets.SET, len(scanned))).coalesce()

        names = ("",) * (len(loops) + len(outer))
        names += tuple(statement.loops[axes[k].level] + "_tile" * (axes[k].group > 1) for k in order)
        buffers = [Buffer(array, tuple(axis.size for axis in axes), is_zeroed=True)]
        load, stores = assign(slot, pull_back(value, instance)), []
        if target:
            store = assign(pull_back(target, instance), slot)
            if self.may_skip_store(name):  # a second tile keeps what was loaded, to compare with
                loaded = replace(slot, array=replace(array, name=f"{array.name}_loaded", label=f"{label}_loaded"))
                buffers.append(replace(buffers[0], array=loaded.array))
                load = block(load, assign(loaded, slot))
                store = Op(INT, "if", (Op(INT, "differs", (slot, loaded)), store))
            stores.append(Statement(points.set_tuple_name(f"unpack0_{array.name}"), store, names))
        cases = enumerate([points] if target else _split_full_rows(points, scanned[-1].size))
        loads = [Statement(at.set_tuple_name(f"pack{k}_{array.name}"), load, names) for k, at in cases]
        return insert_copies(node, buffers, loads, stores, partial(_scan_copy, lanes=self._lanes, is_atomic=not skip))


def _split_full_rows(points: isl.Set, size: int) -> list[isl.Set]:
    """Set apart the copies whose innermost loop is whole, if it is short: a constant count unrolls."""
    if size > 64:
        return [points]
    last = points.dim(sets.SET) - 1
    lines = isl.Map.from_range(points).move_dims(sets.IN, 0, sets.OUT, 0, last)
    is_whole = lines.dim_max(0).sub(lines.dim_min(0)).eq_set(sets.constant(size - 1, lines.get_space().domain()))
    whole = points.intersect(is_whole.add_dims(sets.SET, 1)).coalesce()
    return [case for case in (whole, points.subtract(whole).coalesce()) if not case.is_empty()]


def _scan_copy(leaf: Node, statement: Added, first: int, lanes: int, is_atomic: bool) -> Node:
    """Partial tiles are a union of cases, for which isl takes several times longer to find one `is_atomic` loop."""
    band = tree.scan(leaf, statement, first)
    band = tree.make_atomic(band) if is_atomic else band
    return tree.insert_mark(band.band_split(band.band_n_member() - 1).child(0), Simd(lanes)).parent()
