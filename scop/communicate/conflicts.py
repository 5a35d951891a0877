"""Static checks of a block: for slices of different shapes, and for two values sent to one location."""

from itertools import combinations_with_replacement

import islpy as isl

from polygen.common import sets
from polygen.common.diagnostics import PolygenError
from polygen.scop.communicate.model import BlockTransfer, CommunicateBlock, Slice, filter_nonuniform

# A block must be right for any number of ranks. What fails for all grids this large is an error.
_MANY_RANKS = 64


def check_shapes(block: CommunicateBlock) -> None:
    for transfer in block.transfers:
        to, origin = transfer.target.slices, transfer.source.slices
        if len(to) != len(origin):
            message = f"this sends {_shape(origin)} to {_shape(to)}"
            advice = "give both sides as many ranges, of equal lengths"
            raise PolygenError(message, transfer.span, "block-shape", advice)
        points = transfer.domain.intersect_params(block.sizes).intersect_params(block.counts)
        for target, source in zip(to, origin, strict=True):
            a, b = target.length.value, source.length.value
            if a is None or b is None or filter_nonuniform([*target.length.inputs, *source.length.inputs]):
                continue
            filled = points.intersect(a.max(b).pos_set())
            if not filled.is_empty() and filled.is_disjoint(a.eq_set(b)):
                lengths = [_number(value.intersect_domain(filled)) for value in (b, a)]
                message = "the two slices differ in length"
                message = message if None in lengths else "this sends {} elements to {}".format(*lengths)
                raise PolygenError(message, transfer.span, "block-shape", "give the ranges equal lengths")


def _shape(slices: list[Slice]) -> str:
    return f"a {len(slices)}-dimensional slice" if slices else "a single element"


def _number(value: isl.PwAff) -> int | None:
    least, most = value.min_val(), value.max_val()
    return int(least.to_python()) if least.is_int() and least.eq(most) else None


def may_collide(block: CommunicateBlock) -> bool:
    """Whether a location might get two values that are not to be combined. Raises `PolygenError` if one does."""
    verdicts = [_may_meet(block, *pair) for pair in combinations_with_replacement(block.transfers, 2)]
    return any(verdicts)


def _may_meet(block: CommunicateBlock, transfer: BlockTransfer, other: BlockTransfer) -> bool:
    a, b = transfer.target, other.target
    if transfer.operator and (transfer.operator, a.element, a.root) == (other.operator, b.element, b.root):
        return False
    members = [[step if isinstance(step, str) else None for step in side.steps] for side in (a, b)]
    loads_pointers = any(a.pointers + b.pointers)  # after the variable itself
    if a.root is b.root and members[0] == members[1]:
        clashes = _pairs(transfer, other, _writes_of(transfer), _writes_of(other))
        if _is_certain(block, transfer, other, clashes):
            raise _conflict(block, transfer, other, clashes)
        if not loads_pointers:
            return not clashes.is_empty()
    elif a.root is b.root:
        if not loads_pointers and any(x != y for x, y in zip(*members, strict=False)):
            return False  # different members
    elif not a.pointers and not b.pointers:
        return False
    # Whatever the locations are, they cannot meet on different ranks.
    return not _pairs(transfer, other, transfer.ranks_of(a), other.ranks_of(b)).is_empty()


def _conflict(block: CommunicateBlock, transfer: BlockTransfer, other: BlockTransfer, clashes: isl.Map) -> PolygenError:
    also = f"this writes to a location that the transfer at line {transfer.span.line} also writes to"
    message = "two senders write to one location" if transfer is other else also
    when = clashes.params().intersect(block.counts).intersect(block.sizes)
    least = block.extent_values[0].intersect_params(when).min_val()
    if len(block.extents) == 1 and least.is_int() and least.to_python() > 2:
        message += f", on {least} ranks or more"
    advice = "give each value a place of its own, or combine them, as in '<< sum <<'"
    return PolygenError(message, other.target.span, "block-conflict", advice)


def _writes_of(transfer: BlockTransfer) -> isl.Map:
    """Map the domain to the receiver and the subscripts there, with any value for what is not affine."""
    result, space = transfer.ranks_of(transfer.target), transfer.domain.get_space()
    for step in (step for step in transfer.target.steps if not isinstance(step, str)):
        first = step.first.value if isinstance(step, Slice) else step.value
        length = step.length.value if isinstance(step, Slice) else sets.constant(1, space)
        indices = isl.Map.from_domain(transfer.domain).add_dims(sets.OUT, 1)
        if first is not None and length is not None:
            index = sets.coordinate(sets.set_space(1), 0)
            indices = first.le_map(index).intersect(first.add(length).gt_map(index))
        result = result.flat_range_product(indices)
    return result


def _pairs(transfer: BlockTransfer, other: BlockTransfer, first: isl.Map, second: isl.Map) -> isl.Map:
    """Return the pairs of different instances of two transfers that two maps take to one point."""
    pairs = first.apply_range(second.reverse())
    repeats = len(transfer.generators) > len(transfer.names)  # each point of the domain stands for several
    return pairs.subtract(pairs.domain().identity()) if transfer is other and not repeats else pairs


def _is_certain(block: CommunicateBlock, earlier: BlockTransfer, other: BlockTransfer, clashes: isl.Map) -> bool:
    """Whether there is a clash whenever there are two instances at all."""
    if not earlier.has_exact_writes or not other.has_exact_writes:
        return False
    twice = _pairs(earlier, other, *(isl.Map.from_domain(end.domain) for end in (earlier, other))).params()
    twice = twice.intersect(block.with_at_least(_MANY_RANKS)).intersect(block.sizes)
    for transfer in (earlier, other):
        for part in transfer.target.slices:
            assert part.length.value is not None
            twice = twice.intersect(transfer.domain.intersect(part.length.value.pos_set()).params())
    return not twice.is_empty() and twice.is_subset(clashes.params())
