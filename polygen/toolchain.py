"""Build generated code with a target's real toolchain, or for the simulator."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from polygen.common.diagnostics import PolygenError
from polygen.scop.c.preprocess import c_compiler
from polygen.simulators.athread import build_athread
from polygen.targets import SLAVE_SUFFIX, companion_path

_LINKED_SUFFIXES = (".o", ".a", ".so")
_OPTIONS_WITH_VALUE = frozenset({"-I", "-D", "-U", "-L", "-l", "-include", "-isystem", "-iquote", "-x"})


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
    sides = [(path, ["-mhost"]) for path in host] + [(path, ["-mslave", "-msimd"]) for path in device]
    made = [operand(objects / f"{path.stem}.o") for path, _ in sides]
    # Register tiles compute on padding, so floating-point exceptions must not trap: hence -mieee.
    commands = [
        ["swgcc", *side, "-mieee", "-O2", "-std=gnu11", *flags, "-c", operand(path), "-o", output]
        for (path, side), output in zip(sides, made, strict=True)
    ]
    return [*commands, ["swgcc", "-mhybrid", *made, *linked, "-o", operand(program), "-lm", "-lm_slave"]]


def build(source: Path, program: Path, target: str, *, simulate: bool = False, extra: Sequence[str] = ()) -> None:
    """The compiler's own messages go to standard error. `simulate` changes nothing for OpenMP."""
    needed = [source] if target == "openmp" else [source, companion_path(source, SLAVE_SUFFIX)]
    for path in needed:
        if not path.is_file():
            raise PolygenError(f"there is no file {path}", code="io", help=f"generate it with --target {target}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if simulate and target != "openmp":
                host, device, flags, linked = _sorted_arguments(source, extra)
                build_athread(
                    host, device, program,
                    compiler=c_compiler(), compile_flags=flags, link_flags=linked, scratch=Path(scratch),
                )  # fmt: skip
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


def _sorted_arguments(source: Path, extra: Sequence[str]) -> tuple[list[Path], list[Path], list[str], list[str]]:
    """C files for the host and for the device, flags for compiling, and what is only for linking."""
    host, device, flags, linked = [source], [companion_path(source, SLAVE_SUFFIX)], [], []
    words = iter(extra)
    for word in words:
        group = [word, next(words, "")] if word in _OPTIONS_WITH_VALUE else [word]
        if word.startswith(("-l", "-L", "-Wl,")) or (not word.startswith("-") and word.endswith(_LINKED_SUFFIXES)):
            linked += group
        elif word.startswith("-"):
            flags += group
        else:
            (device if word.endswith(SLAVE_SUFFIX) else host).append(Path(word))
    return host, list(dict.fromkeys(device)), flags, linked


def operand(path: Path) -> str:
    """A path that no compiler takes for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)
