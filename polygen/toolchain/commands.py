"""The commands of each target's real toolchain."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from polygen.host_flags import DIALECTS, HOST_FLAGS
from polygen.scop.c.preprocess import c_compiler
from polygen.toolchain.arguments import (
    ASSEMBLY_SUFFIXES,
    FOR_BOTH_SIDES,
    GPU_OPTIONS,
    by_compiler,
    sorted_arguments,
)

_ALSO_LINKING = ("-fopenmp", "-fsanitize", "-pthread", "--coverage")


class _Side(NamedTuple):
    flags: tuple[str, ...]
    dialect: str


class _Vendor(NamedTuple):
    compiler: str
    host: _Side
    device: _Side
    link: str
    ieee: str  # register tiles compute on padding, so floating-point exceptions must not trap


# swgcc predefines a macro for each side, and sw5cc is given the same ones: the customary MPE and CPE could be names in
# the user's program.
_VENDORS = {
    "sw26010pro": _Vendor(
        "swgcc",
        host=_Side(("-mhost",), DIALECTS["sw26010pro"]),
        device=_Side(("-mslave", "-msimd"), "-std=gnu99"),
        link="-mhybrid",
        ieee="-mieee",
    ),
    "sw26010": _Vendor(
        "sw5cc",
        host=_Side(("-host", "-D__sw_host__"), DIALECTS["sw26010"]),
        device=_Side(("-slave", "-msimd", "-D__sw_slave__"), "-std=gnu99"),
        link="-hybrid",
        ieee="-OPT:IEEE_arith=1",
    ),
}


def build_commands(
    source: Path, program: Path, target: str, extra: Sequence[str], objects: Path, *, mpi: bool = False
) -> list[list[str]]:
    """The real toolchain's commands. Object files go to the folder `objects`."""
    if target == "openmp":
        return [[*c_compiler(mpi=mpi), *HOST_FLAGS[target], operand(source), *extra, "-o", operand(program), "-lm"]]
    host, device, flags, linked = sorted_arguments(source, target, extra)
    if target == "cuda":
        return _nvcc_commands(host, device, flags, linked, program, objects, mpi)
    vendor = _VENDORS[target]
    sides = [(path, vendor.host) for path in host] + [(path, vendor.device) for path in device]
    made = [operand(objects / name) for name in _object_names([*host, *device])]
    commands, for_host = [], c_compiler(mpi=True) if mpi else [vendor.compiler]  # Sunway's mpicc takes the same modes
    for (path, side), output in zip(sides, made, strict=True):
        for_c = [] if path.suffix in ASSEMBLY_SUFFIXES else [vendor.ieee, "-O2", side.dialect]
        compiler = for_host if side is vendor.host else [vendor.compiler]
        commands.append([*compiler, *side.flags, *for_c, *flags, "-c", operand(path), "-o", output])
    return [*commands, [*for_host, vendor.link, *made, *linked, "-o", operand(program), "-lm", "-lm_slave"]]


def _nvcc_commands(
    host: Sequence[Path],
    device: Sequence[Path],
    flags: Sequence[str],
    linked: Sequence[str],
    program: Path,
    objects: Path,
    mpi: bool,
) -> list[list[str]]:
    for_c, for_nvcc = by_compiler(flags)
    names_a_gpu = any(word.startswith(GPU_OPTIONS) for word in for_nvcc)
    nvcc = ["nvcc", "-O3", *["-arch=native"] * (not names_a_gpu), *for_nvcc]
    nvcc += ["--fmad=false"] * ("-ffp-contract=off" in flags)
    nvcc += [f"-Xcompiler={word}" for word in for_c if word in FOR_BOTH_SIDES]
    compilers = [[*c_compiler(mpi=mpi), *HOST_FLAGS["cuda"], *for_c]] * len(host) + [nvcc] * len(device)
    made = [operand(objects / name) for name in _object_names([*host, *device])]
    commands = [
        [*compiler, "-c", operand(path), "-o", output]
        for compiler, path, output in zip(compilers, [*host, *device], made, strict=True)
    ]
    # nvcc splits what it passes on at commas, and knows none of the C compiler's options.
    passed = [word for word in for_c if word.startswith(_ALSO_LINKING)]
    linking = [f"-Xlinker={word[4:]}" if word.startswith("-Wl,") else word for word in linked]
    linking += ["-Xcompiler=" + word.replace(",", "\\,") for word in passed]
    linking += ["-ccbin", os.environ.get("MPICXX") or "mpicxx"] * mpi
    return [*commands, [*nvcc, *made, *linking, "-o", operand(program), "-lm"]]


def _object_names(sources: Sequence[Path]) -> list[str]:
    """One for each source, numbered where stems repeat."""
    names: list[str] = []
    for source in sources:
        name, number = f"{source.stem}.o", 1
        while name in names:
            number += 1
            name = f"{source.stem}-{number}.o"
        names.append(name)
    return names


def operand(path: Path) -> str:
    """A path that no compiler takes for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)
