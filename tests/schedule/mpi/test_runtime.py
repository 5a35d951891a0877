"""The files of `templates/runtime/mpi/` are plain C, and an output gets only those that it calls."""

import subprocess

from polygen.codegen.c.runtime import RUNTIME_FOLDER, list_runtime
from polygen.scop.c.compiler import c_compiler
from tests.schedule.mpi.support import needs_mpi
from tests.support import run

pytestmark = needs_mpi

STRICT = ["-fopenmp", "-Wall", "-Wextra", "-Werror", "-c"]


def test_every_file_compiles_on_its_own(tmp_path):
    """Each is included from an empty file, since compilers warn of `#pragma once` in the main one."""
    names = list_runtime("mpi")
    for number, name in enumerate(names):
        (tmp_path / f"{number}.c").write_text(f'#include "{name}"\n')

    subprocess.run(
        [*c_compiler(mpi=True), *STRICT, "-I", RUNTIME_FOLDER, *tmp_path.iterdir()], cwd=tmp_path, check=True
    )

    assert len(list(tmp_path.glob("*.o"))) == len(names) > 0


def test_an_output_has_only_the_files_that_it_calls_and_compiles_without_warnings(translate):
    loop = "#pragma scop\nfor (int i = 0; i < 64; i++) x[i] = 2 * x[i] + i;\n#pragma endscop\n"
    translated = translate(f"double x[64];\nvoid f(void) {{\n{loop}}}\n", mpi=True)

    flags = [*STRICT, "-O2", "-Wno-unknown-pragmas"]
    run([*c_compiler(mpi=True), *flags, translated.output, "-o", translated.output.with_suffix(".o")])

    assert "__polygen_mpi_begin_handshake(" in translated.code
    for unused in ("block_use_grid", "strip_length", "split_edges", "set_shape"):
        assert f"__polygen_mpi_{unused}" not in translated.code
