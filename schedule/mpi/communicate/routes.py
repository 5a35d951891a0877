"""Match a transfer's set against MPI's collectives.

A collective needs all ranks, which often depends on sizes: `r in {0...n-1}` is everyone only if `n` is at least the
number of ranks. So a match is a set of parameter values, and outside it the values go as plain messages.
"""

from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.scop.communicate.model import BlockTransfer, CommunicateBlock, TransferSide, filter_nonuniform

# Among fewer ranks nearly anything looks like a collective.
_SEVERAL_RANKS = 3
_UNREDUCED = frozenset({"char", "bool"})  # kinds of numbers that MPI cannot sum


class Route(ValueRecord):
    """A collective that can carry a transfer, `when` the parameters allow."""

    kind: str  # as the report spells it
    when: isl.Set
    root: tuple[isl.PwAff, ...]  # its coordinates, if the collective has one
    sent: isl.Set  # the instances that this rank provides
    received: isl.Set  # and those that it stores


class _CollectivePattern(NamedTuple):
    kind: str
    has_one_sender: bool
    has_one_receiver: bool
    shares_values: bool = False  # every receiver gets the same ones
    combines: bool = False  # every sender's go to the same places


_PATTERNS = (
    _CollectivePattern("all-reduce", False, False, shares_values=True, combines=True),
    _CollectivePattern("reduce", False, True, combines=True),
    _CollectivePattern("broadcast", True, False, shares_values=True),
    _CollectivePattern("scatter", True, False),
    _CollectivePattern("gather", False, True),
    _CollectivePattern("all-gather", False, False, shares_values=True),
    _CollectivePattern("all-to-all", False, False),
)


def restrict_to_this_rank(
    block: CommunicateBlock, transfer: BlockTransfer, side: TransferSide, points: isl.Set
) -> isl.Set:
    """Keep the points whose side may be on this rank."""
    for part, coordinate in zip(side.rank, block.coordinates, strict=True):
        if part.value is not None and coordinate.value is not None:
            points = points.intersect(part.value.eq_set(sets.on_space(coordinate.value, transfer.domain.get_space())))
    return points.coalesce()


def route_of(block: CommunicateBlock, transfer: BlockTransfer) -> Route | None:
    """Return the collective that matches a transfer, or None if it needs plain messages."""
    can_compare = all(operand.is_comparable for operand in filter_nonuniform([*block.inputs, *block.shape_inputs]))
    if not transfer.is_exact or not can_compare or any(operand.depends_on_rank for operand in block.inputs):
        return None
    typical = block.with_at_least(_SEVERAL_RANKS).intersect(block.sizes)
    matches = (_match(block, transfer, pattern) for pattern in _PATTERNS)
    return next((route for route in matches if route and not route.when.is_disjoint(typical)), None)


def _match(block: CommunicateBlock, transfer: BlockTransfer, pattern: _CollectivePattern) -> Route | None:
    source, target, domain, grid = transfer.source, transfer.target, transfer.domain, block.grid
    senders, receivers = transfer.ranks_of(source), transfer.ranks_of(target)
    pairs = senders.reverse().apply_range(receivers)
    ends = [pairs.domain() if pattern.has_one_sender else grid, pairs.range() if pattern.has_one_receiver else grid]
    wanted = isl.Map.from_domain_and_range(*ends)
    fails = wanted.subtract(grid.identity()).subtract(pairs).params()  # what a rank sends to itself is optional
    root: tuple[isl.PwAff, ...] = ()
    if pattern.has_one_sender or pattern.has_one_receiver:
        end = ends[pattern.has_one_receiver]
        least = end.lexmin()
        fails = fails.union(end.subtract(least).params())
        root = tuple(least.dim_min(axis).coalesce() for axis in range(len(block.extents)))
    sent = received = domain
    if pattern.shares_values:
        if (whole := _for_every_rank(block, transfer, target, source)) is None:
            return None
        missing = whole.subtract(domain)
        fails = fails.union((missing if pattern.combines else missing.subtract(_to_itself(transfer))).params())
        sent = restrict_to_this_rank(block, transfer, target, whole)
    if pattern.combines:
        if not _can_reduce(transfer) or (whole := _for_every_rank(block, transfer, source, target)) is None:
            return None
        fails = fails.union(whole.subtract(domain).params())
        received = restrict_to_this_rank(block, transfer, source, whole)
    when = domain.params().subtract(fails).coalesce()
    sent = restrict_to_this_rank(block, transfer, source, sent)
    received = restrict_to_this_rank(block, transfer, target, received)
    return Route(pattern.kind, when, root, sent, received)


def _can_reduce(transfer: BlockTransfer) -> bool:
    """Whether MPI can do the reduction: it has the type and the operation, and all ranks send equally much."""
    lengths = (part.length.value for part in (*transfer.source.slices, *transfer.target.slices) if part.length.names)
    varies = any(value is None or value.involves_dims(sets.IN, 0, len(transfer.names)) for value in lengths)
    element = transfer.target.element
    return transfer.is_built_in and element is not None and element.kind not in _UNREDUCED and not varies


def _to_itself(transfer: BlockTransfer) -> isl.Set:
    """Return the points, also outside the domain, at which the sender is the receiver."""
    space, sides = transfer.domain.get_space(), (transfer.source, transfer.target)
    origin, to = (sets.relation(space, filter(None, (part.value for part in side.rank))) for side in sides)
    return origin.intersect(to).domain()


def _for_every_rank(
    block: CommunicateBlock, transfer: BlockTransfer, side: TransferSide, other: TransferSide
) -> isl.Set | None:
    """Widen the domain so that a side's rank is anywhere in the grid. None if the other side depends on that rank."""
    names = [next(iter(part.names)) for part in side.rank if len(part.names) == 1]
    elsewhere = other.names.union(*(part.names for part in other.rank))
    if len(set(names)) < len(side.rank) or elsewhere.intersection(names):
        return None
    points, space = transfer.domain, transfer.domain.get_space()
    for name in names:
        points = points.eliminate(sets.SET, transfer.names.index(name), 1)
    for name, part, extent in zip(names, side.rank, block.extent_values, strict=True):
        assert part.value is not None
        aff = sets.only_piece(part.value)
        if aff is None or abs(sets.coefficients(aff)[transfer.names.index(name)]) != 1:
            return None
        points = points.intersect(part.value.nonneg_set()).intersect(part.value.lt_set(sets.on_space(extent, space)))
    return points.coalesce()
