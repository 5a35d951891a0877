"""Read the user's OpenMP directives in a nest, and what their clauses ask of the new loops."""

from itertools import pairwise

from polygen.common.diagnostics import Unsupported
from polygen.scop.c.ctypes import FunctionOf
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.fragments import INDEPENDENT
from polygen.scop.c.lexer import is_name, lex_plain
from polygen.scop.c.openmp import UNEVEN_SCHEDULES, Directive, is_unconditional, read_directive
from polygen.scop.lower.state import LoweringState
from polygen.scop.lower.syntax import target_of, text_of, walk_ast
from polygen.scop.model.expr import STORES
from polygen.scop.model.scop import OmpClauses

# These say how to run the loop, or repeat what running it in sequence gives.
_HARMLESS = frozenset(
    "nowait shared default schedule lastprivate linear if proc_bind order simdlen safelen aligned nontemporal".split()
)
_UNEVEN = UNEVEN_SCHEDULES | {"runtime"}
_OWN_TEAM = "put that under 'omp single'; the 'omp for' loops are still tried one by one"
_ADVICE = "remove the clause, or leave this loop outside the region"


class OpenMpDirectives:
    """The user's OpenMP directives in a nest. Raises `Unsupported` for a clause that the new loops could not honour."""

    def __init__(self, state: LoweringState) -> None:
        self._unit, self._positions, self._usage = state.syntax.unit, state.positions, state.usage
        self._function = state.syntax.function_at(state.positions.start)
        pragmas = self._unit.tokens.pragmas_in(self._positions)
        found = [directive for pragma in pragmas if (directive := read_directive(self._unit, pragma))]
        # An `omp for` of a team from outside keeps its threads and its private copies. Only its sums are of interest.
        self._outer = [d for d in found[:1] if d.shares_loop and not d.opens_team]
        self._all = [directive for directive in found[len(self._outer) :] if directive.construct not in ("", "barrier")]
        for directive in self._all:
            self._check(directive)
        for team in (directive for directive in self._all if directive.construct == "parallel"):
            self._check_replicated(state, team)
        if state.rewriter.thread_locals and any(directive.opens_team for directive in self._all):
            use, advice = state.rewriter.thread_locals[0], "declare it inside the loop"
            raise state.syntax.refuse(
                use, f"each of this loop's threads has its own '{use.name}'", "thread-local", advice
            )
        vouched = (pragma for pragma in pragmas if pragma.words == INDEPENDENT and is_unconditional(self._unit, pragma))
        self._independent = [self._function.body.path_to(pragma.position)[-1] for pragma in vouched]
        self.has_independent_loop = bool(self._independent)
        self.private = self._find_private_results()
        self.num_threads = self._find_num_threads()

    def marking_at(self, position: int) -> OmpClauses:
        """What the directives around a token say about its statement."""
        around = [directive for directive in self._all if position in directive.statement.tokens]
        return OmpClauses(
            threaded_loops=frozenset(directive.statement.tokens.start for directive in around if directive.shares_loop),
            independent_loops=frozenset(loop.tokens.start for loop in self._independent if position in loop.tokens),
            is_dynamic=any(_UNEVEN.intersection(clause.words) for d in around for clause in d.find_clauses("schedule")),
            reductions=frozenset(
                (name, clause.words[clause.words.index(":") - 1].replace("-", "+"))
                for directive in (*self._outer, *around)
                if directive.is_unconditional
                for clause in directive.find_clauses("reduction")
                for name in clause.variables
            ),
        )

    def _refuse(self, directive: Directive, message: str, advice: str = _ADVICE) -> Unsupported:
        return Unsupported(message, self._unit.tokens.span(directive.statement.tokens.start), "pragma", advice)

    def _look_up(self, directive: Directive, name: str) -> Declaration | None:
        return self._function.scope.lookup(name, directive.statement.tokens.start)

    def _check(self, directive: Directive) -> None:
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

    def _check_replicated(self, state: LoweringState, team: Directive) -> None:
        """Require that what every thread of a team runs changes only its own variables. The new loops run it once."""
        once = [d.statement.tokens for d in self._all if d.construct in ("for", "for simd", "single", "master")]
        replicated = {at for at in team.statement.tokens if not any(at in tokens for tokens in once)}
        inlined, syntax = {function.declaration.name for function in state.rewriter.inlined}, state.syntax
        nested = (
            d for d in self._all if d.opens_team and d is not team and d.statement.tokens.start in team.statement.tokens
        )
        if any(nested) or any(self._unit.tokens[position] in inlined for position in replicated):
            raise self._refuse(team, "every thread of this team calls a function, or opens a team", _OWN_TEAM)
        for node in (part for top in self._unit.parse_statements(self._positions) for part in walk_ast(top)):
            if (target := target_of(node)) and target.coord.line in replicated:
                variable = syntax.variable(target)
                is_own = variable and (
                    variable.position in team.statement.tokens or variable.name in team.variables("private")
                )
                if not is_own:
                    raise syntax.refuse(
                        target, f"every thread of this team stores to '{text_of(target)}'", "pragma", _OWN_TEAM
                    )

    def _find_private_results(self) -> tuple[str, ...]:
        """The private variables that later code can see. The new loops must leave them as they were."""
        loops: dict[Declaration, list[Directive]] = {}
        for directive in self._all:
            counters = self._find_counters(directive) if directive.construct.endswith("for") else []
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

    def _find_counters(self, directive: Directive) -> list[str]:
        """The counters of the loops that threads share, which are private without a clause."""
        tokens = self._unit.tokens
        depth = "".join(word for clause in directive.find_clauses("collapse") for word in clause.words)
        if depth and not depth.isdigit():
            raise self._refuse(directive, f"the depth in 'collapse({depth})' is not a plain number", "write it as one")
        loops = [statement for statement in directive.statement.walk() if statement.kind == "for"][: int(depth or 1)]
        return [tokens[loop.tokens.start + 2] for loop in loops if tokens[loop.tokens.start + 3] == "="]

    def _check_apart(self, variable: Declaration, directives: list[Directive]) -> None:
        """Refuse a private variable that is also used outside its loops: the model cannot tell the copies apart."""
        mentions, is_seen_later = self._unit.mentions(self._function), self._usage.is_live_out(variable)
        for position in mentions.positions[variable.name]:
            is_outside = position in self._positions and not any(position in d.statement.tokens for d in directives)
            if is_outside and position != variable.position and self._unit.declaration_at(position) is variable:
                loop = mentions.resetting_loop.get((variable.name, position))
                if is_seen_later or loop is None or any(d.statement.tokens.start in loop for d in directives):
                    message = f"'{variable.name}' is private to this loop, and also used by the loops around it"
                    raise self._refuse(directives[0], message, f"declare '{variable.name}' inside the loop")

    def _find_num_threads(self) -> str:
        """The `num_threads` expression that all parallel loops share, or an empty string if none has one."""
        parallel = [directive for directive in self._all if directive.opens_team]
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

    def _is_fixed(self, directive: Directive, name: str) -> bool:
        """Whether a name is a constant, or a variable that the nest leaves alone."""
        variable = self._look_up(directive, name)
        if variable is None or name in self._unit.macros:
            return self._unit.is_hidden(name)
        return variable not in self._usage.written_roots and not isinstance(variable.type, FunctionOf)
