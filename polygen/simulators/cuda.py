"""Build a CUDA program against the emulator.

Host sources are compiled as they are. A `.cu` file takes a longer way, which lets the runtime watch it:

1. preprocess, and rewrite kernels and launches as C++ (`cuda_syntax`);
2. compile, with a call before every load and store (`watching`);
3. add up the `__shared__` variables that each kernel can reach;
4. link those, and the `__device__` variables, into a stretch each, with guards.
"""

from collections.abc import Sequence
from pathlib import Path

from polygen.scop.model.traversal import close_over
from polygen.simulators import elf
from polygen.simulators.build import Builder
from polygen.simulators.cuda_syntax import rewrite_as_cpp
from polygen.simulators.watching import list_watch_flags, map_hook_names, place_with_guard

_PREPROCESS = ("-D__CUDACC__", "-include", "cuda_runtime.h", "-E", "-x", "c++")
# No C++ library is read or linked.
_LANGUAGE = ("-std=gnu++17", "-nostdinc++", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics")

# Only the compiler knows how a type is aligned, so its own check is used. The other checks that share that check's
# handler are off, and so is the one that would refuse a base pointer outside its allocation.
_WATCH = (
    *("-ffunction-sections", "-fsanitize=alignment", "-fno-sanitize-recover=alignment"),
    "-fno-sanitize=null,object-size,vptr,pointer-overflow",
)
_MISALIGNED = {"__ubsan_handle_type_mismatch_v1_abort": "cusim_misaligned"}
# Threads that take different copies of one access would count as different requests.
_WATCH_WITH_GCC = ("-fno-thread-jumps",)
# The check of function types needs the C++ library.
_WATCH_WITH_CLANG = ("-fno-sanitize=function", "-fno-sanitize-trap=alignment", "-Qunused-arguments")

_GUARD_BYTES = 8192
_THREAD_ENTRY = "_ZN5cusim10run_threadI"  # an instance of cusim::run_thread, of which each kernel has one


def build_cuda(
    host: Sequence[Path],
    device: Sequence[Path],
    program: Path,
    *,
    compiler: Sequence[str],
    compile_flags: Sequence[str],
    device_flags: Sequence[str],
    link_flags: Sequence[str],
    scratch: Path,
) -> None:
    """Build `program` from the C sources `host` and the CUDA sources `device`.

    `compiler` runs GCC or Clang. `compile_flags` apply to `host` and to the link, `device_flags` to `device`, and
    `link_flags` may name objects and libraries. Intermediate files go to `scratch`. A tool that fails raises
    `CalledProcessError`, and one that is missing raises `OSError`.
    """
    builder = Builder("nvidia", compiler, scratch)
    watch = [*list_watch_flags(clang=builder.is_clang), *_WATCH]
    watch += _WATCH_WITH_CLANG if builder.is_clang else _WATCH_WITH_GCC
    for_c = ["-O2", *builder.defaults, *compile_flags]
    for_cpp = ["-O1", *builder.defaults, *_LANGUAGE, *device_flags, *watch]

    def compile_device(source: Path, output: Path) -> None:
        expanded = output.with_suffix(".ii")
        builder.run_compiler(*for_cpp, *_PREPROCESS, source, "-o", expanded)
        expanded.write_bytes(rewrite_as_cpp(expanded.read_bytes().decode("latin-1")).encode("latin-1"))
        builder.run_compiler(*for_cpp, "-c", expanded, "-o", output)

    objects = builder.compile(dict.fromkeys(host, for_c), device, compile_device)
    builder.link(program, _lay_out(objects), for_c, link_flags)


def _lay_out(objects: Sequence[elf.ElfObject]) -> str:
    """Rename the device objects' symbols and sections, and return the linker script that `variables.c` relies on."""
    code: list[str] = []
    kernels: list[str] = []  # where each one's code ends, and the bytes of shared memory that it has
    in_shared: list[str] = []
    in_global: list[str] = []
    for file in objects:
        # `cusim_language.h` marks the device's variables with the attribute `retain`.
        shared = {s.section: s for s in file.symbols if s.is_retained and s.kind == elf.THREAD_LOCAL}
        others = {s.section: s for s in file.symbols if s.is_retained and s.kind == elf.VARIABLE}
        sections, references = {}, file.read_references()
        for variables, lines, prefix in ((shared, in_shared, ".tdata"), (others, in_global, ".data")):
            for section, symbol in variables.items():
                sections[section] = f"{prefix}.cusim.{len(lines)}"
                lines.append(place_with_guard(sections[section], alignment=symbol.alignment, guard_bytes=_GUARD_BYTES))
        for section in dict.fromkeys(s.section for s in file.symbols if s.name.startswith(_THREAD_ENTRY)):
            sections[section], end = f".text.cusim.{len(code)}", f"cusim_end_{len(code)}"
            shared_bytes = sum(shared[name].size for name in close_over([section], references.__getitem__) & {*shared})
            code.append(f"KEEP(*({sections[section]})) {end} = .;")
            kernels.append(f"QUAD({end} - __executable_start) QUAD({shared_bytes})")
        file.rename(map_hook_names(file.symbols) | _MISALIGNED, sections)

    guard = f". += {_GUARD_BYTES};"
    thread_data = ["KEEP(*(.tdata.cusim.first))", *in_shared, guard, "KEEP(*(.tdata.cusim.last))"]
    data = [". = ALIGN(8); cusim_kernels = .;", *kernels]
    data += ["cusim_variables_start = .;", *in_global, guard, "cusim_variables_end = .;"]
    return "".join(
        f"SECTIONS {{ {name}.cusim : {{\n" + "\n".join(lines) + f"\n}} }} INSERT AFTER {name};\n"
        for name, lines in ((".text", code), (".tdata", thread_data), (".data", data))
    )
