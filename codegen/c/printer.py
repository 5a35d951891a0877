"""Walk isl's syntax tree and print C. Targets say how to declare buffers, and what their own marks become."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.affine import ProgramPoint
from polygen.codegen.c.expressions import ExpressionPrinter, format_control, format_if
from polygen.codegen.c.loops import LoopInfo, MicroKernelCall, generate_loops
from polygen.codegen.c.micro_kernel import print_micro_kernel
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.tracking import track_accesses
from polygen.codegen.c.vector_expressions import VectorDialect
from polygen.common import sets
from polygen.common.sets import kind_of, operator_of
from polygen.schedule.ir.marks import BOUNDS, Action, Buffer, RegisterTile, Storage, access_name
from polygen.schedule.ir.tree import loop_for
from polygen.scop.model.expr import Access, Array, element
from polygen.scop.model.scop import Statement

AstKind = isl.ast_node_type
FOR, IF = AstKind.__members__["for_"], AstKind.__members__["if_"]  # islpy's stubs lack these


class AstPrinter:
    """Prints a schedule tree as C. A target overrides the methods from `declare` to `statement`."""

    def __init__(self, scope: CodeScope) -> None:
        self.scope = scope
        self.storages: list[Storage] = []  # those around the current node, outermost first
        self._bands: dict[str, LoopInfo] = {}
        self.bounds: dict[str, dict[str, CExpr]] = {}  # the operands of each `BOUNDS` action so far
        self._builds: list[isl.AstBuild] = []

    @property
    def buffers(self) -> list[Buffer]:
        """Those that are live at the current node, outermost first."""
        return [buffer for storage in self.storages for buffer in storage.buffers]

    def declare(self, buffer: Buffer) -> list[str]:
        """Declare a buffer, by default on the stack."""
        return [f"{self.scope.declaration(buffer.array, buffer.sizes)};"]

    def vectors(self, tile: RegisterTile) -> VectorDialect:
        raise NotImplementedError

    def action(self, action: Action, printer: ExpressionPrinter) -> list[str]:
        raise NotImplementedError

    def loop(self, node: isl.AstNode, band: LoopInfo | None) -> list[str]:
        """Print a `for` node, which belongs to `band` unless isl made it up."""
        return self.plain_loop(node)

    def loop_body(self, node: isl.AstNode) -> list[str]:
        return self.node(node.for_get_body())

    def mark(self, mark: object, child: isl.AstNode) -> list[str]:
        return self.node(child)

    def statement(self, statement: Statement, printer: ExpressionPrinter) -> list[str]:
        return printer.statement(statement.body)

    def print(self, schedule: isl.Schedule, statements: Mapping[str, Statement] | None = None) -> list[str]:
        self._statements = statements or self.scope.scop.by_name
        root, self._builds = generate_loops(schedule, self._statements, self.scope.scop.context)
        return self.node(root)

    def node(self, node: isl.AstNode) -> list[str]:
        kind = kind_of(node)
        if kind == AstKind.block:
            return [line for child in children_of(node) for line in self.node(child)]
        if kind == FOR:
            return self.loop(node, self._bands.get(iterator_of(node)))
        if kind == IF:
            otherwise = self.node(node.if_get_else_node()) if node.if_has_else_node() else []
            then, text = self.node(node.if_get_then_node()), self.scope.affine.text
            return format_if(text(node.if_get_cond()), then, otherwise) if then or otherwise else []
        if kind == AstKind.user:
            return self._call(node)
        mark, child = node.mark_get_id().user, node.mark_get_node()
        if isinstance(mark, Storage):
            return self._storage(mark, child)
        if isinstance(mark, LoopInfo):
            outer, self._bands = self._bands, self._bands | dict.fromkeys(mark.names, mark)
            lines = self.node(child)
            self._bands = outer
            return lines
        return self.mark(mark, child)

    def plain_loop(self, node: isl.AstNode) -> list[str]:
        text = self.scope.affine.text
        start = text(node.for_get_init())
        with self.counter(iterator_of(node)) as name:
            body = self.loop_body(node)
            if node.for_is_degenerate():
                return format_block("", [f"const long {name} = {start};", *body])
            step = text(node.for_get_inc())
            increment = f"{name}++" if step == syntax.TRUE else f"{name} += {step}"
            return format_control(f"for (long {name} = {start}; {text(node.for_get_cond())}; {increment})", body)

    def build_at(self, node: isl.AstNode) -> isl.AstBuild:
        """Return the build that isl had at a statement or a mark."""
        return self._builds[int(node.get_annotation().get_name())]

    def is_run(self, loop: isl.AstNode) -> bool:
        """Whether a loop steps by one over a body of only statements."""
        is_unit = not loop.for_is_degenerate() and self.scope.affine.text(loop.for_get_inc()) == syntax.TRUE
        return is_unit and _is_straight(loop.for_get_body())

    def trips(self, loop: isl.AstNode, first: CExpr | None = None) -> CExpr:
        test, text = loop.for_get_cond(), self.scope.affine.text
        first, last = first or text(loop.for_get_init()), text(test.op_get_arg(1))
        reach = last if first == syntax.FALSE else syntax.binary("-", last, first)
        return syntax.total([reach, syntax.integer(int(operator_of(test) == isl.ast_expr_op_type.le))])

    @contextmanager
    def counter(self, iterator: str) -> Iterator[str]:
        """Name the counter of the loop that isl calls `iterator`."""
        scope, band = self.scope, self._bands.get(iterator)
        stem = band.names[iterator] if band else "part"
        name = scope.names.for_loop(stem, {text.code for text in scope.loops.values()})
        with scope.bind({iterator: CExpr(name)}):
            yield name

    @contextmanager
    def parameters(self, stems: dict[str, str]) -> Iterator[dict[str, str]]:
        """Name the parameters that a mark sets."""
        names = {parameter: self.scope.names.of(("set", parameter, stem), stem) for parameter, stem in stems.items()}
        with self.scope.bind({parameter: CExpr(name) for parameter, name in names.items()}):
            yield names

    def _storage(self, storage: Storage, child: isl.AstNode) -> list[str]:
        self.storages.append(storage)
        declarations = list(dict.fromkeys(line for buffer in storage.buffers for line in self.declare(buffer)))
        body = self.node(child)
        self.storages.pop()
        return format_block("", declarations + body) if declarations else body

    def resolve(self, node: isl.AstNode) -> tuple[Statement | Action, ExpressionPrinter]:
        """Return what a call runs, and the printer for its expressions there."""
        name = name_called(node)
        additions = ((added, depth) for depth, storage in enumerate(self.storages) for added in storage.added)
        owner = next(((added, depth) for added, depth in additions if added.name == name), None)
        statement, visible = owner or (self._statements[name], len(self.storages))
        site = ProgramPoint.of_statement(self.scope.affine, self.build_at(node))
        locate = partial(self._locate, statement=statement, visible=visible)
        return statement, ExpressionPrinter(self.scope, site, locate)

    def _call(self, node: isl.AstNode) -> list[str]:
        name, (statement, printer) = name_called(node), self.resolve(node)
        if isinstance(statement, MicroKernelCall) and statement.tile:
            return print_micro_kernel(statement.tile, self.vectors(statement.tile), printer, self.scope.names)
        if isinstance(statement, Action):
            if statement.kind != BOUNDS:
                return self.action(statement, printer)
            self.bounds[name] = operands_of(statement, printer)
            return []
        if trackers := {access: buffer for buffer in self.buffers for access in buffer.tracks}:
            body = track_accesses(
                statement.body, lambda access: trackers.get(access_name(name, access)), printer.locate
            )
            statement = replace(statement, body=body)
        return self.statement(statement, printer)

    def holder(self, array: Array) -> Buffer | None:
        """Return the innermost buffer that replaces a whole array."""
        return self._holder_of(element(array, []), "", len(self.storages))

    def _holder_of(self, access: Access, name: str, visible: int) -> Buffer | None:
        """Return the buffer for an access of the statement `name`, which sees the first `visible` storages."""
        buffers = (buffer for storage in reversed(self.storages[:visible]) for buffer in storage.buffers)
        copies = (buffer for buffer in buffers if buffer.replaces is access.array)
        return next((copy for copy in copies if copy.serves is None or access_name(name, access) in copy.serves), None)

    def _locate(self, access: Access, statement: Statement | Action, visible: int) -> Access:
        buffer = self._holder_of(access, statement.name, visible)
        if buffer is None:
            return access
        space = statement.domain.reset_tuple_id().get_space()
        if isinstance(statement, Statement) and statement.name in self._statements:
            return buffer.locate(access, space, [loop_for(loop, statement) for loop in buffer.loops])
        return buffer.locate(access, space, sets.coordinates(space)[: len(buffer.loops)])


def operands_of(action: Action, printer: ExpressionPrinter) -> dict[str, CExpr]:
    return {name: printer.plain(operand) for name, operand in action.operands.items()}


def _is_straight(body: isl.AstNode) -> bool:
    if kind_of(body) == AstKind.block:
        return all(map(_is_straight, children_of(body)))
    return kind_of(body) == AstKind.user or (kind_of(body) == AstKind.mark and _is_straight(body.mark_get_node()))


def children_of(block: isl.AstNode) -> list[isl.AstNode]:
    children = block.block_get_children()
    return [children.get_at(position) for position in range(len(children))]


def iterator_of(loop: isl.AstNode) -> str:
    return loop.for_get_iterator().id_get_id().get_name()


def name_called(call: isl.AstNode) -> str:
    return call.user_get_expr().op_get_arg(0).id_get_id().get_name()
