"""Read the user's OpenMP directives: their clauses, which of them a nest may hold, and loops that a team shares."""

import re
from collections.abc import Iterator
from itertools import combinations, takewhile
from typing import NamedTuple

from polygen.common.diagnostics import Unsupported
from polygen.scop.c import literals
from polygen.scop.c.fragments import is_loop_hint
from polygen.scop.c.lexer import is_name, lex_plain, match_brackets
from polygen.scop.c.outline import StatementOutline
from polygen.scop.c.tokens import Pragma
from polygen.scop.c.unit import TranslationUnit

_CONSTRUCT_WORDS = frozenset({"parallel", "for", "simd", "single", "master", "barrier"})
# These bind to the innermost team, so a nest may have them only along with that.
_IN_A_TEAM = frozenset({"for", "for simd", "single", "master", "barrier"})
_OPENMP_TEST = frozenset("if ifdef defined ( ) _OPENMP".split())
_STEPS = {"++": 1, "--": -1, "+=": 1, "-=": -1}
UNEVEN_SCHEDULES = frozenset({"dynamic", "guided"})
REDUCTION_OPERATORS = frozenset("+ - * & | ^ min max".split())


class Clause(NamedTuple):
    name: str
    words: list[str]  # between its parentheses

    @property
    def variables(self) -> list[str]:
        """The names in its list, without array sections."""
        text = " ".join(self.words[self.words.index(":") + 1 :] if self.name == "reduction" else self.words)
        return [name.strip() for name in re.sub(r"\[[^]]*\]", "", text).split(",")]


class Directive(NamedTuple):
    """An OpenMP directive, with the statement that follows it."""

    construct: str  # such as "parallel for". Empty if it is none that polygen knows.
    clauses: list[Clause]
    statement: StatementOutline
    is_unconditional: bool  # to apply in every build with OpenMP, whatever its -D options

    @property
    def opens_team(self) -> bool:
        return "parallel" in self.construct

    @property
    def shares_loop(self) -> bool:
        return "for" in self.construct

    @property
    def binds_to_team(self) -> bool:
        return self.construct in _IN_A_TEAM

    def find_clauses(self, *names: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.name in names]

    def variables(self, *clauses: str) -> list[str]:
        return [name for clause in self.find_clauses(*clauses) for name in clause.variables]


def read_directive(unit: TranslationUnit, pragma: Pragma) -> Directive | None:
    """None if the pragma is not OpenMP's."""
    words, function = lex_plain(pragma.text)[2:], unit.outline.function_at(pragma.position)
    if words[:1] != ["omp"] or function is None:
        return None
    count = next((k for k, word in enumerate(words[1:]) if word not in _CONSTRUCT_WORDS), len(words) - 1)
    construct, clauses = " ".join(words[1 : count + 1]), list(_parse_clauses(words[count + 1 :]))
    return Directive(construct, clauses, function.body.path_to(pragma.position)[-1], is_unconditional(unit, pragma))


def _parse_clauses(words: list[str]) -> Iterator[Clause]:
    partners, position = match_brackets(words), 0
    while position < len(words):
        end = partners.get(position + 1, position) if words[position] != "," else position
        if words[position] != ",":
            yield Clause(words[position], words[position + 2 : end])
        position = end + 1


def is_unconditional(unit: TranslationUnit, pragma: Pragma) -> bool:
    """Whether a pragma is spelled out, and under no #if of its own but a test for OpenMP."""
    listing, following = unit.listing, unit.tokens.segment_of(pragma.position)
    index = listing.index_of(pragma.segment.start)
    if pragma.text not in pragma.segment.tokens or listing.tokens[index].directive != "pragma":
        return False
    branch, around = listing.branch_at[index], listing.branch_at[listing.index_of(following.start)]
    if branch is None or branch is around:
        return True
    return branch.group.within is around and {*(listing.tokens[branch.start].words or ())} <= _OPENMP_TEST


def can_replace(unit: TranslationUnit, pragma: Pragma, nest: range) -> bool:
    """Whether a pragma can go along with the nest that has it: a hint, or part of a team that is all in the nest."""
    if is_loop_hint(pragma.words):
        return True
    directive = read_directive(unit, pragma)
    if directive is None or not directive.is_unconditional or directive.construct not in {"parallel", *_IN_A_TEAM}:
        return False
    found = (read_directive(unit, other) for other in unit.tokens.pragmas_in(range(nest.start, pragma.position + 1)))
    teams = (other for other in found if other and other.construct == "parallel")
    is_shared_loop = directive.shares_loop and directive.statement.tokens == nest
    return is_shared_loop or any(pragma.position in team.statement.tokens for team in teams)


