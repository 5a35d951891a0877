"""The headers that the preprocessor read, and the line that each of their tokens came from."""

import re
from bisect import bisect_left
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from polygen.scop.c.source import Source, decode, encode

_LINE_MARKER = re.compile(r'# (\d+) "(.*)"(.*)')


class Inclusion:
    """One reading of a header."""

    def __init__(self, path: Path, parent: "Inclusion | None", is_system: bool, epoch: int, cut: int | None) -> None:
        self.path, self.is_system = path, is_system
        self.parent = parent  # None if the file itself includes it
        self.epochs = [(0, epoch)]  # a line, and the epoch of the macros after it
        self.cut = cut  # the file's last cut before it. None if it is read before the file, as by -include.
        self.included_at = 0  # the last line of the parent's #include

    def epoch_at(self, line: int) -> int:
        return self.epochs[max(0, bisect_left(self.epochs, line, key=lambda pair: pair[0]) - 1)][1]

    @cached_property
    def source(self) -> Source | None:
        """The saved text. None if the header is not a file that can be read again."""
        try:
            return Source(str(self.path), decode(self.path.read_bytes())) if self.path.is_file() else None
        except OSError:
            return None

    @cached_property
    def has_line_directives(self) -> bool:
        tokens = self.source.tokens.directives.values() if self.source else ()
        return any(token.directive == "line" or token.directive.isdigit() for token in tokens)


class TokenOrigin(NamedTuple):
    """The line that a segment's tokens come from, up to the next origin. It is not exact in a system header."""

    first: int  # the position of the first of them, counted from the start of the segment
    header: Inclusion | None  # None for the file itself
    line: int


class IncludeTracker:
    """Follows the line markers of `cc -E`, and so knows the header and the line that its output has reached."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.inclusions: list[Inclusion] = []
        self.current: Inclusion | None = None
        self.line = 0
        self.is_in_system_text = True  # also in what a system's macro expands to

    def follow(self, text: str, epoch: int = 0, cut: int | None = None) -> None:
        """Take in a line of output, if it is a line marker."""
        if not (marker := _LINE_MARKER.match(text)):
            return
        self.line, name, flags = int(marker[1]), marker[2], marker[3]
        self.is_in_system_text = "3" in flags or name == "<built-in>"
        if "1" in flags:
            is_system = "3" in flags or name.startswith("<")
            path = self._folder / decode(encode(name).decode("unicode_escape").encode("latin-1"))  # undo C's escapes
            self.current = Inclusion(path, self.current, is_system, epoch, cut)
            self.inclusions.append(self.current)
        elif "2" in flags and self.current:
            self.current.included_at = self.line - 1
            self.current = self.current.parent
            if self.current:
                self.current.epochs.append((self.line - 1, epoch))
