"""Print a schedule tree as C loops with OpenMP directives.

A band with axes becomes a loop over chunks, around its own loops. A serial loop around such bands is one parallel
region, in which every thread runs that loop: a barrier costs less than a region, and one thread needs none.
"""

import re
from itertools import groupby, product

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint, operator_name_of
from polygen.codegen.c.expressions import ExpressionPrinter, format_control, format_if, strip_braces
from polygen.codegen.c.heap import BufferArena
from polygen.codegen.c.loops import Clamp, LoopInfo
from polygen.codegen.c.printer import AstKind, AstPrinter, children_of, iterator_of, name_called, operands_of
from polygen.codegen.c.rendering import call_macro, format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.vector_expressions import VectorDialect
from polygen.codegen.openmp.bounds import find_whole_tile
from polygen.codegen.openmp.chunks import Cut, Range, print_cut
from polygen.codegen.openmp.conditional_loops import print_conditional_loop
from polygen.codegen.openmp.structure import (
    find_collapsible,
    find_sole_loop,
    has_threads,
    is_loop,
    mark_of,
    suits_one_team,
    walk_to,
)
from polygen.codegen.openmp.thread_team import ThreadTeam
from polygen.common import sets
from polygen.common.sets import kind_of
from polygen.schedule.ir import marks
from polygen.schedule.ir.marks import Action, Buffer, Parallel, Reduction, RegisterTile, Simd
from polygen.schedule.ir.tree import loop_for
from polygen.scop.model.scop import Statement

_SHORT_LOOP = 16  # lines
_FEW_VECTORS = 4


