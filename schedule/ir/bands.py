"""Find permutable bands: the loops that strategies tile and map to hardware."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.common.records import Record
from polygen.schedule.ir import tree
from polygen.schedule.ir.tree import Kind, Loop, Node
from polygen.scop.analysis.dependences import carries, drop_carried, find_sccs, restrict_to, select_backward
from polygen.scop.model.scop import Statement, domain_of, source_loop

SCHEDULER_BUDGET = 12_000_000
_MAX_SPREAD = 16  # of the distances in a stencil


class Band(Record):
    """Permutable loops around some statements, and the sequence of bands inside them."""

    statements: tuple[Statement, ...]
    loops: tuple[Loop, ...]
    inner: tuple["Band", ...] = ()

    def restrict_to(self, statements: Collection[Statement]) -> "Band":
        """The same loops around only some of the statements."""
        kept = tuple(statement for statement in self.statements if statement in statements)
        domain = domain_of(kept).universe()
        inner = (band.restrict_to(kept) for band in self.inner if set(band.statements) & set(kept))
        return Band(kept, tuple(loop.intersect_domain_union_set(domain) for loop in self.loops), tuple(inner))

    def within(self, instances: isl.UnionSet) -> "Band":
        """The same loops around only some instances. The caller puts the result below a filter for them."""
        parts = {sets.name_of(part): part for part in sets.sets_in(instances) if not part.is_empty()}
        pieces = {s: replace(s, domain=parts[s.name].coalesce()) for s in self.statements if s.name in parts}

        def cut(band: Band) -> Band:
            return Band(tuple(pieces[s] for s in band.statements), band.loops, tuple(map(cut, band.inner)))

        return cut(self.restrict_to(pieces))

    def select_dependences(self, dependences: isl.UnionMap) -> isl.UnionMap:
        """The dependences between this band's statements."""
        return restrict_to(dependences, domain_of(self.statements))

    def parallel_loops(self, dependences: isl.UnionMap) -> list[int]:
        """The positions of the loops that carry no dependence."""
        relevant = self.select_dependences(dependences)
        return [position for position, loop in enumerate(self.loops) if not carries(loop, relevant)]

    def move_to_front(self, positions: Sequence[int]) -> "Band":
        """Interchange the loops so that those at `positions` come first."""
        rest = [position for position in range(len(self.loops)) if position not in positions]
        return replace(self, loops=tuple(self.loops[position] for position in [*positions, *rest]))

    def distribute(self, dependences: isl.UnionMap) -> list["Band"]:
        """Distribute the loops: one band for each strongly connected component of the dependences."""
        if not self.loops and self.inner:
            return list(self.inner)
        return [self.restrict_to(cycle) for cycle in find_sccs(self.statements, dependences)]

    def insert_bands(self, leaf: Node) -> Node:
        """Insert these loops and the inner ones, unchanged, at a leaf of a schedule tree."""
        node = tree.enter_band(leaf, self.loops)
        node = tree.build_sequence(node, self.inner, lambda band: band.statements, lambda at, b: b.insert_bands(at))
        return tree.ancestor_at(node, leaf)

    def flatten(self) -> "Band":
        """Append the loops of a single inner band. Those may be strip-mined, but no longer reordered."""
        if len(self.inner) != 1:
            return self
        inner = self.inner[0].flatten()
        return Band(self.statements, self.loops + inner.loops, inner.inner)

    @property
    def has_inner_loops(self) -> bool:
        return any(band.loops or band.has_inner_loops for band in self.inner)


