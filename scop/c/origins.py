"""The headers that the preprocessor read, and which of their lines each token came from."""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from polygen.scop.c.source import Source, decode


@dataclass(eq=False)
class Inclusion:
    """One reading of a header."""

    path: Path
    parent: "Inclusion | None"  # None if the file itself includes it
    is_system: bool
    epochs: list[tuple[int, int]]  # a line, and the epoch of the macros after it
    cut: int | None = None  # the file's last one before it. None if it is read before the file, as by -include.
    included_at: int = 0  # the last line of the parent's #include

    def epoch_at(self, line: int) -> int:
        return self.epochs[max(0, bisect_left(self.epochs, line, key=lambda pair: pair[0]) - 1)][1]

    @cached_property
    def source(self) -> Source | None:
        """None if the header is not a file that can be read again."""
        try:
            return Source(str(self.path), decode(self.path.read_bytes())) if self.path.is_file() else None
        except OSError:
            return None

    @cached_property
    def has_line_directives(self) -> bool:
        tokens = self.source.tokens if self.source else []
        return any(token.directive == "line" or token.directive.isdigit() for token in tokens)


class Origin(NamedTuple):
    """Where the tokens of a segment come from, starting at its token number `first`."""

    first: int
    header: Inclusion | None  # None for the file itself
    line: int


@dataclass
class Includes:
    """Follows the line markers of `cc -E`."""

    folder: Path
    all: list[Inclusion] = field(default_factory=list)
    current: Inclusion | None = None
    line: int = 0

    def mark(self, line: int, name: str, flags: str, epoch: int, cut: int | None) -> None:
        self.line = line
        if "1" in flags:
            is_system = "3" in flags or name.startswith("<")
            self.current = Inclusion(self.folder / name, self.current, is_system, [(0, epoch)], cut)
            self.all.append(self.current)
        elif "2" in flags and self.current:
            self.current.included_at = line - 1
            self.current = self.current.parent
            self.note_epoch(line - 1, epoch)

    def note_epoch(self, line: int, epoch: int) -> None:
        if self.current:
            self.current.epochs.append((line, epoch))
