"""The nests that a translation replaced, and where each stands in both versions of the file."""

from dataclasses import dataclass

from polygen.pipeline import Compilation
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.structure import Function
from polygen.scop.model.expr import Invariant
from polygen.scop.model.scop import Scop


@dataclass(frozen=True, eq=False)
class Nest:
    scop: Scop
    function: Function
    original: range  # offsets in the user's file
    translated: range  # offsets in the translation
    fallback: range | None  # of the original loops, which the translation runs if a safety test fails
    position: int  # of its first token

    @property
    def dead_variables(self) -> set[Declaration]:
        """Those in which the translation need not leave what the original does."""
        bases = [array.base for array in self.scop.arrays if not array.is_live_out]
        found = (self.function.scope.lookup(base.text, self.position) for base in bases if isinstance(base, Invariant))
        return {variable for variable in found if variable}


def replaced_nests(compilation: Compilation) -> list[Nest]:
    replaced = [(nest.replacement, nest.candidate) for nest in compilation.nests if nest.replacement]
    nests, growth = [], 0
    for (edit, fallback), candidate in sorted(replaced, key=lambda pair: pair[0].edit):
        start = edit.start + growth
        moved = range(start + fallback.start, start + fallback.stop) if fallback else None
        translated, position = range(start, start + len(edit.text)), candidate.positions.start
        nests.append(Nest(candidate.model(), candidate.function, candidate.offsets, translated, moved, position))
        growth += len(edit.text) - (edit.end - edit.start)
    return nests
