"""Print the tests at a nest's entry. The cheap ones come first, and guard those that read memory."""

from enum import Enum
from functools import partial

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint
from polygen.codegen.c.expressions import ExpressionPrinter, format_control
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scans import print_scan
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.volumes import guard_value, print_volume, print_work
from polygen.common import sets
from polygen.schedule.planning.problem import Plan
from polygen.scop.model.checks import AddressRange, AnyOf, AtMost, RangeScan, RowFits, StridedSum
from polygen.scop.model.expr import Expr, Invariant, Stride
from polygen.scop.model.scop import Scop

CHECKS_PASS = "checks_pass"  # the variable for their outcome


class FallbackCause(Enum):
    """Why a test sends a run to the original loops, and the way out, as `verify` tells them."""

    RANGES = "a size is so large or small that an integer in the loops could wrap around", "try other sizes"
    ASSUMED = "the sizes do not meet --assume", "run it at sizes that do, or assume less"
    EMPTY = "the sizes leave these loops nothing to do", ""
    SMALL = "there is too little work at these sizes", ""
    LAYOUT = "a stride, a row's length, a pointer or a constant is not what the new code needs", "try other sizes"
    ENVIRONMENT = "floating-point traps are on, or a device lacks the mode that is set", "use the default modes"
    FORKED = "a forked process cannot use its parent's device", ""
    OVERLAP = "'{}' and '{}' overlap", "try arrays that do not overlap"
    SCATTERED = "rows or indirectly read elements of {} overlap other data", "try arrays that do not overlap"

    def __init__(self, message: str, advice: str) -> None:
        self.message, self.advice = message, advice


def trace_failure(scop: Scop, test: CExpr, cause: FallbackCause, *subjects: str) -> CExpr:
    """Make a part of the entry test report its failure, in code for `verify`. `subjects` fill the cause's message."""
    if scop.checks.traced is None or test == syntax.TRUE:
        return test
    words = syntax.string("\t".join([cause.name, *subjects]))
    return syntax.binary("||", test, CExpr(f"polygen_verify_fails({words})"))


