"""Checks the four conditions under which a block is worth pipelining.

They are those of "Automatically Generating Coarse Grained Software Pipelining from Declaratively Specified
Communication". Filters that are not affine are taken to hold.
"""

from math import inf, prod

from polygen.common import sets
from polygen.scop.communicate.model import BlockTransfer, CommunicateBlock, Uniformity, filter_nonuniform
from polygen.scop.communicate.stand_in import NotPipelined

# A smaller message costs hardly more than an empty one, so its strips would each cost as much as the whole.
MIN_BYTES = 1024

FlowDirections = tuple[frozenset[int], ...]  # for each axis of the grid, the signs of the moves that values may make


def check_conditions(block: CommunicateBlock, *, any_size: bool) -> FlowDirections:
    """Return the directions in which a block sends. Raises `NotPipelined` unless all four conditions hold."""
    _check_global_knowledge(block)
    flow = _direction(block)
    _check_participation(block, flow)
    _check_granularity(block, any_size)
    return flow


def _check_global_knowledge(block: CommunicateBlock) -> None:
    for operand in filter_nonuniform([*block.inputs, *block.grid_inputs]):
        if operand.depends_on_rank:
            raise NotPipelined("global knowledge", f"'{operand.text}' depends on the rank")
        if not operand.is_comparable:
            raise NotPipelined("global knowledge", f"'{operand.text}' may differ between ranks")
    if block.reached == Uniformity.BY_RANK:
        raise NotPipelined("global knowledge", "a condition around the block depends on the rank")


def _direction(block: CommunicateBlock) -> FlowDirections:
    flow = []
    for axis in range(len(block.extents)):
        going = {1: sets.NEVER, -1: sets.NEVER}
        for transfer in block.transfers:
            origin, to = transfer.source.rank[axis], transfer.target.rank[axis]
            if origin.value is None or to.value is None:
                text = origin.text if origin.value is None else to.text
                raise NotPipelined("direction", f"the rank '{text}' is not affine, so values may go both ways")
            for sign in going:
                moving = transfer.domain.intersect(sets.scale(to.value.sub(origin.value), sign).pos_set())
                going[sign] = going[sign].union(moving.params().intersect(block.counts))
        if not going[1].is_disjoint(going[-1]):
            where = f" along axis {axis} of the grid" if len(block.extents) > 1 else ""
            raise NotPipelined("direction", f"values go to both higher and lower ranks{where}")
        flow.append(frozenset(sign for sign, when in going.items() if not when.is_empty()))
    return tuple(flow)


def _check_participation(block: CommunicateBlock, flow: FlowDirections) -> None:
    """Check that, for some values of the other variables, all ranks but those at the ends send and receive."""
    kept = {name for extent in block.extent_values for name in sets.parameters_in(extent)}
    others = [parameter.name for parameter in block.scop.parameters if parameter.name not in kept]
    inner, space = block.grid.intersect_params(block.with_at_least(3)), block.grid.get_space()
    for value, extent, signs in zip(sets.coordinates(space), block.extent_values, flow, strict=True):
        if signs:
            is_before_last = sets.shift(value, 1).lt_set(sets.on_space(extent, space))
            inner = inner.intersect(value.pos_set()).intersect(is_before_last)
    inner = sets.project_out_params(inner, others)
    for role, verb in (("source", "send"), ("target", "receive")):
        ranks = sets.unite(transfer.ranks_of(getattr(transfer, role)).range() for transfer in block.transfers)
        if not any(flow) or not inner.is_subset(sets.project_out_params(ranks.intersect_params(block.counts), others)):
            why = f"only some of them {verb}" if any(flow) else "no value leaves its rank"
            raise NotPipelined("all ranks take part", why)


def _check_granularity(block: CommunicateBlock, any_size: bool) -> None:
    sizes = []
    for transfer in block.transfers:
        if not transfer.target.slices and not free_generators(transfer):
            raise NotPipelined("granularity", "a single element cannot be cut into strips")
        sizes.append(_message_bytes(block, transfer))
    if not any_size and None not in sizes and (total := sum(filter(None, sizes))) < MIN_BYTES:
        raise NotPipelined("granularity", f"a message has {total} bytes, and strips pay from {MIN_BYTES} on")


def free_generators(transfer: BlockTransfer) -> list[str]:
    """Return the generators that run over the elements of one message, and not over ranks."""
    in_ranks = {name for side in (transfer.source, transfer.target) for part in side.rank for name in part.names}
    return [name for name in transfer.names if name not in in_ranks and name in transfer.target.names]


def _message_bytes(block: CommunicateBlock, transfer: BlockTransfer) -> int | None:
    """Return an upper bound on a message's size, or None if that depends on variables."""
    points = transfer.domain.intersect_params(block.sizes)
    lengths = [sets.length_of(points, transfer.names.index(name)) for name in free_generators(transfer)]
    for part in transfer.target.slices:
        if part.length.value is None or not (most := part.length.value.intersect_domain(points).max_val()).is_int():
            return None
        lengths.append(most.to_python())
    element = transfer.target.element
    return None if element is None or inf in lengths else element.size * int(prod(lengths))
