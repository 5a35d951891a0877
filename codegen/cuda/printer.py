"""Print the host's loops around the launches, and a kernel for each of those."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.arguments import KernelArgument, name_symbol
from polygen.codegen.c.expressions import ExpressionPrinter, format_control, format_if, strip_braces
from polygen.codegen.c.printer import IF, AstKind, AstPrinter, children_of, name_called, operands_of
from polygen.codegen.c.rendering import call_macro, format_block
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.cuda.scopes import CudaKernelScope, LauncherScope
from polygen.common.records import ValueRecord
from polygen.common.sets import kind_of
from polygen.schedule.gpu.marks import GridLaunch, SlotLoops, ThreadAction, ThreadAxis, ThreadLoop
from polygen.schedule.ir.marks import Action, Buffer, tile_name

_THREAD = CExpr("polygen_thread")


class CudaKernel(ValueRecord):
    name: str
    threads: int
    arguments: Sequence[KernelArgument]
    body: Sequence[str]


class CudaPrinter(AstPrinter):
    """Prints the body of a launcher, and collects the `kernels` that it launches."""

    def __init__(self, launcher: LauncherScope, prefix: str) -> None:
        super().__init__(launcher)
        self.kernels: list[CudaKernel] = []
        self._launcher, self._prefix = launcher, prefix
        self._threads = 0  # of the kernel that is being printed
        self._skips_tests = False

    def declare(self, buffer: Buffer) -> list[str]:
        if not self._threads:
            self._launcher.temporaries[buffer.array] = buffer
            return []
        where = "__shared__ __align__(16) " if buffer.is_shared else ""
        return [f"{where}{self.scope.declaration(buffer.array, buffer.sizes)};"]

    def mark(self, mark: object, child: isl.AstNode) -> list[str]:
        if isinstance(mark, GridLaunch):
            return self._launch(mark, child)
        if isinstance(mark, SlotLoops):
            return self._spread(mark, child)
        if not isinstance(mark, ThreadLoop):
            return self.node(child)
        if mark.parameter is None:
            return format_control(f"if ({_THREAD} == 0)", self.node(child)) if self._threads > 1 else self.node(child)
        ends = self.bounds[mark.bounds]
        with self.parameters({mark.parameter: f"{mark.label}_index"}) as names:
            name = CExpr(names[mark.parameter])
            start, test = syntax.total([ends["first0"], _THREAD]), syntax.binary("<=", name, ends["last0"])
            return format_control(f"for (long {name} = {start}; {test}; {name} += {self._threads})", self.node(child))

    def _spread(self, mark: SlotLoops, child: isl.AstNode) -> list[str]:
        """Print a thread's slots. One with work in all of them gets a copy without tests, where loads can be merged."""
        tested = self._for_each_slot(mark.shares, lambda: self.node(child))
        is_whole, names = self.bounds[mark.test]["is_whole"] if mark.test else syntax.FALSE, list(_calls_in(child))
        if is_whole == syntax.FALSE or None in names or len(set(names)) < len(names):
            return tested
        self._skips_tests = True
        whole = self._for_each_slot(mark.shares, lambda: self.node(child))
        self._skips_tests = False
        return whole if is_whole == syntax.TRUE or whole == tested else format_if(is_whole, whole, tested)

    def node(self, node: isl.AstNode) -> list[str]:
        if self._skips_tests and kind_of(node) == IF:
            return self.node(node.if_get_then_node())
        return super().node(node)

    def action(self, action: Action, printer: ExpressionPrinter) -> list[str]:
        if not isinstance(action, ThreadAction):
            return ["__syncthreads();"]
        operands, shares = action.operands, action.shares
        if action.kind == "combine":
            values = {**operands_of(action, printer), **action.words}
            return call_macro("cuda/actions", "combine", threads=self._threads, **values)

        def body(*, is_tested: bool) -> list[str]:
            when = printer.text(operands["when"]) if is_tested else syntax.TRUE
            if action.kind != "fetch":
                lines = printer.statement(operands["body"])
                return lines if when == syntax.TRUE else format_control(f"if ({when})", lines)
            value = printer.text(operands["value"])
            value = value if when == syntax.TRUE else syntax.conditional(when, value, syntax.FALSE)
            return [f"{syntax.binary('=', printer.text(operands['to']), value)};"]

        is_whole = printer.text(operands["is_whole"]) if "when" in operands else syntax.TRUE
        whole = self._for_each_slot(shares, partial(body, is_tested=False))
        if is_whole == syntax.TRUE:
            return whole
        rest = self._for_each_slot(shares, partial(body, is_tested=True), is_rolled=action.kind == "steps")
        return rest if is_whole == syntax.FALSE else format_if(is_whole, whole, rest)

    def _for_each_slot(
        self, shares: Sequence[ThreadAxis], body: Callable[[], list[str]], *, is_rolled: bool = False
    ) -> list[str]:
        """Print the loops over slots. Those index registers, so they are unrolled, but for a first that `is_rolled`."""
        if not shares:
            return body()
        share, *inner = shares
        stems = {share.name: f"{share.label}_offset", share.slot_name: f"{share.label}_slot"}
        with self.parameters(stems) as names:
            lines = list(strip_braces(self._for_each_slot(inner, body)))
        offset, slot = names[share.name], names[share.slot_name]
        if any(re.search(rf"\b{offset}\b", line) for line in lines):
            lines = [f"const long {offset} = {self._offset(share, CExpr(slot))};", *lines]
        if share.slots == 1:
            return format_block("", lines)
        loop = format_control(f"for (int {slot} = 0; {slot} < {share.slots}; {slot}++)", lines)
        return ["#pragma unroll 1" if is_rolled else "#pragma unroll", *loop]

    def _offset(self, share: ThreadAxis, slot: CExpr) -> CExpr:
        thread = _THREAD if share.stride == 1 else syntax.binary("/", _THREAD, syntax.integer(share.stride))
        if share.stride * share.threads < self._threads:
            thread = syntax.binary("%", thread, syntax.integer(share.threads))
        run, period = syntax.integer(share.run), syntax.integer(share.run * share.threads)
        first = syntax.product([thread, run]) if share.threads > 1 else syntax.FALSE
        if share.slots in (1, share.run):
            return syntax.total([first, slot if share.slots > 1 else syntax.FALSE])
        if share.run == 1:
            return syntax.total([first, syntax.product([slot, period])])
        periods = syntax.product([syntax.binary("/", slot, run), period])
        return syntax.total([first, periods, syntax.binary("%", slot, run)])

    def _launch(self, grid: GridLaunch, child: isl.AstNode) -> list[str]:
        """Print a kernel, and a launch for each full grid of tiles. A loop in the kernel could double its registers."""
        ends, scope = self.bounds[grid.bounds], CudaKernelScope(self._launcher, grid.exchanged)
        self.scope, self._threads = scope, grid.threads
        with self.parameters({tile_name(k): label for k, label in enumerate(grid.labels)}) as names:
            body = self.node(child)
        counts, loops = [], []
        for position, (name, side) in enumerate(zip(names.values(), "xyz", strict=False)):
            low, high = ends[f"first{position}"], ends[f"last{position}"]
            first = CExpr(scope.names.fixed(f"first_{name}"))
            if any(re.search(rf"\b{name}\b", line) for line in body):
                body = [f"const long {name} = {scope.argument('long', first.code, first)} + blockIdx.{side};", *body]
            counts.append(syntax.call("polygen_job.blocks", [first, high]))
            loops.append(f"for (long {first} = {low}; {syntax.binary('<=', first, high)}; {first} += POLYGEN_MAX_GRID)")
        self.scope, self._threads = self._launcher, 0
        symbol = name_symbol(scope.scop, len(self.kernels), self._prefix)
        self.kernels.append(CudaKernel(symbol, grid.threads, scope.arguments, body))
        lines = call_macro("cuda/actions", "launch", kernel=self.kernels[-1], counts=counts or [syntax.TRUE])
        for loop in loops:
            lines = format_control(loop, lines)
        return lines


def _calls_in(node: isl.AstNode) -> Iterator[str | None]:
    """Yield the statements' names, and None for any loop or `else`."""
    kind = kind_of(node)
    if kind == AstKind.block:
        for child in children_of(node):
            yield from _calls_in(child)
    elif kind == AstKind.mark:
        yield from _calls_in(node.mark_get_node())
    elif kind == IF and not node.if_has_else_node():
        yield from _calls_in(node.if_get_then_node())
    else:
        yield name_called(node) if kind == AstKind.user else None
