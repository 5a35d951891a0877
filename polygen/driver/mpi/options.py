"""Checks of the MPI options and of `@communicate` blocks that every translation makes. Loads no other MPI module."""

from dataclasses import field, replace
from typing import Any

from polygen.common.diagnostics import Diagnostic, PolygenError
from polygen.common.options import Options
from polygen.common.records import ValueRecord
from polygen.scop.c.lowered import LoweredSource
from polygen.scop.c.source import Edit
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.ranks import find_spread_regions

_GRID_AXES = 3  # the most that the runtime takes


class MpiChanges(ValueRecord):
    """What `--mpi` changes in a file outside its nests, and what is reported of that."""

    block_edits: list[Edit] = field(default_factory=list)
    entries: list[dict[str, Any]] = field(default_factory=list)  # of the blocks, for the report
    diagnostics: list[Diagnostic] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)  # all of them, the blocks' too
    code: list[str] = field(default_factory=list)  # all generated text but the runtime's
    opening: str = ""  # for the top of the file
    ending: str = ""


def check_ranks(options: Options) -> None:
    """Raise `PolygenError` for an invalid `grid` or `distribute`."""
    if isinstance(options.distribute, str) or isinstance(options.grid, str):
        raise PolygenError("grid and distribute must be lists, not one string", code="config")
    if (options.grid or options.distribute) and not options.mpi:
        raise PolygenError(f"--{'grid' if options.grid else 'distribute'} needs --mpi", code="config", help="add --mpi")
    are_counts = all(isinstance(parts, int) and 0 <= parts < 10**7 for parts in options.grid)
    if len(options.grid) > _GRID_AXES or not are_counts:
        advice = f"give up to {_GRID_AXES} numbers of ranks, with 0 for what the others leave"
        raise PolygenError(f"there is no grid {'x'.join(map(str, options.grid))}", code="config", help=advice)


def find_blocks(unit: TranslationUnit) -> list[int]:
    """Return the position of the first token of each `@communicate` block."""
    tokens = unit.tokens
    return [k for k, word in enumerate(tokens.texts) if word == "@" and tokens[k + 1] == "communicate"]


def options_for_regions(unit: TranslationUnit, options: Options) -> Options:
    """Return the options for a file's regions. Raises `PolygenError` for a block without `--mpi`.

    A program with blocks has different data on each rank, so its regions are spread only on request.
    """
    starts = find_blocks(unit)
    if starts and not options.mpi:
        span = unit.tokens.span(starts[0], starts[0] + 1)
        raise PolygenError("a @communicate block needs --mpi", span, "needs-mpi", "translate this file with --mpi")
    is_requested = options.grid or options.distribute or find_spread_regions(unit)
    return replace(options, mpi=False) if starts and not is_requested else options


def refuse_blocks(unit: TranslationUnit) -> None:
    """Raise `PolygenError` if the file has a block. For the commands that run a file as it is written."""
    for start in find_blocks(unit):
        message = "a file with @communicate blocks has no original to compare with"
        advice = "move the regions to a file of their own"
        if isinstance(unit.source, LoweredSource):
            message, advice = "ranks with their own blocks cannot be timed", "leave out --mpi, to tune one block"
        raise PolygenError(message, unit.tokens.span(start, start + 1), "has-blocks", advice)
