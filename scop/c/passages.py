"""The saved text, in the file or in the user's headers, that some preprocessed tokens were made from."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from polygen.scop.c.lexer import Token
from polygen.scop.c.origins import Inclusion, Origin
from polygen.scop.c.preprocess import Segment
from polygen.scop.c.source import Source
from polygen.scop.c.tokens import Tokens, is_code


class Untraceable(Exception):
    """The argument is the path of a header whose lines cannot be matched with its tokens."""


@dataclass(frozen=True)
class Passage:
    header: Inclusion | None  # None for the file itself
    source: Source
    tokens: list[Token]


def passages(tokens: Tokens, positions: range) -> Iterator[Passage]:
    """With the #include lines that lead there, but without anything of the system's headers."""
    own: list[Segment] = []
    lines: dict[Inclusion, list[int]] = {}
    for segment in tokens.segments_of(positions):
        origins = _origins(tokens, segment, positions)
        own += [segment] if any(origin.header is None for origin in origins) else []
        theirs = [(header, line) for _, header, line in origins if header and not header.is_system]
        for header, line in theirs:
            lines.setdefault(header, []).append(line)
        if theirs:
            yield Passage(None, tokens.source, tokens.source.tokens_between(segment.start, segment.end))
    if own:
        yield _passage(None, tokens.source, own[0].start, own[-1].end)
    for header, numbers in lines.items():
        source = _source_of(header)
        yield _passage(header, source, source.start_of(min(numbers)), source.start_of(max(numbers) + 1))
        while parent := header.parent:
            source = _source_of(parent)
            before = source.tokens_between(0, source.start_of(header.included_at + 1))
            if not before or not before[-1].directive.startswith("include"):
                raise Untraceable(source.path)
            yield Passage(parent, source, before[-1:])
            header = parent


def is_from_system(tokens: Tokens, position: int) -> bool:
    (origin,) = _origins(tokens, tokens.segment_of(position), range(position, position + 1))
    return origin.header is not None and origin.header.is_system


def _origins(tokens: Tokens, segment: Segment, positions: range) -> list[Origin]:
    """Those of the segment's tokens that are at the positions."""
    first = tokens.first_of(segment)
    indices = [index for index, token in enumerate(segment.tokens) if is_code(token)]
    origins = [Origin(0, None, 0), *segment.origins]
    wanted = indices[max(0, positions.start - first) : positions.stop - first]
    return [origins[bisect_right(origins, index, key=lambda origin: origin.first) - 1] for index in wanted]


def _source_of(header: Inclusion) -> Source:
    source = header.source
    if not source or any(token.directive == "line" or token.directive.isdigit() for token in source.tokens):
        raise Untraceable(str(header.path))
    return source


def _passage(header: Inclusion | None, source: Source, start: int, end: int) -> Passage:
    """Widened by text before it that may have expanded to nothing, and by the rest of a macro's arguments."""
    saved = source.tokens
    first, last = (bisect_left(saved, offset, key=lambda token: token.start) for offset in (start, end))
    for index in reversed(range(first)):
        if saved[index].text in (";", "}"):
            break
        first = index if saved[index].words is None else first
    depth = sum((token.text == "(") - (token.text == ")") for token in saved[first:last])
    while last < len(saved) and (depth > 0 or saved[last].text == "("):
        depth += (saved[last].text == "(") - (saved[last].text == ")")
        last += 1
    return Passage(header, source, saved[first:last])
