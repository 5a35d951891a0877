"""Find what of each array a device with its own memory holds during a nest, and what is sent there and back."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.common.records import Record
from polygen.schedule.analysis.footprints import is_safe_to_copy
from polygen.schedule.analysis.references import ArrayReference, references_of
from polygen.schedule.planning.problem import NotOffloadable
from polygen.schedule.transform.rectangles import Rectangles, bounding_rectangles, exact_rectangles
from polygen.scop.analysis.bounds import has_simple_bounds, is_easy_to_scan
from polygen.scop.analysis.dependences import ArrayAccesses, compute_flow
from polygen.scop.model.checks import AddressRange
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop

_MOST_JOINED = 3  # with more pieces, isl takes long to find where their rows begin and end


class DeviceArray(Record):
    """An array's copy on the device, and the elements that move."""

    array: Array
    when: isl.Set  # the parameters at which it is used
    is_written: bool
    touched: isl.Set | None = None  # through affine indices
    # The next three end in an element's indices. With many divisions, an instance's counters come before those.
    loads: isl.Set | None = None
    stores: isl.Set | None = None  # whatever the data
    changes: isl.Set | None = None  # data may leave these unwritten, so they are stored only where they have changed
    # Where data decides what is touched, a whole box is sent: that of the variable, or that around these reads.
    is_whole: bool = False
    reaches: tuple[AddressRange, ...] = ()

    @property
    def is_value(self) -> bool:
        """Whether it is passed as a kernel argument."""
        return not self.array.rank and not self.is_written

    @property
    def covered(self) -> list[isl.Set]:
        """Sets whose boxes the copy must hold. They may exceed what is touched, unless the whole box is sent."""
        if self.touched is None:
            return []
        if self.reaches or has_simple_bounds(self.touched):
            return [self.touched]
        return [isl.Set.from_basic_set(piece) for piece in self.touched.remove_divs().coalesce().get_basic_sets()]

    @property
    def moved(self) -> list[isl.Set]:
        """The sets whose transfer is known before the nest runs. Comparing changes costs about two more transfers."""
        moved = self.loads, self.stores, *[self.changes] * 3
        return [elements for elements in moved if elements is not None and self.array.rank]


class OnDevice(Record):
    """The mark of a nest that runs on copies of its arrays."""

    device_arrays: tuple[DeviceArray, ...]


def device_arrays_of(scop: Scop) -> tuple[DeviceArray, ...]:
    """The copies of a nest's arrays. Raises `NotOffloadable` if one might touch memory that does not exist."""
    refs = [ref for statement in scop.statements for ref in references_of(statement)]
    arrays = (array for array in scop.arrays if not array.is_temporary)
    copies = [_plan_transfers(scop, array, [ref for ref in refs if ref.array is array]) for array in arrays]
    return tuple(_equalize_swapped(scop, copies) if scop.repetition and scop.repetition.swap else copies)


def _equalize_swapped(scop: Scop, copies: list[DeviceArray]) -> list[DeviceArray]:
    """Give one box to the arrays that a loop swaps, so that their copies can be swapped too.

    Any of them may come to be read wherever one is, and any may stay unwritten.
    """
    assert scop.repetition is not None
    swapped = [copy for copy in copies if copy.array.variable in scop.repetition.sources]
    layouts = {(copy.array.steps, copy.array.element) for copy in swapped}
    are_plain = all(copy.touched is not None and not copy.reaches and not copy.is_whole for copy in swapped)
    if sorted(copy.array.variable for copy in swapped) != sorted(scop.repetition.sources) or len(layouts) > 1:
        raise NotOffloadable("the arrays that they swap are not used alike")
    touched = sets.unite(copy.touched for copy in swapped if copy.touched is not None) if are_plain else None
    written = _elements_of([s.writes.get(copy.array) for s in scop.statements for copy in swapped], scop)
    if touched is None or written is None or not is_easy_to_scan(touched) or not is_easy_to_scan(written):
        raise NotOffloadable("it is not plain which elements they touch of the arrays that they swap")
    when = touched.params()
    return [DeviceArray(c.array, when, True, touched, touched, None, written) if c in swapped else c for c in copies]


