"""Finds a nest's input: the live-in memory whose checksums the ranks compare before they spread it.

Every rank reads all of it ahead, so it may hold only memory that is sure to exist.
"""

from collections.abc import Collection, Iterator
from dataclasses import field
from statistics import mean

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.analysis.workload import OperationCounts
from polygen.schedule.ir.tree import deepest_of
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.flows import Dataflow
from polygen.schedule.mpi.model import NotSpread
from polygen.schedule.mpi.stores import is_sure_to_exist
from polygen.scop.model.checks import AddressRange
from polygen.scop.model.effects import MemoryEffect, split_into_boxes
from polygen.scop.model.expr import Array, Invariant, is_op, walk
from polygen.scop.model.scop import Scop, Statement


class NestInputs(ValueRecord):
    """The elements that go into a nest's checksum."""

    elements: dict[Array, list[isl.Set]] = field(default_factory=dict)  # in convex pieces, which may overlap
    indirect: list[AddressRange] = field(default_factory=list)  # the element that each indirect read gets to
    whole: list[Array] = field(default_factory=list)  # the data decides which of their elements are read


def inputs_of(scop: Scop, flows: Dataflow, distributed: Collection[Array]) -> NestInputs:
    """Return a nest's input. Raises `NotSpread` if some of it cannot be found without running the nest."""
    inputs = NestInputs()
    for array in (array for array in scop.arrays if not array.is_temporary and array not in distributed):
        uses = _uses(scop, array)
        affine = [(statement, effect) for statement, effect in uses if effect.access.is_affine]
        is_indirect = len(affine) < len(uses)
        skippable = (effect.relation(statement.name).range() for statement, effect in affine if not effect.is_must)
        exists = not array.steps or all(is_sure_to_exist(scop, array, elements) for elements in skippable)
        if exists and (not is_indirect or array in scop.reaches):
            inputs.indirect.extend(scop.reaches[array] if is_indirect else ())
            if pieces := list(_older_elements(array, affine, flows)):
                inputs.elements[array] = pieces
        elif array.is_sized and isinstance(array.base, Invariant):
            inputs.whole.append(array)
        else:
            why = f"the data decides which elements of '{array.label}' are used, and its size is not known here"
            raise NotSpread(f"{why}, so the ranks cannot compare their copies of it")
    return inputs


def affordable_bytes(scop: Scop) -> float:
    """Return the bytes that the checksum may read for each instance of the deepest statements."""

    def cycles(statement: Statement) -> float:
        divisions = sum(is_op(node, "/", "/=", "%", "%=") for node in walk(statement.body))
        return OperationCounts.of(statement.body).cycles + divisions * costs.DIVISION_CYCLES

    return mean(map(cycles, deepest_of(scop.statements))) * costs.CHECKED_SHARE * costs.CHECKED_BYTES


def outweighs_work(inputs: NestInputs, scop: Scop) -> bool:
    """Whether the checksum costs too much at any size, because each instance reads new input and does little."""
    heavy = deepest_of(scop.statements)

    def reads_once(statement: Statement, array: Array) -> bool:
        reads = (effect for effect in statement.effects if effect.access.array is array and effect.is_exposed)
        relations = (effect.relation(statement.name) for effect in reads if effect.access.is_affine)
        return any(
            relation.domain().is_equal(statement.domain) and relation.is_injective()
            for relation in relations
            if relation.range().is_subset(sets.unite(inputs.elements[array]))
        )

    fresh = (array for array in inputs.elements if all(reads_once(statement, array) for statement in heavy))
    return sum(array.element.size for array in fresh) > affordable_bytes(scop) * len(heavy)


def _uses(scop: Scop, array: Array) -> list[tuple[Statement, MemoryEffect]]:
    """Return the reads that may see an old value, and the stores that may be skipped and so leave one visible."""
    effects = [(s, effect) for s in scop.statements for effect in s.effects if effect.access.array is array]
    is_seen = array.is_live_out or any(effect.is_exposed for _, effect in effects)
    return [pair for pair in effects if pair[1].is_exposed or (is_seen and pair[1].is_write and not pair[1].is_must)]


def _older_elements(array: Array, uses: list[tuple[Statement, MemoryEffect]], flows: Dataflow) -> Iterator[isl.Set]:
    """Yield the elements of these uses, less those that the nest has stored before it uses them."""
    for statement in dict.fromkeys(statement for statement, _ in uses):
        for box in split_into_boxes([effect for user, effect in uses if user is statement], statement.name):
            older = [part for user, part in flows.live_in.get(array, [(statement, box)]) if user is statement]
            elements = sets.unite([box.subtract(box), *map(box.intersect, older)]).range().coalesce()
            yield from map(isl.Set.from_basic_set, elements.get_basic_sets())
