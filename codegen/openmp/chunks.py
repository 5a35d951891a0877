"""Print how a parallel band is cut into chunks at run time, and the loops that are clamped to a chunk."""

from typing import NamedTuple

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Parallel


class Range(NamedTuple):
    """The values of a loop in the current chunk."""

    first: CExpr
    last: CExpr

    def in_steps_of(self, step: int, scope: CodeScope) -> "Range":
        return self if step == 1 else Range(*(scope.support("floor_div", end, syntax.integer(step)) for end in self))

    def contains(self, value: CExpr) -> CExpr:
        return syntax.all_of([syntax.binary("<=", self.first, value), syntax.binary("<=", value, self.last)])


class Cut(NamedTuple):
    """The code that cuts a band."""

    before: list[str]  # computes the number of chunks
    is_shared: CExpr  # whether there are several
    head: str  # of the loop over them
    inside: list[str]  # declares the ranges
    ranges: list[Range]  # one for each axis


def print_cut(scope: CodeScope, mark: Parallel, build: isl.AstBuild, *, is_static: bool) -> Cut | None:
    """Cut the band at whose mark isl had this `build`, unless it is empty. `is_static` deals the chunks in turn."""
    names, prefix, by_name = scope.names, scope.scop.surroundings.prefix, scope.scop.by_name
    site, parts = ProgramPoint(scope.affine, build), sets.maps_in(build.get_schedule())
    # For each statement, its instances as a function of the loops around the mark.
    instances = {by_name[name]: part.reverse() for part in parts if (name := part.get_tuple_name(sets.IN)) in by_name}
    if not instances:
        return None
    axes, chunks, chunk = map(names.fixed, ("axes", "chunks", "chunk"))
    fields, inside, ranges = [], [], []
    for number, axis in enumerate(mark.axes):
        values = [part.apply_range(tree.placement_of([axis.loop], s)) for s, part in instances.items()]
        ends = [site.value(end).at(syntax.ASSIGNMENT) for end in _ends_of(sets.unite(values), 0)]
        fields.append(
            f"{{{', '.join([*ends, *map(str, (axis.tile, axis.grain, axis.overhead, axis.shortest, 0, 0, 0))])}}}"
        )
        label = tree.label_of(axis.loop, list(instances))
        first, last = (CExpr(names.of((end, number, label), f"{label}_{end}")) for end in ("first", "last"))
        start, end = (f"{prefix}edge(&{axes}[{number}], {chunk}, {after})" for after in (0, 1))
        inside.append(f"const long {first} = {start}, {last} = {end} - 1;")
        ranges.append(Range(first, last))
    counted = tree.deepest_of(list(instances)) if mark.least_work else []
    work = syntax.sum_with_counts([_print_volume(site, instances[statement]) for statement in counted])
    is_even = mark.is_balanced or (mark.is_uniform and is_static)
    how = prefix + ("evenly" if is_even else "by_tiles" if mark.is_uniform else "finely")
    count = f"{prefix}cut({axes}, {len(fields)}, {how}, {names.fixed('threads')}, {work}, {mark.least_work})"
    before = [f"struct {prefix}axis {axes}[] = {{{', '.join(fields)}}};", f"const long {chunks} = {count};"]
    head = f"for (long {chunk} = 0; {chunk} < {chunks}; {chunk}++)"
    return Cut(before, syntax.binary(">", CExpr(chunks), syntax.TRUE), head, inside, ranges)


def _ends_of(values: isl.Map, position: int) -> tuple[isl.PwAff, isl.PwAff]:
    """Bounds on a coordinate of a map's range. They may be loose, since only the balance depends on them."""
    values = values.remove_divs()
    if values.n_basic_map() > 1 and (hull := sets.hull(values)).wrap().is_bounded():
        values = hull
    return values.dim_min(position), values.dim_max(position)


def _print_volume(site: ProgramPoint, instances: isl.Map) -> CExpr:
    """Count the points of the box around a map's range, in floating point."""
    ends = (_ends_of(instances, position) for position in range(instances.dim(sets.OUT)))
    sides = [side for low, high in ends if (side := site.value(sets.shift(high.sub(low), 1))) != syntax.TRUE]
    return syntax.product([syntax.cast("double", sides[0]), *sides[1:]]) if sides else syntax.TRUE
