"""Print a register tile from its own expression, in any target's vector dialect."""

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import ExpressionPrinter
from polygen.codegen.c.line_numbers import tag_line
from polygen.codegen.c.names import NameAllocator
from polygen.codegen.c.rendering import call_macro, render
from polygen.codegen.c.syntax import CExpr
from polygen.common.records import ValueRecord
from polygen.schedule.analysis.contraction import ACCUMULATOR
from polygen.schedule.ir.marks import OperandStream, RegisterTile, UserMicroKernel
from polygen.scop.model.expr import Expr, Literal, Local, Op, rewrite


class VectorDialect(ValueRecord):
    """A vector type, and a template with its `declare`, `load`, `store`, `gather`, `splat` and maybe `select`."""

    template: str
    type: str


def print_micro_kernel(
    tile: RegisterTile, vectors: VectorDialect, printer: ExpressionPrinter, names: NameAllocator
) -> list[str]:
    step, accumulator = CExpr(names.fixed("step")), tile.accumulator
    streams = {stream.name: stream for stream in tile.streams}
    pointers = {name: names.fixed(f"in{number}") for number, name in enumerate(streams)}
    outputs = [names.fixed(f"out{row}") for row in range(tile.rows)]

    def output(row: int) -> CExpr:
        buffered = syntax.total([printer.address(accumulator.start), syntax.integer(row * accumulator.per_row)])
        if tile.whole is None:
            return buffered
        in_place = printer.address(tile.row_starts[row])
        in_place = in_place if tile.row_starts[row].type == tile.element else syntax.cast("void *", in_place)
        return syntax.conditional(CExpr(names.fixed("is_whole")), in_place, buffered)

    def element(stream: OperandStream, row: int, lane: int) -> str:
        moving = syntax.product([syntax.integer(stream.per_step), step])
        offset = syntax.total([moving, syntax.integer(row * stream.per_row + lane * stream.per_lane)])
        return f"{pointers[stream.name]}[{offset}]"

    def scalar(value: Expr, row: int, lane: int) -> str:
        printer.locals = {name: CExpr(element(stream, row, lane)) for name, stream in streams.items()}
        cast = value if value.type == tile.element else Op(tile.element, "cast", (value,))
        return printer.text(cast).at(syntax.UNARY)

    def lanes_of(name: str, value: Expr, vector: int) -> dict[str, object]:
        first = vector * tile.lanes
        stream = streams[value.name] if isinstance(value, Local) and value.type == tile.element else None
        if stream and stream.per_lane == 1:
            return {"name": name, "first": element(stream, 0, first), "is_aligned": stream.is_aligned}
        return {"name": name, "lanes": [scalar(value, 0, first + lane) for lane in range(tile.lanes)]}

    def variable(kind: str, values: dict[str, Expr], value: str, position: int) -> str:
        return names.fixed(f"{kind}{position}" + (f"_{list(values).index(value)}" if len(values) > 1 else ""))

    def total(row: int, vector: int) -> str:
        return names.fixed(f"sum{row}_{vector}")

    def update(row: int, vector: int) -> str:
        printer.locals = {name: CExpr(variable("row", tile.row_values, name, row)) for name in tile.row_values}
        printer.locals |= {name: CExpr(variable("lanes", tile.lane_values, name, vector)) for name in tile.lane_values}
        printer.locals[ACCUMULATOR] = CExpr(total(row, vector))
        return f"{printer.text(rewrite(tile.update, print_select))};"

    def print_select(node: Expr) -> Expr:
        if not isinstance(node, Op) or not node.op.startswith("select"):
            return node
        operands = [printer.text(operand).at(syntax.UNARY) for operand in node.operands]
        op, is_signed = node.op.removeprefix("select"), node.type.kind == "signed"
        (text,) = call_macro(vectors.template, "select", type=vectors.type, op=op, is_signed=is_signed, sides=operands)
        return Literal(node.type, text)

    def splats(row: int) -> list[tuple[str, str]]:
        values = tile.row_values
        return [(variable("row", values, name, row), scalar(value, row, 0)) for name, value in values.items()]

    if tile.calls:
        return [f"{_call_user_kernel(tile, tile.calls, printer)};"]
    rows, columns = range(tile.rows), range(tile.vectors)
    return render(
        "shared/micro_kernel",
        vectors=vectors,
        tile=tile,
        step=step,
        steps=printer.site.value(tile.steps),
        last_step=names.fixed("steps"),
        is_whole=None if tile.whole is None else (names.fixed("is_whole"), printer.site.condition(tile.whole)),
        inputs=[(s.start.type.name, pointers[name], printer.address(s.start)) for name, s in streams.items()],
        outputs=[(outputs[row], output(row)) for row in rows],
        sums=[(total(row, vector), f"{outputs[row]}[{vector * tile.lanes}]") for row in rows for vector in columns],
        lane_values=[
            lanes_of(variable("lanes", tile.lane_values, name, v), value, v)
            for name, value in tile.lane_values.items()
            for v in columns
        ],
        rows=[(splats(row), tag_line(" ".join(update(row, vector) for vector in columns), tile.line)) for row in rows],
    )


def _call_user_kernel(tile: RegisterTile, kernel: UserMicroKernel, printer: ExpressionPrinter) -> CExpr:
    """Call the user's micro-kernel. docs/reference/sunway.md describes its interface."""
    streams = {stream.name: stream for stream in tile.streams}
    a, b, c = streams[kernel.rows], streams[kernel.lanes], tile.accumulator
    arguments = [syntax.integer(tile.rows), syntax.integer(tile.vectors * tile.lanes), printer.site.value(tile.steps)]
    arguments.append(printer.text(kernel.factor))
    for stream, strides in ((a, (a.per_row, a.per_step)), (b, (b.per_step, b.per_lane)), (c, (c.per_row,))):
        arguments += [printer.address(stream.start), *map(syntax.integer, strides)]
    return syntax.call(kernel.name, arguments)
