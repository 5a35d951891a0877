"""What the cost models know about a machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from polygen.scop.c.preprocess import run_preprocessor
from polygen.scop.c.source import decode

VECTOR_BITS = (128, 256, 512)


@dataclass(frozen=True)
class Cpu:
    vector_bits: int
    vector_registers: int
    cores: int
    l1_bytes: int
    l2_bytes: int


@dataclass(frozen=True)
class Mesh:
    """A square of cores, each with a local memory, fed by DMA and joined by row and column broadcasts."""

    side: int
    local_bytes: int  # the part that generated code may use
    lanes: int  # for float and double alike
    vector_registers: int
    dma_unit: int  # addresses and lengths are multiples of this


SW26010PRO = Mesh(side=8, local_bytes=200 * 1024, lanes=8, vector_registers=32, dma_unit=4)


def this_cpu(vector_bits: int | None = None) -> Cpu:
    """This machine, or one like it with other vectors."""
    macros = decode(run_preprocessor("", ["-march=native", "-dM"]).stdout).split()
    bits = vector_bits or (512 if "__AVX512F__" in macros else 256 if "__AVX__" in macros else 128)
    registers = 32 if bits == 512 or "__aarch64__" in macros else 16
    return Cpu(bits, registers, os.cpu_count() or 1, _cache_bytes(1, 32 << 10), _cache_bytes(2, 512 << 10))


def _cache_bytes(level: int, usual: int) -> int:
    """Linux lists the caches; elsewhere the `usual` size stands in."""
    for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")):
        kind = [cache.with_name(name).read_text().strip() for name in ("level", "type")]
        if kind in ([str(level), "Data"], [str(level), "Unified"]):
            return int(cache.read_text().strip().removesuffix("K")) << 10
    return usual
