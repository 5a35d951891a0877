"""Strip-mine blocks and the loops around them, and fuse the loops over the strips.

    for diagonal                          for strip
      if mine: for k: compute      =>       for diagonal
      send face[all k]                        if mine: for k in strip: compute
                                              send face[k in strip]

Every statement gets a *place*: its strip coordinate (see `schedule/mpi/strips.py`), or else the first or last strip.
Within a strip the original order holds. That is legal if no dependence leads to a lower place, and if the two ends of
a transfer have the same place. The search starts at the blocks and follows the dependences outward.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import combinations_with_replacement
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.mpi.communicate.conditions import free_generators
from polygen.schedule.mpi.communicate.replay import check_fixed, find_replayed
from polygen.scop.analysis.dependences import ArrayAccesses, Dependences, compute_dependences
from polygen.scop.analysis.liveness import is_live_in
from polygen.scop.communicate.stand_in import BlockStep, NotPipelined, TransferStatements
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.model.traversal import close_over
from polygen.scop.normalize.temporaries import last_writes_of

_MAX_TRIES = 2000
_MAX_SUGGESTIONS = 6
_NO_LOOP = "no loop next to it computes what it sends, or uses what it receives"


class EndStrip(IntEnum):
    """The place of a statement that runs whole, in the first strip or in the last."""

    FIRST = -1
    LAST = 1


Place = isl.PwAff | EndStrip


class TransferCut(NamedTuple):
    """How a transfer is cut: along a generator or a slice, upward or downward."""

    along: str | int
    sign: int


class StripMining(ValueRecord):
    """The cut of each transfer and the place of each statement."""

    cuts: dict[TransferStatements, TransferCut]
    places: dict[Statement, Place]  # also of the statements that stand for sends and receives
    loops: list[Statement]  # the user's own statements
    repeated: list[Statement]  # those among them that run in every strip, and have no place


class _PlaceConstraint(NamedTuple):
    """Pairs of instances whose places must not decrease, or for a tie must be equal."""

    source: Statement
    sink: Statement
    pairs: isl.Map  # without names
    array: Array
    # An array may stay shared, or be private: then each value is used in its own strip, and the rest is reuse.
    when_private: bool
    is_tie: bool = False


def strip_mine(scop: Scop, steps: list[BlockStep]) -> StripMining:
    """Find legal cuts and places. Raises `NotPipelined` if there are none."""
    traffic = [pair for step in steps for pair in step.traffic]
    standing_in = {step.statement for step in steps} | {s for pair in traffic for s in (pair.send, pair.receive)}
    loops = [statement for statement in scop.statements if statement not in standing_in]
    if not loops:
        raise NotPipelined("fusion", _NO_LOOP)
    repeated = find_replayed(scop, loops)
    for step in steps:
        check_fixed(scop, step, repeated)
    dependences = compute_dependences(scop)
    search = _PlaceSearch(scop, steps, dependences, [statement for statement in loops if statement not in repeated])
    if not search.extend(frozenset()):
        raise NotPipelined("fusion", search.obstacle)
    for statement in reversed(repeated):
        if (place := _place_of_uses(statement, scop, dependences, search.places)) is not None:
            search.places[statement] = place
    return StripMining(search.cuts, search.places, loops, [s for s in repeated if s not in search.places])


def _place_of_uses(
    statement: Statement, scop: Scop, dependences: Dependences, places: dict[Statement, Place]
) -> isl.PwAff | None:
    """Return the place at which each value of a replayed scalar is used, if it is used at only one."""
    flow = sets.union_map(dependences.flow.get(array, sets.union_map([])) for array in statement.writes)
    uses = []
    for part in sets.maps_in(flow.intersect_domain(isl.UnionSet.from_set(statement.domain))):
        if not isinstance(place := places.get(scop.by_name[part.get_tuple_name(sets.OUT) or ""]), isl.PwAff):
            return None
        uses.append(part.reset_tuple_id(sets.IN).reset_tuple_id(sets.OUT).apply_range(isl.Map.from_pw_aff(place)))
    if not uses or any(array.is_live_out for array in statement.writes):
        return None
    used = sets.unite(uses)
    candidates = [*_pieces_of(used, is_latest=True), *sets.coordinates(sets.set_space(statement.depth))]
    return next((candidate for candidate in candidates if used.is_subset(isl.Map.from_pw_aff(candidate))), None)


def _pieces_of(places: isl.Map, *, is_latest: bool) -> list[isl.PwAff]:
    """Return the affine pieces of the latest, or the earliest, of some places."""
    with suppress(isl.Error):  # unbounded
        bound = places.lexmax_pw_multi_aff() if is_latest else places.lexmin_pw_multi_aff()
        pieces = (isl.PwAff.from_aff(aff) for _, aff in bound.get_pw_aff(0).get_pieces())
        return [piece.drop_unused_params() for piece in pieces if sets.only_piece(piece)]
    return []


class _PlaceSearch:
    """A backtracking search that gives each transfer a cut and each statement a place."""

    def __init__(self, scop: Scop, steps: list[BlockStep], dependences: Dependences, loops: list[Statement]) -> None:
        self._scop, self._steps, self._loops = scop, steps, loops
        self._ends = {end: pair for step in steps for pair in step.traffic for end in (pair.send, pair.receive)}
        self._links = list(self._links_in(dependences))
        self._may_be_private = {link.array for link in self._links if link.when_private}
        self._coupled = self._find_coupled(dependences)
        self._order = self._order_outward()
        self._verdicts: dict[tuple[int, str, str], bool] = {}
        self._tries, self._furthest = 0, -1
        self.cuts: dict[TransferStatements, TransferCut] = {}
        self.places: dict[Statement, Place] = {}
        self.obstacle = "its slices and the loops have no direction in common"

    def _split(self, relation: isl.UnionMap) -> Iterator[tuple[Statement, Statement, isl.Map]]:
        for part in sets.maps_in(relation.intersect_params(self._scop.context)):
            source, sink = (self._scop.by_name[part.get_tuple_name(end) or ""] for end in (sets.IN, sets.OUT))
            if all(end in self._ends or end in self._loops for end in (source, sink)) and not part.is_empty():
                yield source, sink, part.reset_tuple_id(sets.IN).reset_tuple_id(sets.OUT)

    def _links_in(self, dependences: Dependences) -> Iterator[_PlaceConstraint]:
        scop = self._scop
        for array, relation in dependences.by_array.items():
            yield from (_PlaceConstraint(*part, array, False) for part in self._split(relation))
            if any(array in end.arrays for end in self._ends):
                continue
            accesses = ArrayAccesses.of(scop, array)
            is_known_last = not array.is_live_out or accesses.writes.is_subset(accesses.must_writes)
            is_reused = not accesses.writes.is_injective()
            if is_reused and is_known_last and (array.is_temporary or not is_live_in(scop, array, is_exact=True)):
                yield from (_PlaceConstraint(*part, array, True, True) for part in self._split(dependences.flow[array]))
                if array.is_live_out:
                    to_last = accesses.writes.apply_range(last_writes_of(scop, array).reverse())
                    yield from (_PlaceConstraint(*part, array, True) for part in self._split(to_last))
        for step in self._steps:  # values that one step sends to one location are combined, or refused, together
            for first, other in combinations_with_replacement([pair.receive for pair in step.traffic], 2):
                for array in first.writes.keys() & other.writes.keys():
                    meeting = first.writes[array].apply_range(other.writes[array].reverse())
                    for level in range(step.statement.depth - 1):
                        meeting = meeting.equate(sets.IN, level, sets.OUT, level)
                    parts = self._split(isl.UnionMap.from_map(meeting))
                    yield from (_PlaceConstraint(*part, array, False, True) for part in parts)

    def _find_coupled(self, dependences: Dependences) -> set[Statement]:
        """Return the deepest statements that compute what is sent, or use what is received. They must be cut."""
        pairs = [part[:2] for relation in dependences.flow.values() for part in self._split(relation)]
        after = close_over(self._ends, lambda reached: (sink for source, sink in pairs if source is reached))
        before = close_over(self._ends, lambda reached: (source for source, sink in pairs if sink is reached))
        found = {s for s in after | before if s not in self._ends and s.depth > self._shared_depth(s)}
        if not found:
            raise NotPipelined("fusion", _NO_LOOP)
        return {statement for statement in found if statement.depth == max(other.depth for other in found)}

    def _shared_depth(self, statement: Statement) -> int:
        """Return how many of a statement's loops also hold a block."""

        def shared(step: BlockStep) -> int:
            pairs = zip(statement.position[:-1], step.statement.position, strict=False)
            return next((level for level, (position, other) in enumerate(pairs) if position != other), statement.depth)

        return max(map(shared, self._steps))

    def _order_outward(self) -> list[TransferStatements | Statement]:
        """Order the transfers and statements so that each comes as soon as a dependence connects it to earlier ones."""
        left: list[TransferStatements | Statement] = [pair for step in self._steps for pair in step.traffic]
        left += sorted(self._loops, key=lambda statement: -statement.depth)
        ends = {frozenset(self._ends.get(end, end) for end in link[:2]) for link in self._links}
        order: list[TransferStatements | Statement] = []
        while left:
            near = (node for node in left if any(frozenset((node, other)) in ends for other in order))
            order.append(next(near, left[0]))
            left.remove(order[-1])
        return order

    def extend(self, ruled_out: frozenset[tuple[Array, bool]], done: int = 0) -> bool:
        """Place all but the first `done`. `ruled_out` are the arrays that can no longer be private, or shared."""
        if done == len(self._order):
            return True
        unit = self._order[done]
        for places in self._cuts_of(unit) if isinstance(unit, TransferStatements) else self._places_of(unit):
            self._tries += 1
            if self._tries > _MAX_TRIES:
                break
            self.places |= places
            now = self._check(places, ruled_out, done)
            if now is not None and self.extend(now, done + 1):
                return True
            for statement in places:
                del self.places[statement]
        return False

    def _check(
        self, fresh: dict[Statement, Place], ruled_out: frozenset[tuple[Array, bool]], done: int
    ) -> frozenset[tuple[Array, bool]] | None:
        for number, link in enumerate(self._links):
            is_due = link.source in self.places and link.sink in self.places and not fresh.keys().isdisjoint(link[:2])
            if not is_due or (link.array, link.when_private) in ruled_out:
                continue
            source, sink = self.places[link.source], self.places[link.sink]
            if (question := (number, str(source), str(sink))) not in self._verdicts:
                self._verdicts[question] = _is_satisfied(link, source, sink)
            if self._verdicts[question]:
                continue
            ruled_out |= {(link.array, link.when_private)}
            may_be_private = link.array in self._may_be_private and (link.array, True) not in ruled_out
            if (link.array, False) in ruled_out and not may_be_private:
                if done > self._furthest:
                    self._furthest, self.obstacle = done, _describe_violation(link)
                return None
        return ruled_out

    def _cuts_of(self, traffic: TransferStatements) -> Iterator[dict[Statement, Place]]:
        transfer, ends = traffic.transfer, (traffic.send, traffic.receive)
        names: list[str | int] = [*traffic.names, *range(len(traffic.origins))]
        for sign in (1, -1):
            for along in (*free_generators(transfer), *range(len(traffic.origins))):
                level = traffic.send.depth - len(names) + names.index(along)
                if not any(end.loops[level].endswith("_step") for end in ends):  # it counts steps, not values
                    self.cuts[traffic] = TransferCut(along, sign)
                    coordinate = sets.coordinate(sets.set_space(traffic.send.depth), level)
                    yield dict.fromkeys(ends, sets.scale(coordinate, sign))

    def _places_of(self, statement: Statement) -> Iterator[dict[Statement, Place]]:
        first = self._shared_depth(statement)
        suggested = list({str(place): place for place in self._suggestions(statement)}.values())
        moving = [place for place in suggested if place.involves_dims(sets.IN, first, statement.depth - first)]
        places: list[Place] = [*moving[:_MAX_SUGGESTIONS], *sets.coordinates(sets.set_space(statement.depth))[first:]]
        if statement not in self._coupled:
            places += [*suggested[:_MAX_SUGGESTIONS], *EndStrip]
        yield from ({statement: place} for place in {str(place): place for place in places}.values())

    def _suggestions(self, statement: Statement) -> Iterator[isl.PwAff]:
        """Yield the earliest place after what a statement depends on, and the latest before what depends on it."""
        for link in self._links:
            other = link.source if link.sink is statement else link.sink
            if statement in link[:2] and isinstance(place := self.places.get(other), isl.PwAff):
                pairs = link.pairs.reverse() if link.sink is statement else link.pairs
                yield from _pieces_of(pairs.apply_range(isl.Map.from_pw_aff(place)), is_latest=link.sink is statement)


def _is_satisfied(link: _PlaceConstraint, source: Place, sink: Place) -> bool:
    if isinstance(source, EndStrip) or isinstance(sink, EndStrip):
        start, end = (place if isinstance(place, EndStrip) else 0 for place in (source, sink))
        return start == end or (start < end and not link.is_tie)
    is_ordered = link.pairs.is_disjoint(source.gt_map(sink))
    return is_ordered and (not link.is_tie or link.pairs.is_disjoint(source.lt_map(sink)))


def _describe_violation(link: _PlaceConstraint) -> str:
    lines = [end.span.line if end.span else 0 for end in (link.source, link.sink)]
    if link.is_tie and not link.when_private:
        return f"values for one element of '{link.array.label}' would arrive in different strips"
    what = "a condition" if link.array.label == "taken" else f"'{link.array.label}'"
    where = f"at line {lines[0]}" if lines[0] == lines[1] else f"from line {lines[0]} to line {lines[1]}"
    return f"strips would break the dependence on {what} {where}"
