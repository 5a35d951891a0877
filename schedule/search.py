"""The cost-ranked search for a schedule. It knows no target.

The search fuses bands into groups, and picks the fastest `Candidate` for each group. A target subclasses `Search`
to propose and price candidates, in three stages. A stage is tried only if those before it found nothing good enough.

    direct          map the group's parallel loops to the hardware as they are
    restructured    change the loops, and search again in what that gives:
                      undo fusion, or sink parallel loops into the bands inside them
                      serialize a loop that carries dependences
                      skew the carried loops into a wavefront
                      split a loop at a pivot, if one iteration is an end of all its dependences
    last resorts    whatever takes long to work out

Candidates are priced without building a tree. If building the best one fails, the next is built, and at last the
loops as written.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field, replace
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from polygen.common.records import ValueRecord
from polygen.schedule.analysis.fusion import FusionGroup, group_bands
from polygen.schedule.analysis.workload import Demand
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.problem import NotOffloadable, Problem
from polygen.schedule.transform.split import insert_pieces, split_at_pivot
from polygen.schedule.transform.wavefront import skew_to_wavefront
from polygen.scop.analysis.dependences import restrict_to_instances, select_backward

_WORTH_EVALUATING = 0.8  # a proposal is skipped unless its lower bound is below this share of the best time so far
_ROUNDING = 1 + 1e-6


class Candidate(ValueRecord):
    """A schedule for some bands, with its modelled time. `build` inserts it at a leaf, or raises `NotOffloadable`."""

    seconds: float
    build: Callable[[Node], Node]
    demand: Demand = field(default_factory=Demand)  # for a target that prices a whole kernel from its parts
    is_narrow: bool = False  # it leaves most of the machine idle


class Proposal(NamedTuple):
    """A candidate that has not been priced yet. If it does not apply, `evaluate` returns None or raises why."""

    lower_bound: float
    evaluate: Callable[[], Candidate | None]


class Search(ABC):
    """Finds the fastest candidate for some bands, among those that a target's subclass proposes."""

    margin = 1.0  # a candidate must take less than this share of an earlier, simpler one's time to beat it
    why_slower = "the cost model expects new loops to be slower"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def search(self, bands: Sequence[Band], context: ScheduleContext, *, fuse: bool = True) -> Candidate:
        groups = self.form_groups(bands, context, fuse=fuse and self.problem.config.fuse != 0)
        chosen = self.merge_neighbours({group: self.choose(group, context) for group in groups}, context)

        def build(leaf: Node) -> Node:
            return tree.build_sequence(leaf, [*chosen], attrgetter("statements"), lambda at, g: chosen[g].build(at))

        candidates = list(chosen.values())
        return replace(_total(candidates, build), is_narrow=len(candidates) == 1 and candidates[0].is_narrow)

    def choose(self, group: FusionGroup, context: ScheduleContext) -> Candidate:
        """The best candidate for a group. If it cannot be built, it falls back on the others."""
        band = group.parts[0]
        if band.inner and not band.loops:
            return self.search(band.inner, context)
        context = context.restrict_to(Band(tuple(group.statements), ()))
        reasons: list[str] = []
        ranked: list[Candidate] = []
        baseline = self.keep_as_written(group, context, reasons)
        stages = [self.propose_direct, self.propose_restructured, self.propose_last_resorts]
        while stages and not (ranked and self.is_good_enough(ranked[0], baseline, group, context)):
            ranked = self._rank(stages.pop(0)(group, context), ranked, reasons)
        rank_later = cache(lambda stage: self._rank(stage(group, context), [], reasons))

        def best_first() -> Iterator[Candidate]:
            yield from ranked
            for stage in stages:
                yield from rank_later(stage)

        def build(leaf: Node) -> Node:
            for candidate in best_first():
                try:
                    if candidate.seconds <= baseline.seconds * _ROUNDING:
                        return self.check_tree(tree.ancestor_at(candidate.build(leaf), leaf))
                    reasons.append(self.why_slower)
                except NotOffloadable as why:
                    reasons.append(str(why))
            return baseline.build(leaf)

        return replace(min([baseline, *ranked[:1]], key=attrgetter("seconds")), build=build)

    def _rank(self, proposals: Iterable[Proposal], ranked: list[Candidate], reasons: list[str]) -> list[Candidate]:
        """Add to `ranked`, which has the best candidate first, the proposals that might beat that."""
        for proposal in sorted(proposals, key=attrgetter("lower_bound")):
            best = ranked[0].seconds if ranked else math.inf
            try:
                if proposal.lower_bound < best * _WORTH_EVALUATING and (candidate := proposal.evaluate()):
                    ranked = [candidate, *ranked] if candidate.seconds < best * self.margin else [*ranked, candidate]
            except NotOffloadable as why:
                reasons.append(str(why))
        return ranked[:1] + sorted(ranked[1:], key=attrgetter("seconds"))

    # What a target defines, or may override.

    @abstractmethod
    def propose_direct(self, group: FusionGroup, context: ScheduleContext) -> Iterator[Proposal]:
        """Candidate mappings that need no barrier or extra launch."""

    @abstractmethod
    def is_good_enough(
        self, best: Candidate, baseline: Candidate, group: FusionGroup, context: ScheduleContext
    ) -> bool:
        """Whether the later stages can be skipped. `baseline` is the loops as written."""

    def lower_bound(self, group: FusionGroup, context: ScheduleContext, serial: Sequence[Loop] = ()) -> float:
        """The least time of any candidate that synchronizes in each iteration of the outer and the `serial` loops."""
        return 0

    def keep_as_written(self, group: FusionGroup, context: ScheduleContext, reasons: Sequence[str]) -> Candidate:
        """The candidate that leaves a group alone, if any. When it is built, `reasons` says why the others failed."""

        def fail(leaf: Node) -> Node:
            raise NotOffloadable(reasons[0])

        return Candidate(math.inf, fail)

    def form_groups(self, bands: Sequence[Band], context: ScheduleContext, *, fuse: bool) -> list[FusionGroup]:
        return group_bands(bands, context.dependences, fuse=fuse)

    def merge_neighbours(
        self, chosen: dict[FusionGroup, Candidate], context: ScheduleContext
    ) -> dict[FusionGroup, Candidate]:
        """Replace the candidates of consecutive groups by one for them all, where that is faster."""
        return chosen

    def check_tree(self, subtree: Node) -> Node:
        """Return a subtree that a candidate has built, or raise `NotOffloadable` to reject it."""
        return subtree

    def propose_restructured(self, group: FusionGroup, context: ScheduleContext) -> Iterator[Proposal]:
        band, bound = group.parts[0], self.lower_bound(group, context)
        if len(group.parts) > 1:
            yield Proposal(bound, partial(self.search, group.parts, context, fuse=False))
        elif len(band.loops) > group.shared:
            yield from self.propose_carried(band, group.shared, context)
        elif band.has_inner_loops:
            sunk = [replace(part, loops=band.restrict_to(part.statements).loops + part.loops) for part in band.inner]
            yield Proposal(bound, partial(self.search, sunk, context, fuse=False))

    def propose_carried(self, band: Band, parallel: int, context: ScheduleContext) -> Iterator[Proposal]:
        """For a band whose first `parallel` loops are parallel, and whose others carry dependences."""
        carried = range(parallel, len(band.loops))
        forward = [k for k in carried if select_backward(context.dependences, band.loops[k]).is_empty()]
        for position in forward:
            yield self.serialize(band.move_to_front([position]), context)
            if not self.problem.is_low_effort:
                bound = self.lower_bound(FusionGroup((band,), 0), context)
                yield Proposal(bound, partial(self._split_at_pivot, band, position, context))
        if len(forward) > 1:
            yield from self.propose_wavefronts(band.move_to_front(forward), len(forward), context)

    def propose_wavefronts(self, band: Band, count: int, context: ScheduleContext) -> Iterator[Proposal]:
        """For a band along whose first `count` loops no dependence runs backward."""
        loops = *skew_to_wavefront(band.loops[:count]), *band.loops[count:]
        yield self.serialize(replace(band, loops=loops), context)

    def propose_last_resorts(self, group: FusionGroup, context: ScheduleContext) -> Iterator[Proposal]:
        return iter(())

    # Steps for the proposals of any target.

    def serialize(self, band: Band, context: ScheduleContext, *, is_atomic: bool = True) -> Proposal:
        """Run a band's first loop in order, and search inside it. If it `is_atomic`, isl prints it as one loop."""
        loop = band.loops[0]

        def evaluate() -> Candidate:
            within = context.inside([loop])
            body = self.search(replace(band, loops=band.loops[1:]).distribute(within.dependences), within)

            def build(leaf: Node) -> Node:
                node = tree.insert_band(leaf, [loop])
                return body.build((tree.make_atomic(node) if is_atomic else node).child(0))

            return _total([body], build)

        return Proposal(self.lower_bound(FusionGroup((band,), 0), context, [loop]), evaluate)

    def _split_at_pivot(self, band: Band, position: int, context: ScheduleContext) -> Candidate | None:
        pieces = split_at_pivot(band, position, context)
        if not pieces or len(pieces) == 1:
            return None
        candidates = []
        for piece in pieces:
            within = replace(context, dependences=restrict_to_instances(context.dependences, piece.instances))
            candidates.append(self.search(band.within(piece.instances).distribute(within.dependences), within))

        def build(leaf: Node) -> Node:
            remaining = iter(candidates)
            return insert_pieces(leaf, band, context, pieces, lambda at, *_: next(remaining).build(at))

        return _total(candidates, build)


def _total(parts: Sequence[Candidate], build: Callable[[Node], Node]) -> Candidate:
    """The candidate that runs some others in sequence."""
    return Candidate(sum(part.seconds for part in parts), build, Demand.total(part.demand for part in parts))
