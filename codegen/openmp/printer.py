"""Print a schedule tree as C loops with OpenMP directives.

A band with axes becomes a loop over chunks, around its own loops. A serial loop around such bands is one parallel
region, in which every thread runs that loop: a barrier costs less than a region, and one thread needs none.

The printer has three layers: `clamped_loops.py`, `simd_loops.py` on top of that, and here threads and their buffers.
"""

from dataclasses import replace
from itertools import groupby, product

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import ExpressionPrinter, format_if
from polygen.codegen.c.heap import BufferArena
from polygen.codegen.c.loops import LoopInfo
from polygen.codegen.c.printer import AstKind, children_of, iterator_of, operands_of
from polygen.codegen.c.rendering import call_macro, format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.vector_expressions import VectorDialect
from polygen.codegen.openmp.chunks import Cut, print_cut
from polygen.codegen.openmp.scattered_sums import ScatteredSums
from polygen.codegen.openmp.simd_loops import SHORT_LOOP, SimdLoopPrinter
from polygen.codegen.openmp.structure import (
    find_collapsible,
    find_sole_loop,
    has_threads,
    is_loop,
    mark_of,
    suits_one_team,
)
from polygen.codegen.openmp.thread_team import ThreadTeam
from polygen.common.sets import kind_of
from polygen.schedule.ir import marks
from polygen.schedule.ir.marks import Action, Buffer, Parallel, RegisterTile, Simd
from polygen.scop.model.scop import Statement


class OpenMpPrinter(SimdLoopPrinter):
    """Prints one version of a nest."""

    def __init__(self, scope: CodeScope, heap: BufferArena, team: ThreadTeam) -> None:
        super().__init__(scope)
        self.heap, self._team = heap, team
        self._in_threads = False
        self._is_serial = False  # in the copy of a parallel loop that has no region, and so no thread number of its own
        self._between_loops = False  # in a team, outside its loops
        self._tasks: tuple[str, str] | None = None  # the loops over waves and over their tiles, if those are tasks
        self._takes_turns = False  # in a team around a serial loop, outside its steps
        self._sums: ScatteredSums | None = None  # of the parallel loop around this point

    def statement(self, statement: Statement, printer: ExpressionPrinter) -> list[str]:
        body = self._sums.redirect(statement.body) if self._sums else statement.body
        return super().statement(statement if body is statement.body else replace(statement, body=body), printer)

    def node(self, node: isl.AstNode) -> list[str]:
        kind, mark = kind_of(node), mark_of(node)
        if self._takes_turns and kind == AstKind.block:
            runs = ((is_shared, list(run)) for is_shared, run in groupby(children_of(node), has_threads))
            return [line for is_shared, run in runs for line in (self._nodes if is_shared else self._serial_step)(run)]
        if self._takes_turns and not has_threads(node):
            return self._serial_step([node])
        if isinstance(mark, Parallel) and mark.axes and not self._in_threads:
            return self._chunks(node, mark)
        return super().node(node)

    def _nodes(self, nodes: list[isl.AstNode]) -> list[str]:
        return [line for node in nodes for line in self.node(node)]

    def _chunks(self, node: isl.AstNode, mark: Parallel) -> list[str]:
        """Print a band that is cut at run time."""
        takes_turns, child = self._takes_turns, node.mark_get_node()
        cut = print_cut(self.scope, mark, self.build_at(node), is_static=takes_turns)
        if cut is None:
            return []
        sums = self._sums = ScatteredSums(self.scope, mark.reductions)
        self._takes_turns, self._in_threads = False, True
        body = self.in_chunk(child, cut.ranges)
        self._takes_turns, self._in_threads, self._sums = takes_turns, False, None
        clauses = "schedule(static, 1)" if takes_turns else _schedule_clause(mark)
        clauses += self.reduction_clauses(mark.reductions)
        loop = sums.around([f"#pragma omp for {clauses} nowait", *format_block(cut.head, [*cut.inside, *body])])
        return format_block("", [*cut.before, *self._run_chunks(cut, loop, child)]) if body else []

    def _run_chunks(self, cut: Cut, loop: list[str], band: isl.AstNode) -> list[str]:
        if self._takes_turns:
            return [f"{self.scope.support('start_step', self._was_shared, cut.is_shared)};", *loop]
        if not self.scope.loops or len(loop) - len(cut.inside) - 3 > SHORT_LOOP:
            return self._team.region(loop, cut.is_shared)
        self._in_threads = self._is_serial = True  # a region of one thread still costs as much as a short loop does
        serial = self.node(band)
        self._in_threads = self._is_serial = False
        return format_if(cut.is_shared, self._team.region(loop), serial)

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
            return self.simd_loop(node, mark)
        if self._keeps_team(node):
            return self._loop_in_team(node)
        if not isinstance(mark, Parallel) or band is None or self._in_threads:
            return self.joined_loop(node) or self.plain_loop(node)
        nest = find_collapsible(node, band)
        clauses = f" collapse({len(nest)})" * (len(nest) > 1) + f" {_schedule_clause(mark)}"
        clauses += self.reduction_clauses(mark.reductions)
        self._in_threads, self._sums = True, ScatteredSums(self.scope, mark.reductions)
        lines = self._sums.around([f"#pragma omp for{clauses} nowait", *self.plain_loop(node)])
        self._in_threads, self._sums = False, None
        has_enough = syntax.binary(">=", syntax.product(map(self.trips, nest)), syntax.integer(mark.least_trips))
        is_counted = mark.least_trips > (0 if self.scope.loops else 2)  # one idle region at the top does no harm
        pays_off = has_enough if is_counted else syntax.TRUE
        if not self.scope.loops or mark.least_trips <= 2 or len(lines) - 1 > SHORT_LOOP:
            return self._team.region(lines, pays_off)
        # A region of one thread still costs as much as a short loop does.
        self._in_threads = self._is_serial = True
        serial = self.plain_loop(node)
        self._in_threads = self._is_serial = False
        return format_if(syntax.all_of([self._team.has_several, pays_off]), self._team.region(lines), serial)


def _variables_of(buffer: Buffer, scope: CodeScope) -> dict[tuple[str, ...], str]:
    elements = product(*(map(str, range(size)) for size in buffer.sizes if isinstance(size, int)))
    array = buffer.array
    return {indices: scope.names.of((array, k), f"{array.label}_{k}") for k, indices in enumerate(elements)}


def _schedule_clause(mark: Parallel) -> str:
    return f"schedule({'static' if mark.is_balanced else 'dynamic'})"
