"""Build generated code with a target's real toolchain, or for the simulator."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from polygen.common.diagnostics import PolygenError
from polygen.host_flags import DIALECTS, NATIVE
from polygen.scop.c.preprocess import c_compiler
from polygen.simulators.athread import build_athread
from polygen.simulators.cuda import build_cuda
from polygen.toolchain.arguments import (
    ASSEMBLY_SUFFIXES,
    FOR_BOTH_SIDES,
    by_compiler,
    device_source,
    groups,
    sorted_arguments,
)
from polygen.toolchain.commands import build_commands


def build(
    source: Path, program: Path, target: str, *, simulate: bool = False, mpi: bool = False, extra: Sequence[str] = ()
) -> None:
    """The compiler's own messages go to standard error. `simulate` changes nothing for OpenMP."""
    needed = [source] if target == "openmp" else [source, device_source(source, target)]
    for path in needed:
        if not path.is_file():
            raise PolygenError(f"there is no file {path}", code="io", help=f"generate it with --target {target}")
    if mpi and shutil.which(wrapper := c_compiler(mpi=True)[0]) is None:
        raise PolygenError(f"{wrapper} is not installed", code="no-compiler", help="install MPICH, or set MPICC")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if simulate and target != "openmp":
                _build_simulated(source, program, target, extra, Path(scratch), c_compiler(mpi=mpi))
                return
            commands = build_commands(source, program, target, extra, Path(scratch), mpi=mpi)
            if missing := next((tool for tool, *_ in commands if shutil.which(tool) is None), None):
                is_c = missing == c_compiler()[0]
                advice = "install gcc or clang, or set CC" if is_c else "add --simulate to run on this machine"
                raise PolygenError(f"{missing} is not installed", code="no-compiler", help=advice)
            for command in commands:
                subprocess.run(command, check=True)
        except subprocess.CalledProcessError as error:
            raise PolygenError(f"this command failed: {shlex.join(map(str, error.cmd))}", code="build") from None
        except OSError as error:
            raise PolygenError(f"cannot build {source}: {error}", code="build") from None


def _build_simulated(
    source: Path, program: Path, target: str, extra: Sequence[str], scratch: Path, compiler: Sequence[str]
) -> None:
    host, device, flags, linked = sorted_arguments(source, target, extra)
    if target == "cuda":
        for_c, for_nvcc = by_compiler(flags)
        macros = ["".join(group) for group in groups(for_nvcc) if group[0].startswith("-D")]
        build_cuda(
            host,
            device,
            program,
            compiler=compiler,
            compile_flags=[NATIVE, *for_c],
            device_flags=[*macros, *(word for word in for_c if word in FOR_BOTH_SIDES)],
            link_flags=linked,
            scratch=scratch,
        )
        return
    for path in (*host, *device):
        if path.suffix in ASSEMBLY_SUFFIXES:
            advice = f"give a C stand-in that defines the same functions, such as {path.with_suffix('.c').name}"
            raise PolygenError(f"the simulator cannot run the assembly file {path}", code="assembly", help=advice)
    build_athread(
        host,
        device,
        program,
        compiler=compiler,
        compile_flags=[DIALECTS[target], *flags],
        link_flags=linked,
        scratch=scratch,
        chip=target,
    )
