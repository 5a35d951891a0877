"""Order the overlap tests that read memory, so that none follows an index which the nest may overwrite first.

    out[i][j] = x[y[k[j]]]    =>    the rows of `out` miss `k`;  only then read y[k[j]], to find the range of `x`

If `out` overlaps `k`, then what `k` holds at entry need not be a subscript of `y` at all.
"""

from collections.abc import Iterator
from dataclasses import replace

from polygen.scop.model.checks import AddressRange, EntryChecks, IndexTerm
from polygen.scop.model.expr import Access, Call, Expr, Op, children


def split_into_stages(checks: EntryChecks) -> Iterator[EntryChecks]:
    """Yield the parts of the tests that must pass first, in order, and then all the tests."""
    extents = [*checks.single_extents, *(scan.extent for scan in checks.scans)]
    deepest = max(map(_depth_of_extent, extents), default=0)
    for depth in range(deepest - 1):
        stage = _select(checks, depth)
        if stage.scans or stage.index_ranges:
            yield stage
    yield checks


def _select(checks: EntryChecks, depth: int) -> EntryChecks:
    """The tests between the extents up to some depth."""

    def is_shallow(extent: AddressRange) -> bool:
        return _depth_of_extent(extent) <= depth

    scans = [scan for scan in checks.scans if is_shallow(scan.extent)]
    has_read_rows = not all(scan.is_written for scan in scans)  # otherwise, rows need no test against each other yet
    scans = [
        replace(scan, is_written=scan.is_written and has_read_rows, avoids=tuple(filter(is_shallow, scan.avoids)))
        for scan in scans
    ]
    if not any(scan.is_written for scan in scans):
        scans = [scan for scan in scans if scan.avoids]
    return replace(checks, disjoint=[pair for pair in checks.disjoint if all(map(is_shallow, pair))], scans=scans)


def _depth_of_extent(extent: AddressRange) -> int:
    """The longest chain of loads in finding an extent. Only from 2 on does one of them rely on a loaded value."""
    terms = (term for _, index in extent.gathered if index.measured for _, term in index.measured.terms)
    return max([_depth_of_address(extent.first), *map(_depth_of_term, terms)])


def _depth_of_term(term: IndexTerm) -> int:
    bounds = (max(_depth_of(sweep.low), _depth_of(sweep.end)) for sweep in term.sweeps)
    return sum(bounds) + _depth_of(term.value)


def _depth_of_address(access: Access) -> int:
    depths, rows = [_depth_of(index) for index in access.indices], access.array.pointer_rank
    return max([0, *depths, *(depth + 1 for depth in depths[:rows] if depth)])


def _depth_of(value: Expr) -> int:
    """The longest chain of loads in a value. A division by a loaded value, or a call on one, can trap as a load can."""
    if isinstance(value, Access):
        return _depth_of_address(value) + 1
    depths = [_depth_of(operand) for operand in children(value)]
    is_division = isinstance(value, Op) and value.op in ("/", "%")
    risky = depths[1:] if is_division else depths if isinstance(value, Call) and not value.choice else []
    return max([0, *depths, *(depth + 1 for depth in risky if depth)])
