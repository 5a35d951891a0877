"""The saved text, in the file or in the user's headers, that some preprocessed tokens were made from."""

from bisect import bisect_right

from polygen.scop.c.listing import Listing
from polygen.scop.c.origins import Origin
from polygen.scop.c.tokens import Tokens


class Unguardable(Exception):
    """No test can tell whether another build has the same text. The argument completes the sentence "it ..."."""


def passage(tokens: Tokens, listing: Listing, positions: range) -> range:
    """As indices of the listing: whole segments of the file, or lines of a header with all of a macro's arguments."""
    start, stop = _around(tokens, listing, positions.start).start, _around(tokens, listing, positions[-1]).stop
    code = listing.code(index for index in range(start, stop) if listing.is_read[index])
    depth = code.count("(") - code.count(")")
    while stop < len(listing.tokens) and listing.header_at(stop):
        text = listing.tokens[stop].text if listing.is_read[stop] else ""
        if depth <= 0 and text != "(":
            break
        depth, stop = depth + (text == "(") - (text == ")"), stop + 1
    return range(start, stop)


def end_of_previous(tokens: Tokens, listing: Listing, position: int) -> int:
    """The index after the text that made the token before a position."""
    return passage(tokens, listing, range(position - 1, position)).stop if position else 0


def is_from_system(tokens: Tokens, position: int) -> bool:
    header = _origin(tokens, position).header
    return header is not None and header.is_system


def _around(tokens: Tokens, listing: Listing, position: int) -> range:
    """A token from one of the system's headers stands for the #include that leads there."""
    _, header, line = _origin(tokens, position)
    while header and (header.is_system or header not in listing.extents):
        if not header.is_system and header.cut is not None and not (header.parent and header.parent.is_system):
            raise Unguardable(f"comes from {header.path}, which cannot be read again")
        line, header = header.included_at, header.parent
    if header and header.source:
        if header.has_line_directives:
            raise Unguardable(f"comes from {header.path}, whose lines cannot be traced")
        start, stop = (listing.index_of(header.source.start_of(number), header) for number in (line, line + 1))
        return range(start, stop)
    segment = tokens.segment_of(position)
    return listing.between(segment.start, segment.end)


def _origin(tokens: Tokens, position: int) -> Origin:
    segment = tokens.segment_of(position)
    if not segment.origins:
        return Origin(0, None, 0)
    found = bisect_right(
        segment.origins, segment.code_indices[position - tokens.first_of(segment)], key=lambda o: o.first
    )
    return segment.origins[found - 1] if found else Origin(0, None, 0)
