"""Check the buffers, copies and waits of each `Storage` mark. `validate.py` lists what that proves.

A footprint here is a set, whose coordinates are the loops above the mark and then an array's indices. Footprints are
computed afresh from the tree and the accesses, so that an error in `analysis/footprints.py` cannot hide itself.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.common.diagnostics import IllegalTransform
from polygen.common.records import ValueRecord
from polygen.schedule.ir import marks, tree
from polygen.schedule.ir.marks import Action, Added, Buffer, CyclicDistribution, DeviceMapping, Intrinsic, Storage
from polygen.schedule.ir.tree import Kind, Node
from polygen.scop.analysis.dependences import ArrayAccesses, Dependences, drop_carried, restrict_to_instances
from polygen.scop.model.effects import MemoryEffect, split_into_boxes
from polygen.scop.model.expr import Access, Array, Index, element
from polygen.scop.model.scop import Scop, Statement, arrays_of

_QUOTA = 1_000_000  # isl operations for one check
_log = logging.getLogger(__name__)

_Time = tuple[int, int]  # relative to the step that something is for: in which step it runs, and where in the sequence


@contextmanager
def within_quota(what: str) -> Iterator[None]:
    """Abandon a check that exceeds its quota."""
    try:
        with budget(_QUOTA):
            yield
    except OverBudget:
        _log.debug("not validated within the quota: %s", what)


def check_storage(root: Node, scop: Scop, dependences: Dependences) -> None:
    """Raise `IllegalTransform` if a buffer, a copy or a wait is wrong."""
    reduced = {r.array for mark in tree.marks_in(root.get_schedule(), DeviceMapping) for r in mark.reductions}

    def visit(node: Node, path: _StoragePath) -> None:
        kind, mark = sets.kind_of(node), tree.mark_of(node)
        if isinstance(mark, Storage) and (mark.buffers or any(isinstance(a, Action) and a.channel for a in mark.added)):
            with within_quota(f"the buffers {[buffer.array.label for buffer in mark.buffers]}"):
                _StorageChecker(node, mark, path, scop, dependences).check(reduced)
        elif kind == Kind.filter:
            path = replace(path, filters=(*path.filters, node.filter_get_filter()))
        elif kind in (Kind.context, Kind.guard):
            known = node.context_get_context() if kind == Kind.context else node.guard_get_guard()
            path = replace(path, context=path.context.intersect(known.params()))
        elif isinstance(mark, marks.KernelLaunch):
            path = replace(path, repeats=False)
        elif kind == Kind.band or isinstance(mark, CyclicDistribution):
            path = replace(path, repeats=True, distribution=mark if isinstance(mark, CyclicDistribution) else None)
        for child in tree.children(node):
            visit(child, path)

    visit(root, _StoragePath(scop.context))


class _StoragePath(ValueRecord):
    """What the nodes above a mark say."""

    context: isl.Set  # what is known of the parameters
    filters: tuple[isl.UnionSet, ...] = ()
    repeats: bool = False  # it can run again before its kernel ends
    distribution: CyclicDistribution | None = None  # if its steps are this mark's tiles, not a loop's iterations


class _BlockCopy(ValueRecord):
    """A copy statement or a transfer. Each of its `points` copies a block, from the element `original` on."""

    is_load: bool
    time: _Time
    depth: int  # of the loops above
    points: isl.Set
    local: Access
    original: Access
    counts: tuple[Index, ...] = ()

    @cached_property
    def footprint(self) -> isl.Set:
        space, index = self.points.get_space(), sets.coordinate(sets.set_space(1), 0)
        block = sets.relation(space, sets.coordinates(space)[: self.depth]).intersect_domain(self.points)
        counts = [*[None] * len(self.original.indices), *self.counts][len(self.counts) :]
        for first, count in zip(_values(self.original, space), counts, strict=True):
            if count:
                end = first.add(sets.on_space(count.value, space)).coalesce()
                block = block.flat_range_product(first.le_map(index).intersect(end.gt_map(index))).coalesce()
            else:
                block = block.flat_range_product(isl.Map.from_pw_aff(first))
        return block.range()

    def is_at_place_in(self, buffer: Buffer) -> bool:
        space = self.points.get_space()
        expected = buffer.locate(self.original, space, sets.coordinates(space)[: len(buffer.loops)])
        pairs = zip(_values(self.local, space), _values(expected, space), strict=True)
        return all(a.plain_is_equal(b) or self.points.is_disjoint(a.ne_set(b)) for a, b in pairs)


class _Use(NamedTuple):
    """An access below the mark, and the buffer that serves it."""

    statement: Statement
    effect: MemoryEffect
    buffer: Buffer | None

    @property
    def is_tracked(self) -> bool:
        """Whether it marks its element for a put."""
        return bool(self.buffer and self.buffer.tracks and _name(self.statement, self.effect) in self.buffer.tracks)


class _StorageChecker:
    """The checks of one `Storage` mark."""

    def __init__(self, node: Node, mark: Storage, path: _StoragePath, scop: Scop, dependences: Dependences) -> None:
        self._node, self._mark, self._path, self._scop, self._dependences = node, mark, path, scop, dependences
        self._loops, self._depth = tree.loops_above(node), node.get_schedule_depth()
        self._added, self._body = self._read_sequence()
        self._statements = [added for added, _ in self._added if isinstance(added, Statement)]

    def check(self, reduced: set[Array]) -> None:
        """Run all checks. `reduced` are the arrays of which a device keeps partial results."""
        self._check_waits()
        shelves: dict[tuple[Array, Array], list[Buffer]] = defaultdict(list)
        for buffer in self._mark.buffers:
            if buffer.replaces:
                shelves[buffer.replaces, buffer.array].append(buffer)
            else:
                self._check_direct_accesses(buffer)
        for (array, local), buffers in shelves.items():
            uses, copies = list(self._uses(array, buffers)), list(self._copies(array, local))
            self._check_places(array, buffers, uses, copies)
            # A partial result is not a copy of its element: it starts at a constant, and is added to the element.
            is_partial = array in reduced or any(s.arrays == [local] for s in self._statements)
            if not is_partial and array not in self._intrinsic_arrays:
                self._check_copies(array, buffers[0], uses, copies)

    # Reading the tree

    def _read_sequence(self) -> tuple[list[tuple[Added, _Time]], _Time]:
        """The added statements, with the instances that the tree runs and their times, and the subtree's time."""
        extension, by_name = self._node.child(0), {added.name: added for added in self._mark.added}
        added, body = [], (0, 0)
        if sets.kind_of(extension) != Kind.extension:
            return [], body
        starts = {part.get_tuple_name(sets.OUT): part for part in sets.maps_in(extension.extension_get_extension())}
        for position, child in enumerate(tree.children(extension.child(0))):
            for name in sets.names_in(child.filter_get_filter()):
                if name in self._scop.by_name:
                    body = (0, position)
                elif name in by_name and name in starts:
                    grafted = replace(by_name[name], domain=starts[name].range().drop_unused_params())
                    statement, lead = self._without_lead(grafted, starts[name])
                    added.append((statement, (-lead, position)))
        return added, body

    def _without_lead(self, added: Added, starts: isl.Map) -> tuple[Added, int]:
        """The statement in terms of the step that it is for, and by how many steps it runs early."""
        distribution = self._path.distribution
        if not isinstance(added, Action) or not added.channel:
            return added, 0
        if distribution and marks.ahead_name(marks.SLOT) in sets.parameters_in(added.channel.value):
            names = [marks.SLOT, *map(marks.tile_name, range(len(distribution.labels)))]
            return added.rename_parameters({marks.ahead_name(name): name for name in names}), distribution.ahead
        if distribution or not self._depth:
            return added, 0
        pairs = starts.wrap().flatten()
        started, used = (sets.coordinate(pairs.get_space(), k * self._depth - 1) for k in (1, 2))
        lead = pairs.max_val(used.sub(started).get_pieces()[0][1])
        return added, lead.to_python() if lead.is_int() else 0

    @cached_property
    def _instances(self) -> isl.UnionSet:
        """The source's instances that run in some visit of the mark."""
        instances = self._scop.domain.intersect(self._node.get_universe_domain())
        for kept in self._path.filters:
            instances = instances.intersect(kept)
        return _kept_below(self._node, instances)

    @cached_property
    def _sources(self) -> list[Statement]:
        return [self._scop.by_name[name] for name in sets.names_in(self._instances)]

    @cached_property
    def _added_below(self) -> list[Statement]:
        """The statements that inner marks add. Those of different branches may have the same name."""
        inner = (mark for mark in map(tree.mark_of, tree.descendants(self._node.child(0))) if isinstance(mark, Storage))
        return [added for mark in inner for added in mark.added if isinstance(added, Statement)]

    @cached_property
    def _intrinsic_arrays(self) -> list[Array]:
        """The arrays of the statements that `_instances` lacks because an action is printed in their place."""
        nodes = (node for node in tree.descendants(self._node) if isinstance(tree.mark_of(node), Intrinsic))
        replaced = (statement for node in nodes for statement in tree.statements_at(node, self._scop.by_name))
        return arrays_of(statement for statement in replaced if statement not in self._sources)

    @cached_property
    def _visits(self) -> isl.UnionMap:
        """The map from the instances below the mark to their visit."""
        added = sets.union_map(tree.extension_to(statement, self._depth) for statement in self._added_below)
        return tree.placements_of(self._loops, self._sources).intersect_domain(self._instances).union(added.reverse())

    def _footprint(self, accesses: isl.UnionMap) -> isl.UnionSet:
        return self._visits.flat_range_product(accesses).range().coalesce()

    def _uses(self, array: Array, buffers: Sequence[Buffer]) -> Iterator[_Use]:
        for statement in (*self._sources, *self._added_below):
            for effect in (effect for effect in statement.effects if effect.access.array is array):
                serving = (b for b in buffers if b.serves is None or _name(statement, effect) in b.serves)
                yield _Use(statement, effect, next(serving, None))

    def _computing(self, uses: Sequence[_Use]) -> Sequence[_Use]:
        """Where the source writes an array, drop the added statements: they only move values to inner buffers."""
        in_source = [use for use in uses if use.statement.name in self._scop.by_name]
        return in_source if any(use.effect.is_write for use in in_source) else uses

    def _copies(self, array: Array, local: Array) -> Iterator[_BlockCopy]:
        for added, time in self._added:
            where = time, self._depth, added.domain.reset_tuple_id()
            if isinstance(added, Statement):
                ends = {(e.access.array, e.is_write): e.access for e in added.effects}
                for is_load in (True, False):
                    if (local, is_load) in ends and (array, not is_load) in ends:
                        yield _BlockCopy(is_load, *where, ends[local, is_load], ends[array, not is_load])
            elif (transfer := added.transfer) and transfer.original and transfer.local.array is local:
                yield _BlockCopy(transfer.is_load, *where, transfer.local, transfer.original, transfer.counts)

    # The checks

    def _error(self, array: Array, what: str) -> IllegalTransform:
        return IllegalTransform(f"the buffer '{array.label}' {what}", self._scop.span, "illegal")

    def _forbid(self, points: isl.UnionSet | isl.Set, array: Array, what: str) -> None:
        if not points.is_empty() and not points.intersect_params(self._path.context).is_empty():
            raise self._error(array, what)

    def _require_subset(self, points: isl.UnionSet, allowed: isl.UnionSet, array: Array, what: str) -> None:
        if not points.is_subset(allowed):
            self._forbid(points.subtract(allowed), array, what)

    def _check_bounds(self, points: isl.Set, place: Access, buffer: Buffer) -> None:
        space = points.get_space()
        for position, (index, size) in enumerate(zip(_values(place, space), buffer.sizes, strict=True)):
            is_parameter = sets.only_piece(index) and sets.parameters_in(index)
            if position >= len(buffer.slot) or not is_parameter:  # a mark's printer sets such a slot
                limit = sets.constant(size, space) if isinstance(size, int) else sets.on_space(size, space)
                for outside in (index.lt_set(sets.constant(0, space)), index.ge_set(limit)):
                    self._forbid(points.intersect(outside), buffer.array, "is accessed out of its bounds")

    def _check_direct_accesses(self, buffer: Buffer) -> None:
        for effect in (effect for statement in self._statements for effect in statement.effects):
            if effect.access.array is buffer.array and effect.access.is_affine:
                self._check_bounds(effect.where, effect.access, buffer)

    def _check_places(self, array: Array, buffers: list[Buffer], uses: list[_Use], copies: list[_BlockCopy]) -> None:
        """Check the bounds and the layout of buffers that are shelves of one local array."""
        local, space = buffers[0].array, sets.set_space(self._depth + array.rank)
        loops, indices = sets.coordinates(space)[: self._depth], sets.coordinates(space)[self._depth :]
        places = {b: b.locate(element(array, indices), space, loops[: len(b.loops)]) for b in buffers}
        # A temporary's buffer may have room only for what is written: data keeps the reads within that.
        affine = [use for use in uses if use.effect.access.is_affine]
        bounded = [use for use in affine if use.effect.is_write or use.effect.is_must or array.base]
        touched = {b: self._footprint(_relation(use for use in bounded if use.buffer is b)) for b in buffers}
        for buffer, elements in touched.items():
            for points in sets.sets_in(elements):
                self._check_bounds(points, places[buffer], buffer)
        for copy in copies:
            if (holder := next(filter(copy.is_at_place_in, buffers), None)) is None:
                raise self._error(local, "is copied at the wrong place")
            self._check_bounds(copy.footprint, places[holder], holder)
        layouts = {buffer: sets.relation(space, [*loops, *_values(place, space)]) for buffer, place in places.items()}
        if len(buffers) == 1 and layouts[buffers[0]].is_injective():
            return
        used = sets.union_map(sets.union_map([layouts[b]]).intersect_domain(touched[b]) for b in buffers)
        used = used.intersect_params(self._path.context)
        written = self._footprint(_relation(use for use in self._computing(uses) if use.buffer and use.effect.is_write))
        if not used.is_injective() or not used.intersect_domain(written).is_single_valued():
            raise self._error(local, "has two elements in one place, or one in two")

    def _check_copies(self, array: Array, buffer: Buffer, uses: list[_Use], copies: list[_BlockCopy]) -> None:
        """Check that the values which enter and leave a visit are copied, and that no others bypass the buffer."""
        local, served = buffer.array, [use for use in self._computing(uses) if use.buffer]
        stores = [use for use in served if use.effect.is_write]
        reads, writes = _reads_and_writes(served)
        other_reads, other_writes = _reads_and_writes([use for use in self._computing(uses) if not use.buffer])
        must_writes = _relation(use for use in stores if use.effect.is_must)
        flow = self._dependences.flow.get(array, sets.union_map([]))
        staying = drop_carried(self._loops, restrict_to_instances(flow, self._instances))
        for sources, sinks in ((writes, other_reads), (other_writes, reads)):
            bypassing = staying.intersect(sources.apply_range(sinks.reverse()))
            self._forbid(bypassing.domain(), local, "and its array hold different values of an element")

        loads = [copy for copy in copies if copy.is_load and copy.time < self._body]
        recomputed = self._footprint(must_writes.subtract_domain(self._scop.domain.universe()))
        loaded = sets.union_set(load.footprint for load in loads).union(recomputed)
        if not buffer.is_lazy:
            needed = reads.subtract(staying.reverse().apply_range(must_writes))
            if array.is_temporary and recomputed.is_empty():  # it has no value to start with
                needed = needed.intersect_domain(flow.subtract(staying).range())
            self._require_subset(self._footprint(needed), loaded, local, "is read where nothing has filled it")

        written, same = self._footprint(writes), isl.Map.identity(sets.set_space(array.rank).map_from_set())
        for load in loads if not self._path.distribution else ():
            for back in range(1, 1 - load.time[0]):
                earlier = load.footprint.apply(sets.advance_last(sets.set_space(self._depth), -back).flat_product(same))
                self._forbid(written.intersect(earlier), local, "gets an element before an earlier step writes it")

        stored = sets.union_set(copy.footprint for copy in copies if not copy.is_load and copy.time > self._body)
        self._require_subset(stored, written.union(loaded), local, "is copied out where nothing has filled it")
        live = _relation(use for use in stores if not use.is_tracked)
        if not live.is_empty() and not self._footprint(live).is_subset(stored):
            live = self._outliving(live, array, flow.subtract(staying))
            self._require_subset(self._footprint(live), stored, local, "keeps a value that is needed later")

    def _outliving(self, writes: isl.UnionMap, array: Array, leaving: isl.UnionMap) -> isl.UnionMap:
        """The writes whose value may be read in another visit, or after the nest."""
        everywhere = ArrayAccesses.of(self._scop, array)
        live = writes.intersect(leaving.apply_range(everywhere.reads))
        later = self._dependences.by_array.get(array, sets.union_map([]))
        return live.union(writes.subtract(later.apply_range(everywhere.must_writes))) if array.is_live_out else live

    def _check_waits(self) -> None:
        """Check the order of the asynchronous transfers, their waits and the subtree, step by step."""
        actions = [(added, time) for added, time in self._added if isinstance(added, Action) and added.channel]
        waits = [(self._channels(action), time) for action, time in actions if not action.transfer]
        gets = [(a, a.transfer.local, time) for a, time in actions if a.transfer and a.transfer.is_load]

        def waited(after: _Time | None, before: _Time) -> isl.UnionSet:
            return sets.union_set(steps for steps, time in waits if (after is None or after < time) and time < before)

        for get, local, time in gets:
            what = "is read before the wait for its transfer"
            self._require_subset(self._channels(get), waited(time, self._body), local.array, what)
            if time[0]:
                self._check_rotation(get, local.array, -time[0])
        for put, _ in actions if self._path.repeats else ():
            if put.transfer and not put.transfer.is_load:
                array, what = put.transfer.local.array, "is filled again before the wait for its put"
                self._require_subset(self._channels(put), waited(None, self._body), array, what)
                for get, _, time in (found for found in gets if found[1].array is array):
                    self._require_subset(self._channels(put, at=self._steps(get)), waited(None, time), array, what)

    def _steps(self, action: Action) -> isl.Set:
        points = action.domain.reset_tuple_id()
        return points.project_out(sets.SET, self._depth, points.dim(sets.SET) - self._depth)

    def _channels(self, action: Action, at: isl.Set | None = None) -> isl.UnionSet:
        """The pairs of a step and an action's channel in it: for the steps `at`, or else for the action's own."""
        assert action.channel
        own = action.domain.reset_tuple_id()
        points, space = own if at is None else at.add_dims(sets.SET, own.dim(sets.SET) - self._depth), own.get_space()
        values = [*sets.coordinates(space)[: self._depth], sets.on_space(action.channel.value, space)]
        return isl.UnionSet.from_set(points.apply(sets.relation(space, values)))

    def _check_rotation(self, get: Action, local: Array, lead: int) -> None:
        """A get that is `lead` steps early must fill another copy than the steps in between use."""
        buffer = next((buffer for buffer in self._mark.buffers if buffer.array is local), None)
        what = "is overwritten by an early get while it is in use"
        if buffer and (distribution := self._path.distribution):
            rotates = buffer.slot and marks.SLOT in sets.parameters_in(buffer.slot[0])
            is_safe = rotates and buffer.sizes[0] == distribution.copies > lead
            self._forbid(sets.NEVER if is_safe else get.domain, local, what)
        elif buffer:
            slots = sets.relation(space := sets.set_space(self._depth), buffer.slot[:1])
            for back in range(1, lead + 1):
                same = slots.intersect(sets.advance_last(space, -back).apply_range(slots))
                self._forbid(same.domain().intersect(self._steps(get)), local, what)


