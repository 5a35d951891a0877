"""The #if groups of saved text, and how to restate one so that taking another branch stops the compiler."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from polygen.scop.c.lexer import Token
from polygen.scop.c.preprocess import CONDITIONALS


@dataclass(eq=False)
class Conditional:
    directives: list[Token]  # from the #if to the last #elif or #else
    within: list[Token]  # the directives of the branches around it
    end: int = 0
    has_code: bool = False  # rather than only directives
    has_include: bool = False

    @property
    def start(self) -> int:
        return self.directives[0].start

    def is_reached(self, taken: Container[int]) -> bool:
        return all(outer.start in taken for outer in self.within)

    def restated(self, taken: Container[int]) -> list[tuple[str, bool]]:
        """Each directive and whether it may be taken, given the offsets of those that were."""
        branches = [(token.text, token.start in taken) for token in self.directives]
        is_open = any(is_taken for _, is_taken in branches) and self.directives[-1].directive != "else"
        return [*branches, *[("#else", False)] * is_open, ("#endif", True)]


def conditionals_in(tokens: Iterable[Token]) -> list[Conditional]:
    found: list[Conditional] = []
    enclosing: list[Conditional] = []
    for token in tokens:
        kind = token.directive
        if kind.startswith("if"):
            enclosing.append(Conditional([token], [outer.directives[-1] for outer in enclosing]))
            found.append(enclosing[-1])
        elif kind in CONDITIONALS and enclosing:
            enclosing[-1].directives.append(token)
        elif kind == "endif" and enclosing:
            enclosing.pop().end = token.end
        else:
            for outer in enclosing:
                outer.has_code |= token.words is None
                outer.has_include |= kind.startswith("include")
    return found


def is_include_guard(conditional: Conditional, tokens: list[Token]) -> bool:
    """Whether a group is `#ifndef NAME` and `#define NAME` around all the code of a file."""
    outside = [token for token in tokens if not conditional.start <= token.start < conditional.end]
    if len(conditional.directives) > 1 or any(token.directive != "pragma" for token in outside):
        return False
    words = [word for word in conditional.directives[0].words or () if word not in ("(", ")")]
    following = next(token for token in tokens if token.start > conditional.start)
    return words[:-1] in (["ifndef"], ["if", "!", "defined"]) and (following.words or ())[:2] == ("define", words[-1])
