"""Where a function mentions each name, which bounds what can happen to a variable outside a nest."""

from collections import defaultdict

from polygen.scop.c.macros import MacroTable
from polygen.scop.c.structure import Function
from polygen.scop.c.tokens import Tokens


class Mentions:
    """Text that an #if or a macro such as `assert` dropped counts too: other -D options may bring it back."""

    def __init__(self, tokens: Tokens, macros: MacroTable, function: Function) -> None:
        self.positions: dict[str, list[int]] = defaultdict(list)
        self.address_taken: set[str] = set()
        self.assigned: set[str] = set()
        for position in function.tokens:
            self.positions[tokens[position]].append(position)
        self._scan(tokens.texts[function.tokens.start : function.tokens.stop])
        for segment in tokens.segments_of(function.tokens):
            saved = tokens.source.tokens_between(segment.start, segment.end)
            self._scan([token.text for token in saved])
            words = macros.reachable(word for token in saved if token.words is None for word in [token.text])
            for word in words.difference(segment.tokens):
                self.positions[word].append(tokens.first_of(segment))
        self.can_jump = bool({"goto", "setjmp", "_setjmp", "__sigsetjmp"} & self.positions.keys())
        statements = list(function.body.walk())
        self.has_nested_function = any(s.kind == "declaration" and tokens[s.tokens[-1]] == "}" for s in statements)
        # Inside `for (i = 0; ...) ...`, what `i` held before the loop cannot be seen.
        self.resetting_loop: dict[tuple[str, int], range] = {}
        for loop in (statement.tokens for statement in statements if statement.kind == "for" and not self.can_jump):
            name, start = tokens[loop.start + 2], range(loop.start + 3, tokens.find((";",), loop[2:]))
            if tokens[start.start] == "=" and name not in tokens.texts[start.start : start.stop]:
                self.resetting_loop |= {(name, position): loop for position in loop if tokens[position] == name}

    def _scan(self, texts: list[str]) -> None:
        """Over-approximates: `a & b` takes the address of `b`, as far as this can tell."""
        words = [text for text in texts if text not in ("(", ")")]
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            if before == "&":
                self.address_taken.add(word)
            if after == "=":
                self.assigned.add(word)
