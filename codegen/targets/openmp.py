"""C with OpenMP. Everything stays inside the nest's block, so the rest of the file is untouched."""

import re

import islpy as isl

from polygen.codegen import syntax
from polygen.codegen.heap import Heap
from polygen.codegen.loops import LoopInfo
from polygen.codegen.micro_kernel import Vectors
from polygen.codegen.names import Names
from polygen.codegen.nest import nest_block
from polygen.codegen.printer import Printer, iterator_of
from polygen.codegen.rendering import render
from polygen.codegen.scope import Scope
from polygen.codegen.syntax import Text
from polygen.common.sets import kind_of, operator_of
from polygen.schedule.marks import Buffer, Parallel, Reduction, RegisterTile, Simd
from polygen.schedule.problem import Plan, Problem


def generate(problem: Problem, plan: Plan) -> list[str]:
    assert plan.schedule is not None
    scope = Scope(problem.scop, Names(problem.scop))
    printer = _OpenMpPrinter(scope)
    loops = printer.print(plan.schedule)
    threads, thread = (scope.names.fixed(name) for name in ("threads", "polygen_thread"))
    setup = render("openmp/threads", threads=threads, thread=thread) if printer.needs_thread_number else []
    block = nest_block(scope, loops, printer.heap, plan, setup, Text(threads))
    return [*block[:-1], f"  #undef {thread}", block[-1]] if setup else block


class _OpenMpPrinter(Printer):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.heap = Heap(scope)
        self.needs_thread_number = False
        self._in_threads = False

    def declare(self, buffer: Buffer) -> list[str]:
        thread = Text(f"{self.scope.names.fixed('polygen_thread')}()") if self._in_threads else None
        lines = self.heap.declare(buffer, thread)
        self.needs_thread_number |= thread is not None and any(thread.code in line for line in lines)
        return lines

    def vectors(self, tile: RegisterTile) -> Vectors:
        return Vectors("openmp/vectors", self.scope.names.fixed("vector_"))

    def loop(self, node: isl.AstNode, band: LoopInfo | None) -> list[str]:
        how = band.runs_as if band and not node.for_is_degenerate() else None
        if isinstance(how, Simd):
            return [f"#pragma omp simd simdlen({how.length}){self._clauses(how.reductions)}", *self.plain_loop(node)]
        if not isinstance(how, Parallel) or band is None or self._in_threads:
            return self.plain_loop(node)
        nest = _rectangular_nest(node, band)
        clauses = (
            f" collapse({len(nest)})" * (len(nest) > 1) + f" schedule({'static' if how.is_balanced else 'dynamic'})"
        )
        clauses += self._clauses(how.reductions)
        if self.scope.loops and len(nest) == 1:  # entered again and again, so do not wake threads for one tile
            clauses += f" if({self._has_second_iteration(node)})"
        self._in_threads = True
        lines = self.plain_loop(node)
        self._in_threads = False
        return [f"#pragma omp parallel for{clauses}", *lines]

    def _has_second_iteration(self, loop: isl.AstNode) -> Text:
        test, text = loop.for_get_cond(), self.scope.affine.text
        second = syntax.binary("+", text(loop.for_get_init()), text(loop.for_get_inc()))
        return syntax.binary(
            "<=" if operator_of(test) == isl.ast_expr_op_type.le else "<", second, text(test.op_get_arg(1))
        )

    def _clauses(self, reductions: tuple[Reduction, ...]) -> str:
        variables = [(operator, self.holder(array)) for operator, array in reductions]
        return "".join(f" reduction({op}:{self.scope.buffer_name(buffer.array)})" for op, buffer in variables if buffer)


def _rectangular_nest(loop: isl.AstNode, band: LoopInfo) -> list[str]:
    """The loops of a band, from `loop` inward, that `collapse` accepts."""
    nest = [iterator_of(loop)]
    while (
        kind_of(loop := loop.for_get_body()) == isl.ast_node_type.__members__["for_"] and not loop.for_is_degenerate()
    ):
        if iterator_of(loop) not in band.names or set(nest) & _variables(loop.for_get_init(), loop.for_get_cond()):
            break
        nest.append(iterator_of(loop))
    return nest


def _variables(*exprs: isl.AstExpr) -> set[str]:
    return {name for expr in exprs for name in re.findall(r"\w+", expr.to_C_str())}
