"""Print a schedule tree as C loops with OpenMP directives.

A band with axes becomes a loop over pieces, around its own loops. A serial loop around such bands is one parallel
region, in which every thread runs that loop: a barrier costs less than a region, and one thread needs none.
"""

import re
from collections.abc import Iterator
from itertools import groupby, product

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint, operator_name_of
from polygen.codegen.c.expressions import ExpressionPrinter, format_control, format_if, strip_braces
from polygen.codegen.c.heap import BufferArena
from polygen.codegen.c.loops import Clamp, LoopInfo
from polygen.codegen.c.micro_kernel import VectorDialect
from polygen.codegen.c.printer import FOR, IF, AstKind, AstPrinter, children_of, iterator_of, name_called, operands_of
from polygen.codegen.c.rendering import call_macro, format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.openmp.bounds import find_whole_tile
from polygen.codegen.openmp.pieces import Cut, Range, print_cut
from polygen.codegen.openmp.thread_team import ThreadTeam
from polygen.common import sets
from polygen.common.sets import kind_of
from polygen.schedule.ir import marks
from polygen.schedule.ir.marks import Action, Buffer, Parallel, Reduction, RegisterTile, Simd, Storage
from polygen.schedule.ir.tree import loop_for
from polygen.scop.model.scop import arrays_of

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
        self._takes_turns = False  # in a team around a serial loop, outside its steps
        self._piece: list[Range] = []  # along each axis
        self._clamps: dict[str, Clamp] = {}  # of the bands around the current node, by isl's name for the loop
        self._confined: frozenset[int] = frozenset()  # the axes along which the loops around it stay in the piece

    def node(self, node: isl.AstNode) -> list[str]:
        kind, mark = kind_of(node), _mark_of(node)
        if self._takes_turns and kind == AstKind.block:
            runs = ((is_shared, list(run)) for is_shared, run in groupby(children_of(node), _has_threads))
            return [line for is_shared, run in runs for line in (self._nodes if is_shared else self._serial_step)(run)]
        if self._takes_turns and not _has_threads(node):
            return self._serial_step([node])
        if isinstance(mark, Parallel) and mark.axes and not self._in_threads:
            return self._pieces(node, mark)
        if kind == AstKind.user and self._piece:
            return self._confine(node, super().node(node))
        outer = self._clamps
        self._clamps = outer | mark.clamps if isinstance(mark, LoopInfo) and self._piece else outer
        lines = super().node(node)
        self._clamps = outer
        return lines

    def _nodes(self, nodes: list[isl.AstNode]) -> list[str]:
        return [line for node in nodes for line in self.node(node)]

    def _pieces(self, node: isl.AstNode, mark: Parallel) -> list[str]:
        """Print a band that is cut at run time."""
        takes_turns, child = self._takes_turns, node.mark_get_node()
        cut = print_cut(self.scope, mark, self.build_at(node), is_static=takes_turns)
        if cut is None:
            return []
        self._takes_turns, self._in_threads, self._piece = False, True, cut.ranges
        body = self.node(child)
        self._takes_turns, self._in_threads, self._piece = takes_turns, False, []
        clauses = "schedule(static, 1)" if takes_turns else _schedule_clause(mark)
        clauses += self._reduction_clauses(mark.reductions)
        loop = [f"#pragma omp for {clauses} nowait", *format_block(cut.head, [*cut.inside, *body])]
        return format_block("", [*cut.before, *self._run_pieces(cut, loop, child)]) if body else []

    def _run_pieces(self, cut: Cut, loop: list[str], band: isl.AstNode) -> list[str]:
        if self._takes_turns:
            return [f"{self.scope.support('start_step', self._was_shared, cut.is_shared)};", *loop]
        if not self.scope.loops or len(loop) - len(cut.inside) - 3 > _SHORT_LOOP:
            return self._team.region(loop, cut.is_shared)
        self._in_threads = self._is_serial = True  # a region of one thread still costs as much as a short loop does
        serial = self.node(band)
        self._in_threads = self._is_serial = False
        return format_if(cut.is_shared, self._team.region(loop), serial)

    def plain_loop(self, node: isl.AstNode) -> list[str]:
        clamp, text = self._clamps.get(iterator_of(node)), self.scope.affine.text
        if not clamp or node.for_is_degenerate() or text(node.for_get_inc()) != syntax.TRUE:
            return super().plain_loop(node)
        test, outer = node.for_get_cond(), self._confined
        end, within = text(test.op_get_arg(1)), self._piece[clamp.axis].in_steps_of(clamp.step, self.scope)
        end = end if operator_name_of(test) == "le" else syntax.binary("-", end, syntax.TRUE)
        first = self.scope.support("max", text(node.for_get_init()), within.first)
        last = self.scope.support("min", end, within.last)
        self._confined = outer | {clamp.axis} if clamp.is_exact else outer
        with self.counter(iterator_of(node)) as name:
            lines = format_control(f"for (long {name} = {first}; {name} <= {last}; {name}++)", self.loop_body(node))
        self._confined = outer
        return lines

    def _confine(self, call: isl.AstNode, lines: list[str]) -> list[str]:
        """Keep a statement to its piece by a test, where isl has left no loop to clamp, or one with a stride."""
        left = {c.axis: c for c in self._clamps.values() if c.is_exact and c.axis not in self._confined}
        if not left or not lines:
            return lines
        build, statement = self.build_at(call), self.scope.scop.by_name.get(name_called(call))
        site = ProgramPoint.of_statement(self.scope.affine, build)
        space = sets.set_space(call.user_get_expr().op_get_n_arg() - 1)
        tests = []
        for axis, clamp in left.items():
            value = loop_for(clamp.loop, statement) if statement else sets.coordinate(space, clamp.depth)
            tests.append(self._piece[axis].in_steps_of(clamp.step, self.scope).contains(site.value(value)))
        return format_block(f"if ({syntax.all_of(tests)})", strip_braces(lines))

    def _keeps_team(self, loop: isl.AstNode) -> bool:
        """Whether a serial loop can be one region: its bands have axes, and share nothing that it declares."""
        is_dynamic = any(statement.omp.is_dynamic for statement in self.scope.scop.statements)
        if self._in_threads or self._takes_turns or is_dynamic or not _has_threads(loop):
            return False
        marks_on_paths = (_mark_of(node) for node in _outside_threads(loop) if _has_threads(node))
        return all(map(_suits_turns, marks_on_paths))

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
        if _is_loop(node) and self._keeps_team(node):
            return self._loop_in_team(node)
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
        if self._is_widening_sum(node, mark):
            return self.plain_loop(node)
        pragma = f"#pragma omp simd simdlen({mark.length}){self._reduction_clauses(mark.reductions)}"
        lines = [pragma, *self.plain_loop(node)]
        whole = find_whole_tile(node, self.scope.affine) if mark.is_short and len(lines) <= _SHORT_LOOP else None
        if whole is None or whole.trips > _FEW_VECTORS * mark.length:
            return lines
        with self.counter(iterator_of(node)) as name:
            head = f"for (long {name} = {whole.first}; {name} <= {whole.last}; {name}++)"
            return format_if(whole.test, [pragma, *format_control(head, self.loop_body(node))], lines)

    def _is_widening_sum(self, loop: isl.AstNode, mark: Simd) -> bool:
        """Whether a loop only adds narrow integers into wider ones, which compilers vectorize unasked.

        Under a `reduction` clause GCC keeps a sum for each lane, and so cannot use the instructions that add
        neighbouring lanes: sums of absolute differences, and dot products.
        """
        sums = {array for operator, array in mark.reductions if operator == "+" and array.element.is_integer}
        if not sums or len(sums) < len(mark.reductions):
            return False
        names = {name_called(node) for node in _outside_threads(loop) if kind_of(node) == AstKind.user}
        statements = [statement for statement in self.scope.scop.statements if statement.name in names]
        terms = [array.element for array in arrays_of(statements) if array.rank and array not in sums]
        is_narrow = bool(terms) and all(scalar.is_integer and scalar.size <= 2 for scalar in terms)
        return is_narrow and all(sums.issuperset(statement.writes) for statement in statements)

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


def _mark_of(node: isl.AstNode) -> object:
    return node.mark_get_id().user if kind_of(node) == AstKind.mark else None


def _outside_threads(node: isl.AstNode) -> Iterator[isl.AstNode]:
    """Yield a node and all below it, down to the `Parallel` marks."""
    yield node
    kind, children = kind_of(node), []
    if kind == AstKind.block:
        children = children_of(node)
    elif kind == FOR:
        children = [node.for_get_body()]
    elif kind == IF:
        children = [node.if_get_then_node(), *([node.if_get_else_node()] if node.if_has_else_node() else [])]
    elif kind == AstKind.mark and not isinstance(_mark_of(node), Parallel):
        children = [node.mark_get_node()]
    for child in children:
        yield from _outside_threads(child)


def _has_threads(node: isl.AstNode) -> bool:
    return any(isinstance(_mark_of(below), Parallel) for below in _outside_threads(node))


def _suits_turns(mark: object) -> bool:
    """Whether every thread of a team may pass a mark, on its way to a parallel band."""
    if isinstance(mark, Parallel):
        return bool(mark.axes) and not mark.reductions
    if isinstance(mark, LoopInfo):
        return mark.runs_as is None
    return mark is None or (isinstance(mark, Storage) and not mark.buffers)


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
