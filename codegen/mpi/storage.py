"""Storage that a spread nest's block provides: a rank's part of a distributed array, and temporaries that last.

The statements keep their subscripts. They get a pointer to where element 0 would be, and the strides of what is kept.
"""

from dataclasses import replace

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.syntax import CExpr, array_literal
from polygen.codegen.c.volumes import guard_value
from polygen.codegen.mpi.scope import RankScope
from polygen.common import sets
from polygen.schedule.mpi.messages import RECEIVER, Message
from polygen.schedule.mpi.model import NotSpread, RankLayout, ValueRange
from polygen.scop.model.checks import AddressRange
from polygen.scop.model.expr import Array, Invariant, Op, Stride
from polygen.scop.model.scop import Scop
from polygen.scop.model.types import INT, LONG


def handle_of(array: Array) -> str:
    assert isinstance(array.base, Invariant)
    return array.base.text


def print_shape(scope: RankScope, array: Array) -> str:
    handle, pitches = handle_of(array), array_literal("long", scope.pitches(array))
    return f'__polygen_mpi_set_shape({handle}, "{handle}", {array.rank}, {pitches});'


def declare_owners(scope: RankScope, array: Array, owners: RankLayout) -> str:
    arguments = f"{handle_of(array)}, {array.rank}, {array_literal('long', scope.pitches(array))}"
    return f"const struct __polygen_mpi_layout *const {scope.layout(owners)} = __polygen_mpi_owners({arguments});"


def print_growth(scope: RankScope, footprint: Message) -> list[str]:
    layout, lines = footprint.receiver, list[str]()
    block = scope.ends_in(f"{scope.of_layout(layout, 'local')}.", RECEIVER, layout.axes) if layout else {}
    with scope.bind(block), scope.guard(footprint.elements.remove_divs().params(), lines) as body:
        ends = (ValueRange.of(footprint.elements, k) for k in range(footprint.array.rank))
        body.append(f"__polygen_mpi_grow({handle_of(footprint.array)}, {scope.box(ends)});")
    return lines


def declare_view(scope: RankScope, array: Array) -> list[str]:
    """Declare the pointer into a distributed array's part. It must follow all growth, since two arrays may be one."""
    handle = handle_of(array)
    pitches = [CExpr(f"__polygen_mpi_pitch({handle}, {k})") for k in range(array.rank - 1)]
    return _stand_in(scope, array, f"{array.label}_part", pitches, f"__polygen_mpi_origin({handle})")


def declare_temporary(scope: RankScope, array: Array) -> list[str]:
    """Declare a temporary on the stack, where the original has it."""
    name, scalar = scope.names.of((array, "memory"), f"{array.label}_"), array.element.name
    if not array.rank:
        scope.stand_ins[array] = replace(array, base=Invariant(array.element, name), steps=(), private_depth=0)
        return [f"{scalar} {name} = 0;"]
    elements = sets.unite(s.accessed_elements(array).range() for s in scope.scop.statements if array in s.arrays)
    if not elements.is_bounded():
        raise NotSpread(f"the data decides which elements of the local array '{array.label}' are used")
    ends = [ValueRange.of(elements, k).everywhere() for k in range(array.rank)]
    sizes = [scope.value(sets.shift(last.sub(first), 1).union_max(sets.constant(1))) for first, last in ends]
    pitches = [syntax.product(sizes[k + 1 :]) for k in range(array.rank)]
    offset = syntax.total(syntax.product([scope.value(ends[k].first), pitch]) for k, pitch in enumerate(pitches))
    before = syntax.product([offset, syntax.integer(array.element.size)])
    shifted = syntax.binary("-", CExpr(f"(unsigned long){name}"), before)
    origin = name if offset == syntax.FALSE else f"(void *)({shifted})"
    memory = f"{scalar} {name}[{syntax.product(sizes)}];"
    return [memory, *_stand_in(scope, array, f"{array.label}_at", pitches[:-1], origin)]


def _stand_in(scope: RankScope, array: Array, stem: str, pitches: list[CExpr], origin: str) -> list[str]:
    name, strides = scope.names.of((array, "origin"), stem), []
    lines = [f"{array.element.name} *const {name} = {origin};"]
    for dimension, pitch in enumerate(pitches):
        parameter, label = f"{array.name}_pitch{dimension}", f"{array.label}_pitch{dimension}"
        scope.loops[parameter], scope.pitch_labels[parameter] = CExpr(scope.names.of(parameter, label)), label
        lines.append(f"const long {scope.loops[parameter]} = {pitch};")
        strides.append(Stride(1, (parameter,)))
    base, steps = Invariant(array.element, name), ((*strides, Stride()),)
    scope.stand_ins[array] = replace(array, base=base, steps=steps, private_depth=0, is_sized=False)
    return lines


def print_bounds_test(scope: RankScope, array: Array, elements: isl.Set) -> CExpr:
    """Print the test that some elements lie in their variable. It forms no address of one that may not."""
    variable, pitches, when = handle_of(array), scope.pitches(array), elements.remove_divs().params().coalesce()
    site = scope.entry_point(scope.known.intersect(when))
    zero = scope.address(array, [syntax.FALSE] * array.rank)
    distance = CExpr(f"((const char *){zero} - (const char *)&{variable})")
    start = distance if array.rank < len(array.steps) else syntax.FALSE
    ends = [ValueRange.of(elements, k) for k in range(array.rank)]
    nonnegative = [site.value(first) for first, _ in ends if sets.as_int(first) != 0]
    strides = (stride for step in array.steps if not isinstance(step, str) for stride in step)
    nonnegative += [scope.stride(stride) for stride in strides if stride != Stride()]
    tests = [syntax.binary(">=", value, syntax.FALSE) for value in nonnegative]
    offsets = (syntax.product([site.value(bounds.last), pitch]) for bounds, pitch in zip(ends, pitches, strict=True))
    tests.append(syntax.binary("<", syntax.total([start, *offsets]), CExpr(f"(long)sizeof {variable}", syntax.UNARY)))
    return guard_value(scope, when, syntax.all_of(tests), syntax.TRUE)


def with_handles(scop: Scop, distributed: list[Array]) -> Scop:
    """Rewrite a nest's overlap tests for distributed arrays, which overlap only if their handles are equal."""

    def is_ordinary(extent: AddressRange) -> bool:
        return extent.first.array not in distributed

    def handle_at(extent: AddressRange) -> Invariant:
        return Invariant(LONG, f"(const void *){handle_of(extent.first.array)}")

    checks = scop.checks
    differ = [Op(INT, "!=", tuple(map(handle_at, pair))) for pair in checks.disjoint if not any(map(is_ordinary, pair))]
    disjoint = [pair for pair in checks.disjoint if all(map(is_ordinary, pair))]
    scans = [replace(scan, avoids=tuple(filter(is_ordinary, scan.avoids))) for scan in checks.scans]
    checks = replace(checks, conditions=[*checks.conditions, *differ], disjoint=disjoint, scans=scans)
    return replace(scop, checks=checks)
