"""Checks, for the nest to make, that this build's preprocessor would have produced the text that was copied.

In the user's file the function follows the build's -D options, and its copy cannot. So every name that the saved
text holds must mean at the nest what it meant there, as a macro or as none, and every #if must go the same way.
"""

import re
from functools import cache

from polygen.scop.c.conditionals import Conditional, conditionals_in, is_include_guard
from polygen.scop.c.declarations import KEYWORDS
from polygen.scop.c.lexer import Token, is_name
from polygen.scop.c.macros import Macro
from polygen.scop.c.passages import Passage, Untraceable, passages
from polygen.scop.c.source import Source
from polygen.scop.c.symbolic import replay
from polygen.scop.c.unit import Unit
from polygen.scop.lower.portable import NotPortable

_CHANGING = frozenset(
    "__LINE__ __COUNTER__ __FILE__ __BASE_FILE__ __INCLUDE_LEVEL__ __DATE__ __TIME__ __TIMESTAMP__".split()
)


class Guards:
    def __init__(self, unit: Unit, epoch: int) -> None:
        """`epoch` is that of the macros at the nest."""
        self._unit, self._macros, self._epoch = unit, unit.macros, epoch
        self.same_text: dict[tuple[str, str], None] = {}
        self._conditionals: dict[tuple[tuple[str, bool], ...], None] = {}
        self._plain_names: set[str] = set()
        self._seen: set[tuple[str, int]] = set()
        self._groups = cache(_groups)

    @property
    def conditionals(self) -> list[tuple[tuple[str, bool], ...]]:
        tests = [f"defined({name})" for name in sorted(self._plain_names)]
        lines = [" || ".join(tests[start : start + 4]) for start in range(0, len(tests), 4)]
        plain = tuple((f"#{'elif' if index else 'if'} {line}", False) for index, line in enumerate(lines))
        return [*self._conditionals, *([(*plain, ("#endif", True))] if plain else [])]

    def add(self, positions: range) -> None:
        """Guard some tokens."""
        unit = self._unit
        try:
            found = [passage for passage in passages(unit.tokens, positions) if passage.tokens]
        except Untraceable as header:
            raise NotPortable(f"comes from {header}, whose lines cannot be traced") from None
        for passage in found:
            self._add_conditionals(passage)
            words: dict[int, set[str]] = {}
            for token in passage.tokens:
                for word in self._names_in(passage, token):
                    words.setdefault(self._epoch_of(passage, token), set()).add(word)
            for epoch, names in words.items():
                self._add_names(names | self._pasted(names), epoch, passage.source)
        for position in positions:
            if unit.hidden_macro(position):
                self._add_names({unit.tokens[position]}, unit.tokens.segment_of(position).epoch, unit.source)

    def _names_in(self, passage: Passage, token: Token) -> list[str]:
        """Size macros that are still names among the tokens are left out: only those that are copied matter."""
        if token.words is not None:
            is_computed = token.directive.startswith("include") and token.words[1:2] != ("<",)
            return list(token.words[1:]) if is_computed else []
        is_size = not passage.header and self._unit.is_hidden(token.text)
        return [] if is_size and self._unit.tokens.segment_at(token.start).hides_constants else [token.text]

    def _epoch_of(self, passage: Passage, token: Token) -> int:
        if passage.header:
            return passage.header.epoch_at(passage.source.line_of(token.start))
        return self._unit.tokens.segment_at(token.start).epoch

    def _pasted(self, names: set[str]) -> set[str]:
        """The macros whose names `##` may make of these words."""
        words = self._macros.reachable(names)
        if "##" not in words:
            return set()
        own = {name for name, macro in self._macros.changes if macro and not macro.is_system} - words
        made = {name for name in own if name.startswith(tuple(words)) and name.endswith(tuple(words))}
        return made | self._pasted(names | made) if made else made

    def _add_names(self, names: set[str], epoch: int, source: Source) -> None:
        for name in sorted(names):
            if not is_name(name) or (name, epoch) in self._seen:
                continue
            self._seen.add((name, epoch))
            if name in _CHANGING:
                raise NotPortable(f"uses {name}")
            macro = self._macros.lookup(name, epoch)
            if macro and macro.is_system:
                continue
            if not self._restate(name, macro, epoch) and not self._is_settled(name, macro, source):
                raise NotPortable(f"depends on the macro '{name}', whose meaning cannot be checked at these loops")
            self._add_names(macro.mentions if macro else set(), epoch, source)

    def _restate(self, name: str, macro: Macro | None, epoch: int) -> bool:
        """Guard a name at the nest, if it means the same there whatever the options."""
        if macro != self._macros.lookup(name, self._epoch):
            return False
        doubts = {directive for _, directive, is_conditional in self._changes(name) if is_conditional}
        if "undef" in doubts or (doubts and epoch > self._epoch and not macro):
            return False
        if macro is None:
            self._plain_names |= set() if name in KEYWORDS or name.startswith("__") else {name}
        elif pair := macro.use_and_meaning:
            self.same_text[pair] = None
        else:
            return False
        return True

    def _is_settled(self, name: str, macro: Macro | None, source: Source) -> bool:
        """Whether the user's own text gives a name its meaning, under no condition."""
        changes = self._changes(name)
        if any(is_conditional for _, _, is_conditional in changes):
            return False
        return not macro or any(kind == "define" and file in (source, self._unit.source) for file, kind, _ in changes)

    def _changes(self, name: str) -> list[tuple[Source, str, bool]]:
        """Each #define and #undef of a name in the user's files, taken or not, and whether an #if holds it."""
        unit, found = self._unit, []
        for source in [unit.source, *(header.source for header in unit.headers if header.source)]:
            if name in source.text and re.search(rf"(?:define|undef)\b\W*{re.escape(name)}\b", source.text):
                groups, guard = self._groups(source)
                for token in source.tokens:
                    if token.directive in ("define", "undef") and (token.words or ())[1:2] == (name,):
                        around = [group for group in groups if group.start < token.start < group.end]
                        is_guard = guard is not None and name in (guard.directives[0].words or ())
                        found.append((source, token.directive, is_guard or around not in ([], [guard])))
        return found

    def _add_conditionals(self, passage: Passage) -> None:
        groups, guard = self._groups(passage.source)
        taken = set() if passage.header else self._unit.taken_branches
        for group in groups:
            if group.start >= passage.tokens[-1].end or group.end <= passage.tokens[0].start:
                continue
            if passage.header and group is guard:
                taken.add(group.start)
            elif (group.has_code or group.has_include) and group.is_reached(taken):
                self._check_restatable(group, self._epoch_of(passage, group.directives[0]))
                if passage.header:
                    taken |= self._taken_at_nest(group)
                self._conditionals[tuple(group.restated(taken))] = None

    def _check_restatable(self, group: Conditional, epoch: int) -> None:
        macros = self._macros
        for name in macros.reachable(word for token in group.directives for word in (token.words or ())[1:]):
            doubts = {directive for _, directive, is_conditional in self._changes(name) if is_conditional}
            is_doubtful = "undef" in doubts or (doubts and not macros.lookup(name, epoch))
            is_doubtful = is_doubtful or name in _CHANGING or name.startswith("__has_include")
            if is_doubtful or macros.lookup(name, epoch) != macros.lookup(name, self._epoch):
                raise _unrepeatable(group)

    def _taken_at_nest(self, group: Conditional) -> set[int]:
        """Only the file itself goes through the preprocessor with its branches marked."""
        text = "".join(f"\n{token.text}\n{token.start}" for token in group.directives) + "\n#endif"
        names = self._macros.reachable(word for token in group.directives for word in token.words or ())
        outputs = replay(self._macros, names, [(self._epoch, text)])
        if not outputs:
            raise _unrepeatable(group)
        return set(map(int, outputs[0]))


def _groups(source: Source) -> tuple[list[Conditional], Conditional | None]:
    """The conditionals of a file, and the one that is its include guard."""
    groups = conditionals_in(source.tokens)
    return groups, groups[0] if groups and is_include_guard(groups[0], source.tokens) else None


def _unrepeatable(group: Conditional) -> NotPortable:
    return NotPortable(
        f"depends on '{group.directives[0].text.strip()}', a test that cannot be repeated at these loops"
    )
