"""The macros that a preprocessor run defined, and where in its output."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from polygen.scop.c.lexer import lex_plain

_DEFINE = re.compile(r"#define ([^\s(]+)(?:\(([^)]*)\))? ?(.*)")


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None
    body: str
    is_system: bool

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(lex_plain(self.body))

    @cached_property
    def mentions(self) -> set[str]:
        return set(self.words) - set(self.parameters or ())

    @property
    def definition(self) -> str:
        parameters = "" if self.parameters is None else f"({', '.join(self.parameters)})"
        return f"#define {self.name}{parameters} {self.body}"

    @property
    def use(self) -> str:
        """Its name, with those of its parameters as arguments."""
        names = [name.removesuffix("...") or "rest" for name in self.parameters or ()]
        return self.name if self.parameters is None else f"{self.name}({', '.join(names)})"


class MacroTable:
    """Every `#define` and `#undef`, by the number of them that came before: the *epoch*."""

    def __init__(self) -> None:
        self.changes: list[tuple[str, Macro | None]] = []
        self._epochs: dict[str, list[int]] = defaultdict(list)

    def record(self, line: str, is_system: bool) -> str:
        """Take in a `#define` or `#undef` line of `cc -E -dD`, and return the macro's name."""
        macro = None
        if match := _DEFINE.match(line):
            name, parameters, body = match.groups()
            names = None if parameters is None else tuple(re.findall(r"[^\s,]+", parameters))
            macro = Macro(name, names, body.strip(), is_system)
        else:
            name = line.split()[1]
        self._epochs[name].append(len(self.changes))
        self.changes.append((name, macro))
        return name

    def __contains__(self, name: str) -> bool:
        return name in self._epochs

    def lookup(self, name: str, epoch: int) -> Macro | None:
        epochs = self._epochs.get(name, [])
        earlier = bisect_right(epochs, epoch - 1)
        return self.changes[epochs[earlier - 1]][1] if earlier else None

    def history(self, name: str) -> list[Macro | None]:
        return [self.changes[epoch][1] for epoch in self._epochs.get(name, [])]

    def is_stable(self, name: str) -> bool:
        """Whether the macro keeps one meaning from its first definition on."""
        history = self.history(name)
        first = next((index for index, macro in enumerate(history) if macro), 0)
        return len(set(history[first:])) == 1

    def reachable(self, names: Iterable[str]) -> set[str]:
        """`names` and every word that their expansion can bring in, at any epoch."""
        found = set(names)
        pending = list(found)
        while pending:
            for macro in self.history(pending.pop()):
                fresh = macro.mentions - found if macro else set()
                found |= fresh
                pending += fresh
        return found