def _plan_transfers(scop: Scop, array: Array, refs: list[ArrayReference]) -> DeviceArray:
    when = sets.unite(effect.where.params() for ref in refs for effect in ref.effects)
    is_written, affine = any(ref.writes is not None for ref in refs), [ref for ref in refs if ref.access.is_affine]
    is_safe, is_indirect = is_safe_to_copy(scop.statements, scop.statements, array), len(affine) < len(refs)
    is_plain = not array.pointer_rank and all(isinstance(step, str) or len(step) == 1 for step in array.steps)
    can_replay = is_plain and array in scop.reaches and all(ref.writes is None for ref in refs if ref not in affine)
    if not is_safe or (is_indirect and not can_replay):
        if array.is_sized and is_plain:
            return DeviceArray(array, when, is_written, is_whole=True)
        raise NotOffloadable(f"data decides which elements of '{array.label}' they touch, and its size is not known")
    writers = affine if array.is_live_out else []
    skipped = [ref.may_writes for ref in writers]
    stores, changes = _elements_of([ref.must_writes for ref in writers], scop), _elements_of(skipped, scop)
    if stores is not None and changes is not None and changes.is_subset(stores):
        changes = None
    touched = _elements_of([ref.accessed_elements for ref in affine], scop)
    loads = _elements_of([*_live_in(scop, array, affine), *skipped], scop)
    if array.rank and not all(is_easy_to_scan(part) for part in (loads, stores, changes) if part is not None):
        if array.is_sized and is_plain:
            return DeviceArray(array, when, is_written, is_whole=True)
        loads = _visits_of([*(ref.reads for ref in affine), *skipped], scop)
        stores = _visits_of([ref.must_writes for ref in writers], scop)
        changes = None if changes is None else _visits_of(skipped, scop)
    reaches = scop.reaches[array] if is_indirect else ()
    return DeviceArray(array, when, is_written, touched, loads, stores, changes, reaches=reaches)


def _live_in(scop: Scop, array: Array, refs: list[ArrayReference]) -> list[isl.Map]:
    """The reads that may see a value from before the nest."""
    reads, accesses = [ref.reads for ref in refs if ref.reads is not None], ArrayAccesses.of(scop, array)
    if reads and not (stores := accesses.must_writes).is_empty():
        with suppress(OverBudget), budget(accesses.flow_budget):
            return sets.maps_in(compute_flow(scop, sets.union_map(reads), stores, stores).get_may_no_source())
    return reads


def _elements_of(relations: Sequence[isl.Map | None], scop: Scop) -> isl.Set | None:
    """The elements that some accesses touch in the whole nest.

    Unlike in a footprint, each part is simplified in the context first. That keeps the printed tests short.
    """
    parts = [part.range().reset_tuple_id().intersect_params(scop.context) for part in relations if part is not None]
    parts = [part.coalesce() for part in parts if not part.is_empty()]
    return sets.unite(parts) if parts else None


def _visits_of(relations: Sequence[isl.Map | None], scop: Scop) -> isl.Set | None:
    """Those elements, each after the counters of an instance that touches it. A scan then inverts no division."""
    depth, parts = max(statement.depth for statement in scop.statements), []
    for part in relations:
        if part is not None and not part.is_empty():
            padded = part.reset_tuple_id(sets.IN).reset_tuple_id(sets.OUT).intersect_params(scop.context)
            for position in range(part.dim(sets.IN), depth):
                padded = padded.add_dims(sets.IN, 1).fix_val(sets.IN, position, sets.val(0))
            parts.append(padded.wrap().flatten())
    return reduce(isl.Set.union, parts) if parts else None


def runs_of(array: Array, elements: isl.Set) -> list[Rectangles]:
    """Cover exactly these elements with runs along the last dimension. Some may overlap."""
    rank = min(1, array.rank - array.pointer_rank)

    def runs_over(points: isl.Set) -> Rectangles | None:
        is_plain = points.dim(sets.SET) == array.rank and has_simple_bounds(points)
        return exact_rectangles(isl.Map.from_range(points), rank) if is_plain else None

    pieces = [isl.Set.from_basic_set(piece) for piece in elements.get_basic_sets()]
    if 1 < len(pieces) <= _MOST_JOINED and (whole := runs_over(elements)):
        return [whole]
    return [runs_over(piece) or bounding_rectangles(isl.Map.from_range(piece), 0) for piece in pieces]
