"""Print the loops of a parallel band so that they run only one chunk. `schedule/ir/axes.py` says why that is legal."""

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint, operator_name_of
from polygen.codegen.c.expressions import format_control, strip_braces
from polygen.codegen.c.loops import Clamp, LoopInfo
from polygen.codegen.c.printer import AstKind, AstPrinter, iterator_of, name_called
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.openmp.chunks import Range
from polygen.codegen.openmp.structure import is_loop, mark_of, walk_to
from polygen.common import sets
from polygen.common.sets import kind_of
from polygen.schedule.ir.marks import FlatRows
from polygen.schedule.ir.tree import loop_for


class ClampedLoopPrinter(AstPrinter):
    """Keeps loops and statements within the current chunk, if there is one."""

    def __init__(self, scope: CodeScope) -> None:
        super().__init__(scope)
        self._chunk: list[Range] = []  # along each axis
        self._clamps: dict[str, Clamp] = {}  # of the bands around the current node, by isl's name for the loop
        self._confined: frozenset[int] = frozenset()  # the axes along which the loops around it stay in the chunk
        self._joined: dict[str, Range] = {}  # the values of a loop that has taken over the one around it

    def in_chunk(self, band: isl.AstNode, chunk: list[Range]) -> list[str]:
        """Print a band for the values that a chunk has along each axis."""
        self._chunk = chunk
        lines = self.node(band)
        self._chunk = []
        return lines

    def node(self, node: isl.AstNode) -> list[str]:
        if not self._chunk:
            return super().node(node)
        if kind_of(node) == AstKind.user:
            return self._confine(node, super().node(node))
        outer, mark = self._clamps, mark_of(node)
        self._clamps = outer | mark.clamps if isinstance(mark, LoopInfo) else outer
        lines = super().node(node)
        self._clamps = outer
        return lines

    def plain_loop(self, node: isl.AstNode) -> list[str]:
        clamp, outer = self._clamp_of(node), self._confined
        if not clamp and iterator_of(node) not in self._joined:
            return super().plain_loop(node)
        self._confined = outer | {clamp.axis} if clamp and clamp.is_exact else outer
        lines = self.counted_loop(node, self.range_of(node))
        self._confined = outer
        return lines

    def joined_loop(self, node: isl.AstNode) -> list[str] | None:
        """Print a loop over `FlatRows` and the one inside it as one. None if it is no such loop."""
        body = node.for_get_body()
        if not isinstance(mark_of(body), FlatRows) or not self.has_unit_step(node):
            return None
        inner = [found for found in walk_to(body) if kind_of(found) not in (AstKind.mark, AstKind.block, AstKind.user)]
        if len(inner) != 1 or not self.has_unit_step(inner[0]):  # isl has put a test between them
            return None
        rows, clamp, outer = self.range_of(node), self._clamp_of(node), self._confined
        test = inner[0].for_get_cond()
        is_inclusive = operator_name_of(test) == "le"
        length = syntax.total([self.scope.affine.text(test.op_get_arg(1)), syntax.integer(int(is_inclusive))])
        after = syntax.product([syntax.total([rows.last, syntax.TRUE]), length])
        self._joined = {
            iterator_of(inner[0]): Range(syntax.product([rows.first, length]), syntax.binary("-", after, syntax.TRUE))
        }
        self._confined = outer | {clamp.axis} if clamp and clamp.is_exact else outer
        with self.scope.bind({iterator_of(node): syntax.FALSE}):
            lines = self.node(body)
        self._joined, self._confined = {}, outer
        return format_block(f"if ({syntax.binary('<=', rows.first, rows.last)})", strip_braces(lines))

    def _clamp_of(self, loop: isl.AstNode) -> Clamp | None:
        return self._clamps.get(iterator_of(loop)) if self.has_unit_step(loop) else None

    def has_unit_step(self, loop: isl.AstNode) -> bool:
        return is_loop(loop) and self.scope.affine.text(loop.for_get_inc()) == syntax.TRUE

    def range_of(self, loop: isl.AstNode) -> Range:
        """Return the first and the last value of a loop that steps by one, within the current chunk."""
        if iterator_of(loop) in self._joined:
            return self._joined[iterator_of(loop)]
        test, text = loop.for_get_cond(), self.scope.affine.text
        first, last = text(loop.for_get_init()), text(test.op_get_arg(1))
        if operator_name_of(test) != "le":
            last = syntax.integer(-1) if last == syntax.FALSE else syntax.binary("-", last, syntax.TRUE)
        if not (clamp := self._clamp_of(loop)):
            return Range(first, last)
        within = self._chunk[clamp.axis].in_steps_of(clamp.step, self.scope)
        return Range(self.scope.support("max", first, within.first), self.scope.support("min", last, within.last))

    def counted_loop(self, node: isl.AstNode, values: Range) -> list[str]:
        with self.counter(iterator_of(node)) as name:
            head = f"for (long {name} = {values.first}; {name} <= {values.last}; {name}++)"
            return format_control(head, self.loop_body(node))

    def unconfined(self, loop: isl.AstNode | None = None) -> dict[int, Clamp]:
        """By axis, the clamps that neither the loops around the current node nor one more `loop` enforce."""
        own = self._clamp_of(loop) if loop else None
        confined = self._confined | {own.axis} if own and own.is_exact else self._confined
        return {clamp.axis: clamp for clamp in self._clamps.values() if clamp.is_exact and clamp.axis not in confined}

    def _confine(self, call: isl.AstNode, lines: list[str]) -> list[str]:
        """Keep a statement to its chunk by a test, where isl has left no loop to clamp, or one with a stride."""
        left = self.unconfined()
        if not left or not lines:
            return lines
        build, statement = self.build_at(call), self.scope.scop.by_name.get(name_called(call))
        site = ProgramPoint.of_statement(self.scope.affine, build)
        space = sets.set_space(call.user_get_expr().op_get_n_arg() - 1)
        tests = []
        for axis, clamp in left.items():
            value = loop_for(clamp.loop, statement) if statement else sets.coordinate(space, clamp.depth)
            tests.append(self._chunk[axis].in_steps_of(clamp.step, self.scope).contains(site.value(value)))
        return format_block(f"if ({syntax.all_of(tests)})", strip_braces(lines))