class OpenMpPrinter(AstPrinter):
    def __init__(self, scope: CodeScope, heap: BufferArena, team: ThreadTeam) -> None:
        super().__init__(scope)
        self.heap, self._team = heap, team
        self._in_threads = False
        self._is_serial = False  # in the copy of a parallel loop that has no region, and so no thread number of its own
        self._between_loops = False  # in a team, outside its loops
        self._tasks: tuple[str, str] | None = None  # the loops over waves and over their tiles, if those are tasks
        self._lanes = ""  # isl's name for the SIMD loop around the current node
        self._takes_turns = False  # in a team around a serial loop, outside its steps
        self._chunk: list[Range] = []  # along each axis
        self._clamps: dict[str, Clamp] = {}  # of the bands around the current node, by isl's name for the loop
        self._confined: frozenset[int] = frozenset()  # the axes along which the loops around it stay in the chunk

    def node(self, node: isl.AstNode) -> list[str]:
        kind, mark = kind_of(node), mark_of(node)
        if self._takes_turns and kind == AstKind.block:
            runs = ((is_shared, list(run)) for is_shared, run in groupby(children_of(node), has_threads))
            return [line for is_shared, run in runs for line in (self._nodes if is_shared else self._serial_step)(run)]
        if self._takes_turns and not has_threads(node):
            return self._serial_step([node])
        if isinstance(mark, Parallel) and mark.axes and not self._in_threads:
            return self._chunks(node, mark)
        if kind == AstKind.user and self._chunk:
            return self._confine(node, super().node(node))
        outer = self._clamps
        self._clamps = outer | mark.clamps if isinstance(mark, LoopInfo) and self._chunk else outer
        lines = super().node(node)
        self._clamps = outer
        return lines

    def _nodes(self, nodes: list[isl.AstNode]) -> list[str]:
        return [line for node in nodes for line in self.node(node)]

    def _chunks(self, node: isl.AstNode, mark: Parallel) -> list[str]:
        """Print a band that is cut at run time."""
        takes_turns, child = self._takes_turns, node.mark_get_node()
        cut = print_cut(self.scope, mark, self.build_at(node), is_static=takes_turns)
        if cut is None:
            return []
        self._takes_turns, self._in_threads, self._chunk = False, True, cut.ranges
        body = self.node(child)
        self._takes_turns, self._in_threads, self._chunk = takes_turns, False, []
        clauses = "schedule(static, 1)" if takes_turns else _schedule_clause(mark)
        clauses += self._reduction_clauses(mark.reductions)
        loop = [f"#pragma omp for {clauses} nowait", *format_block(cut.head, [*cut.inside, *body])]
        return format_block("", [*cut.before, *self._run_chunks(cut, loop, child)]) if body else []

    def _run_chunks(self, cut: Cut, loop: list[str], band: isl.AstNode) -> list[str]:
        if self._takes_turns:
            return [f"{self.scope.support('start_step', self._was_shared, cut.is_shared)};", *loop]
        if not self.scope.loops or len(loop) - len(cut.inside) - 3 > _SHORT_LOOP:
            return self._team.region(loop, cut.is_shared)
        self._in_threads = self._is_serial = True  # a region of one thread still costs as much as a short loop does
        serial = self.node(band)
        self._in_threads = self._is_serial = False
        return format_if(cut.is_shared, self._team.region(loop), serial)

    def plain_loop(self, node: isl.AstNode) -> list[str]:
        clamp, outer = self._clamp_of(node), self._confined
        if not clamp:
            return super().plain_loop(node)
        self._confined = outer | {clamp.axis} if clamp.is_exact else outer
        lines = self._counted_loop(node, self._range_of(node))
        self._confined = outer
        return lines

    def _clamp_of(self, loop: isl.AstNode) -> Clamp | None:
        return self._clamps.get(iterator_of(loop)) if self._has_unit_step(loop) else None

    def _has_unit_step(self, loop: isl.AstNode) -> bool:
        return is_loop(loop) and self.scope.affine.text(loop.for_get_inc()) == syntax.TRUE

    def _range_of(self, loop: isl.AstNode) -> Range:
        """Return the first and the last value of a loop that steps by one, within the current chunk."""
        test, text = loop.for_get_cond(), self.scope.affine.text
        first, last = text(loop.for_get_init()), text(test.op_get_arg(1))
        last = last if operator_name_of(test) == "le" else syntax.binary("-", last, syntax.TRUE)
        if not (clamp := self._clamp_of(loop)):
            return Range(first, last)
        within = self._chunk[clamp.axis].in_steps_of(clamp.step, self.scope)
        return Range(self.scope.support("max", first, within.first), self.scope.support("min", last, within.last))

    def _counted_loop(self, node: isl.AstNode, values: Range) -> list[str]:
        with self.counter(iterator_of(node)) as name:
            head = f"for (long {name} = {values.first}; {name} <= {values.last}; {name}++)"
            return format_control(head, self.loop_body(node))

    def statement(self, statement: Statement, printer: ExpressionPrinter) -> list[str]:
        if self._lanes in self.scope.loops:
            printer.low_bits = {self.scope.loops[self._lanes].code: self.scope.names.fixed("lane_counter")}
        return super().statement(statement, printer)

    def _unconfined(self, loop: isl.AstNode | None = None) -> dict[int, Clamp]:
        """By axis, the clamps that neither the loops around the current node nor one more `loop` enforce."""
        own = self._clamp_of(loop) if loop else None
        confined = self._confined | {own.axis} if own and own.is_exact else self._confined
        return {clamp.axis: clamp for clamp in self._clamps.values() if clamp.is_exact and clamp.axis not in confined}

    def _confine(self, call: isl.AstNode, lines: list[str]) -> list[str]:
        """Keep a statement to its chunk by a test, where isl has left no loop to clamp, or one with a stride."""
        left = self._unconfined()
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

    def _keeps_team(self, loop: isl.AstNode) -> bool:
        """Whether a serial loop becomes one region. That deals chunks in turn, so it cannot be dynamic."""
        if self._in_threads or self._takes_turns or not is_loop(loop):
            return False
        return not any(statement.omp.is_dynamic for statement in self.scope.scop.statements) and suits_one_team(loop)

    def _loop_in_team(self, loop: isl.AstNode) -> list[str]:
        self._takes_turns = True
        lines = self.plain_loop(loop)
        self._takes_turns = False
        return self._team.region([f"int {self.scope.names.fixed('was_shared')} = 0;", *lines])

    def _serial_step(self, nodes: list[isl.AstNode]) -> list[str]:
        self._takes_turns = False
        lines = self._nodes(nodes)
        self._takes_turns = True
        return format_block(f"if ({self.scope.support('does_serial_step', self._was_shared)})", lines) if lines else []

    @property
    def _was_shared(self) -> CExpr:
        return syntax.prefix("&", CExpr(self.scope.names.fixed("was_shared")))

    def declare(self, buffer: Buffer) -> list[str]:
        if buffer.is_in_registers:
            self.scope.spread[buffer.array] = names = _variables_of(buffer, self.scope)
            return [f"{buffer.array.element.name} {', '.join(f'{name} = 0' for name in names.values())};"]
        thread = self.scope.support("thread") if self._in_threads else None
        return self.heap.declare(buffer, syntax.FALSE if self._is_serial else thread, self.buffers)

    def vectors(self, tile: RegisterTile) -> VectorDialect:
        return VectorDialect("openmp/vectors", self.scope.names.fixed("vector_"))

    def action(self, action: Action, printer: ExpressionPrinter) -> list[str]:
        # As operands of a cast or a product.
        texts = {role: CExpr(text.at(syntax.UNARY)) for role, text in operands_of(action, printer).items()}
        return call_macro("openmp/actions", action.kind, name=self.scope.names.fixed, **texts)

    def mark(self, mark: object, child: isl.AstNode) -> list[str]:
        if isinstance(mark, marks.CriticalSection):
            return ["#pragma omp critical(polygen_sum)", *format_block("", self.node(child))]
        if isinstance(mark, Parallel) and self._between_loops:
            return self._share_work(mark, child)
        waves = find_sole_loop(child) if isinstance(mark, marks.TaskWavefront) else None
        if waves and (tiles := find_sole_loop(waves.for_get_body())):
            self._tasks, self._in_threads = (iterator_of(waves), iterator_of(tiles)), True
            lines = self.node(child)
            self._tasks, self._in_threads = None, False
            tokens = call_macro("openmp/tasks", "tokens", name=self.scope.names.fixed("tokens"))
            region = self._team.region(["#pragma omp single", *self._team.copy_variables(lines)])
            return format_block("", [*tokens, *region])
        if not isinstance(mark, marks.ThreadTeamRegion):
            return self.node(child)
        self._in_threads = self._between_loops = True
        lines = self.node(child)
        self._in_threads = self._between_loops = False
        return self._team.region(lines)

    def _share_work(self, mark: Parallel, child: isl.AstNode) -> list[str]:
        """Print a worksharing loop. If isl has dropped or split the loop, one thread has to do it all."""
        if find_sole_loop(child, through_tests=False):
            return [f"#pragma omp for {_schedule_clause(mark)} nowait", *self.node(child)]
        return ["#pragma omp single nowait", *format_block("", self.node(child))]

    def loop_body(self, node: isl.AstNode) -> list[str]:
        lines = super().loop_body(node)
        if not self._tasks or iterator_of(node) != self._tasks[1]:
            return lines
        wave, column = (self.scope.loops[iterator] for iterator in self._tasks)
        head = call_macro("openmp/tasks", "task", tokens=self.scope.names.fixed("tokens"), wave=wave, column=column)
        return [*head, *format_block("", lines)]

    def loop(self, node: isl.AstNode, band: LoopInfo | None) -> list[str]:
        mark = band.runs_as if band and not node.for_is_degenerate() else None
        if isinstance(mark, Simd):
            return self._simd_loop(node, mark)
        if self._keeps_team(node):
            return self._loop_in_team(node)
        if not isinstance(mark, Parallel) or band is None or self._in_threads:
            return self.plain_loop(node)
        nest = find_collapsible(node, band)
        clauses = f" collapse({len(nest)})" * (len(nest) > 1) + f" {_schedule_clause(mark)}"
        clauses += self._reduction_clauses(mark.reductions)
        self._in_threads = True
        lines = [f"#pragma omp for{clauses} nowait", *self.plain_loop(node)]
        self._in_threads = False
        has_enough = syntax.binary(">=", syntax.product(map(self.trips, nest)), syntax.integer(mark.least_trips))
        is_counted = mark.least_trips > (0 if self.scope.loops else 2)  # one idle region at the top does no harm
        pays_off = has_enough if is_counted else syntax.TRUE
        if not self.scope.loops or mark.least_trips <= 2 or len(lines) - 1 > _SHORT_LOOP:
            return self._team.region(lines, pays_off)
        # A region of one thread still costs as much as a short loop does.
        self._in_threads = self._is_serial = True
        serial = self.plain_loop(node)
        self._in_threads = self._is_serial = False
        return format_if(syntax.all_of([self._team.has_several, pays_off]), self._team.region(lines), serial)

    def _simd_loop(self, node: isl.AstNode, mark: Simd) -> list[str]:
        """Print a SIMD loop. A short one gets a copy for whole tiles, where compilers drop its tests and remainder."""
        pragma = f"#pragma omp simd simdlen({mark.length}){self._reduction_clauses(mark.reductions)}"
        if (
            not mark.reductions
            and self._has_unit_step(node)
            and not self._unconfined(node)
            and (conditional := print_conditional_loop(self, node, self._range_of(node), pragma, mark.length))
        ):
            return conditional
        heading = [] if self._only_reduces_integers(node, mark) else [pragma]
        outer, self._lanes = self._lanes, iterator_of(node) if self._has_unit_step(node) else ""
        lines = self._in_lanes(node, heading, self.plain_loop(node))
        whole = find_whole_tile(node, self.scope.affine) if mark.is_short and len(lines) <= _SHORT_LOOP else None
        if whole and whole.trips <= _FEW_VECTORS * mark.length:
            copy = self._counted_loop(node, Range(whole.first, whole.last))
            lines = format_if(whole.test, self._in_lanes(node, heading, copy), lines)
        self._lanes = outer
        return lines

    def _in_lanes(self, node: isl.AstNode, heading: list[str], loop: list[str]) -> list[str]:
        """Put a directive before a loop, and keep the low bits of its counter if the body uses them."""
        name = self.scope.names.fixed("lane_counter")
        if not self._lanes or not any(re.search(rf"\b{name}\b", line) for line in loop):
            return [*heading, *loop]
        body = [*(line[2:] for line in (loop[1:-1] if loop[0].endswith("{") else loop[1:])), f"{name}++;"]
        start = f"unsigned {name} = {syntax.cast('unsigned', self._range_of(node).first)};"
        directive = [f"{pragma} linear({name})" for pragma in heading]
        return format_block("", [start, *directive, *format_block(loop[0].removesuffix(" {"), body)])

    def _only_reduces_integers(self, loop: isl.AstNode, mark: Simd) -> bool:
        """Whether all that a loop does is reduce integers, which compilers vectorize unasked.

        Under a `reduction` clause GCC keeps a result for each lane. It combines those one by one, and cannot use the
        instructions that add neighbouring lanes: sums of absolute differences, and dot products.
        """
        results = {array for _, array in mark.reductions}
        if not results or not all(array.element.is_integer for array in results):
            return False
        names = {name_called(node) for node in walk_to(loop) if kind_of(node) == AstKind.user}
        statements = [statement for statement in self.scope.scop.statements if statement.name in names]
        return all(results.issuperset(statement.writes) for statement in statements)

    def _reduction_clauses(self, reductions: tuple[Reduction, ...]) -> str:
        buffers = {buffer.replaces: buffer.array for buffer in self.buffers}
        clauses = []
        for operator, local in ((operator, buffers[array]) for operator, array in reductions if array in buffers):
            names = self.scope.spread[local].values() if local in self.scope.spread else [self.scope.buffer_name(local)]
            clauses.append(f" reduction({operator}:{', '.join(names)})")
        return "".join(clauses)


def _variables_of(buffer: Buffer, scope: CodeScope) -> dict[tuple[str, ...], str]:
    elements = product(*(map(str, range(size)) for size in buffer.sizes if isinstance(size, int)))
    array = buffer.array
    return {indices: scope.names.of((array, k), f"{array.label}_{k}") for k, indices in enumerate(elements)}


def _schedule_clause(mark: Parallel) -> str:
    return f"schedule({'static' if mark.is_balanced else 'dynamic'})"
