"""One version of a program's code."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import accumulate
from os import PathLike
from typing import Any, NamedTuple

from polygen.api.analysis import FileAnalysis
from polygen.codegen.c.dispatch import Dispatch
from polygen.common.diagnostics import Diagnostic
from polygen.driver.files import files_read_for
from polygen.driver.pipeline import Compilation, Translation
from polygen.scop.c.source import decode, encode
from polygen.verify.instrument import NestOffsets, locate_nests


class VariantOrigin(NamedTuple):
    """The analysis that a variant came from and the places of its nests, for `measure`."""

    analysis: FileAnalysis
    source: str  # as generated, but with no function split
    dispatches: list[Dispatch]  # that split functions in the variant's source
    places: dict[range, NestOffsets]  # of the nests in that text, by their offsets in the input
    offloaded: frozenset[tuple[int, str]]  # statements, each with the offset of its nest


@dataclass(frozen=True)
class Variant:
    """The files and the report that one config or one schedule gives."""

    source: str  # the input, with its nests replaced
    companions: dict[str, str]  # other files, by what replaces the `.c` of the output's name
    config: dict[str, int | str]
    report: dict[str, Any]
    diagnostics: list[Diagnostic]
    _origin: VariantOrigin = field(compare=False)

    def __repr__(self) -> str:
        return f"<Variant {self.digest[:12]} of {self._origin.analysis.source.path}>"

    def __hash__(self) -> int:
        return hash(self.source)

    @property
    def files(self) -> dict[str, str]:
        """The text of every file, by its name if the source is `out.c`."""
        return {str(path): decode(data) for path, data in self.translation.files_at("out.c").items()}

    @property
    def digest(self) -> str:
        """SHA-256 of the files. Many configs give the same code, and need be measured only once."""
        return hashlib.sha256(encode("\0".join(part for pair in self.files.items() for part in pair))).hexdigest()

    @property
    def translation(self) -> Translation:
        companions = {suffix: encode(text) for suffix, text in self.companions.items()}
        inputs = files_read_for(self._origin.analysis.default.unit)
        return Translation(encode(self.source), companions, self.report, self.diagnostics, inputs)

    def write(self, output: str | PathLike[str]) -> None:
        """Write all the files or none, with the source at `output`."""
        self.translation.write(output)


def make_variant(compilation: Compilation, analysis: FileAnalysis, config: Mapping[str, int | str]) -> Variant:
    source, probed = (decode(compilation.joined(is_probed=flag).source) for flag in (False, True))
    dispatches = [nest.dispatch for nest in compilation.nests if nest.dispatch]
    origin = VariantOrigin(analysis, probed, dispatches, locate_nests(compilation), offloaded_in(compilation))
    return Variant(source, compilation.companions, dict(config), compilation.report, compilation.diagnostics, origin)


def offloaded_in(compilation: Compilation) -> frozenset[tuple[int, str]]:
    return frozenset((n.candidate.offsets.start, name) for n in compilation.nests for name in n.result.offloaded)


def prepare_for_probes(variant: Variant) -> tuple[Translation, dict[range, NestOffsets]]:
    """A variant with its functions whole, and the places of its nests. A caller may have edited its source."""
    source = variant.source
    for dispatch in variant._origin.dispatches:
        source = dispatch.undo(source)
    whole = replace(variant, source=source)
    return whole.translation, _locate_edited_nests(whole)


def _locate_edited_nests(variant: Variant) -> dict[range, NestOffsets]:
    generated, places = variant._origin.source, variant._origin.places
    if variant.source == generated:
        return places
    old, new = generated.splitlines(keepends=True), variant.source.splitlines(keepends=True)
    old_starts, new_starts = ([0, *accumulate(map(len, lines))] for lines in (old, new))
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()

    def move(offset: int, *, is_end: bool) -> int:
        line = min(bisect_right(old_starts, offset - is_end), len(old)) - 1
        kind, first, _, new_first, new_stop = next(change for change in changes if change[1] <= line < change[2])
        if kind == "equal":
            return new_starts[new_first + line - first] + offset - old_starts[line]
        return new_starts[new_stop if is_end else new_first]

    ends = {key: (move(text.start, is_end=False), move(text.stop, is_end=True)) for key, (text, _) in places.items()}
    return {key: NestOffsets(range(*pair), None) for key, pair in ends.items()}
