"""Print loops over the points of a set, around a body that the caller prints."""

from collections.abc import Callable, Sequence

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import ExpressionPrinter, format_control
from polygen.codegen.c.loops import LoopInfo, loop_id
from polygen.codegen.c.printer import AstPrinter, iterator_of
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.scop.model.checks import Sweep
from polygen.scop.model.expr import Literal, number
from polygen.scop.model.scop import Statement

ScanBody = Callable[[ExpressionPrinter], list[str]]
RunBody = Callable[[ExpressionPrinter, CExpr], list[str]]


def print_scan(scope: CodeScope, points: isl.Set, body: ScanBody) -> list[str]:
    return print_scan_by_runs(scope, points, lambda printer, _: body(printer), has_runs=False)


def sweep_around(scope: CodeScope, sweeps: Sequence[Sweep], body: ScanBody, *, only_ends: bool = False) -> ScanBody:
    """Put the loops of some sweeps around a scan's body. With `only_ends`, the last skips from its start to its end."""

    def print_loop(printer: ExpressionPrinter) -> list[str]:
        sweep, *inner = sweeps
        name = name_counter(scope, sweep, printer)
        low, end = (printer.text(value).at(syntax.ASSIGNMENT) for value in (sweep.low, sweep.end))
        stop = scope.names.of((sweep.counter.name, "end"), f"{name}_end")
        step = f"{name} = {name} < {stop} - 1 ? {stop} - 1 : {stop}" if only_ends and not inner else f"{name}++"
        if isinstance(sweep.end, Literal) and not only_ends:  # in the form that OpenMP can share
            head = f"for ({sweep.counter.type.name} {name} = {low}; {name} < {end}; {step})"
        else:
            head = f"for ({sweep.counter.type.name} {name} = {low}, {stop} = {end}; {name} < {stop}; {step})"
        return format_control(head, sweep_around(scope, inner, body, only_ends=only_ends)(printer))

    return print_loop if sweeps else body


def name_counter(scope: CodeScope, sweep: Sweep, printer: ExpressionPrinter) -> CExpr:
    """The variable for a sweep's counter, which the printer then knows."""
    counter = sweep.counter
    printer.locals[counter.name] = CExpr(scope.names.of(counter.name, f"{counter.label}_swept"))
    return printer.locals[counter.name]


def print_scan_by_runs(scope: CodeScope, points: isl.Set, body: RunBody, *, has_runs: bool = True) -> list[str]:
    """Print the body once for each run of points along the last coordinate: at its first point, with its length."""
    scan = Statement(points.set_tuple_name("scan"), number(0), ("at",) * points.dim(sets.SET))
    leaf = isl.Schedule.from_domain(isl.UnionSet.from_set(scan.domain)).get_root().child(0)
    printer = _ScanPrinter(scope, body, loop_id(scan.depth - 1) if has_runs else "")
    return printer.print(tree.scan(leaf, scan, 0).get_schedule(), {scan.name: scan})


class _ScanPrinter(AstPrinter):
    def __init__(self, scope: CodeScope, body: RunBody, run_loop: str) -> None:
        super().__init__(scope)
        self._body, self._run_loop, self._count = body, run_loop, syntax.TRUE

    def statement(self, statement: Statement, printer: ExpressionPrinter) -> list[str]:
        return self._body(printer, self._count)

    def loop(self, node: isl.AstNode, band: LoopInfo | None) -> list[str]:
        text = self.scope.affine.text
        if iterator_of(node) != self._run_loop or not self.is_run(node):
            return self.plain_loop(node)
        with self.counter(self._run_loop) as name:
            count = self._count = CExpr(self.scope.names.fixed("count"))
            body, self._count = self.loop_body(node), syntax.TRUE
            ends = f"const long {name} = {text(node.for_get_init())}, {count} = {self.trips(node, CExpr(name))};"
            return format_block("", [ends, *format_control(f"if ({count} > 0)", body)])
