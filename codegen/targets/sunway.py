"""Athread for Sunway: the nest's block launches kernels, which go into a file for the CPEs."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import islpy as isl

from polygen.codegen import syntax
from polygen.codegen.affine import Site
from polygen.codegen.expressions import ExpressionPrinter
from polygen.codegen.heap import Heap, pointer_to_rows
from polygen.codegen.micro_kernel import Vectors
from polygen.codegen.names import Names
from polygen.codegen.nest import nest_block
from polygen.codegen.printer import Printer
from polygen.codegen.rendering import render, wrapped
from polygen.codegen.scope import Scope
from polygen.codegen.syntax import Text
from polygen.common import sets
from polygen.schedule.marks import COLUMN, ROW, Buffer, Offload, RegisterTile
from polygen.schedule.problem import Plan, Problem
from polygen.scop.model.expr import Array, Call, Invariant, element


@dataclass(frozen=True)
class Argument:
    type: str
    name: str
    value: Text  # on the MPE


@dataclass
class Kernel:
    name: str
    copies: int  # of each rotating buffer
    arguments: list[Argument] = field(default_factory=list)
    coordinates: list[tuple[str, str]] = field(default_factory=list)
    buffers: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    headers: set[str] = field(default_factory=set)
    is_padded: bool = False


def kernel_prefix(source_text: bytes, file_name: bytes) -> str:
    """Kernels are global symbols, so those of different files in one program need different names."""
    return f"polygen_{hashlib.sha256(file_name + source_text).hexdigest()[:6]}"


def generate(problem: Problem, plan: Plan, prefix: str) -> tuple[list[str], list[Kernel]]:
    """The nest's block, and its kernels."""
    assert plan.schedule is not None
    scope, span = Scope(problem.scop, Names(problem.scop)), problem.scop.span
    printer = _SunwayPrinter(scope, (f"{prefix}_{span.line}_{span.column}_{number}" for number in count()))
    return nest_block(
        scope, printer.print(plan.schedule), printer.heap, plan.least_work, [], syntax.TRUE
    ), printer.kernels


def host_ending(kernels: Sequence[Kernel]) -> str:
    return "\n".join(render("sunway/host", kernels=kernels)) if kernels else ""


def slave_file(kernels: Sequence[Kernel]) -> str:
    headers = sorted({header for kernel in kernels for header in kernel.headers})
    lines = render(
        "sunway/slave", kernels=kernels, headers=headers, buffers=max((kernel.copies for kernel in kernels), default=0)
    )
    return "\n".join(part for line in lines for part in wrapped(line))


class _KernelScope(Scope):
    """A kernel sees nothing of the user's: whatever it mentions becomes an argument."""

    def __init__(self, host: Scope, kernel: Kernel, in_memory: dict[Array, tuple[Text, list[Text]]]) -> None:
        super().__init__(host.scop, host.names)
        self._host, self._kernel, self._in_memory = host, kernel, in_memory

    def _argument(self, type_name: str, name: str, value: Text) -> Text:
        if all(argument.name != name for argument in self._kernel.arguments):
            self._kernel.arguments.append(Argument(type_name, name, value))
        return Text(name)

    def helper(self, what: str) -> str:
        return f"polygen_{what}"

    def variable(self, name: str) -> Text:
        if name in (ROW, COLUMN):
            coordinate = self.names.fixed(f"mesh_{name}"), "_ROW" if name == ROW else "_COL"
            self._kernel.coordinates += [] if coordinate in self._kernel.coordinates else [coordinate]
            return Text(coordinate[0])
        if name in self.loops:
            return self.loops[name]
        outside = self._host.variable(name)
        return self._argument(
            "long",
            self.names.of(("argument", outside), f"{outside}_") if name in self._host.loops else outside.code,
            outside,
        )

    def invariant(self, expr: Invariant) -> Text:
        stem = re.findall(r"[A-Za-z]\w*", f"value {expr.text}")[-1]
        return self._argument(
            expr.type.name, self.names.of(("invariant", expr.text), f"{stem}_"), self._host.invariant(expr)
        )

    def function(self, call: Call) -> str:
        is_complex = any(part.type.kind == "complex" for part in (call, *call.operands)) or call.function.startswith(
            ("creal", "cimag", "cabs", "carg")
        )
        self._kernel.headers.add(
            "complex.h" if is_complex else "stdlib.h" if call.type.is_integer and "abs" in call.function else "math.h"
        )
        return call.function

    def element(self, array: Array, indices: Sequence[Text], steps: int | None = None) -> Text:
        if array in self._in_memory:  # a scalar that the kernel only reads
            return self._argument(
                array.element.name, self.names.of(("value", array), f"{array.label}_"), self._in_memory[array][0]
            )
        return super().element(array, indices, steps)

    def address(self, array: Array, indices: Sequence[Text]) -> Text:
        if array not in self._in_memory:
            return super().address(array, indices)
        base = self._argument(
            "unsigned long", self.names.of(("base", array), f"{array.label}_"), self._in_memory[array][0]
        )
        offsets = (syntax.product(pair) for pair in zip(indices, self.pitches(array), strict=True))
        return syntax.cast("void *", syntax.total([base, *offsets]))

    def pitches(self, array: Array) -> list[Text]:
        if array not in self._in_memory:
            return super().pitches(array)
        outer = [
            self._argument("long", self.names.of(("pitch", array, position), f"{array.label}_pitch"), pitch)
            for position, pitch in enumerate(self._in_memory[array][1][:-1])
        ]
        return [*outer, syntax.integer(array.element.size)]


