"""Print a block: enter it, list what is sent and received, move it, and combine what a reduction gets."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from itertools import chain, starmap

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import format_control, format_if
from polygen.codegen.c.names import NameAllocator
from polygen.codegen.c.nest import print_nest_block
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr, array_literal
from polygen.codegen.mpi.communicate.transfers import Body, SliceWindow, TransferPrinter, linear_rank
from polygen.codegen.mpi.locations import SYNC_TIMEOUTS, name_of, number_of, print_digest
from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.mpi.communicate.plan import BlockPlan, UniformityCheck
from polygen.schedule.mpi.communicate.routes import Route, restrict_to_this_rank
from polygen.scop.c.lexer import lex_plain
from polygen.scop.communicate.model import BlockTransfer, CommunicateBlock, TransferSide, filter_nonuniform

_COMBINED = {"sum": "{a} + {b}", "prod": "{a} * {b}", "min": "{b} < {a} ? {b} : {a}", "max": "{b} > {a} ? {b} : {a}"}


class StripContext(ValueRecord):
    """What a block in a pipeline needs to know of the current strip."""

    shapes_differ: CExpr
    bounds: dict[str, CExpr]  # isl parameters for the strip's ends
    reserved: set[str]  # the names that the pipeline has declared
    points: dict[BlockTransfer, isl.Set] = field(default_factory=dict)  # the part of a domain that is in the strip
    windows: dict[BlockTransfer, SliceWindow] = field(default_factory=dict)


def print_entry(block: CommunicateBlock, *, is_pipeline: bool = False) -> str:
    number, seconds = number_of(block.span, "pipeline" * is_pipeline), SYNC_TIMEOUTS[block.reached]
    return f'__polygen_mpi_begin_sync({syntax.string(name_of(block.span))}, "block", {number}, {seconds});'


def _differs(check: UniformityCheck, differences: str, bit: int) -> CExpr:
    if check.compared:
        return syntax.binary("&", CExpr(differences), syntax.integer(bit))
    return syntax.TRUE if check.is_taken_to_differ else syntax.FALSE


def print_block(plan: BlockPlan, strip: StripContext | None = None) -> list[str]:
    """Print a block, or its part in a `strip`."""
    scop = plan.block.scop
    for name in strip.bounds if strip else ():
        scop = replace(scop, context=scop.context.align_params(sets.parameter(name).get_space()))
    scope = CodeScope(scop, NameAllocator(scop, strip.reserved.__contains__) if strip else None)
    scope.loops |= strip.bounds if strip else {}
    lines = _BlockPrinter(scope, plan, strip).print()
    brace, *rest = print_nest_block(scope, lines)
    used = set(lex_plain("\n".join(rest)))
    unused = [f"  (void){name};" for name in plan.block.mentioned if name not in used and not strip]  # no warnings
    return [brace, f"  {print_entry(plan.block)}", *unused, *rest]  # it enters before it asks for the rank


def _either(test: CExpr, then: Callable[[], list[str]], otherwise: Callable[[], list[str]]) -> list[str]:
    if test in (syntax.TRUE, syntax.FALSE):
        return then() if test == syntax.TRUE else otherwise()
    first, second = then(), otherwise()
    return first if first == second else format_if(test, first, second)


def _reduction_key(transfer: BlockTransfer) -> tuple[str | None, object]:
    return transfer.operator, transfer.target.element or transfer.target.sample


class _BlockPrinter:
    def __init__(self, scope: CodeScope, plan: BlockPlan, strip: StripContext | None) -> None:
        self._scope, self._names, self._plan, self._block, self._strip = scope, scope.names, plan, plan.block, strip
        self._differences, self._is_whole = self._names.fixed("differences"), self._names.fixed("has_all_ranks")
        self._sets_differ = _differs(plan.set_check, self._differences, 1)
        self._shapes_differ = strip.shapes_differ if strip else _differs(plan.shape_check, self._differences, 2)
        self._width = 2 + max(len(transfer.generators) for transfer in self._block.transfers)  # of a notice
        self._collectives: dict[tuple[str, str], CExpr] = {}  # a test and a call, and the variable for their route
        self._routes = [self._route(*pair) for pair in zip(self._block.transfers, plan.routes, strict=True)]
        reducing = [transfer for transfer in self._block.transfers if transfer.operator]
        self._reductions = list({_reduction_key(transfer): transfer for transfer in reducing}.values())

    def print(self) -> list[str]:
        plan, transfers = self._plan, range(len(self._block.transfers))
        lines = self._open()
        lines += [line for number in transfers for line in self._sends(number)]
        lines += _either(self._sets_differ, self._receive_by_notice, self._receives)
        must_look = plan.may_collide or self._reductions
        lines.append(f"__polygen_mpi_block_prepare({syntax.TRUE if must_look else self._sets_differ});")
        for (_, call), route in self._collectives.items():
            lines += format_control(f"if ({route})", [call.replace("ROUTE", route.code, 1)])
        lines.append(f"__polygen_mpi_block_exchange({self._shapes_differ});")
        lines += chain.from_iterable(starmap(self._combine, enumerate(self._reductions, 1)))
        return [*lines, "__polygen_mpi_block_end();", *([] if self._strip else ["__polygen_mpi_end();"])]

    def _open(self) -> list[str]:
        plan, lines = self._plan, []
        extents = [extent.text for extent in self._block.extents if self._block.has_shape]
        if extents:
            call = f"__polygen_mpi_block_use_grid({len(extents)}, {array_literal('long', extents)});"
            lines.append(f"const int {self._is_whole} = {call}" if self._collectives else call)
        if plan.checks_uniformity:
            digests = [*map(print_digest, (plan.set_check.compared, plan.shape_check.compared, extents))]
            call = f"__polygen_mpi_block_check_uniformity({array_literal('long', digests)}, 0);"
            is_used = plan.set_check.compared or plan.shape_check.compared
            lines.append(f"const int {self._differences} = {call}" if is_used else call)
        for number, ((test, _), route) in enumerate(self._collectives.items(), 1):
            lines.append(f"const int {route} = {number if test == '1' else f'{test} ? {number} : 0'};")
        return lines

    def _route(self, transfer: BlockTransfer, route: Route | None) -> CExpr:
        """Return the variable for a transfer's route. Transfers that take the same collective share one call of it."""
        if route is None:
            return syntax.FALSE
        plan = self._plan
        tests = [CExpr(f"!{self._differences}")] if plan.set_check or plan.shape_check else []
        tests += [CExpr(self._is_whole)] if self._block.has_shape else []
        tests.append(self._scope.entry_point().condition(route.when.gist(self._scope.scop.context)))
        site = self._scope.entry_point(self._scope.scop.context.intersect(route.when))
        root = linear_rank(self._scope, self._block, [*map(site.value, route.root)]) if route.root else "-1"
        kind, arguments = route.kind.removeprefix("all-"), ["ROUTE", str(root)]
        if kind == "reduce" and transfer.target.element:
            arguments += [f'"{transfer.operator}"', f'"{transfer.target.element.name}"']
        elif kind != "broadcast":
            kind, arguments = "copy", [*arguments, str(int(kind == "gather"))]
        call = f"__polygen_mpi_block_route_{kind}({', '.join(arguments)});"
        key = syntax.all_of(tests).at(syntax.CONDITIONAL + 1), call
        return self._collectives.setdefault(key, CExpr(self._names.of(key, route.kind.replace("-", "_"))))

    def _printer(self, transfer: BlockTransfer) -> TransferPrinter:
        window = self._strip.windows.get(transfer) if self._strip else None
        return TransferPrinter(self._scope, self._block, transfer, self._shapes_differ, window)

    def _scan(self, number: int, side: TransferSide, body: Body) -> list[str]:
        transfer, route = self._block.transfers[number], self._plan.routes[number]
        points = self._strip.points.get(transfer, transfer.domain) if self._strip else transfer.domain
        plain, scan = restrict_to_this_rank(self._block, transfer, side, points), self._printer(transfer).scan
        special = plain if route is None else route.sent if side is transfer.source else route.received
        if special is plain or special.is_equal(plain):
            return scan(plain, side, body)
        return _either(self._routes[number], partial(scan, special, side, body), partial(scan, plain, side, body))

    def _sends(self, number: int) -> list[str]:
        transfer = self._block.transfers[number]

        def body(peer: CExpr) -> list[str]:
            values = array_literal("long", [peer, number, *transfer.generators, *[0] * self._width][: self._width])
            notify = f"__polygen_mpi_block_notify({self._width}, {values});"
            lines = [f"__polygen_mpi_block_to({self._routes[number]}, {peer});"]
            lines += _either(self._sets_differ, lambda: [notify], list)
            return lines + self._printer(transfer).elements(transfer.source)

        return self._scan(number, transfer.source, body)

    def _receive(self, number: int, peer: CExpr) -> list[str]:
        transfer, keys = self._block.transfers[number], [*map(_reduction_key, self._reductions)]
        reduction = keys.index(_reduction_key(transfer)) + 1 if transfer.operator else 0
        arguments = f"{self._routes[number]}, {peer}, {reduction}, sizeof {transfer.target.sample}"
        return [f"__polygen_mpi_block_from({arguments});", *self._printer(transfer).elements(transfer.target)]

    def _receives(self) -> list[str]:
        targets = enumerate(transfer.target for transfer in self._block.transfers)
        return [line for k, target in targets for line in self._scan(k, target, partial(self._receive, k))]

    def _receive_by_notice(self) -> list[str]:
        lines, cases, notice = [f"__polygen_mpi_block_deliver_notices({self._width});"], [], self._names.fixed("notice")
        for number, transfer in enumerate(self._block.transfers):
            printer = self._printer(transfer)
            if filter_nonuniform([operand for part in transfer.source.rank for operand in part.inputs]):
                points = restrict_to_this_rank(self._block, transfer, transfer.target, transfer.domain)
                lines += printer.scan(points, transfer.target, partial(self._require_notice, number))
            receive = printer.from_notice(notice, partial(self._receive, number))
            cases += format_control(f"if ({notice}[1] == {number})", receive)
        head = f"for (const long *{notice}; ({notice} = __polygen_mpi_block_next_notice({self._width}));)"
        return lines + format_control(head, cases)

    def _require_notice(self, number: int, peer: CExpr) -> list[str]:
        return [f"__polygen_mpi_block_require_notice({self._width}, {peer}, {number});"]

    def _combine(self, number: int, transfer: BlockTransfer) -> list[str]:
        total, term, cursor = (self._names.fixed(stem) for stem in ("total", "term", "cursor"))
        form = _COMBINED[transfer.operator or ""] if transfer.is_built_in else f"{transfer.operator}({{a}}, {{b}})"
        head = f"while (({total} = __polygen_mpi_block_next_term({number}, {cursor}, (void *)&{term})))"
        lines = [f"__typeof__({transfer.target.sample}) *{total}, {term};", f"long {cursor}[2] = {{0, 0}};"]
        lines += format_control(head, [f"*{total} = {form.format(a=f'(*{total})', b=term)};"])
        return format_block("", lines)
