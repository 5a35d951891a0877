"""Source locations, the timeouts there and digests of values, as generated code passes them to the runtime."""

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

from polygen.codegen.c.syntax import array_literal
from polygen.common.diagnostics import Span, printable
from polygen.scop.c.source import encode
from polygen.scop.communicate.model import Uniformity

_LINES = 10_000_000
# The seconds that a rank waits at a block or a distributed array in a program that calls MPI itself, by how uniform the
# conditions on reaching that place are. The runtime adds ten times the run time so far, and has the timeouts of nests.
SYNC_TIMEOUTS: dict[int, int] = {Uniformity.BY_RANK: 5, Uniformity.UNSURE: 60, Uniformity.SAME: 600}


def name_of(span: Span) -> str:
    """Return the file's name and the line, for messages."""
    return f"{printable(Path(span.path).name)}:{span.line}"


def print_digest(values: Sequence[object]) -> str:
    """Print a hash of some integers, for ranks to compare."""
    return f"__polygen_mpi_hash(0, {array_literal('long', values)}, {len(values)} * sizeof(long))"


def number_of(span: Span, *details: str) -> int:
    """Return a number that identifies a location, for ranks to compare. It ends in the seven digits of the line."""
    text = "\n".join([Path(span.path).name, span.tag, span.source_line, *details])
    return crc32(encode(text)) * _LINES + span.line % _LINES
