"""Plans a nest for several ranks: its phases, layouts and messages."""

from collections.abc import Collection, Iterator

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.axes import dimensions_along, runs_along_rows
from polygen.schedule.mpi.flows import Dataflow
from polygen.schedule.mpi.halos import Halo, ReadOffsets, halo_of, read_offsets_of
from polygen.schedule.mpi.inputs import NestInputs, inputs_of
from polygen.schedule.mpi.layouts import assign_layouts
from polygen.schedule.mpi.messages import Message, MessagePlanner
from polygen.schedule.mpi.model import NotSpread, Phase, RankLayout, SerialLoop, phases_in
from polygen.schedule.mpi.phases import PhaseFinder
from polygen.schedule.mpi.stores import find_may_stores, why_not_sendable
from polygen.schedule.planning.config import Config
from polygen.scop.analysis.dependences import Dependences, carries
from polygen.scop.analysis.reductions import match_reduction
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop


class Exchange(Record):
    """The messages that follow each step of a phase."""

    messages: list[Message]
    halo: Halo
    overlaps: bool  # a block's edge is computed first, and travels while the interior is


class DistributedArray(Record):
    """An array of which each rank stores what it owns, and what it has needed of the rest."""

    array: Array
    owners: RankLayout
    footprints: list[Message]


class SpreadPlan(Record):
    """The plan of a spread nest, ready to print."""

    scop: Scop
    body: list[Phase | SerialLoop]
    flows: Dataflow
    exchanges: dict[Phase, Exchange]
    distributed: list[DistributedArray]
    inputs: list[Message]  # from the owners of distributed arrays
    outputs: list[Message]  # to them
    # Set if the first phase computes its interior while the inputs travel: its read offsets in each distributed array.
    early: dict[Array, list[ReadOffsets]] | None
    results: list[Message]  # to every rank
    checked: NestInputs  # what the ranks compare, other than distributed arrays
    remarks: list[str]
    tile: int  # of factorizations

    @property
    def phases(self) -> list[Phase]:
        return list(phases_in(self.body))

    @property
    def layouts(self) -> list[RankLayout]:
        return list(dict.fromkeys(phase.layout for phase in self.phases if phase.layout))

    @property
    def lasting_temporaries(self) -> list[Array]:
        """The temporaries that carry values between steps or positions, and so cannot be left to the node's target."""
        users = [(array, phase) for phase in self.phases for s in phase.statements for array in s.arrays]
        lasting = (array for array, phase in users if array.is_temporary and not self.flows.is_private(array, phase))
        return list(dict.fromkeys(lasting))

    @property
    def may_stores(self) -> list[tuple[Array, isl.Set]]:
        """The elements that messages may copy, and that the entry test must show to lie in their variable."""
        statements = [statement for phase in self.phases if phase.axes for statement in phase.statements]
        return list(find_may_stores(statements, self.scop, [kept.array for kept in self.distributed]))

    def unit_of(self, layout: RankLayout) -> int:
        """Return the multiple to which a large layout's cuts are rounded."""
        return self.tile if any(phase.layout is layout and phase.is_factorization for phase in self.phases) else 1

    def face_costs(self, layout: RankLayout) -> list[int]:
        """Return, for each axis, the cost of one position on a face across it."""
        assert layout.model is not None
        halos = [exchange.halo for phase, exchange in self.exchanges.items() if phase.layout is layout]
        found = []
        for axis, loop in enumerate(layout.model.axes):
            sides = [side for halo in halos for side in halo.sides[axis]]
            width = sum(costs.UNBOUNDED_HALO if side.width is None else side.width for side in sides)
            cost = costs.SCATTERED_ELEMENT if runs_along_rows(loop, layout.model.main) else costs.ELEMENT
            found.append(max(width, 1) * cost)
        return found

    def home_of(self, layout: RankLayout) -> tuple[Array, tuple[int, ...]] | None:
        """Return the distributed array whose blocks a layout should follow, and its dimension along each axis."""
        assert layout.model is not None
        main, arrays = layout.model.main, [kept.array for kept in self.distributed]
        for effect in sorted(main.effects, key=lambda effect: not effect.is_write):
            if effect.access.array in arrays and (found := dimensions_along(layout.model.axes, effect.access, main)):
                return effect.access.array, found
        return None


