"""What `--mpi` changes in a file outside its nests: blocks, uses of distributed arrays, and the runtime."""

from collections.abc import Sequence
from dataclasses import replace

from polygen.codegen.mpi.handles import print_handle_guards, rewrite_uses
from polygen.codegen.mpi.runtime import link_mpi_runtime
from polygen.common.options import Options
from polygen.driver.mpi.blocks import translate_blocks
from polygen.driver.mpi.options import MpiChanges
from polygen.schedule.planning.config import FileConfig
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.handles import find_handle_uses
from polygen.scop.communicate.queries import queries_in, runtime_name_of


def translate_outside_nests(
    unit: TranslationUnit, options: Options, nests: Sequence[range], nest_code: Sequence[str], *, is_c99: bool
) -> MpiChanges:
    """Return the changes. `nests` are the offsets of the modelled nests, and `nest_code` was generated for them."""
    names = "".join(f"#define {name} {runtime_name_of(name)}\n" for name in queries_in(unit))
    strip = FileConfig(options.config).of_region(-1).strip  # a block is in no region
    blocks, arrays = translate_blocks(unit, options, strip, nests), options.distribute
    uses, needed = find_handle_uses(unit, arrays, nests) if arrays else ([], [])
    edits, guards = [*rewrite_uses(uses), *blocks.block_edits], print_handle_guards(unit, needed, is_c99=is_c99)
    code = [*filter(None, [names, *(edit.text for edit in edits), guards])]
    opening, ending = link_mpi_runtime([*nest_code, *code], unit, options.grid)
    return replace(blocks, edits=edits, code=code, opening=names + opening, ending=guards + ending)
