"""Group bands that can share their parallel tile loops.

Fusion here is by tiles, not by iterations: a tile of the producer runs, then the same tile of the
consumer. That keeps the data in cache or local memory and temporaries tile-sized, while each band
keeps its own loop order and micro-kernel.
"""

from collections.abc import Sequence
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.analysis.strides import find_innermost
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.scop import Statement, arrays_of, domain_of

_MAX_PARTS = 12


class FusionGroup(Record):
    """Fused bands, in execution order. The first `shared` loops of each correspond, and carry no dependence."""

    parts: tuple[Band, ...]
    shared: int
    required: int = 0  # the fewest shared loops that keep every part's reuse

    @property
    def statements(self) -> list[Statement]:
        return [statement for part in self.parts for statement in part.statements]

    @property
    def loops(self) -> list[Loop]:
        return [reduce(Loop.union_add, (part.loops[k] for part in self.parts)) for k in range(self.shared)]

    def find_contiguous(self, outer: Sequence[Loop]) -> int:
        """The position of the shared loop that runs along memory, inside the loops `outer`."""
        path = loop_paths(self.parts)[max(self.statements, key=lambda statement: statement.depth)]
        return find_innermost(self.statements, self.loops, [*outer, *path[self.shared :]], sets.union_map([]))


def group_bands(
    bands: Sequence[Band], dependences: isl.UnionMap, *, fuse: bool = True, by_rows: bool = False, alike: bool = False
) -> list[FusionGroup]:
    """Fuse bands greedily, each with the latest earlier group that it can legally join.

    With `by_rows`, one shared loop is enough for bands that pass each other a temporary, which then stays small. With
    `alike`, element-wise bands that only read the same array are fused too.
    """
    groups: list[FusionGroup] = []
    for band in bands:
        parallel = band.parallel_loops(dependences)
        has_reuse = len(parallel) < len(band.loops) or band.has_inner_loops
        required = len(parallel) if has_reuse else min(1, len(parallel))
        new = FusionGroup((band.move_to_front(parallel),), len(parallel), required)
        for position in reversed(range(len(groups))) if fuse else ():
            earlier = groups[position]
            passed = [statement for group in groups[position + 1 :] for statement in group.statements]
            is_free = dependences_between(dependences, earlier.statements, passed).is_empty()
            if is_free and (fused := _fuse(earlier, new, dependences, by_rows, alike and _are_alike(earlier, new))):
                del groups[position]
                new = fused
        groups.append(new)
    return groups


def deepen_fusion(group: FusionGroup, dependences: isl.UnionMap) -> list[FusionGroup]:
    """Split a group into runs of parts that pass each other a temporary and can share one more tile loop.

    That loop may carry dependences within a part, so its tiles run in order.
    """
    runs: list[FusionGroup] = []
    for part in group.parts:
        last = runs[-1] if runs else None
        if last and min(len(last.parts[0].loops), len(part.loops)) > group.shared and _pass_a_temporary(last, part):
            joined = FusionGroup((*last.parts, part), group.shared + 1)
            if not carries(joined.loops[-1], dependences_between(dependences, last.statements, part.statements)):
                runs[-1] = joined
                continue
        runs.append(FusionGroup((part,), group.shared))
    return runs


def _pass_a_temporary(first: FusionGroup, second: FusionGroup | Band) -> bool:
    return any(array.is_temporary for array in {*arrays_of(first.statements)} & {*arrays_of(second.statements)})


def dependences_between(
    dependences: isl.UnionMap, sources: Sequence[Statement], sinks: Sequence[Statement]
) -> isl.UnionMap:
    """The dependences from some statements to others."""
    return dependences.intersect_domain(domain_of(sources).universe()).intersect_range(domain_of(sinks).universe())


def _are_alike(first: FusionGroup, second: FusionGroup) -> bool:
    parts, read = (*first.parts, *second.parts), {*arrays_of(first.statements)} & {*arrays_of(second.statements)}
    is_flat = all(len(part.loops) == first.shared == second.shared and not part.has_inner_loops for part in parts)
    return is_flat and any(array.rank >= first.shared for array in read)


def _fuse(
    first: FusionGroup, second: FusionGroup, dependences: isl.UnionMap, by_rows: bool, are_alike: bool
) -> FusionGroup | None:
    if not first.shared or not second.shared or len(first.parts) + len(second.parts) > _MAX_PARTS:
        return None
    crossing = dependences_between(dependences, first.statements, second.statements)
    if crossing.is_empty() and not are_alike:
        return None
    matches: dict[int, int] = {}
    for left, loop in enumerate(first.loops):
        for right, other in enumerate(second.loops):
            if left not in matches and right not in matches.values() and not carries(loop.union_add(other), crossing):
                matches[left] = right
    required = max(first.required, second.required)
    if by_rows and _pass_a_temporary(first, second):
        required = min(required, max(1, len(matches)))
    keeps_outermost = 0 in matches and 0 in matches.values()
    if len(matches) < required or not (keeps_outermost or len(matches) == first.shared == second.shared):
        return None
    parts = [part.move_to_front(list(matches)) for part in first.parts]
    parts += [part.move_to_front(list(matches.values())) for part in second.parts]
    return FusionGroup(tuple(parts), len(matches), required)


def loop_paths(bands: Sequence[Band], above: Sequence[Loop] = ()) -> dict[Statement, list[Loop]]:
    """For each statement of some bands, all the loops around it, starting with those `above` the bands."""
    paths: dict[Statement, list[Loop]] = {}
    for band in bands:
        loops = [*above, *band.loops]
        paths |= dict.fromkeys(band.statements, loops) | loop_paths(band.inner, loops)
    return paths
