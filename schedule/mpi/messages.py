"""Computes the elements that one rank sends to another: a footprint, with the two ranks' blocks as parameters.

message = { e : a source in the sender's block stores a value of e that a sink in the receiver's block reads }
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.ir import tree
from polygen.schedule.mpi.flows import Accesses, Dataflow, ValueFlow
from polygen.schedule.mpi.model import Phase, RankLayout
from polygen.schedule.mpi.strips import restrict_to_range, restrict_to_strip
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.temporaries import last_writes_of

SENDER, RECEIVER = "sender", "receiver"


class Message(Record):
    """Elements of one array that a rank sends to another, as a function of the bounds of their blocks."""

    array: Array
    elements: isl.Set
    sender: RankLayout
    receiver: RankLayout | None  # None if every rank needs them

    def is_within(self, other: "Message") -> bool:
        is_alike = (self.array, self.sender, self.receiver) == (other.array, other.sender, other.receiver)
        return is_alike and self.elements.is_subset(other.elements)


def end_names(role: str, axis: int) -> tuple[str, str]:
    """Return the names of the parameters for the first and the last position of a rank's block."""
    return f"{role}_first{axis}", f"{role}_last{axis}"


def instances_in_block(statement: Statement, phase: Phase, role: str) -> isl.Set:
    block = _restrict_to_block(isl.Set.universe(sets.set_space(len(phase.axes))), role)
    return phase.positions(statement).intersect_range(block).domain()


class MessagePlanner:
    """Computes the messages of a nest's phases."""

    def __init__(self, scop: Scop, phases: Sequence[Phase], flows: Dataflow) -> None:
        self._scop, self._flows = scop, flows
        self.phase_of = {statement: phase for phase in phases for statement in phase.statements}

    def reader(self, statement: Statement, array: Array) -> Phase:
        """Return the phase in which a statement reads an array. Every rank reads the start value of a reduction."""
        phase = self.phase_of[statement]
        return Phase(phase.statements, phase.level) if phase.reduces(array) else phase

    def crossing_flows(self, phase: Phase) -> list[ValueFlow]:
        """Return the flows from a phase, less the parts that stay at one position."""
        flows = ((flow, part) for flow in self._flows.leaving(phase) for part in flow.relation.get_basic_maps())
        parts = (replace(flow, relation=isl.Map.from_basic_map(part)) for flow, part in flows)
        return [flow for flow in parts if not _stays_in_place(flow, phase, self.reader(flow.sink, flow.array))]

    def after_step(self, phase: Phase, flows: Sequence[ValueFlow]) -> list[Message]:
        assert phase.layout is not None
        messages = []
        for flow in flows:
            sources = instances_in_block(flow.source, phase, SENDER).intersect(phase.in_step(flow.source))
            if phase.strip:
                sources = restrict_to_strip(sources, tree.loop_for(phase.strip, flow.source))
            reader = self.reader(flow.sink, flow.array)
            elements = flow.elements(sources, instances_in_block(flow.sink, reader, RECEIVER))
            messages.append(Message(flow.array, elements, phase.layout, reader.layout))
        return _merge(messages)

    def results(self, array: Array, owners: RankLayout | None) -> list[Message]:
        """Return the messages with an array's last values, for every rank or for their `owners`."""
        messages = []
        for stores in sets.maps_in(last_writes_of(self._scop, array)):
            statement = self._scop.by_name[stores.get_tuple_name(sets.IN) or ""]
            if (phase := self.phase_of[statement]).layout and not phase.reduces(array):
                elements = stores.intersect_domain(instances_in_block(statement, phase, SENDER)).range()
                elements = _restrict_to_block(elements, RECEIVER) if owners else elements
                messages.append(Message(array, elements, phase.layout, owners))
        return _merge(messages)

    def inputs(self, array: Array, owners: RankLayout) -> list[Message]:
        """Return the messages with the live-in values of a distributed array."""
        needed = self._accessed(array, owners, self._flows.live_in[array])
        return _merge(replace(message, elements=_restrict_to_block(message.elements, SENDER)) for message in needed)

    def footprints(self, array: Array, owners: RankLayout) -> list[Message]:
        """Return all that the receiver touches of a distributed array, whoever owns it."""
        stores = [(statement, statement.writes[array]) for statement in self.phase_of if array in statement.writes]
        return _merge(self._accessed(array, owners, [*self._flows.reads[array], *stores]))

    def _accessed(self, array: Array, owners: RankLayout, accesses: Iterable[Accesses]) -> Iterator[Message]:
        for statement, elements in accesses:
            phase = self.phase_of[statement]
            yield Message(array, instances_in_block(statement, phase, RECEIVER).apply(elements), owners, phase.layout)


def _stays_in_place(flow: ValueFlow, writer: Phase, reader: Phase) -> bool:
    if reader.layout is not writer.layout:
        return False
    same_position = writer.positions(flow.source).apply_range(reader.positions(flow.sink).reverse())
    return flow.relation.range_factor_domain().is_subset(same_position)


def _restrict_to_block(elements: isl.Set, role: str) -> isl.Set:
    for axis, index in enumerate(sets.coordinates(elements.get_space())):
        elements = restrict_to_range(elements, index, *map(sets.parameter, end_names(role, axis)))
    return elements


def _merge(messages: Iterable[Message]) -> list[Message]:
    """Split messages into convex pieces, and drop those that lie in another."""
    kept: list[Message] = []
    for message in messages:
        for piece in message.elements.coalesce().get_basic_sets():
            new = replace(message, elements=isl.Set.from_basic_set(piece))
            if not piece.is_empty() and not any(new.is_within(other) for other in kept):
                kept = [*(other for other in kept if not other.is_within(new)), new]
    return kept
