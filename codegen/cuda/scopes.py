"""The scopes of the CUDA file. A kernel gets values from its launcher, and that from the runtime or the C file."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from polygen.codegen.c import syntax
from polygen.codegen.c.arguments import ArgumentScope
from polygen.codegen.c.expressions import ExpressionPrinter
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.volumes import guard_value
from polygen.schedule.gpu.device_arrays import DeviceArray
from polygen.schedule.ir.marks import Buffer
from polygen.scop.analysis.cuda_support import wrapper_name
from polygen.scop.model.device_functions import DeviceFunction
from polygen.scop.model.expr import Array, Call, element


class DeviceLayout(NamedTuple):
    """Where an array is in the device's memory."""

    base: CExpr  # where element zero is, or would be
    pitches: list[CExpr]  # in elements, for all dimensions but the last


class LauncherScope(ArgumentScope):
    """The scope of the host function that launches a nest's kernels."""

    def __init__(self, host: CodeScope, device_arrays: Sequence[DeviceArray]) -> None:
        super().__init__(host, [])
        self.moved = [copy for copy in device_arrays if not copy.is_value]
        self.declarations: list[str] = []
        self.functions: list[DeviceFunction] = []
        self.temporaries: dict[Array, Buffer] = {}  # they get memory when a kernel first names them
        self._values = {copy.array: copy for copy in device_arrays if copy.is_value}
        self._layouts: dict[Array, DeviceLayout] = {}

    def value_of(self, array: Array) -> CExpr | None:
        """Return the argument for a scalar that the nest only reads, and None for any other array."""
        if array not in self._values:
            return None
        printer = ExpressionPrinter(self.caller, self.caller.entry_point())
        value = guard_value(self.caller, self._values[array].when, printer.text(element(array, [])), syntax.FALSE)
        return self.argument(array.element.name, self.names.of(("value", array), f"{array.label}_"), value)

    def layout_of(self, array: Array) -> DeviceLayout | None:
        """Declare where an array is in global memory. Returns None for one in registers or shared memory."""
        number = next((k for k, copy in enumerate(self.moved) if copy.array is array), None)
        if array in self._layouts or (number is None and array not in self.temporaries):
            return self._layouts.get(array)
        base, scalar = self.names.of(("base", array), f"{array.label}_"), array.element.name
        pitches = [self.names.of(("pitch", array, k), f"{array.label}_pitch") for k in range(array.rank - 1)]
        if number is None:
            site = self.entry_point()
            sizes = [syntax.integer(n) if isinstance(n, int) else site.value(n) for n in self.temporaries[array].sizes]
            count = syntax.product([CExpr(f"{array.element.size}.0"), *sizes])
            address = f"polygen_job.allocate({count})"
            rows = ([syntax.cast("long", sizes[k + 1]), *sizes[k + 2 :]] for k in range(len(pitches)))
            values = [syntax.product(row).code for row in rows]
        else:
            address = f"polygen_job.base({number})"
            values = [f"polygen_job.pitch({number}, {k})" for k in range(len(pitches))]
        self.declarations.append(f"{scalar} *{'' if self.scop.repetition else 'const '}{base} = ({scalar} *){address};")
        self.declarations += [f"const long {name} = {value};" for name, value in zip(pitches, values, strict=True)]
        self._layouts[array] = DeviceLayout(CExpr(base), [CExpr(name) for name in pitches])
        return self._layouts[array]

    def copy_function(self, function: DeviceFunction) -> None:
        """Copy one of the user's functions into the file, and send the variables that it reads."""
        self.functions += [] if function in self.functions else [function]
        self.scop.checks.require(function)
        for variable in function.variables:
            name = self.names.of(("source", variable), f"{variable.original}_source")
            source = self.argument("const void *", name, CExpr(f"&{variable.original}"))
            line = f"polygen_job.check(cudaMemcpyToSymbol({variable.name}, {source}, {variable.bytes}));"
            self.declarations += [] if line in self.declarations else [line]


class CudaKernelScope(ArgumentScope):
    def __init__(self, launcher: LauncherScope, exchanged: Collection[Array]) -> None:
        super().__init__(launcher, [])
        self._launcher, self._exchanged = launcher, exchanged

    def function(self, call: Call) -> str:
        if not isinstance(call.portable, DeviceFunction):
            return wrapper_name(call.function)
        self._launcher.copy_function(call.portable)
        return call.portable.name

    def element(self, array: Array, indices: Sequence[CExpr], steps: int | None = None) -> CExpr:
        if value := self._launcher.value_of(array):
            return self.argument(array.element.name, value.code, value)
        layout = self._launcher.layout_of(array)
        if layout is None:
            return super().element(array, indices, steps)
        # A compiler may keep what a restricted pointer leads to in a register, even across a barrier.
        buffer = self._launcher.temporaries.get(array)
        pointer = "*" if (buffer.replaces if buffer else array) in self._exchanged else "*__restrict__"
        base = self.argument(f"{array.element.name} {pointer}", layout.base.code, layout.base)
        pitches = [*(self.argument("long", pitch.code, pitch) for pitch in layout.pitches), syntax.TRUE]
        return CExpr(f"{base}[{syntax.total(map(syntax.product, zip(indices, pitches, strict=False)))}]")
