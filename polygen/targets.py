"""The targets: for each, a strategy, a code generator and the files that come out."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Protocol

from polygen.codegen.targets import openmp as openmp_code
from polygen.codegen.targets import sunway as sunway_code
from polygen.common.diagnostics import PolygenError
from polygen.options import Options
from polygen.schedule.bands import Band
from polygen.schedule.machine import SW26010PRO, VECTOR_BITS, Cpu, this_cpu
from polygen.schedule.problem import Plan, Problem
from polygen.schedule.targets import openmp, sunway
from polygen.scop.c.source import Source, encode


class Target(Protocol):
    """Made for one file. It may collect, nest by nest, what goes outside the nests."""

    defines: tuple[str, ...]  # what the target's compiler predefines

    def propose(self, problem: Problem, bands: list[Band]) -> list[Band]:
        """Bands that suit the target better than the source's own."""

    def plan(self, problem: Problem, bands: list[Band]) -> Plan: ...

    def generate(self, problem: Problem, plan: Plan) -> list[str]:
        """The lines that replace the nest."""

    def ending(self) -> str:
        """Text to append to the file."""

    def companions(self) -> dict[str, str]:
        """Other files, by what replaces the `.c` of the output's name."""


class OpenMp:
    defines: tuple[str, ...] = ("_OPENMP=201511",)

    def __init__(self, source: Source, options: Options) -> None:
        if options.vector_bits not in (None, *VECTOR_BITS):
            raise PolygenError(f"vectors cannot have {options.vector_bits} bits", help="use 128, 256 or 512")
        self._vector_bits = options.vector_bits

    @cached_property
    def _cpu(self) -> Cpu:
        return this_cpu(self._vector_bits)

    def propose(self, problem: Problem, bands: list[Band]) -> list[Band]:
        return openmp.propose(problem, bands)

    def plan(self, problem: Problem, bands: list[Band]) -> Plan:
        return openmp.plan(problem, bands, self._cpu)

    def generate(self, problem: Problem, plan: Plan) -> list[str]:
        return openmp_code.generate(problem, plan)

    def ending(self) -> str:
        return ""

    def companions(self) -> dict[str, str]:
        return {}


class Sw26010Pro:
    defines: tuple[str, ...] = ("__sw_host__",)

    def __init__(self, source: Source, options: Options) -> None:
        self._prefix = sunway_code.kernel_prefix(encode(source.text), os.fsencode(Path(source.path).name))
        self._kernels: list[sunway_code.Kernel] = []

    def propose(self, problem: Problem, bands: list[Band]) -> list[Band]:
        return bands  # skewing for deeper bands would trade away the parallel loops that the mesh needs

    def plan(self, problem: Problem, bands: list[Band]) -> Plan:
        return sunway.plan(problem, bands, SW26010PRO)

    def generate(self, problem: Problem, plan: Plan) -> list[str]:
        lines, kernels = sunway_code.generate(problem, plan, self._prefix, len(self._kernels))
        self._kernels += kernels
        return lines

    def ending(self) -> str:
        return sunway_code.host_ending(self._kernels)

    def companions(self) -> dict[str, str]:
        return {SLAVE_SUFFIX: sunway_code.slave_file(self._kernels)}


SLAVE_SUFFIX = "_slave.c"
TARGETS: dict[str, Callable[[Source, Options], Target]] = {"openmp": OpenMp, "sw26010pro": Sw26010Pro}


def companion_path(output: Path, suffix: str) -> Path:
    return output.with_name(output.stem + suffix)