class SharedHeader(NamedTuple):
    """The header of a loop whose iterations a team shares."""

    tokens: range  # from `for` to the closing parenthesis
    start: range  # those of its initialization up to the `=`: the counter, perhaps after its type
    step: int


class SharedLoop(NamedTuple):
    """A nest that is an `omp for` loop of a team from outside it. Each thread runs new loops on its own iterations."""

    directive: Directive
    headers: list[SharedHeader]  # of the loops that it collapses
    body: range  # the saved text of the innermost one's body

    @property
    def schedule(self) -> list[str]:
        """The words in its `schedule` clause."""
        return next((clause.words for clause in self.directive.find_clauses("schedule")), ["static"])


def find_shared_loop(unit: TranslationUnit, nest: range) -> SharedLoop | None:
    """Describe a nest if it is such a loop. Raises `Unsupported` if its iterations cannot be handed out in runs."""
    tokens = unit.tokens
    leading = [found for pragma in tokens.pragmas.get(nest.start, ()) if (found := read_directive(unit, pragma))]
    if not leading or leading[0].opens_team or not leading[0].shares_loop:
        return None
    directive, span = leading[0], tokens.span(nest.start)

    def refuse(why: str, advice: str) -> Unsupported:
        return Unsupported(f"this 'omp for' {why}", span, "pragma", f"{advice}; the loops inside it are still tried")

    if unit.has_ranks:
        raise refuse("is not modelled with --mpi", "use 'omp parallel for'")
    for clause in (clause for clause in directive.clauses if not _can_share(directive, clause)):
        raise refuse(f"has the clause '{clause.name}({' '.join(clause.words)})'", "do without that")
    depth = next((int(clause.words[0]) for clause in directive.find_clauses("collapse")), 1)
    statements = [*takewhile(lambda statement: len(statement.children) == 1, directive.statement.walk())]
    loops = [statement for statement in statements if statement.kind == "for"][:depth]
    headers = [header for loop in loops if (header := _read_header(unit, loop.tokens.start))]
    if len(headers) < depth:
        raise refuse("does not step an integer by a number", "write each header as 'for (i = a; i < b; i++)'")
    if any(tokens[outer.start[-1]] in tokens.words(inner.tokens) for outer, inner in combinations(headers, 2)):
        raise refuse("collapses loops whose bounds depend on each other", "collapse fewer")
    first, last = (tokens.cuts_before(position) for position in (headers[-1].tokens.stop, loops[-1].tokens.stop))
    if not first or not last:
        raise refuse("has its header and its body in one macro", "write the header out")
    return SharedLoop(directive, headers, range(first[0].start, last[0].start))


def _can_share(directive: Directive, clause: Clause) -> bool:
    words = clause.words
    match clause.name:
        case "reduction":
            return words[1:2] == [":"] and words[0] in REDUCTION_OPERATORS and "[" not in words
        case "schedule":
            return words[0] in {"static", "auto", *UNEVEN_SCHEDULES} and {"=", *_STEPS}.isdisjoint(words)
        case "collapse":
            return len(words) == 1 and words[0].isdigit()
        case "lastprivate":
            return ":" not in words and {*directive.variables("firstprivate")}.isdisjoint(clause.variables)
    return clause.name in ("private", "firstprivate", "nowait")


def _read_header(unit: TranslationUnit, position: int) -> SharedHeader | None:
    tokens = unit.tokens
    first, _, last = [*tokens.parts((";",), tokens.inside(position + 1)), range(0), range(0)][:3]
    start = range(first.start, tokens.find(("=",), first))
    counter, step = tokens[start.stop - 1], [word for word in tokens.words(last) if word != tokens[start.stop - 1]]
    operator, *amount = step or [""]
    size = literals.integer_value("".join(amount)) if operator.endswith("=") else int(not amount)
    if operator not in _STEPS or not size or not is_name(counter) or "*" in tokens.words(start):
        return None
    return SharedHeader(range(position, tokens.skip(position + 1)), start, _STEPS[operator] * size)
