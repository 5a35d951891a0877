"""Build generated code with a target's real toolchain, or for the simulator."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from polygen.common.diagnostics import PolygenError
from polygen.scop.c.preprocess import c_compiler
from polygen.simulators.athread import build_athread
from polygen.targets import SLAVE_SUFFIX, companion_path

_LINKED_SUFFIXES = (".o", ".a", ".so")
_OPTIONS_WITH_VALUE = frozenset({"-I", "-D", "-U", "-L", "-l", "-include", "-isystem", "-iquote", "-x"})
_ASSEMBLY_SUFFIXES = (".s", ".S")
_DEVICE_ENDINGS = (SLAVE_SUFFIX, "_slave.s", "_slave.S")


class _Side(NamedTuple):
    flags: tuple[str, ...]
    dialect: str


class _Vendor(NamedTuple):
    compiler: str
    host: _Side
    device: _Side
    link: str
    ieee: str  # register tiles compute on padding, so floating-point exceptions must not trap


# The MPE file is mostly the user's own, so it gets the newest dialect that the compiler knows. swgcc predefines a macro
# for each side, and sw5cc is given the same ones: the customary MPE and CPE could be names in the user's program.
_VENDORS = {
    "sw26010pro": _Vendor(
        "swgcc",
        host=_Side(("-mhost",), "-std=gnu11"),
        device=_Side(("-mslave", "-msimd"), "-std=gnu99"),
        link="-mhybrid",
        ieee="-mieee",
    ),
    "sw26010": _Vendor(
        "sw5cc",
        host=_Side(("-host", "-D__sw_host__"), "-std=gnu99"),
        device=_Side(("-slave", "-msimd", "-D__sw_slave__"), "-std=gnu99"),
        link="-hybrid",
        ieee="-OPT:IEEE_arith=1",
    ),
}


def build_commands(source: Path, program: Path, target: str, extra: Sequence[str], objects: Path) -> list[list[str]]:
    """The real toolchain's commands. Object files go to the folder `objects`."""
    if target == "openmp":
        return [
            [
                *c_compiler(),
                "-O3",
                "-march=native",
                "-fopenmp",
                operand(source),
                *extra,
                "-o",
                operand(program),
                "-lm",
            ]
        ]
    host, device, flags, linked = _sorted_arguments(source, extra)
    vendor = _VENDORS[target]
    sides = [(path, vendor.host) for path in host] + [(path, vendor.device) for path in device]
    made = [operand(objects / name) for name in _object_names([*host, *device])]
    commands = []
    for (path, side), output in zip(sides, made, strict=True):
        for_c = [] if path.suffix in _ASSEMBLY_SUFFIXES else [vendor.ieee, "-O2", side.dialect]
        commands.append([vendor.compiler, *side.flags, *for_c, *flags, "-c", operand(path), "-o", output])
    return [*commands, [vendor.compiler, vendor.link, *made, *linked, "-o", operand(program), "-lm", "-lm_slave"]]


def build(source: Path, program: Path, target: str, *, simulate: bool = False, extra: Sequence[str] = ()) -> None:
    """The compiler's own messages go to standard error. `simulate` changes nothing for OpenMP."""
    needed = [source] if target == "openmp" else [source, companion_path(source, SLAVE_SUFFIX)]
    for path in needed:
        if not path.is_file():
            raise PolygenError(f"there is no file {path}", code="io", help=f"generate it with --target {target}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if simulate and target != "openmp":
                _build_simulated(source, program, target, extra, Path(scratch))
                return
            commands = build_commands(source, program, target, extra, Path(scratch))
            if shutil.which(commands[0][0]) is None:
                advice = (
                    "install gcc or clang, or set CC" if target == "openmp" else "add --simulate to run on this machine"
                )
                raise PolygenError(f"{commands[0][0]} is not installed", code="no-compiler", help=advice)
            for command in commands:
                subprocess.run(command, check=True)
        except subprocess.CalledProcessError as error:
            raise PolygenError(f"this command failed: {shlex.join(map(str, error.cmd))}", code="build") from None
        except OSError as error:
            raise PolygenError(f"cannot build {source}: {error}", code="build") from None


def _build_simulated(source: Path, program: Path, chip: str, extra: Sequence[str], scratch: Path) -> None:
    host, device, flags, linked = _sorted_arguments(source, extra)
    for path in (*host, *device):
        if path.suffix in _ASSEMBLY_SUFFIXES:
            advice = f"give a C stand-in that defines the same functions, such as {path.with_suffix('.c').name}"
            raise PolygenError(f"the simulator cannot run the assembly file {path}", code="assembly", help=advice)
    build_athread(
        host, device, program, compiler=c_compiler(), compile_flags=flags, link_flags=linked, scratch=scratch, chip=chip
    )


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


def _sorted_arguments(source: Path, extra: Sequence[str]) -> tuple[list[Path], list[Path], list[str], list[str]]:
    """Sources for the host and for the device, flags for compiling, and what is only for linking."""
    host, device, flags, linked = [source], [companion_path(source, SLAVE_SUFFIX)], [], []
    words = iter(extra)
    for word in words:
        group = [word, next(words, "")] if word in _OPTIONS_WITH_VALUE else [word]
        if word.startswith(("-l", "-L", "-Wl,")) or (not word.startswith("-") and word.endswith(_LINKED_SUFFIXES)):
            linked += group
        elif word.startswith("-"):
            flags += group
        else:
            (device if word.endswith(_DEVICE_ENDINGS) else host).append(Path(word))
    return host, list(dict.fromkeys(device)), flags, linked


def operand(path: Path) -> str:
    """A path that no compiler takes for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)
