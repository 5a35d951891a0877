"""Build an Athread program against the simulator of the SW26010Pro or the SW26010.

MPE sources are compiled as they are. CPE sources take a longer way, which lets the runtime watch them:

1. compile to assembly, with a call before every load and store and at the top of every basic block;
2. replace the calls at the top of the blocks by additions to the CPE's clock (`metering`);
3. prefix functions with `slave_`, as the real toolchain does, and send the calls to the runtime;
4. link the `__thread_local` variables into one stretch of thread-local storage, which is the LDM.
"""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from polygen.simulators.elf import Symbol, SymbolKind, read_symbols
from polygen.simulators.metering import meter
from polygen.simulators.runtime import WRAP_ALLOCATORS, build_runtime, predefined_macros, run_tool
from polygen.simulators.watching import guarded, hook_names, watch_flags


class _Chip(NamedTuple):
    defines: tuple[str, ...]  # they select its calls in the headers, and its numbers in `machine.h`
    lanes: int


_CHIPS = {"sw26010pro": _Chip((), 8), "sw26010": _Chip(("-DSWSIM_SW26010",), 4)}

_SUNWAY = Path(__file__).parent / "sunway"
_DEFAULTS = ("-O2", "-g1", "-ffp-contract=off", "-Wno-psabi", "-isystem", str(_SUNWAY / "include"))
_MARK_BLOCKS_WITH_GCC = ("-fsanitize-coverage=trace-pc",)
_MARK_BLOCKS_WITH_CLANG = ("-fsanitize-coverage=bb,no-prune,trace-pc", "-fno-integrated-as")

# GCC notes where each `asm` comes from, without escaping the file's name. The assembler then trips over some names.
_ASM_ORIGIN = re.compile(r'^# [1-9][0-9]* ".*?" 1\n', re.MULTILINE | re.DOTALL)

_GUARD_BYTES = 256
# Room for the whole LDM and for the guards between its blocks. The runtime enforces the capacity.
_HEAP_BYTES = 384 * 1024


def build_athread(
    host: Sequence[Path],
    device: Sequence[Path],
    program: Path,
    *,
    compiler: Sequence[str],
    compile_flags: Sequence[str],
    link_flags: Sequence[str],
    scratch: Path,
    chip: str = "sw26010pro",
    flags_by_source: Mapping[Path, Sequence[str]] | None = None,
) -> None:
    """Build `program` from the MPE sources `host` and the CPE sources `device`, for "sw26010pro" or "sw26010".

    `compiler` runs GCC or Clang. `compile_flags` apply to the link, and to each source that has none in
    `flags_by_source`. `link_flags` may name objects and libraries. Intermediate files go to `scratch`. A tool that
    fails raises `CalledProcessError`, and one that is missing raises `OSError`.
    """
    if chip not in _CHIPS:
        raise ValueError(f"there is no chip {chip!r}: choose {' or '.join(_CHIPS)}")
    defines, lanes = _CHIPS[chip]
    scratch.mkdir(parents=True, exist_ok=True)
    macros = predefined_macros(compiler)
    clang = "__clang__" in macros
    mark_blocks = _MARK_BLOCKS_WITH_CLANG if clang else _MARK_BLOCKS_WITH_GCC
    watch = ["-include", "swsim.h", *watch_flags(clang=clang), *mark_blocks]
    command = [*compiler, *_DEFAULTS, *defines]
    flags = dict.fromkeys([*host, *device], compile_flags) | dict(flags_by_source or {})
    host_objects = [scratch / f"mpe{index}.o" for index in range(len(host))]
    device_objects = [scratch / f"cpe{index}.o" for index in range(len(device))]

    def compile_host(source: Path, output: Path) -> None:
        run_tool(*command, *flags[source], "-D__sw_host__", "-fno-lto", "-c", source, "-o", output)

    def compile_device(source: Path, output: Path) -> None:
        assembly = output.with_suffix(".s")
        run_tool(*command, *flags[source], "-D__sw_slave__", *watch, "-S", source, "-o", assembly)
        text = _ASM_ORIGIN.sub("", assembly.read_text(encoding="latin-1"))
        assembly.write_text(meter(text, counter="swsim_cycles", lanes=lanes), encoding="latin-1")
        run_tool(*compiler, "-c", assembly, "-o", output)

    with ThreadPoolExecutor() as pool:
        runtime = pool.submit(
            build_runtime, _SUNWAY, compiler=compiler, identity=macros, scratch=scratch, defines=defines
        )
        list(pool.map(compile_host, host, host_objects))
        list(pool.map(compile_device, device, device_objects))

    script = scratch / "ldm.ld"
    script.write_text(_adapt(device_objects))
    objects = [*host_objects, *device_objects, runtime.result()]
    linking = ["-T", str(script), WRAP_ALLOCATORS, *link_flags, "-pthread", "-lm"]
    run_tool(*command, *compile_flags, *objects, *linking, "-o", program)


def _adapt(objects: Sequence[Path]) -> str:
    """Rename the symbols and sections of the CPE objects in place, and return the script that lays out the LDM."""
    tables = [read_symbols(path) for path in objects]
    symbols = [symbol for table in tables for symbol in table]
    names = hook_names(symbols)
    names |= {s.name: f"slave_{s.name}" for s in symbols if s.kind is SymbolKind.FUNCTION and s.is_global}

    variables: dict[str, Symbol] = {}
    for path, table in zip(objects, tables, strict=True):
        options = [f"--redefine-sym={s.name}={names[s.name]}" for s in table if s.is_global and s.name in names]
        for symbol in {s.section: s for s in table if s.kind is SymbolKind.THREAD_LOCAL}.values():
            section = f".tdata.swsim.{len(variables)}"
            variables[section] = symbol
            options.append(f"--rename-section={symbol.section}={section}")
        run_tool("objcopy", *options, path)
    return _ldm_script(variables, has_heap=any(symbol.name == "swsim_ldm_malloc" for symbol in symbols))


def _ldm_script(variables: dict[str, Symbol], *, has_heap: bool) -> str:
    """Return a linker script that puts each variable's section between the markers that `ldm.c` defines."""

    def place(*, initialized: bool) -> list[str]:
        return [
            guarded(section, alignment=symbol.alignment, guard_bytes=_GUARD_BYTES)
            for section, symbol in variables.items()
            if symbol.section.startswith(".tbss") != initialized
        ]

    lines = [
        "KEEP(*(.tdata.swsim.first))",
        *place(initialized=True),
        "KEEP(*(.tdata.swsim.uninitialized))",
        *place(initialized=False),
        f". += {_GUARD_BYTES}; KEEP(*(.tdata.swsim.heap))",
        f". += {_HEAP_BYTES if has_heap else 0}; KEEP(*(.tdata.swsim.last))",
    ]
    return "SECTIONS { .tdata.ldm : {\n" + "\n".join(lines) + "\n} } INSERT AFTER .tdata;\n"
