"""Read the user's `omp parallel for` and `omp simd` in a nest, and what their clauses ask of the new loops."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from polygen.common.diagnostics import Unsupported
from polygen.common.records import ValueRecord
from polygen.scop.c.ctypes import FunctionOf
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.fragments import INDEPENDENT
from polygen.scop.c.lexer import is_name, lex_plain, match_brackets
from polygen.scop.c.outline import StatementOutline
from polygen.scop.c.tokens import Pragma
from polygen.scop.lower.state import LoweringState
from polygen.scop.model.expr import STORES
from polygen.scop.model.scop import OmpClauses

# These say how to run the loop, or repeat what running it in sequence gives.
_HARMLESS = frozenset(
    "shared default schedule lastprivate linear if proc_bind order simdlen safelen aligned nontemporal".split()
)
_UNEVEN = frozenset({"dynamic", "guided", "runtime"})
_OPENMP_TEST = frozenset("if ifdef defined ( ) _OPENMP".split())
_ADVICE = "remove the clause, or leave this loop outside the region"


class _OpenMpClause(NamedTuple):
    name: str
    words: list[str]  # between its parentheses

    @property
    def variables(self) -> list[str]:
        """The names in its list, without array sections."""
        text = " ".join(self.words[self.words.index(":") + 1 :] if self.name == "reduction" else self.words)
        return [name.strip() for name in re.sub(r"\[[^]]*\]", "", text).split(",")]


class _LoopDirective(ValueRecord):
    loop: StatementOutline
    is_parallel: bool
    is_simd: bool
    clauses: list[_OpenMpClause]
    is_unconditional: bool  # to apply in every build with OpenMP, whatever its -D options

    def find_clauses(self, *names: str) -> list[_OpenMpClause]:
        return [clause for clause in self.clauses if clause.name in names]

    def variables(self, *clauses: str) -> list[str]:
        return [name for clause in self.find_clauses(*clauses) for name in clause.variables]


class OpenMpDirectives:
    """The user's OpenMP directives in a nest. Raises `Unsupported` for a clause that the new loops could not honour."""

    def __init__(self, state: LoweringState) -> None:
        self._unit, self._positions, self._usage = state.syntax.unit, state.positions, state.usage
        self._function = state.syntax.function_at(state.positions.start)
        self._all = list(self._read())
        for directive in self._all:
            self._check(directive)
        if state.rewriter.thread_locals and any(directive.is_parallel for directive in self._all):
            use, advice = state.rewriter.thread_locals[0], "declare it inside the loop"
            raise state.syntax.refuse(
                use, f"each of this loop's threads has its own '{use.name}'", "thread-local", advice
            )
        pragmas = self._unit.tokens.pragmas_in(self._positions)
        vouched = (pragma for pragma in pragmas if pragma.words == INDEPENDENT and self._is_unconditional(pragma))
        self._independent = [self._function.body.path_to(pragma.position)[-1] for pragma in vouched]
        self.has_independent_loop = bool(self._independent)
        self.private = self._find_private_results()
        self.num_threads = self._find_num_threads()

    def marking_at(self, position: int) -> OmpClauses:
        """What the directives around a token say about its statement."""
        around = [directive for directive in self._all if position in directive.loop.tokens]
        return OmpClauses(
            threaded_loops=frozenset(directive.loop.tokens.start for directive in around if directive.is_parallel),
            independent_loops=frozenset(loop.tokens.start for loop in self._independent if position in loop.tokens),
            is_dynamic=any(_UNEVEN.intersection(clause.words) for d in around for clause in d.find_clauses("schedule")),
            reductions=frozenset(
                (name, clause.words[clause.words.index(":") - 1].replace("-", "+"))
                for directive in around
                if directive.is_unconditional
                for clause in directive.find_clauses("reduction")
                for name in clause.variables
            ),
        )

    def _read(self) -> Iterator[_LoopDirective]:
        for pragma in self._unit.tokens.pragmas_in(self._positions):
            words = lex_plain(pragma.text)[2:]
            is_parallel = words[:3] == ["omp", "parallel", "for"]
            if is_parallel or words[:2] == ["omp", "simd"]:
                rest = words[3 if is_parallel else 1 :]
                is_simd = rest[:1] == ["simd"]
                loop = self._function.body.path_to(pragma.position)[-1]
                clauses = list(_parse_clauses(rest[is_simd:]))
                yield _LoopDirective(loop, is_parallel, is_simd, clauses, self._is_unconditional(pragma))

    def _is_unconditional(self, pragma: Pragma) -> bool:
        """Whether it is spelled out, and under no #if of its own but a test for OpenMP."""
        listing, loop = self._unit.listing, self._unit.tokens.segment_of(pragma.position)
        index = listing.index_of(pragma.segment.start)
        if pragma.text not in pragma.segment.tokens or listing.tokens[index].directive != "pragma":
            return False
        branch, around_loop = listing.branch_at[index], listing.branch_at[listing.index_of(loop.start)]
        if branch is None or branch is around_loop:
            return True
        return branch.group.within is around_loop and {*(listing.tokens[branch.start].words or ())} <= _OPENMP_TEST

    def _refuse(self, directive: _LoopDirective, message: str, advice: str = _ADVICE) -> Unsupported:
        return Unsupported(message, self._unit.tokens.span(directive.loop.tokens.start), "pragma", advice)

    def _look_up(self, directive: _LoopDirective, name: str) -> Declaration | None:
        return self._function.scope.lookup(name, directive.loop.tokens.start)

    def _check(self, directive: _LoopDirective) -> None:
        for clause in directive.clauses:
            is_known = clause.name in _HARMLESS | {"private", "firstprivate", "reduction", "collapse", "num_threads"}
            is_plain = clause.name != "default" or clause.words in (["shared"], ["none"])
            if not is_known or not is_plain or (clause.name == "reduction" and ":" not in clause.words):
                raise self._refuse(directive, f"the OpenMP clause '{clause.name}' of this loop is not modelled")
            if clause.name in ("if", "schedule") and not STORES.isdisjoint(clause.words):
                raise self._refuse(directive, f"the OpenMP clause '{clause.name}' of this loop has a side effect")
        for name in directive.variables("firstprivate"):
            if self._look_up(directive, name) in self._usage.written_roots:
                raise self._refuse(directive, f"each thread changes its own 'firstprivate' copy of '{name}'")

    def _find_private_results(self) -> tuple[str, ...]:
        """The private variables that later code can see. The new loops must leave them as they were."""
        loops: dict[Declaration, list[_LoopDirective]] = {}
        for directive in self._all:
            counters = [] if directive.is_simd else self._find_counters(directive)
            names = {*directive.variables("private"), *counters} - {*directive.variables("lastprivate", "linear")}
            for name in sorted(names):
                variable = self._look_up(directive, name)
                if variable and variable in self._usage.written_roots and not self._usage.is_local(variable):
                    loops.setdefault(variable, []).append(directive)
                elif variable and variable in self._usage.written_roots:
                    self._check_apart(variable, [d for d in self._all if name in d.variables("private")] or [directive])
        for variable, directives in loops.items():
            self._check_apart(variable, directives)
            if self._usage.is_live_out(variable) and not all(directive.is_unconditional for directive in directives):
                message = f"a macro decides whether '{variable.name}', which later code uses, is private to this loop"
                raise self._refuse(directives[0], message, f"declare '{variable.name}' inside the loop")
        return tuple(sorted(variable.name for variable in loops if self._usage.is_live_out(variable)))

    def _find_counters(self, directive: _LoopDirective) -> list[str]:
        """The counters of the loops that threads share, which are private without a clause."""
        tokens = self._unit.tokens
        depth = "".join(word for clause in directive.find_clauses("collapse") for word in clause.words)
        if depth and not depth.isdigit():
            raise self._refuse(directive, f"the depth in 'collapse({depth})' is not a plain number", "write it as one")
        loops = [statement for statement in directive.loop.walk() if statement.kind == "for"][: int(depth or 1)]
        return [tokens[loop.tokens.start + 2] for loop in loops if tokens[loop.tokens.start + 3] == "="]

    def _check_apart(self, variable: Declaration, directives: list[_LoopDirective]) -> None:
        """Refuse a private variable that is also used outside its loops: the model cannot tell the copies apart."""
        mentions, is_seen_later = self._unit.mentions(self._function), self._usage.is_live_out(variable)
        for position in mentions.positions[variable.name]:
            is_outside = position in self._positions and not any(position in d.loop.tokens for d in directives)
            if is_outside and position != variable.position and self._unit.declaration_at(position) is variable:
                loop = mentions.resetting_loop.get((variable.name, position))
                if is_seen_later or loop is None or any(d.loop.tokens.start in loop for d in directives):
                    message = f"'{variable.name}' is private to this loop, and also used by the loops around it"
                    raise self._refuse(directives[0], message, f"declare '{variable.name}' inside the loop")

    def _find_num_threads(self) -> str:
        """The `num_threads` expression that all parallel loops share, or an empty string if none has one."""
        parallel = [directive for directive in self._all if directive.is_parallel]
        given = {" ".join(word for clause in d.find_clauses("num_threads") for word in clause.words) for d in parallel}
        if given <= {""}:
            return ""
        first = next(directive for directive in parallel if directive.find_clauses("num_threads"))
        text, *others = given
        words = lex_plain(text)
        names = (word for before, word in pairwise(["", *words]) if is_name(word) and before not in (".", "->"))
        if others or not STORES.isdisjoint(words) or not all(self._is_fixed(first, name) for name in names):
            message = "'num_threads' may have other values among these loops, or side effects"
            raise self._refuse(first, message, "set a variable to it before the loops")
        return text

    def _is_fixed(self, directive: _LoopDirective, name: str) -> bool:
        """Whether a name is a constant, or a variable that the nest leaves alone."""
        variable = self._look_up(directive, name)
        if variable is None or name in self._unit.macros:
            return self._unit.is_hidden(name)
        return variable not in self._usage.written_roots and not isinstance(variable.type, FunctionOf)


def _parse_clauses(words: list[str]) -> Iterator[_OpenMpClause]:
    partners, position = match_brackets(words), 0
    while position < len(words):
        end = partners.get(position + 1, position) if words[position] != "," else position
        if words[position] != ",":
            yield _OpenMpClause(words[position], words[position + 2 : end])
        position = end + 1
