"""Exact dataflow by element. Messages are derived from it, so a stencil's halo keeps its exact shape."""

from collections.abc import Collection, Iterator
from functools import cached_property

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.mpi.model import Phase
from polygen.scop.analysis.dependences import ArrayAccesses, compute_flow, drop_carried
from polygen.scop.model.effects import split_into_boxes
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop, Statement, domain_of, source_loop

Accesses = tuple[Statement, isl.Map]  # the elements of one array that some instances of a statement access


class ValueFlow(Record):
    """The values of one array that one statement writes and another reads."""

    array: Array
    source: Statement
    sink: Statement
    relation: isl.Map  # source -> [sink -> element]

    @cached_property
    def pairs(self) -> isl.Map:
        return self.relation.range_factor_domain().coalesce()

    def elements(self, sources: isl.Set, sinks: isl.Set) -> isl.Set:
        return self.relation.intersect_domain(sources).range().unwrap().intersect_domain(sinks).range()


class Dataflow:
    """The value flows of a nest, for the arrays that it writes and `also` for some others."""

    def __init__(self, scop: Scop, also: Collection[Array]) -> None:
        self.all: list[ValueFlow] = []
        self.reads: dict[Array, list[Accesses]] = {}
        self.live_in: dict[Array, list[Accesses]] = {}  # the reads that see what the array held before
        for array in scop.arrays:
            writes = ArrayAccesses.of(scop, array).writes
            if writes.is_empty() and array not in also:
                continue
            self.reads[array], self.live_in[array] = list(_reads(scop, array)), []
            for sink, elements in self.reads[array]:
                found = compute_flow(scop, isl.UnionMap.from_map(elements), writes, writes)
                self.live_in[array] += [(sink, reads) for reads in _parts(found.get_may_no_source())]
                for part in _parts(found.get_full_may_dependence()):
                    self.all.append(ValueFlow(array, scop.by_name[part.get_tuple_name(sets.IN) or ""], sink, part))
        pairs = {array: sets.union_map(f.pairs for f in self.all if f.array is array) for array in self.live_in}
        self.pairs = {array: _drop_carried_locals(scop, array, relation) for array, relation in pairs.items()}
        self.every_pair = sets.union_map(self.pairs.values())

    def leaving(self, phase: Phase) -> list[ValueFlow]:
        """Return the flows that may need a message after one of a phase's steps."""
        flows = [flow for flow in self.all if flow.source in phase.statements and not phase.reduces(flow.array)]
        return [flow for flow in flows if phase.axes and not self.is_private(flow.array, phase)]

    def stay_in(self, array: Array, phase: Phase) -> bool:
        """Whether all that a phase stores in an array is read only in that step, and at the same position."""
        leaving = self.pairs.get(array, sets.union_map([])).intersect_domain(domain_of(phase.statements))
        return not array.is_live_out and leaving.is_subset(_local_pairs(leaving, phase))

    def is_private(self, array: Array, phase: Phase) -> bool:
        """Whether an array's values `stay_in` a phase, and the phase reads no other values of it."""
        instances = domain_of(phase.statements)
        arriving = self.pairs.get(array, sets.union_map([])).intersect_range(instances)
        older = self.live_in.get(array)
        reads_nothing_older = older is not None and all(reader not in phase.statements for reader, _ in older)
        is_fresh = array.is_temporary or reads_nothing_older
        return is_fresh and self.stay_in(array, phase) and arriving.is_subset(_local_pairs(arriving, phase))


def _local_pairs(pairs: isl.UnionMap, phase: Phase) -> isl.UnionMap:
    return drop_carried([*phase.axes, *([phase.strip] if phase.strip else [])], phase.within(pairs))


def _drop_carried_locals(scop: Scop, array: Array, pairs: isl.UnionMap) -> isl.UnionMap:
    """Drop the pairs that cross iterations of a loop in which the array is declared."""
    users = [statement for statement in scop.statements if array in statement.arrays]
    return drop_carried((source_loop(users, level) for level in range(array.private_depth)), pairs)


def _reads(scop: Scop, array: Array) -> Iterator[Accesses]:
    """Yield an array's reads in boxes. isl would join a star into a diamond, whose sum with a block has many faces."""
    for statement in scop.statements:
        effects = [effect for effect in statement.effects if effect.is_exposed and effect.access.array is array]
        yield from ((statement, box) for box in split_into_boxes(effects, statement.name))
        if array in statement.writes:  # a store that data may skip keeps the old value, so its rank needs that first
            stores, certain = statement.writes[array], statement.must_writes.get(array)
            skipped = stores.subtract(certain) if certain else stores
            yield from ((statement, part) for part in _parts(skipped))


def _parts(relation: isl.Map | isl.UnionMap) -> list[isl.Map]:
    return [part for part in sets.maps_in(sets.union_map([relation]).coalesce()) if not part.is_empty()]
