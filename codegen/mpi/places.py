"""How generated code names a place of the source to the runtime."""

from pathlib import Path
from zlib import crc32

from polygen.common.diagnostics import Span, printable
from polygen.scop.c.source import encode

_LINES = 10_000_000


def name_of(span: Span) -> str:
    """For people: the file's name and the line."""
    return f"{printable(Path(span.path).name)}:{span.line}"


def number_of(span: Span, *details: str) -> int:
    """For ranks to compare. It tells the places of a program apart, and ends in the seven digits of the line."""
    text = "\n".join([Path(span.path).name, span.tag, span.source_line, *details])
    return crc32(encode(text)) * _LINES + span.line % _LINES
