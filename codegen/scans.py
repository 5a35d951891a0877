"""Loops over a set, around a body of the caller's."""

from collections.abc import Callable

import islpy as isl

from polygen.codegen.expressions import ExpressionPrinter
from polygen.codegen.printer import Printer
from polygen.codegen.scope import Scope
from polygen.common import sets
from polygen.schedule import tree
from polygen.scop.model.expr import number
from polygen.scop.model.scop import Statement

Body = Callable[[ExpressionPrinter], list[str]]


def scanned(scope: Scope, points: isl.Set, body: Body) -> list[str]:
    scan = Statement(points.set_tuple_name("scan"), number(0), ("at",) * points.dim(sets.SET))
    leaf = isl.Schedule.from_domain(isl.UnionSet.from_set(scan.domain)).get_root().child(0)
    return _ScanPrinter(scope, body).print(tree.scan(leaf, scan, 0).get_schedule(), {scan.name: scan})


class _ScanPrinter(Printer):
    def __init__(self, scope: Scope, body: Body) -> None:
        super().__init__(scope)
        self._body = body

    def statement(self, statement: Statement, printer: ExpressionPrinter) -> list[str]:
        return self._body(printer)