def source_bands_of(statements: Sequence[Statement], dependences: isl.UnionMap, level: int = 0) -> list[Band]:
    """The source's loops as bands, distributed as far as dependences allow."""
    bands = []
    for cycle in find_sccs(statements, dependences):
        relevant = restrict_to(dependences, domain_of(cycle))
        loops: list[Loop] = []
        for depth in range(level, min(statement.depth for statement in cycle)):
            loop = source_loop(cycle, depth)
            is_shared = len({statement.position[depth] for statement in cycle}) == 1
            if not is_shared or not select_backward(relevant, loop).is_empty():
                break
            loops.append(loop)
        end = level + len(loops)
        is_whole = len(cycle) == 1 and cycle[0].depth == end
        inner = [] if is_whole else source_bands_of(cycle, drop_carried(loops, relevant), end)
        bands.append(Band(tuple(cycle), tuple(loops), tuple(inner)))
    return bands


def is_skewed(band: Band) -> bool:
    """Whether some loop runs along more than one of a statement's counters."""
    return any(len(tree.levels_in(tree.loop_for(loop, s))) > 1 for loop in band.loops for s in band.statements)


def could_be_deeper(band: Band) -> bool:
    """Whether isl's scheduler is worth asking for a band with more loops."""
    # Skewed tiles of a domain with holes or separate pieces take isl minutes to scan, for code that is all guards.
    is_plain = all(s.domain.n_basic_set() == 1 and not s.domain.involves_locals() for s in band.statements)
    return is_plain and len(band.loops) < max(statement.depth for statement in band.statements)


def reschedule(band: Band, dependences: isl.UnionMap, context: isl.Set) -> Band:
    """Ask isl's scheduler for a deeper band, within a budget. It may skew, shift and interchange."""
    if not could_be_deeper(band):
        return band
    relevant = band.select_dependences(dependences)
    simpler = _drop_grid_bounds(relevant)
    found = band if simpler is None else _run_scheduler(band, simpler, context)
    return _run_scheduler(band, relevant, context) if could_be_deeper(found) else found


def _run_scheduler(band: Band, dependences: isl.UnionMap, context: isl.Set) -> Band:
    with suppress(OverBudget), budget(SCHEDULER_BUDGET):
        constraints = isl.ScheduleConstraints.on_domain(domain_of(band.statements)).set_context(context)
        constraints = constraints.set_validity(dependences).set_proximity(dependences).set_coincidence(dependences)
        proposed = _read_bands(constraints.compute_schedule().get_root().child(0), band.statements)
        return proposed[0] if len(proposed) == 1 and len(proposed[0].loops) > len(band.loops) else band
    return band


def _drop_grid_bounds(dependences: isl.UnionMap) -> isl.UnionMap | None:
    """Drop the grid's bounds from a stencil's dependences, since they only cost time. None if it is no stencil."""
    parts = []
    for part in sets.maps_in(dependences):
        if part.dim(sets.IN) == part.dim(sets.OUT) and not part.is_empty():
            distances = part.reset_tuple_id(sets.IN).reset_tuple_id(sets.OUT).deltas().project_out_all_params()
            if any(sets.length_of(distances, k) - 1 > _MAX_SPREAD for k in range(distances.dim(sets.SET))):
                return None
            moved = distances.coalesce().translation().set_tuple_id(sets.IN, part.get_tuple_id(sets.IN))
            part = moved.set_tuple_id(sets.OUT, part.get_tuple_id(sets.OUT))
        parts.append(part)
    return sets.union_map(parts)


def _read_bands(node: Node, statements: Sequence[Statement]) -> list[Band]:
    if sets.kind_of(node) == Kind.band:
        loops, child = tree.loops_of(node), node.child(0)
        inner = _read_bands(child, statements) if sets.kind_of(child) != Kind.leaf or len(statements) > 1 else []
        if node.band_get_permutable():
            return [Band(tuple(statements), tuple(loops), tuple(inner))]
        for loop in reversed(loops):
            inner = [Band(tuple(statements), (loop,), tuple(inner))]
        return inner
    if sets.kind_of(node) == Kind.leaf:
        return [Band((statement,), ()) for statement in statements]
    bands = []
    for child in tree.children(node):
        names = sets.names_in(child.filter_get_filter())
        bands += _read_bands(child.child(0), [statement for statement in statements if statement.name in names])
    return bands
