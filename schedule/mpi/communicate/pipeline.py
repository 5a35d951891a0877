"""Plans a pipeline of blocks: what runs in a strip, and what the ranks compare before the first one."""

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.mpi.communicate.conditions import FlowDirections
from polygen.schedule.mpi.communicate.plan import BlockPlan, UniformityCheck
from polygen.schedule.mpi.communicate.replay import values_to_compare
from polygen.schedule.mpi.communicate.strips import EndStrip, Place, StripMining, strip_mine
from polygen.schedule.mpi.strips import STRIP_BOUNDS, restrict_to_strip
from polygen.scop.communicate.conflicts import may_collide
from polygen.scop.communicate.model import CommunicateBlock, filter_nonuniform
from polygen.scop.communicate.stand_in import BlockStep, NotPipelined
from polygen.scop.model.checks import EntryChecks
from polygen.scop.model.expr import Array, Expr
from polygen.scop.model.scop import Scop, Statement, arrays_of

FAR = 1 << 56  # greater than any strip coordinate
_MAX_TEMPORARY = 4096  # elements


class BlockPipeline(ValueRecord):
    """Strip-mined blocks and loops, ready to print."""

    scop: Scop
    plans: dict[BlockStep, BlockPlan]  # in the order of the source
    strips: StripMining
    pieces: tuple[Statement, ...]  # each statement's instances in the current strip
    temporaries: dict[Array, list[int]]  # the variables that the loops declare, with their lengths
    compared: list[Expr | str]  # unless the ranks agree on these, the original loops run
    stages: list[str]  # the grid's extents along the axes that values move on

    @property
    def spans(self) -> list[isl.Set]:
        """The places of what this rank sends, and of what it receives."""
        ends = (end for traffic in self.strips.cuts for end in (traffic.send, traffic.receive))
        places = ((end.domain.reset_tuple_id(), self.strips.places[end]) for end in ends)
        spans = (points.apply(isl.Map.from_pw_aff(place)) for points, place in places if isinstance(place, isl.PwAff))
        return [span.remove_divs().coalesce() for span in spans]

    @property
    def cuts_rows(self) -> bool:
        """Whether the innermost loop is the one in strips."""
        deepest = max(self.strips.loops, key=lambda statement: statement.depth)
        place = self.strips.places.get(deepest)
        return isinstance(place, isl.PwAff) and place.involves_dims(sets.IN, deepest.depth - 1, 1)

    @property
    def loop_names(self) -> list[str]:
        """The names of the loops that are strip-mined."""
        names = (
            name.removesuffix("_down").removesuffix("_step")
            for statement in self.strips.loops
            if isinstance(place := self.strips.places.get(statement), isl.PwAff)
            for level, name in enumerate(statement.loops)
            if place.involves_dims(sets.IN, level, 1)
        )
        return list(dict.fromkeys(names))


def plan_pipeline(scop: Scop, steps: list[BlockStep], flows: Sequence[FlowDirections]) -> BlockPipeline:
    """Strip-mine a nest, given the directions of each of its blocks. Raises `NotPipelined`."""
    if any({1} in axis and {-1} in axis for axis in zip(*flows, strict=False)):
        raise NotPipelined("direction", "the blocks in these loops send in opposite directions")
    strips = strip_mine(scop, steps)
    compared: list[Expr | str] = []
    step_plans, moving = {}, dict[int, str]()
    for step, flow in zip(steps, flows, strict=True):
        block = step.block
        if any(not operand.variables.isdisjoint(step.variables) for operand in block.grid_inputs):
            raise NotPipelined("global knowledge", "the grid's shape changes in the loops")
        cuts = [(traffic, strips.cuts[traffic].along) for traffic in step.traffic]
        origins = [traffic.origins[along] for traffic, along in cuts if isinstance(along, int)]
        inputs = block.inputs + block.grid_inputs + [read for origin in origins if origin for read in origin.inputs]
        compared += values_to_compare(step, inputs, strips.repeated)
        are_fixed = all(read.variables.isdisjoint(step.variables) for read in filter_nonuniform(block.shape_inputs))
        step_plans[step] = _plan_in_strips(block, UniformityCheck.of(block.shape_inputs, may_compare=are_fixed))
        moving |= {axis: extent.text for axis, extent in enumerate(block.extents) if flow[axis]}
    statements = [*strips.loops, *(step.statement for step in steps)]
    pieces = tuple(_in_strip(statement, strips.places.get(statement)) for statement in statements)
    context = scop.context.intersect(isl.PwAff.le_set(*map(sets.parameter, STRIP_BOUNDS)))
    temporaries = {array: _lengths(array, strips.loops) for array in arrays_of(strips.loops) if array.is_temporary}
    scop, stages = replace(scop, context=context), list(moving.values())
    return BlockPipeline(scop, step_plans, strips, pieces, temporaries, compared, stages)


def _plan_in_strips(block: CommunicateBlock, shape_check: UniformityCheck) -> BlockPlan:
    """Plan a block as plain messages. The pipeline compares the values, and the fallback has the assertions."""
    unchecked = replace(block, scop=replace(block.scop, checks=EntryChecks(sets.ALWAYS)))
    routes = (None,) * len(block.transfers)
    return BlockPlan(unchecked, routes, False, UniformityCheck(), shape_check, may_collide(block))


def _in_strip(statement: Statement, place: Place | None) -> Statement:
    """Restrict a statement to the current strip. One without a place runs whole in every strip."""
    if place is None:
        return statement
    if isinstance(place, EndStrip):
        first, last = map(sets.parameter, STRIP_BOUNDS)
        is_there = sets.shift(first.neg() if place == EndStrip.FIRST else last, -FAR).nonneg_set()
        return replace(statement, domain=statement.domain.intersect_params(is_there))
    return replace(statement, domain=restrict_to_strip(statement.domain, place))


def _lengths(array: Array, statements: list[Statement]) -> list[int]:
    touched = sets.unite(s.accessed_elements(array).range() for s in statements if array in s.arrays)
    highest = [touched.dim_max_val(position) for position in range(array.rank)]
    is_small = all(index.is_int() and index.to_python() < _MAX_TEMPORARY for index in highest)
    if array.rank != len(array.steps) or not is_small:
        raise NotPipelined("fusion", f"the loops declare '{array.label}', whose length is not a small constant")
    return [int(index.to_python()) + 1 for index in highest]
