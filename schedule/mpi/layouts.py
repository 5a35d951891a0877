"""Aligns phases: fuses neighbours that need no message between them, and gives those over one range one layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.mpi.axes import axis_of_subscripts, counters_of, dimensions_along, main_store
from polygen.schedule.mpi.model import Phase, RankLayout, SerialLoop, ValueRange, phases_in
from polygen.schedule.mpi.phases import PhaseFinder
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import domain_of

_MAX_HALO = 32  # the widest halo, and the most by which the ranges of phases in one layout differ

Body = Sequence[Phase | SerialLoop]


def assign_layouts(body: Body, finder: PhaseFinder) -> list[Phase | SerialLoop]:
    """Return the body with its phases fused, and a layout on each that has axes."""
    body = _fuse_neighbours(body, finder, {})
    layouts = _LayoutAssigner(finder)
    heaviest_first = sorted(phases_in(body), key=lambda phase: (not phase.axes, -phase.main.depth, -len(phase.axes)))
    assigned = {phase: layouts.assign(phase) for phase in heaviest_first}
    return _fuse_neighbours(body, finder, assigned)


def as_halo_width(value: isl.Val) -> int | None:
    """Convert a maximum distance to an int, or to None if it is too large for a halo."""
    if value.is_nan() or value.is_neginfty():  # of no values
        return 0
    return int(value.to_python()) if value.is_int() and value.to_python() <= _MAX_HALO else None


class _LayoutAssigner:
    def __init__(self, finder: PhaseFinder) -> None:
        self._finder = finder
        self._all: list[RankLayout] = []
        self._homes: dict[Array, tuple[RankLayout, tuple[int, ...]]] = {}  # with the dimension that is along each axis

    def assign(self, phase: Phase) -> Phase:
        phase = self._move_to_owners(phase) or phase
        if not phase.axes:
            return phase
        points, context = phase.values(phase.axes), self._finder.scop.context
        alike = (known for known in self._all if _are_alike(known.points, points, context))
        if (layout := phase.layout or next(alike, None)) is None:
            counters = (tree.counter_of(axis, [phase.main]) for axis in phase.axes)
            layout = RankLayout(tuple(counter.name if counter else "at" for counter in counters), points, phase)
            self._all.append(layout)
        layout.points = layout.points.union(points).coalesce()
        for statement in phase.statements:
            if (store := main_store(statement)) and (dimensions := dimensions_along(phase.axes, store, statement)):
                self._homes.setdefault(store.array, (layout, dimensions))
        return replace(phase, layout=layout)

    def _move_to_owners(self, phase: Phase) -> Phase | None:
        """Give light work, such as setting a boundary, to the ranks that compute the rest of its array."""
        stores = [main_store(statement) for statement in phase.statements]
        homes = [self._homes[store.array] for store in stores if store and store.array in self._homes]
        if len(homes) < len(stores) or len({layout for layout, _ in homes}) > 1 or phase.directions or phase.reductions:
            return None
        layout = homes[0][0]
        assert layout.model is not None
        found = [axis_of_subscripts(phase.statements, [along[k] for _, along in homes]) for k in range(layout.axes)]
        axes = tuple(axis for axis in found if axis)
        if len(axes) < layout.axes or not self._finder.can_send(phase.statements):
            return None
        is_spread = all(counters_of(axis, phase.main, phase.level) for axis in axes)
        flows = phase.within(self._finder.flows.every_pair)
        is_heavy = phase.main.depth >= layout.model.main.depth
        if (is_heavy and not is_spread) or any(carries(axis, flows) for axis in axes):
            return None
        fits = _covers(layout.points, phase.values(axes), self._finder.scop.context)
        return replace(phase, axes=axes, layout=layout) if fits else None


def _covers(box: isl.Set, points: isl.Set, context: isl.Set) -> bool:
    """Whether points reach at most a little beyond the bounds of a set."""
    if box.dim(sets.SET) != points.dim(sets.SET):
        return False
    ends = [(ValueRange.of(box, axis), ValueRange.of(points, axis)) for axis in range(box.dim(sets.SET))]
    excesses = (excess for a, b in ends for excess in (a.first.sub(b.first), b.last.sub(a.last)))
    return all(as_halo_width(sets.maximum_of(excess.intersect_params(context))) is not None for excess in excesses)


def _are_alike(left: isl.Set, right: isl.Set, context: isl.Set) -> bool:
    return _covers(left, right, context) and _covers(right, left, context)


def _fuse_neighbours(body: Body, finder: PhaseFinder, replacements: Mapping[Phase, Phase]) -> list[Phase | SerialLoop]:
    """Merge adjacent phases where possible. The node's target can then fuse their loops, and a step is saved."""
    parts: list[Phase | SerialLoop] = []
    for part in (replacements.get(old, old) if isinstance(old, Phase) else old for old in body):
        if isinstance(part, SerialLoop):
            parts.append(replace(part, body=tuple(_fuse_neighbours(part.body, finder, replacements))))
        elif parts and isinstance(parts[-1], Phase) and (both := _fuse(parts[-1], part, finder)):
            parts[-1] = both
        else:
            parts.append(part)
    return parts


def _fuse(a: Phase, b: Phase, finder: PhaseFinder) -> Phase | None:
    """Return the phase that runs both `a` and `b`, if there is one."""
    statements = tuple(sorted([*a.statements, *b.statements], key=lambda statement: statement.position))
    if not a.axes and not b.axes:
        # Before they are laid out, either may yet go to the ranks that have its data.
        return Phase(statements, a.level) if a.main.depth > a.level < b.main.depth else None
    shares_total = any(x.reduces(array) for x, y in ((a, b), (b, a)) for s in y.statements for array in s.arrays)
    if not a.is_parallel or not b.is_parallel or a.layout is not b.layout or shares_total:
        return None
    axes = [left.union_add(right) for left, right in zip(a.axes, b.axes, strict=False)]
    both = Phase(statements, a.level, tuple(axes), reductions=a.reductions + b.reductions, layout=a.layout)
    # With a false dependence between positions, they could not compute their edges first.
    flows, order = (
        both.within(pairs).intersect_domain(domain_of(a.statements)).intersect_range(domain_of(b.statements))
        for pairs in (finder.flows.every_pair, finder.flows.every_pair.union(finder.dependences.all))
    )

    def lines_up(count: int) -> bool:
        is_alike = a.layout or _are_alike(a.values(a.axes[:count]), b.values(b.axes[:count]), finder.scop.context)
        return bool(is_alike) and not any(carries(axis, order) for axis in axes[:count])

    count = next((count for count in range(len(axes), 0, -1) if lines_up(count)), 0)
    if count == len(a.axes) == len(b.axes):
        return both
    if count and not a.layout and not flows.is_empty() and (count == len(axes) or _is_far(both, count, flows, finder)):
        return replace(both, axes=tuple(axes[:count]))  # cutting further axes would take more than a halo
    return None


def _is_far(phase: Phase, axis: int, flows: isl.UnionMap, finder: PhaseFinder) -> bool:
    positions = tree.placements_of([phase.axes[axis]], phase.statements)
    moves = flows.intersect_params(finder.scop.context).apply_domain(positions).apply_range(positions).deltas()
    bounds = (bound for deltas in sets.sets_in(moves) for bound in (deltas.dim_max_val(0), deltas.dim_min_val(0).neg()))
    return any(as_halo_width(bound) is None for bound in bounds)
