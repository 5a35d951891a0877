"""Whether a file may give data less than its usual alignment, with any -D options."""

from typing import NamedTuple

from polygen.scop.c.listing import Listing
from polygen.scop.c.phrases import words_in
from polygen.scop.c.tokens import Tokens


class Packing(NamedTuple):
    of_structs: bool  # by the attribute `packed` or `#pragma pack`
    of_typedefs: bool  # by the attribute `aligned`, which only there can lower it


def packing_of(tokens: Tokens, listing: Listing) -> Packing:
    pragmas = [pragma.words for pragmas in tokens.pragmas.values() for pragma in pragmas]
    pragmas += [list(token.words[1:]) for token in listing.tokens if token.words and token.directive == "pragma"]
    saved = listing.code(range(len(listing.tokens)))
    words = listing.reachable(saved)
    of_structs = any(pragma[:1] == ["pack"] for pragma in pragmas) or (
        "_Pragma" in words and "pack" in words_in([*words])
    )
    of_structs = of_structs or not {"packed", "__packed__"}.isdisjoint(words.union(tokens.texts))
    in_typedefs, depth, start = [], 0, None
    for text in saved:
        depth += (text == "{") - (text == "}")
        start = depth if text == "typedef" else None if text == ";" and depth == start else start
        in_typedefs += [text] * (depth == start)
    return Packing(of_structs, not {"aligned", "__aligned__"}.isdisjoint(listing.reachable(in_typedefs)))
