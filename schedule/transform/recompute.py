"""Drop a statement that only fills an intermediate array, and compute its values in the tiles that read them.

Neighbouring tiles each compute the halo that they share. In return they stay independent, and the
intermediate never reaches memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.analysis.footprints import BoxSide
from polygen.schedule.analysis.references import references_to
from polygen.scop.analysis.dependences import Dependences
from polygen.scop.model.expr import Array, pull_back
from polygen.scop.model.scop import Scop, Statement, domain_of


class Producer(Record):
    """A statement that fills an intermediate array, as one of its consumers sees it."""

    statement: Statement
    sources: isl.Map  # from a consumer's instances to those whose values it reads
    stores: isl.Map

    def instances_for(self, consumers: isl.Map, box: Sequence[BoxSide]) -> isl.Map:
        """The instances that fill a box for some consumers. Its corners may be unused, but keep the loops simple."""
        versions = consumers.apply_range(self.sources)
        (write,) = (effect.access for effect in self.statement.effects if effect.is_write)
        for level in range(self.statement.depth):
            if any(value.involves_dims(sets.IN, level, 1) for value in write.values):
                versions = versions.eliminate(sets.OUT, level, 1)
        elements = sets.in_box(isl.Set.universe(consumers.get_space().domain()), self.stores.range(), box)
        return elements.apply_range(self.stores.reverse()).intersect(sets.hull(versions))

    def make_copy(self, instances: isl.Map, name: str) -> Statement:
        """Copy the statement for grafting, with coordinates that start with the loops above."""
        depth, original = instances.dim(sets.IN), self.statement
        domain = instances.reset_tuple_id(sets.OUT).wrap().flatten()
        space = sets.set_space(depth + original.depth)
        counters = sets.tuple_of(space, sets.coordinates(space)[depth:], sets.set_space(original.depth))
        body = pull_back(original.body, counters)
        return Statement(domain.set_tuple_name(name), body, ("",) * depth + original.loops, span=original.span)


Producers: TypeAlias = Mapping[tuple[Statement, Array], Producer]  # by a consumer, and the array that it reads


def find_producers(scop: Scop, dependences: Dependences) -> Producers:
    """Find the statements that can be recomputed.

    All writers of an array have to be, or the order among the array's remaining accesses would be lost.
    """
    producers: dict[tuple[Statement, Array], Producer] = {}
    for array in (array for array in scop.arrays if array.rank and not array.is_live_out):
        users = [statement for statement in scop.statements if array in statement.arrays]
        writers = [statement for statement in users if array in statement.writes]
        if not writers or not all(_is_plain_writer(writer, array) for writer in writers):
            continue
        flow = dependences.flow[array]
        by_consumer = {(user, array): _producer_of(user, array, writers, flow) for user in users if user not in writers}
        complete = {consumer: producer for consumer, producer in by_consumer.items() if producer}
        if by_consumer and len(complete) == len(by_consumer) and not all(map(_is_pointwise, complete.values())):
            trial = producers | complete
            if {p.statement for p in complete.values()} == set(writers) and _inputs_survive(scop, dependences, trial):
                producers = trial
    return producers


def statements_of(producers: Producers) -> list[Statement]:
    """The producers' statements, in reverse source order."""
    return sorted({p.statement for p in producers.values()}, key=lambda statement: statement.position, reverse=True)


def bypass_producers(dependences: Dependences, recomputed: Sequence[Statement]) -> Dependences:
    """Rewrite the dependences as if each of these statements ran as a part of its consumers."""
    for statement in recomputed:
        dependences = _bypass(dependences, statement)
    gone = {array for statement in recomputed for array in statement.writes}
    return replace(dependences, by_array={a: part for a, part in dependences.by_array.items() if a not in gone})


def _bypass(dependences: Dependences, producer: Statement) -> Dependences:
    (written,), instances = producer.writes, domain_of([producer]).universe()
    feeds = dependences.flow[written].intersect_domain(instances)

    def redirect(array: Array, relation: isl.UnionMap) -> isl.UnionMap:
        if array is written:
            return relation.subtract_domain(instances)
        others = relation.subtract_domain(instances).subtract_range(instances)
        return others.union(relation.apply_range(feeds)).union(relation.apply_domain(feeds)).coalesce()

    kinds = dependences.flow, dependences.by_array
    return Dependences(*({array: redirect(array, part) for array, part in kind.items()} for kind in kinds))


def _is_plain_writer(statement: Statement, array: Array) -> bool:
    effects = [effect for effect in statement.effects if effect.is_write or effect.access.array is array]
    return len(effects) == 1 and effects[0].is_must and effects[0].access.is_affine and statement.depth > 0


def _producer_of(consumer: Statement, array: Array, writers: list[Statement], flow: isl.UnionMap) -> Producer | None:
    """The one statement from which each value that the consumer reads comes, by one instance."""
    incoming = flow.intersect_range(domain_of([consumer]))
    sources = [part for part in sets.maps_in(incoming) if not part.is_empty()]
    refs = references_to(array, [consumer])
    if len(sources) != 1 or not all(ref.access.is_affine for ref in refs):
        return None
    writer = next(writer for writer in writers if writer.name == sources[0].get_tuple_name(sets.IN))
    producer = Producer(writer, sources[0].reverse(), writer.writes[array])
    is_covered = all(ref.accessed_elements.is_subset(producer.sources.apply_range(producer.stores)) for ref in refs)
    return producer if is_covered and has_one_value(producer.sources, producer.stores) else None


def has_one_value(instances: isl.Map, stores: isl.Map) -> bool:
    """Whether the instances that belong to one point all store to different elements."""
    rivals = instances.reverse().apply_range(instances).intersect(stores.apply_range(stores.reverse()))
    return rivals.is_subset(isl.Map.identity(rivals.get_space()))


def _is_pointwise(producer: Producer) -> bool:
    """Whether each instance reads only from the same instance. Then fusion does the job without recomputing."""
    sources = producer.sources.reset_tuple_id(sets.IN).reset_tuple_id(sets.OUT)
    return sources.dim(sets.IN) == sources.dim(sets.OUT) and sources.is_subset(isl.Map.identity(sources.get_space()))


def _inputs_survive(scop: Scop, dependences: Dependences, producers: Producers) -> bool:
    """Whether nothing overwrites what the producers read before their consumers have run."""
    remaining = bypass_producers(dependences, statements_of(producers)).all
    times = scop.original_schedule.get_map()
    return remaining.intersect(times.lex_ge_union_map(times)).is_empty()
