"""Print a nest's block and the CUDA file. The block describes its data to the runtime, and calls the launcher."""

import re
from collections.abc import Sequence

from polygen.codegen.c.arguments import KernelArgument, name_symbol
from polygen.codegen.c.device_names import DeviceNameAllocator
from polygen.codegen.c.nest import print_nest_block
from polygen.codegen.c.rendering import render, wrap_lines
from polygen.codegen.c.repetition import repeat
from polygen.codegen.c.runtime import select_runtime
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.cuda.printer import CudaKernel, CudaPrinter
from polygen.codegen.cuda.scopes import LauncherScope
from polygen.codegen.cuda.transfers import TransferCalls
from polygen.common.records import ValueRecord
from polygen.schedule.gpu.device_arrays import OnDevice
from polygen.schedule.ir import tree
from polygen.schedule.planning.problem import Plan, Problem
from polygen.scop.analysis.cuda_support import use_wrappers, wrapper_of
from polygen.scop.c.lowered import PersistentArray
from polygen.scop.model.device_functions import DeviceFunction


class CudaLauncher(ValueRecord):
    """A nest's part of the CUDA file: its kernels, and the host function that launches them."""

    name: str
    arguments: Sequence[KernelArgument]
    declarations: Sequence[str]
    body: Sequence[str]
    kernels: Sequence[CudaKernel]
    functions: Sequence[DeviceFunction]  # the user's, copied


def generate(
    problem: Problem, plan: Plan, prefix: str, kept: PersistentArray | None
) -> tuple[list[str], list[CudaLauncher]]:
    """Return the block that replaces the nest, and its launcher."""
    assert plan.schedule is not None
    scop, (on_device,) = problem.scop, tree.marks_in(plan.schedule, OnDevice)
    scope = CodeScope(scop, DeviceNameAllocator(scop))
    inside = LauncherScope(scope, on_device.device_arrays)
    printer = CudaPrinter(inside, prefix)
    body = _repeat_launches(inside, printer.print(plan.schedule))
    name = name_symbol(scop, "launch", prefix)
    launcher = CudaLauncher(name, inside.arguments, inside.declarations, body, printer.kernels, inside.functions)
    kept = kept if kept and kept.loop in scop.statements[0].loops else None
    transfers = TransferCalls(scope, prefix, inside.moved, kept)
    done = scope.names.fixed("done")
    lines = render("cuda/call", prefix=prefix, launcher=launcher, data=transfers, done=done)
    return print_nest_block(scope, lines, plan, done=done, entering=transfers.fetch_kept), [launcher]


def _repeat_launches(scope: LauncherScope, lines: list[str]) -> list[str]:
    """Repeat the launches for a loop that data ends. Only the variables that steer it come back in between."""
    if (repetition := scope.scop.repetition) is None:
        return lines
    layouts = ((copy.array.variable, scope.layout_of(copy.array)) for copy in scope.moved)
    bases = {name: layout.base for name, layout in layouts if layout}
    goes_on, turns = (f"polygen_job.peek({bases.get(name)})" for name in (repetition.goes_on, repetition.turns))
    old = {name: scope.names.of(("old", name), f"old_{name}") for name in repetition.sources}
    swap = [f"auto *const {old[name]} = {bases[name]};" for name in old]
    swap += [f"{bases[target]} = {old[source]};" for target, source in repetition.sources.items()]
    return repeat(scope, lines, goes_on, turns, swap)


def print_device_file(launchers: Sequence[CudaLauncher], prefix: str, *, keeps: bool) -> str:
    """Print the CUDA file. `keeps` says that an array stays on the device between runs."""
    functions = [function for launcher in launchers for function in launcher.functions]
    variables = [variable for function in functions for variable in function.variables]
    definitions = dict.fromkeys(use_wrappers(text) for function in functions for text in function.definitions)
    code = [*definitions, *(line for launcher in launchers for kernel in launcher.kernels for line in kernel.body)]
    used = sorted({word for line in code for word in re.findall(r"\bpolygen_\w+", line)})
    lines = render(
        "cuda/file",
        prefix=prefix,
        launchers=launchers,
        runtime=["cuda/interface.cuh", *["cuda/kept.cuh"] * keeps, *select_runtime(["cuda/reductions.cuh"], used)],
        types=dict.fromkeys(use_wrappers(text) for function in functions for text in function.types),
        variables=dict.fromkeys(use_wrappers(variable.declaration) for variable in variables),
        definitions=[text.removeprefix("static ") for text in definitions],
        wrappers={name: wrapper for name in used if (wrapper := wrapper_of(name))},
    )
    return "\n".join(wrap_lines(lines))