def _kept_below(node: Node, instances: isl.UnionSet) -> isl.UnionSet:
    """The instances that the filters below a node keep, where those choose the core or thread that has the buffers.

    The filters below a `DeviceMapping` mark choose among several that share them, so they drop nothing. Below an
    `Intrinsic`, the tree does not say which thread runs an instance, so none is kept.
    """
    if isinstance(tree.mark_of(node), Intrinsic):
        return sets.union_set([])
    if isinstance(tree.mark_of(node), DeviceMapping) or not node.has_children():
        return instances
    if sets.kind_of(node) in (Kind.sequence, Kind.set):
        parts = ((child, instances.intersect(child.filter_get_filter().universe())) for child in tree.children(node))
        return sets.union_set(_kept_below(at.child(0), part) for at, part in parts if not part.is_empty()).coalesce()
    kept = instances.intersect(node.filter_get_filter()) if sets.kind_of(node) == Kind.filter else instances
    return _kept_below(node.child(0), kept)


def _relation(uses: Iterable[_Use]) -> isl.UnionMap:
    """The exact access relation of some uses of an array."""
    by_statement = groupby(uses, lambda use: use.statement)
    return sets.union_map(box for s, part in by_statement for box in split_into_boxes([u.effect for u in part], s.name))


def _reads_and_writes(uses: Sequence[_Use]) -> tuple[isl.UnionMap, isl.UnionMap]:
    """The reads that may see another instance's value, and the writes."""
    return _relation(u for u in uses if u.effect.is_exposed), _relation(u for u in uses if u.effect.is_write)


def _name(statement: Statement, effect: MemoryEffect) -> str:
    return marks.access_name(statement.name, effect.access)


def _values(access: Access, space: isl.Space) -> list[isl.PwAff]:
    return [sets.on_space(value, space) for value in access.values]
