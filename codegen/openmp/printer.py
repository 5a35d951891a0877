"""Print a schedule tree as C loops with OpenMP directives."""

import re
from itertools import product

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import ExpressionPrinter, format_control, format_if
from polygen.codegen.c.heap import BufferArena
from polygen.codegen.c.loops import LoopInfo
from polygen.codegen.c.micro_kernel import VectorDialect
from polygen.codegen.c.printer import FOR, IF, AstPrinter, iterator_of, operands_of
from polygen.codegen.c.rendering import call_macro, format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.openmp.bounds import find_whole_tile
from polygen.codegen.openmp.thread_team import ThreadTeam
from polygen.common.sets import kind_of
from polygen.schedule.ir import marks
from polygen.schedule.ir.marks import Action, Buffer, Parallel, Reduction, RegisterTile, Simd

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
        waves = _find_sole_loop(child) if isinstance(mark, marks.TaskWavefront) else None
        if waves and (tiles := _find_sole_loop(waves.for_get_body())):
            self._tasks, self._in_threads = (iterator_of(waves), iterator_of(tiles)), True
            lines = self.node(child)
            self._tasks, self._in_threads = None, False
            tokens = call_macro("openmp/tasks", "tokens", name=self.scope.names.fixed("tokens"))
            return format_block("", [*tokens, *self._team.region(["#pragma omp single", *format_block("", lines)])])
        if not isinstance(mark, marks.ThreadTeamRegion):
            return self.node(child)
        self._in_threads = self._between_loops = True
        lines = self.node(child)
        self._in_threads = self._between_loops = False
        return self._team.region(lines)

    def _share_work(self, mark: Parallel, child: isl.AstNode) -> list[str]:
        """Print a worksharing loop. If isl has dropped or split the loop, one thread has to do it all."""
        if _find_sole_loop(child, through_tests=False):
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
        if not isinstance(mark, Parallel) or band is None or self._in_threads:
            return self.plain_loop(node)
        nest = _find_collapsible(node, band)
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
        lines = [pragma, *self.plain_loop(node)]
        whole = find_whole_tile(node, self.scope.affine) if mark.is_short and len(lines) <= _SHORT_LOOP else None
        if whole is None or whole.trips > _FEW_VECTORS * mark.length:
            return lines
        with self.counter(iterator_of(node)) as name:
            head = f"for (long {name} = {whole.first}; {name} <= {whole.last}; {name}++)"
            return format_if(whole.test, [pragma, *format_control(head, self.loop_body(node))], lines)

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


def _is_loop(node: isl.AstNode) -> bool:
    return kind_of(node) == FOR and not node.for_is_degenerate()


def _find_sole_loop(node: isl.AstNode, *, through_tests: bool = True) -> isl.AstNode | None:
    """Return the loop of the next band, if isl has made exactly one and nothing stands beside it."""
    band = None
    while not _is_loop(node):
        if kind_of(node) == isl.ast_node_type.mark and isinstance(mark := node.mark_get_id().user, LoopInfo | Parallel):
            band, node = band or (mark if isinstance(mark, LoopInfo) else None), node.mark_get_node()
        elif through_tests and kind_of(node) == IF and not node.if_has_else_node():
            node = node.if_get_then_node()
        else:
            return None
    return node if band and iterator_of(node) in band.names else None


def _find_collapsible(loop: isl.AstNode, band: LoopInfo) -> list[isl.AstNode]:
    """Return the loops of a band, from `loop` inward, that `collapse` accepts."""
    nest = [loop]
    while _is_loop(loop := loop.for_get_body()) and iterator_of(loop) in band.names:
        bounds = f"{loop.for_get_init().to_C_str()} {loop.for_get_cond().to_C_str()}"
        if not {*map(iterator_of, nest)}.isdisjoint(re.findall(r"\w+", bounds)):
            break
        nest.append(loop)
    return nest
