"""Plans a nest for several ranks: its phases, layouts and messages."""

from collections.abc import Iterator

import islpy as isl

from polygen.common import sets
from polygen.common.options import Options
from polygen.common.records import Record
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.axes import dimensions_along, runs_along_rows
from polygen.schedule.mpi.distribution import find_distributed
from polygen.schedule.mpi.flows import Dataflow
from polygen.schedule.mpi.halos import Halo, ReadOffsets, halo_of, read_offsets_of
from polygen.schedule.mpi.inputs import inputs_of
from polygen.schedule.mpi.layouts import assign_layouts
from polygen.schedule.mpi.messages import Message, MessagePlanner
from polygen.schedule.mpi.model import NotSpread, Phase, RankLayout, phases_in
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


class SpreadPlan:
    """The plan of a spread nest. Raises `NotSpread` if ranks would gain nothing, and no array is distributed."""

    def __init__(self, scop: Scop, dependences: Dependences, options: Options, config: Config) -> None:
        self.scop, self.options, self.strip = scop, options, config.strip
        self.tile = config.tile or costs.TILE  # of factorizations
        # The layout of each distributed array's owners. A rank stores what it owns, and what it has needed of the rest.
        distributed = find_distributed(scop, options.distribute)
        self.owners = {a: RankLayout(("at",) * a.rank, isl.Set.universe(sets.set_space(a.rank))) for a in distributed}
        self.flows = Dataflow(scop, distributed)
        finder = PhaseFinder(scop, dependences, self.flows, frozenset(distributed), options.fast_math)
        self.body = assign_layouts(finder.parts(scop.statements, 0), finder)
        self.phases = list(phases_in(self.body))
        deepest = max(statement.depth for statement in scop.statements)
        heavy = [phase for phase in self.phases if phase.main.depth == deepest]
        if not self.owners and not any(phase.is_concurrent for phase in heavy):
            raise NotSpread(_why_not(heavy[0], finder))
        planner = MessagePlanner(scop, self.phases, self.flows)
        self.exchanges = {phase: found for phase in self.phases if (found := _plan_exchange(phase, planner, finder))}
        self.footprints = [message for pair in self.owners.items() for message in planner.footprints(*pair)]
        self.inputs = [message for pair in self.owners.items() for message in planner.inputs(*pair)]  # from the owners
        self.outputs = [message for pair in self.owners.items() for message in planner.results(*pair)]  # to them
        gathered = (array for array in scop.arrays if array.is_live_out and array not in self.owners)
        self.results = [message for array in gathered for message in planner.results(array, None)]  # to every rank
        first = self.body[0] if self.inputs and isinstance(self.body[0], Phase) else None
        is_edge_first = first in self.exchanges and self.exchanges[first].overlaps
        self.early = _plan_interior_first(first, finder) if first and not is_edge_first else None
        self.checked = inputs_of(scop, self.flows, self.owners)  # what the ranks compare, other than distributed arrays
        self.remarks = list(_remarks(self.phases, finder))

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
        return list(find_may_stores(statements, self.scop, self.owners))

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

    def home_of(self, layout: RankLayout) -> tuple[RankLayout, tuple[int, ...]] | None:
        """Return the owners of the distributed array that a layout should follow, and its dimension along each axis."""
        assert layout.model is not None
        main = layout.model.main
        for access in (effect.access for effect in sorted(main.effects, key=lambda effect: not effect.is_write)):
            if access.array in self.owners and (found := dimensions_along(layout.model.axes, access, main)):
                return self.owners[access.array], found
        return None


def is_marked(scop: Scop, options: Options) -> bool:
    """Whether the user says that all ranks come to a nest together, with the same data."""
    return scop.surroundings.is_marked_to_spread or bool(options.grid or options.distribute)


def _plan_exchange(phase: Phase, planner: MessagePlanner, finder: PhaseFinder) -> Exchange | None:
    if not (crossing := planner.crossing_flows(phase)) or not (messages := planner.after_step(phase, crossing)):
        return None
    halo = halo_of(phase, crossing, planner, finder.scop.context)
    return Exchange(messages, halo, halo.has_edge and _runs_in_any_order(phase, finder))


def _plan_interior_first(phase: Phase, finder: PhaseFinder) -> dict[Array, list[ReadOffsets]] | None:
    """Return a phase's read offsets in each distributed array, if it can compute its interior while inputs travel."""
    if phase.reductions or not _runs_in_any_order(phase, finder):
        return None
    return {
        array: read_offsets_of(phase, array, parts, finder.scop.context)
        for array, reads in finder.flows.live_in.items()
        if array in finder.distributed and (parts := [(s, read) for s, read in reads if s in phase.statements])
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
