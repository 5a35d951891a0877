"""Print the loops in which a rank lists what it sends or receives in one transfer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint
from polygen.codegen.c.expressions import ExpressionPrinter, format_control
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scans import print_scan
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.common import sets
from polygen.scop.c.lexer import lex_plain
from polygen.scop.communicate.model import BlockTransfer, CommunicateBlock, Generator, IntegerExpr, Slice, TransferSide

Body = Callable[[CExpr], list[str]]  # prints one instance of a transfer, given its peer rank


class SliceWindow(NamedTuple):
    """The part of a slice that is in the current strip, as offsets from its start."""

    dimension: int
    first: CExpr
    last: CExpr


def linear_rank(scope: CodeScope, block: CommunicateBlock, coordinates: Sequence[CExpr]) -> CExpr:
    site, total = scope.entry_point(), coordinates[0]
    for coordinate, extent in zip(coordinates[1:], block.extent_values[1:], strict=True):
        total = syntax.total([syntax.product([total, site.value(extent)]), coordinate])
    return total


def extreme_of(function: str, values: Iterable[CExpr]) -> CExpr:
    """Print the "min" or the "max" of one or more values."""
    return reduce(lambda left, right: syntax.call(f"__polygen_mpi_{function}", [left, right]), values)


def _declare_used(names: Sequence[str], value: Callable[[int], str], lines: list[str]) -> list[str]:
    used = set(lex_plain("\n".join(lines)))
    return [*(f"const long {name} = {value(k)};" for k, name in enumerate(names) if name in used), *lines]


@dataclass
class TransferPrinter:
    scope: CodeScope
    block: CommunicateBlock
    transfer: BlockTransfer
    shapes_differ: CExpr
    window: SliceWindow | None

    def scan(self, points: isl.Set, local: TransferSide, body: Body) -> list[str]:
        """Print loops that run `body` for the instances, among these points, whose `local` side is on this rank."""
        transfer = self.transfer
        other = transfer.source if local is transfer.target else transfer.target

        def instance(printer: ExpressionPrinter) -> list[str]:
            here, there = (self._coordinates(printer.site, side) for side in (local, other))
            lines = body(linear_rank(self.scope, self.block, there))
            lines = self._where_ranks_fit(local, here, other, there, lines)
            for clause in reversed(transfer.deferred):
                if isinstance(clause, Generator):
                    lines = self._loop(clause, lines)
                else:
                    lines = format_control(f"if ({clause.text})", lines)
            point = sets.coordinates(transfer.domain.get_space())
            return format_block("", _declare_used(transfer.names, lambda k: printer.site.value(point[k]).code, lines))

        return [] if points.is_empty() else print_scan(self.scope, points, instance)

    def from_notice(self, notice: str, body: Body) -> list[str]:
        return _declare_used(self.transfer.generators, lambda k: f"{notice}[{k + 2}]", body(CExpr(f"{notice}[0]")))

    def _coordinates(self, site: ProgramPoint, side: TransferSide) -> list[CExpr]:
        stem = "receiver" if side is self.transfer.target else "sender"
        values = enumerate(part.value for part in side.rank)
        return [CExpr(self.scope.names.of((stem, axis), stem)) if v is None else site.value(v) for axis, v in values]

    def _where_ranks_fit(
        self, local: TransferSide, here: list[CExpr], other: TransferSide, there: list[CExpr], lines: list[str]
    ) -> list[str]:
        """Test the ranks' coordinates that are not affine. The domain has settled the others."""
        declarations, tests, at_entry = [], [], self.scope.entry_point().value
        for axis, (place, extent) in enumerate(zip(self.block.coordinates, self.block.extent_values, strict=True)):
            for side, name in ((local, here[axis]), (other, there[axis])):
                if side.rank[axis].value is None and place.value is not None:
                    declarations.append(f"const long {name} = {side.rank[axis].text};")
                    start = f"{name} == {at_entry(place.value)}" if side is local else f"{name} >= 0"
                    tests.append(f"{start} && {name} < {at_entry(extent)}")
        return [*declarations, *format_control(f"if ({' && '.join(tests)})", lines)] if tests else lines

    def _loop(self, generator: Generator, lines: list[str]) -> list[str]:
        name, ends = generator.name, [[CExpr(f"(long){end.text}") for end in pair] for pair in generator.intervals]
        first, last = extreme_of("min", [low for low, _ in ends]), extreme_of("max", [high for _, high in ends])
        if len(ends) > 1:
            is_inside = " || ".join(f"({name} >= {low} && {name} <= {high})" for low, high in ends)
            lines = format_control(f"if ({is_inside})", lines)
        end = self.scope.names.of(("end", name), f"{name}_last")
        return format_control(f"for (long {name} = {first}, {end} = {last}; {name} <= {end}; {name}++)", lines)

    def elements(self, side: TransferSide) -> list[str]:
        """List one instance's elements of a side, a row at a time where they are neighbours."""
        transfer, size = self.transfer, f"sizeof {self.transfer.target.sample}"
        if side.root is None:
            value = self.scope.names.fixed("value")
            declaration = f"const __typeof__({transfer.target.sample}) {value} = {side.base};"
            return [declaration, f"__polygen_mpi_block_computed(&{value}, sizeof {value});"]
        other, verb = (transfer.source, "target") if side is transfer.target else (transfer.target, "source")
        lines, loops, indices, count = [], [], [], syntax.TRUE
        for dimension, (part, facing) in enumerate(zip(side.slices, other.slices, strict=True)):
            start, end = syntax.FALSE, CExpr(self.scope.names.of(("length", dimension), "length"))
            lines.append(f"const long {end} = {self._length(part, facing)};")
            if self.window and self.window.dimension == dimension:
                start, stop = (CExpr(self.scope.names.fixed(stem)) for stem in ("start", "stop"))
                lines.append(f"const long {start} = __polygen_mpi_max(0, {self.window.first});")
                lines.append(f"const long {stop} = __polygen_mpi_min({end}, {self.window.last} + 1);")
                end = stop
            offset = start
            if part is side.steps[-1]:
                count = end if start == syntax.FALSE else syntax.binary("-", end, start)
            else:
                offset = CExpr(self.scope.names.of(("offset", dimension), "offset"))
                loops.append(f"for (long {offset} = {start}; {offset} < {end}; {offset}++)")
            indices.append(syntax.total([CExpr(part.first.text), offset]).code)
        listing = [f"__polygen_mpi_block_{verb}(&{side.element_at(indices)}, {count}, {size});"]
        for head in reversed(loops):
            listing = format_control(head, listing)
        return lines + listing

    def _length(self, part: Slice, facing: Slice) -> CExpr:
        def text(length: IntegerExpr) -> CExpr:
            if length.value is None or length.value.involves_dims(sets.IN, 0, len(self.transfer.names)):
                return CExpr(length.text)
            return self.scope.entry_point().value(length.value.project_domain_on_params())

        a, b = part.length.value, facing.length.value
        are_equal = a is not None and b is not None and a.sub(b).non_zero_set().is_empty()
        if are_equal and self.shapes_differ == syntax.FALSE:
            return text(part.length)
        other = syntax.FALSE if self.shapes_differ == syntax.TRUE else text(facing.length)
        if self.shapes_differ not in (syntax.TRUE, syntax.FALSE) and not other.code.isidentifier():
            other = syntax.conditional(self.shapes_differ, syntax.FALSE, other)
        return syntax.call("__polygen_mpi_block_length", [text(part.length), other, self.shapes_differ])
