"""Print the addresses at which the extents of the overlap tests start and end, and the ranges of their subscripts."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import ExpressionPrinter, format_control
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scans import print_scan, sweep_around
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.volumes import guard_value
from polygen.scop.model.checks import AddressRange, IndexLimits, IndexRange, IndexTerm, MeasuredIndex
from polygen.scop.model.expr import Call, Expr, Invariant, Literal, Local, is_op, walk
from polygen.scop.model.types import INT, LONG, SIZE, Scalar

Ends = tuple[CExpr, CExpr]
_WIDEST = 1 << 36  # between the extremes of a term. Beyond it, their sum or an address could wrap around.


def compare_ends(a: Ends, b: Ends) -> CExpr:
    """Return the test that two extents are disjoint, from their first addresses and those after their last."""
    return syntax.binary("||", *(syntax.binary("<=", x[1], y[0]) for x, y in ((a, b), (b, a))))


class ExtentPrinter:
    """Names and declares the ends of extents, and of the ranges that they need."""

    def __init__(self, scope: CodeScope) -> None:
        self._scope = scope

    def ends_of(self, extent: AddressRange) -> Ends:
        """Return the variables for an extent's first address and the one after its last. Both are 0 if it is empty."""
        return self._name_pair(extent, f"{extent.first.array.label}_start", f"{extent.first.array.label}_end")

    def _range_of(self, index: IndexRange) -> Ends:
        return self._name_pair(index, "index_low", "index_high")

    def _extremes_of(self, term: IndexTerm) -> Ends:
        return self._name_pair(term, "least", "greatest")

    def _name_pair(self, owner: object, first: str, second: str) -> Ends:
        return CExpr(self._scope.names.of((owner, 0), first)), CExpr(self._scope.names.of((owner, 1), second))

    def declare(self, extents: Iterable[AddressRange]) -> list[str]:
        """Declare the ends of extents that need no loop."""
        scope, lines = self._scope, []
        for extent in dict.fromkeys(extents):
            printer = ExpressionPrinter(scope, scope.entry_point(scope.scop.context.intersect(extent.when)))
            for name, address in zip(self.ends_of(extent), self.addresses_of(extent, printer), strict=True):
                lines.append(f"const unsigned long {name} = {guard_value(scope, extent.when, address, syntax.FALSE)};")
        return lines

    def addresses_of(self, extent: AddressRange, printer: ExpressionPrinter) -> Ends:
        if extent.last is None:
            assert isinstance(extent.first.array.base, Invariant)
            first = last = syntax.prefix("&", CExpr(extent.first.array.base.text))
        else:
            first, last = printer.address(extent.first), printer.address(extent.last)
        start, end = (syntax.cast("unsigned long", at) for at in (first, syntax.binary("+", last, syntax.TRUE)))
        # A range may reach outside the array, where C has no pointers, or even below the address 0. Limits do so,
        # and so does a measure that takes in values which the loops skip, such as INT_MIN for "none".
        for step, index in extent.gathered:
            (low, high), pitch = self._range_of(index), self._scope.size_of(extent.first.array, step + 1)
            start = syntax.total([start, syntax.product([low, pitch])])
            end = syntax.total([end, syntax.product([high, pitch])])
        if any(index.measured or (index.limits and index.limits.may_be_negative) for _, index in extent.gathered):
            start = syntax.cast("unsigned long", self._scope.support("max", syntax.cast("long", start), syntax.FALSE))
        return start, end

    def declare_ranges(
        self, ranges: Sequence[IndexRange], choose: Callable[[IndexRange], IndexLimits | MeasuredIndex | None]
    ) -> tuple[list[str], CExpr]:
        """Declare the ends of subscripts' ranges, each found in the way that `choose` gives.

        They wrap around as addresses do. Also return the test that the ranges are narrow enough for that to be right.
        """
        scope, ways = self._scope, [choose(index) for index in ranges]
        terms = [term for way in ways if isinstance(way, MeasuredIndex) for _, term in way.terms]
        lines = self._measure(terms)
        for index, way in zip(ranges, ways, strict=True):
            assert way is not None
            known = way.holds if isinstance(way, IndexLimits) else index.when
            site = scope.entry_point(scope.scop.context.intersect(known))
            for side, (name, affine) in enumerate(zip(self._range_of(index), (way.low, way.high), strict=True)):
                total = site.value(affine)
                total = total if total.code.isdigit() else syntax.cast(SIZE.name, total)
                for sign, term in way.terms if isinstance(way, MeasuredIndex) else ():
                    extreme = syntax.cast(SIZE.name, self._extremes_of(term)[side if sign > 0 else 1 - side])
                    total = syntax.total([total, extreme]) if sign > 0 else syntax.binary("-", total, extreme)
                lines.append(f"const unsigned long {name} = {guard_value(scope, index.when, total, syntax.FALSE)};")
        return lines, syntax.all_of(self._is_narrow(term) for term in terms if term.value.type.size == LONG.size)

    def _is_narrow(self, term: IndexTerm) -> CExpr:
        least, greatest = (syntax.cast(SIZE.name, extreme) for extreme in self._extremes_of(term))
        return syntax.binary("<=", syntax.binary("-", greatest, least), syntax.integer(_WIDEST))

    def _measure(self, terms: Sequence[IndexTerm]) -> list[str]:
        """Find the extremes of some terms, with one loop for all that have the same points."""
        lines, by_points = [], dict[tuple[object, ...], list[IndexTerm]]()
        for term in dict.fromkeys(terms):
            sweeps = [(sweep.counter.name, term.is_flat or _is_counter(term), term.is_flat) for sweep in term.sweeps]
            by_points.setdefault((str(term.points), *sweeps), []).append(term)
            lines.append(_declare_extremes(term.value.type, self._extremes_of(term)))
        for group in by_points.values():
            first, update = group[0], partial(self._update_extremes, group)
            body = sweep_around(self._scope, first.sweeps, update, only_ends=_is_counter(first))
            lines += (
                self._measure_flat(group)
                if first.is_flat
                else self._share(group, print_scan(self._scope, first.points, body))
            )
        return lines

    def _share(self, terms: Sequence[IndexTerm], lines: list[str]) -> list[str]:
        """Give a pass over integers to the nest's threads, if it is one loop. On one, it would bound their gain."""
        is_one_loop = bool(lines) and lines[0].startswith("for (") and all(line[:1] in " }" for line in lines[1:])
        values = (node for term in terms for part in (term.value, *(s.end for s in term.sweeps)) for node in walk(part))
        if not self._scope.test_threads or not is_one_loop or not all(map(_is_plain_integer, values)):
            return lines
        least, greatest = (", ".join(map(str, names)) for names in zip(*map(self._extremes_of, terms), strict=True))
        clauses = f"num_threads({self._scope.test_threads}) reduction(min: {least}) reduction(max: {greatest})"
        return [f"#pragma omp parallel for schedule(static) {clauses}", *lines]

    def _measure_flat(self, terms: Sequence[IndexTerm]) -> list[str]:
        """Print one long loop over all the runs of a sweep, which a compiler vectorizes far better."""
        scope, (sweep,) = self._scope, terms[0].sweeps
        first, after = hull = self._name_pair(sweep.counter.name, "first_swept", "after_swept")

        scalar, (low, end) = sweep.counter.type, self._name_pair((sweep.counter.name, "run"), "run_low", "run_end")

        def extend(printer: ExpressionPrinter) -> list[str]:
            texts = [printer.text(value).at(syntax.ASSIGNMENT) for value in (sweep.low, sweep.end)]
            return format_block("", [
                f"{scalar.name} {low} = {texts[0]}, {end} = {texts[1]};",
                *format_control(f"if ({low} >= {end})", [f"{low} = {scalar.highest}, {end} = {_lowest_of(scalar)};"]),
                f"{first} = {low} < {first} ? {low} : {first}, {after} = {end} > {after} ? {end} : {after};",
            ])  # fmt: skip

        printer = ExpressionPrinter(scope, scope.entry_point(scope.scop.context.intersect(terms[0].points.params())))
        lines = [_declare_extremes(scalar, hull), *print_scan(scope, terms[0].points, extend)]
        whole = sweep._replace(low=Literal(scalar, first.code), end=Literal(scalar, after.code))
        for is_counter, alike in groupby(sorted(terms, key=_is_counter), _is_counter):
            update = partial(self._update_extremes, group := list(alike))
            loop = sweep_around(scope, [whole], update, only_ends=is_counter)(printer)
            lines += loop if is_counter else self._share(group, loop)
        return format_block("", lines)

    def _update_extremes(self, terms: Sequence[IndexTerm], printer: ExpressionPrinter) -> list[str]:
        lines = []
        for term in terms:
            value, (least, greatest) = self._scope.names.of((term, 2), "index"), self._extremes_of(term)
            lines += [
                f"const {term.value.type.name} {value} = {printer.text(term.value).at(syntax.ASSIGNMENT)};",
                f"{least} = {value} < {least} ? {value} : {least};",
                f"{greatest} = {value} > {greatest} ? {value} : {greatest};",
            ]
        return format_block("", lines)


def _declare_extremes(scalar: Scalar, names: Ends) -> str:
    return f"{scalar.name} {names[0]} = {scalar.highest}, {names[1]} = {_lowest_of(scalar)};"


def _lowest_of(scalar: Scalar) -> int:
    """The least value of a type that C can spell as a negated constant."""
    return max(scalar.lowest, -scalar.highest)


def _is_plain_integer(node: Expr) -> bool:
    return node.type.is_integer and not isinstance(node, Call)


def _is_counter(term: IndexTerm) -> bool:
    nodes = walk(term.value)
    return all(isinstance(node, Local) or (is_op(node, "cast") and node.type.size >= INT.size) for node in nodes)