def plan_spread(
    scop: Scop, dependences: Dependences, distributed: Collection[Array], config: Config, *, fast_math: bool
) -> SpreadPlan:
    """Plan a nest. Raises `NotSpread` if ranks would gain nothing, and no array is distributed."""
    flows = Dataflow(scop, frozenset(distributed))
    finder = PhaseFinder(scop, dependences, flows, frozenset(distributed), fast_math)
    body = assign_layouts(finder.parts(scop.statements, 0), finder)
    phases = list(phases_in(body))
    deepest = max(statement.depth for statement in scop.statements)
    if not distributed and not any(phase.is_concurrent and phase.main.depth == deepest for phase in phases):
        raise NotSpread(_why_not(next(phase for phase in phases if phase.main.depth == deepest), finder))
    planner = MessagePlanner(scop, phases, flows)
    exchanges = {phase: exchange for phase in phases if (exchange := _plan_exchange(phase, planner, finder))}
    owners = {a: RankLayout(("at",) * a.rank, isl.Set.universe(sets.set_space(a.rank))) for a in distributed}
    kept = [DistributedArray(array, layout, planner.footprints(array, layout)) for array, layout in owners.items()]
    gathered = [array for array in scop.arrays if array.is_live_out and array not in distributed]
    inputs = [message for part in kept for message in planner.inputs(part.array, part.owners)]
    first = body[0] if inputs and isinstance(body[0], Phase) else None
    is_edge_first = first in exchanges and exchanges[first].overlaps
    return SpreadPlan(
        scop,
        body,
        flows,
        exchanges,
        kept,
        inputs,
        [message for part in kept for message in planner.results(part.array, part.owners)],
        _plan_interior_first(first, finder) if first and not is_edge_first else None,
        [message for array in gathered for message in planner.results(array, None)],
        inputs_of(scop, flows, distributed),
        list(_remarks(phases, finder)),
        config.tile or costs.TILE,
    )


def _plan_exchange(phase: Phase, planner: MessagePlanner, finder: PhaseFinder) -> Exchange | None:
    if not (crossing := planner.crossing_flows(phase)) or not (messages := planner.after_step(phase, crossing)):
        return None
    halo = halo_of(phase, crossing, planner, finder.scop.context)
    return Exchange(messages, halo, halo.has_edge and _runs_in_any_order(phase, finder))


def _plan_interior_first(phase: Phase, finder: PhaseFinder) -> dict[Array, list[ReadOffsets]] | None:
    if phase.reductions or not _runs_in_any_order(phase, finder):
        return None
    return {
        array: read_offsets_of(phase, array, parts, finder.scop.context)
        for array, reads in finder.flows.live_in.items()
        if array in finder.distributed and (parts := [part for part in reads if part.statement in phase.statements])
    }


def _runs_in_any_order(phase: Phase, finder: PhaseFinder) -> bool:
    """Whether a block may be computed piece by piece."""
    by_array = finder.dependences.by_array
    shared = (array for array in by_array if not phase.reduces(array) and not finder.flows.is_private(array, phase))
    orders = (phase.within(by_array[array]) for array in shared)
    return phase.is_parallel and not any(carries(axis, order) for order in orders for axis in phase.axes)


def _remarks(phases: list[Phase], finder: PhaseFinder) -> Iterator[str]:
    for phase in phases:
        if not phase.is_concurrent and phase.main.depth > phase.level:
            how = "on one rank at a time" if phase.axes else "on each rank"
            where = f"the statement at line {phase.main.span.line if phase.main.span else '?'}"
            yield f"{where} runs {how}: {_why_not(phase, finder)}"


def _why_not(phase: Phase, finder: PhaseFinder) -> str:
    written = [(statement, array) for statement in phase.statements for array in statement.writes]
    for statement, array in written if not finder.fast_math else ():
        if not array.rank and not array.element.is_integer and match_reduction(statement, array, fast_math=True):
            return f"the updates of '{array.label}' have to keep their order without --fast-math"
    obstacle = why_not_sendable(phase.statements, finder.scop, finder.distributed)
    return obstacle or "its dependences leave ranks nothing to do at the same time"
