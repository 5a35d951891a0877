"""Tell whether exact work on a set is worth doing. With several divisions, one step can take isl minutes."""

from collections.abc import Iterator
from contextlib import suppress

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget

_BUDGET = 100_000  # isl operations
_MAX_CASES = 6  # of one bound
_MAX_PIECES, _MAX_DIVISIONS = 16, 4  # of a set, and of each of its pieces


def count_divisions_by_piece(relation: isl.UnionMap) -> list[int]:
    """How many divisions each convex piece of a relation has."""
    return [piece.dim(sets.DIV) for part in sets.maps_in(relation) for piece in part.get_basic_maps()]


def is_easy_to_scan(points: isl.Set) -> bool:
    """Whether loops over a set are quick to generate. For those, isl must express its unknowns as divisions."""
    if not points.involves_locals():
        return True
    with suppress(OverBudget), budget(_BUDGET):
        pieces = points.compute_divs().get_basic_sets()
        is_few = len(pieces) <= max(_MAX_PIECES, points.n_basic_set())
        return is_few and all(piece.dim(sets.DIV) <= _MAX_DIVISIONS for piece in pieces)
    return False


def has_simple_bounds(points: isl.Set) -> bool:
    """Whether the ends of each coordinate, and of each row, are quick to find and have few cases."""
    if not points.involves_locals():
        return True
    with suppress(OverBudget), budget(_BUDGET):
        return all(bound.coalesce().n_piece() <= _MAX_CASES for bound in _find_bounds(points))
    return False


def _find_bounds(points: isl.Set) -> Iterator[isl.PwAff]:
    rank = points.dim(sets.SET)
    for position in range(rank):
        yield points.dim_min(position)
        yield points.dim_max(position)
    for piece in points.get_basic_sets() if rank > 1 else ():
        rows = isl.Map.from_range(isl.Set.from_basic_set(piece)).move_dims(sets.IN, 0, sets.OUT, 0, rank - 1)
        yield rows.dim_min(0)
        yield rows.dim_max(0)