class EntryTests:
    """Prints the run-time checks that choose between the new loops and the original ones."""

    def __init__(self, scope: CodeScope, plan: Plan) -> None:
        self._scope, self._scop, self._names, self._plan = scope, scope.scop, scope.names, plan
        self._passed = CExpr(scope.names.fixed(CHECKS_PASS))
        self._trace = partial(trace_failure, scope.scop)
        self._extents: dict[AddressRange, tuple[str, str]] = {}
        self._declarations: list[str] = []

    def print_sizes(self) -> CExpr:
        """Return the first test, which reads only the parameters."""
        return syntax.all_of([self._sizes_fit(), self._enough_work()])

    def print(self, sizes: CExpr | None = None) -> tuple[list[str], CExpr]:
        """Return statements, and the expression that holds after them if the optimized code may run.

        `sizes` is the outcome of the first test, if the caller has made that.
        """
        checks, passed = self._scop.checks, self._passed
        layout = (self._trace(self._condition(condition), FallbackCause.LAYOUT) for condition in checks.conditions)
        test = syntax.all_of([sizes or self.print_sizes(), *layout])
        if not checks.disjoint and not checks.scans:
            return [], test
        apart = syntax.all_of(self._disjoint(a, b) for a, b in checks.disjoint)
        lines = [f"{passed} = {apart};"] if checks.disjoint else []
        lines += self._scans(checks.scans)
        if checks.scans and checks.traced:
            labels = " and ".join(dict.fromkeys(f"'{scan.extent.first.array.label}'" for scan in checks.scans))
            lines.append(f"{passed} = {self._trace(passed, FallbackCause.SCATTERED, labels)};")
        return [f"int {passed} = {test};", *format_control(f"if ({passed})", self._declarations + lines)], passed

    def _sizes_fit(self) -> CExpr:
        """Test the parameters. If that fails in code for `verify`, the parts of the test tell why."""
        checks, site = self._scop.checks, self._scope.entry_point(sets.ALWAYS)
        test = site.condition(checks.holds)
        if checks.traced is None or test == syntax.TRUE:
            return test
        parts = [*map(site.condition, checks.traced), syntax.FALSE]
        causes = (FallbackCause.RANGES, FallbackCause.ASSUMED, FallbackCause.EMPTY)
        return syntax.binary("||", test, syntax.all_of(map(self._trace, parts, causes)))

    def _disjoint(self, a: AddressRange, b: AddressRange) -> CExpr:
        test = _test_disjoint(self._bounds(a), self._bounds(b))
        return self._trace(test, FallbackCause.OVERLAP, a.first.array.label, b.first.array.label)

    def _enough_work(self) -> CExpr:
        if not self._plan.least_work:
            return syntax.TRUE
        costs = [syntax.integer(self._plan.least_work)]
        for points, cost in self._plan.costs:
            costs.append(syntax.product([CExpr(f"{cost:g}"), print_volume(self._scope, points, "double")]))
        return self._trace(syntax.binary(">=", print_work(self._scope), syntax.total(costs)), FallbackCause.SMALL)

    def _condition(self, condition: Expr | AtMost | AnyOf | RowFits) -> CExpr:
        scope, known = self._scope, self._scop.context
        if isinstance(condition, AnyOf):
            return syntax.chain("||", [syntax.all_of(map(self._condition, option)) for option in condition.options])
        if isinstance(condition, Expr):
            return ExpressionPrinter(scope, scope.entry_point()).text(condition)
        site = scope.entry_point(known.intersect(condition.when))
        if isinstance(condition, AtMost):
            lower, upper = _to_affine(condition.left), _to_affine(condition.right)
            if lower is not None and upper is not None:
                fails = lower.gt_set(upper).intersect(condition.when)
                return scope.entry_point().condition(fails.complement().gist(known))
            left, right = self._sum(condition.left, site), self._sum(condition.right, site)
        else:
            row, element = (scope.size_of(condition.access.array, condition.step + k) for k in (0, 1))
            left, right = self._sum(condition.needed, site), syntax.cast("long", syntax.binary("/", row, element))
        return guard_value(scope, condition.when, syntax.binary("<=", left, right), syntax.TRUE)

    def _sum(self, terms: StridedSum, site: ProgramPoint) -> CExpr:
        by_stride: dict[Stride, isl.PwAff] = {}
        for stride, value in terms.terms:
            by_stride[stride] = by_stride[stride].add(value) if stride in by_stride else value
        products = (syntax.product([site.value(value), self._scope.stride(s)]) for s, value in by_stride.items())
        return syntax.total(products)

    def _bounds(self, extent: AddressRange) -> tuple[str, str]:
        """Return the variables for an extent's first address and the one after its last. Both are 0 if it is empty."""
        if extent not in self._extents:
            scope, label = self._scope, extent.first.array.label
            names = self._names.of((extent, 0), f"{label}_start"), self._names.of((extent, 1), f"{label}_end")
            printer = ExpressionPrinter(scope, scope.entry_point(self._scop.context.intersect(extent.when)))
            for name, address in zip(names, _addresses_of(extent, printer), strict=True):
                value = guard_value(scope, extent.when, address, syntax.FALSE)
                self._declarations.append(f"const unsigned long {name} = {value};")
            self._extents[extent] = names
        return self._extents[extent]

    def _scans(self, scans: list[RangeScan]) -> list[str]:
        """Test rows against other data as they are scanned. If any are written, list all and test them pairwise."""
        lists_rows = any(scan.is_written for scan in scans)
        lines = [line for scan in scans for line in self._scan(scan, lists_rows)]
        if lists_rows:
            rows, count = CExpr(self._names.fixed("rows")), CExpr(self._names.fixed("row_count"))
            capacity = syntax.total(print_volume(self._scope, scan.extent.when, "long") for scan in scans)
            allocation = f"__builtin_calloc({capacity.at(syntax.UNARY)} + 1, sizeof *{rows})"
            lines = [
                f"struct {self._scop.surroundings.prefix}row *const {rows} = {allocation};",
                f"long {count} = 0;",
                f"{self._passed} = {rows} != 0;",
                *format_control(f"if ({self._passed})", lines),
                f"{self._passed} &= {self._scope.support('are_disjoint', rows, count)};",
                f"__builtin_free({rows});",
            ]
        return format_control(f"if ({self._passed})", lines) if lines else []

    def _scan(self, scan: RangeScan, lists_rows: bool) -> list[str]:
        rows, count, start, end = map(self._names.fixed, ("rows", "row_count", "row_start", "row_end"))
        tests = syntax.all_of(_test_disjoint((start, end), self._bounds(other)) for other in scan.avoids)

        def body(printer: ExpressionPrinter) -> list[str]:
            first, after = _addresses_of(scan.extent, printer)
            lines = [f"const unsigned long {start} = {first};", f"const unsigned long {end} = {after};"]
            lines += [f"{self._passed} &= {tests};"] if scan.avoids else []
            entry = f"(__typeof__(*{rows})){{{start}, {end}, {int(scan.is_written)}}}"
            return format_block("", lines + [f"{rows}[{count}++] = {entry};"] * lists_rows)

        return print_scan(self._scope, scan.extent.when, body)


def _to_affine(total: StridedSum) -> isl.PwAff | None:
    result = sets.constant(0)
    for stride, value in total.terms:
        if len(stride.parameters) > 1 or (stride.parameters and not value.is_cst()):
            return None
        term = value.mul(sets.parameter(stride.parameters[0])) if stride.parameters else value
        result = result.add(sets.scale(term, stride.factor))
    return result


def _addresses_of(extent: AddressRange, printer: ExpressionPrinter) -> tuple[CExpr, CExpr]:
    if extent.last is None:
        assert isinstance(extent.first.array.base, Invariant)
        first = last = syntax.prefix("&", CExpr(extent.first.array.base.text))
    else:
        first, last = printer.address(extent.first), printer.address(extent.last)
    return syntax.cast("unsigned long", first), syntax.cast("unsigned long", syntax.binary("+", last, syntax.TRUE))


def _test_disjoint(a: tuple[str, str], b: tuple[str, str]) -> CExpr:
    return syntax.binary("||", *(syntax.binary("<=", CExpr(x[1]), CExpr(y[0])) for x, y in ((a, b), (b, a))))
