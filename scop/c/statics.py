"""Prove that nothing but one nest can see a `static` array, whatever the -D options."""

import re
from collections.abc import Iterator

from polygen.scop.c.ctypes import ArrayOf
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.lexer import Token
from polygen.scop.c.structure import Function
from polygen.scop.c.unit import Unit

_ATTRIBUTES_OF_NO_CONSEQUENCE = frozenset({"aligned", "unused"})


def is_confined(unit: Unit, variable: Declaration, function: Function, nest: range, offsets: range) -> bool:
    """Whether only its declaration and the nest, at these positions and offsets, name a static array."""
    if "static" not in variable.words or not isinstance(variable.type, ArrayOf):
        return False
    tokens = unit.tokens
    in_sight = function.tokens if variable.scope.parent else range(len(tokens.texts))
    texts = tokens.texts[in_sight.start : nest.start] + tokens.texts[nest.stop : in_sight.stop]
    if texts.count(variable.name) > 1:
        return False
    # An alias or inline assembly names a symbol in a string.
    word = re.compile(rf"\b{re.escape(variable.name)}\b")
    if not variable.scope.parent and any(text.endswith('"') and word.search(text) for text in texts):
        return False
    declared = _saved_name(unit, variable)
    if not declared or not _has_plain_attributes(unit, variable):
        return False
    following = tokens.cuts_before(in_sight.stop) if variable.scope.parent else []
    start = tokens.segment_of(in_sight.start).start if variable.scope.parent else 0
    saved = unit.source.tokens_between(start, following[-1].start if following else len(unit.source.text))
    others = [token for token in saved if token.start not in offsets and token != declared]
    later = [token for token in others if token.start > declared.start]
    return not _may_include_more(unit, later) and _is_never_named(unit, variable, others)


def _saved_name(unit: Unit, variable: Declaration) -> Token | None:
    """The name in `static ... name[`, if the file spells that out with no directive in between."""
    segments = unit.tokens.segments_of(range(variable.specifiers.start, variable.declarator.stop + 1))
    saved = unit.source.tokens_between(segments[0].start, segments[-1].end)
    texts = [token.text for token in saved]
    if "static" not in texts or any(token.words is not None for token in saved):
        return None
    pairs = zip(saved, texts[1:], strict=False)
    return next((token for token, after in pairs if token.text == variable.name and after == "["), None)


def _has_plain_attributes(unit: Unit, variable: Declaration) -> bool:
    tokens, positions = unit.tokens, [*variable.specifiers, *variable.declarator]
    return all(tokens[position] not in ("asm", "_Thread_local") for position in positions) and all(
        name in _ATTRIBUTES_OF_NO_CONSEQUENCE
        for position in positions
        if tokens[position] == "__attribute__"
        for name in tokens.attributes(position)
    )


def _may_include_more(unit: Unit, saved: list[Token]) -> bool:
    """Whether other options could make this text include a header of the user's that was not read."""
    for token in filter(_includes_own_header, saved):
        segment = unit.tokens.segment_at(token.start)
        if segment.start != token.start:  # it was skipped, with the cut before it
            return True
        for header in (header for header in unit.headers if header.epochs[0][1] >= segment.epoch):
            if not header.source or any(map(_includes_own_header, header.source.tokens)):
                return True
    return False


def _includes_own_header(token: Token) -> bool:
    words = token.words or ()
    return words[:1] == ("include",) and words[1:2] != ("<",)


def _is_never_named(unit: Unit, variable: Declaration, others: list[Token]) -> bool:
    """Look at text as it is saved, since other options may bring back what an #if or a macro dropped."""
    headers = [header.source for header in unit.headers]
    if None in headers:
        return False
    in_headers = [token for header in headers if header for token in header.tokens]
    outside = others if variable.scope.parent else others + in_headers
    used = {word for token in outside for word in _uses(token)}
    everything = unit.source.tokens + in_headers
    definitions = [token.words[1:] for token in everything if token.words and token.directive == "define"]
    definitions += [(name, *macro.mentions) for name, macro in unit.macros.changes if macro and not macro.is_system]
    can_be_pasted = _is_made_of(variable.name, used.union(*definitions) - {variable.name})
    names, count = {variable.name, *["##"] * can_be_pasted}, 0  # and the macros that may expand to it
    while count < len(names):
        count = len(names)
        names |= {words[0] for words in definitions if not names.isdisjoint(words[1:])}
    return names.isdisjoint(used)


def _uses(token: Token) -> Iterator[str]:
    if token.words is None:
        yield token.text
    elif token.words[:1] == ("pragma",):
        yield from token.words


def _is_made_of(name: str, words: set[str]) -> bool:
    ends = {0}
    for end in range(1, len(name) + 1):
        ends |= {end} if any(name[start:end] in words for start in ends) else set()
    return len(name) in ends
