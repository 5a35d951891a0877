"""The nests that a translation replaced, and where each stands in both versions of the file."""

from collections.abc import Iterator
from dataclasses import dataclass

from polygen.common.diagnostics import PolygenError
from polygen.scop.c.regions import function_bodies, marked_regions
from polygen.scop.c.source import Source
from polygen.scop.c.structure import Function
from polygen.scop.c.unit import Unit
from polygen.scop.extract import extract
from polygen.scop.model.scop import Scop


@dataclass(frozen=True, eq=False)
class Nest:
    scop: Scop
    function: Function
    original: range  # offsets in the user's file
    translated: range  # offsets in the translation
    fallback: range | None  # of the original loops, which the translation runs if a safety test fails


def replaced_nests(unit: Unit, translated: Source, *, autodetect: bool) -> list[Nest]:
    """The text between nests is the same in both versions, which is how they are lined up."""
    source = unit.source
    modelled = sorted(_modelled(unit, autodetect), key=lambda found: found[0].start)
    starts = [*(offsets.start for offsets, _, _ in modelled), len(source.text)]
    nests, position = [], starts[0]
    for (offsets, scop, function), following in zip(modelled, starts[1:], strict=True):
        gap = source.text[offsets.stop : following]
        if translated.text.startswith(source.text[offsets.start : following], position):
            position += following - offsets.start
            continue
        end = _end_of_replacement(translated, position, gap)
        if end is None:
            advice = "make each branch of an #if in these loops close the braces that it opens"
            raise PolygenError("cannot find the end of these loops in the translation", scop.span, "verify", advice)
        block = range(position, end)
        nests.append(Nest(scop, function, offsets, block, _fallback(source, offsets, translated, block)))
        position = end + len(gap)
    return nests


def _modelled(unit: Unit, autodetect: bool) -> Iterator[tuple[range, Scop, Function]]:
    for region in [*marked_regions(unit), *(function_bodies(unit) if autodetect else ())]:
        for offsets, scop in extract(unit, region, lambda scop: scop).accepted:
            function = unit.outline.function_at(region.statements[0].tokens.start)
            assert function is not None
            yield offsets, scop, function


def _end_of_replacement(translated: Source, start: int, gap: str) -> int | None:
    """A nest that was too hard as a whole has become several blocks, so the first closing brace may not be it."""
    depth = 0
    for token in translated.tokens_between(start, len(translated.text)):
        depth += (token.text == "{") - (token.text == "}")
        ends_statement = token.text in (";", "}") or token.words is not None
        if depth == 0 and ends_statement and translated.text.startswith(gap, token.end):
            return token.end
    return None


def _fallback(source: Source, offsets: range, translated: Source, block: range) -> range | None:
    written = [token.text for token in source.tokens_between(offsets.start, offsets.stop) if token.words is None]
    tokens = [token for token in translated.tokens_between(block.start, block.stop) if token.words is None]
    tail = tokens[-len(written) - 4 :]
    if [token.text for token in tail] != ["else", "{", *written, "}", "}"]:
        return None
    return range(tail[1].end, tail[-2].start)
