"""The declarations that other -D options could add to a file."""

from collections import defaultdict
from typing import NamedTuple

from polygen.scop.c import phrases
from polygen.scop.c.lexer import is_name
from polygen.scop.c.listing import Branch, Listing


class Alternative(NamedTuple):
    """A skipped branch, or else the use of a macro, that may declare a name."""

    at: int
    branch: Branch | None
    block_end: int | None  # None at file scope


def alternative_declarations(listing: Listing) -> dict[str, list[Alternative]]:
    found, ends = defaultdict(list), _block_ends(listing)
    for branch in listing.skipped:
        names = phrases.declared_names(listing.code(branch.text))
        for index in branch.text:
            words = listing.tokens[index].words or ()
            names |= set(words) if words[:1] == ("pragma",) and phrases.is_declaring_pragma(words) else set()
            names |= _declared_by_macro(listing, index)
        for name in names:
            found[name].append(Alternative(branch.start, branch, ends[branch.start]))
    for index, token in enumerate(listing.tokens):
        for name in _declared_by_macro(listing, index) if token.text in listing.definitions else ():
            found[name] += [Alternative(index, None, ends[index])] * listing.is_read[index]
    return dict(found)


def _block_ends(listing: Listing) -> list[int | None]:
    """For each token, the brace that closes the block around it."""
    ends: list[int | None] = []
    closing: list[int] = []
    for index in reversed(range(len(listing.tokens))):
        text = listing.tokens[index].text if listing.is_read[index] else ""
        if text == "{" and closing:
            closing.pop()
        ends.append(closing[-1] if closing else None)
        if text == "}":
            closing.append(index)
    return ends[::-1]


def _declared_by_macro(listing: Listing, index: int) -> set[str]:
    """What a word may declare with any definition, if it starts a statement."""
    word, before = listing.tokens[index].text, listing.tokens[index - 1]
    starts = not index or before.words is not None or before.text in (";", "{", "}", ")") or is_name(before.text)
    if not starts or (word not in listing.definitions and word != "_Pragma"):
        return set()
    found, arguments = set(), listing.arguments(index) or []
    for parameters, body in listing.bodies(word):
        names = phrases.declared_names(body)
        found |= names.difference(parameters or ())
        found |= set(arguments) if not names.isdisjoint([*(parameters or ()), "__VA_ARGS__"]) else set()
    words = [*listing.reachable([word]), *arguments]
    if "_Pragma" in words and phrases.is_declaring_pragma(words):
        found |= phrases.words_in(words)
    return found