class _SunwayPrinter(Printer):
    actions_template = "sunway/actions"

    def __init__(self, scope: Scope, kernel_names: Iterator[str]) -> None:
        super().__init__(scope)
        self.heap = Heap(scope)
        self.kernels: list[Kernel] = []
        self._kernel_names = kernel_names
        self._kernel: Kernel | None = None

    def declare(self, buffer: Buffer) -> list[str]:
        if self._kernel is None:
            return self.heap.declare(buffer, None)
        name, scalar = self.scope.buffer_name(buffer.array), buffer.array.element.name
        brackets = [f"[{size}]" for size in buffer.sizes]
        member = f"{scalar} {name}{''.join(brackets)}"
        self._kernel.buffers += [] if member in self._kernel.buffers else [member]
        return [f"{scalar} {pointer_to_rows(name, brackets)} = polygen_ldm.{self._kernel.name}.{name};"]

    def vectors(self, tile: RegisterTile) -> Vectors:
        assert self._kernel is not None
        self._kernel.is_padded = True
        return Vectors("sunway/vectors", f"{tile.element.name}v{tile.lanes}")

    def mark(self, mark: object, child: isl.AstNode) -> list[str]:
        if not isinstance(mark, Offload):
            return self.node(child)
        host, outside = self.scope, self.storages
        kernel = Kernel(next(self._kernel_names), mark.copies)
        self.scope = _KernelScope(host, kernel, {array: self._in_memory(array, when) for array, when in mark.arrays})
        self._kernel, self.storages = kernel, []
        kernel.body = self.node(child)
        self.scope, self._kernel, self.storages = host, None, outside
        self.kernels.append(kernel)
        return render("sunway/launch", kernel=kernel, arguments=host.names.fixed("arguments"))

    def _in_memory(self, array: Array, when: isl.Set) -> tuple[Text, list[Text]]:
        """A scalar's value; or the address that an array's element zero has or would have, and its pitches."""
        host = self.scope
        origin = element(array, [sets.constant(0)] * array.rank)
        if buffer := self.holder(array):
            origin = buffer.locate(origin, sets.ALWAYS.get_space(), [])
        printer = ExpressionPrinter(host, Site.at_entry(host.affine, host.scop.context))
        if not array.rank:
            return printer.text(origin), []
        pitches = host.pitches(origin.array) or [syntax.FALSE] * array.rank
        first = syntax.cast("unsigned long", host.address(origin.array, [syntax.FALSE] * origin.array.rank))
        offsets = [
            syntax.product([printer.plain(index), pitch]) for index, pitch in zip(origin.indices, pitches, strict=False)
        ]
        address = syntax.total([first, *offsets])
        if not isinstance(array.base, Invariant | None):  # loading the pointer could trap where it is not used
            address = syntax.choice(printer.site.condition(when), address, syntax.FALSE)
        return address, pitches
