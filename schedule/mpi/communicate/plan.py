"""Plans one block: the uniformity checks at its start, and the route of each transfer."""

from polygen.common.records import ValueRecord
from polygen.schedule.mpi.communicate.routes import Route, route_of
from polygen.scop.communicate.conflicts import check_shapes, may_collide
from polygen.scop.communicate.model import BlockInput, CommunicateBlock, Uniformity, filter_nonuniform


class UniformityCheck(ValueRecord):
    """How the ranks find out whether some inputs are the same on all of them. False if that is proved."""

    compared: tuple[str, ...] = ()  # C expressions that the ranks compare at run time
    is_taken_to_differ: bool = False  # some input cannot be compared

    @classmethod
    def of(cls, inputs: list[BlockInput], *, may_compare: bool = True) -> "UniformityCheck":
        unsure = filter_nonuniform(inputs)
        if unsure and not (may_compare and all(operand.is_comparable for operand in unsure)):
            return cls(is_taken_to_differ=True)
        return cls(tuple(dict.fromkeys(operand.text for operand in unsure)))

    def __bool__(self) -> bool:
        return self.is_taken_to_differ or bool(self.compared)


class BlockPlan(ValueRecord):
    """A block with its routes and run-time checks, ready to print."""

    block: CommunicateBlock
    routes: tuple[Route | None, ...]  # by transfer
    checks_uniformity: bool  # whether the block starts with an all-reduce, in which the ranks compare values
    set_check: UniformityCheck  # if the sets differ, each sender goes by its own and notifies the receivers
    shape_check: UniformityCheck  # if the slices' lengths may, the two ends of each message compare them
    may_collide: bool


def plan_block(block: CommunicateBlock) -> BlockPlan:
    """Plan a block. Raises `PolygenError` for what is wrong on any number of ranks."""
    check_shapes(block)
    collides = may_collide(block)
    routes = tuple(route_of(block, transfer) for transfer in block.transfers)
    set_check = UniformityCheck.of(block.inputs)
    must_check = bool(set_check or filter_nonuniform(block.grid_inputs)) or block.reached != Uniformity.SAME
    # A check makes all ranks wait for each other. Lengths alone are worth that only if a collective would anyway.
    shape_check = UniformityCheck.of(block.shape_inputs, may_compare=must_check or any(routes))
    return BlockPlan(block, routes, must_check or bool(shape_check.compared), set_check, shape_check, collides)
