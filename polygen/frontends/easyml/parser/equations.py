"""Parse the statements of a model: assignments, conditionals, groups and markup."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field

from lark import Token, Tree

from polygen.common.diagnostics import Code, Diagnostic, PolygenError
from polygen.common.records import Record
from polygen.frontends.easyml.parser.expressions import ExpressionParser, suggest_or
from polygen.frontends.easyml.parser.units import UNITS_HELP, PhysicalUnit, UnknownUnit, parse_unit
from polygen.frontends.easyml.terms import Term, apply, choose, make_term
from polygen.frontends.parsing import ParseNode, error_at, offsets_of, parse, span_at
from polygen.scop.c.source import Source

METHODS = ("fe", "rk2", "rk4", "rush_larsen", "sundnes", "markov_be", "rosenbrock", "cvode")
# How many arguments each may have, and an example. Those of the first three are words, and the others' formulas.
_MARKUP = {
    "external": (range(2), "Vm"),
    "method": (range(1, 2), "rk4"),
    "flag": (range(1, 1000), "EPI, ENDO"),
    "lookup": (range(3, 4), "-100, 100, 0.05"),
    **dict.fromkeys(("lb", "ub"), (range(1, 2), "0")),
    **dict.fromkeys(("nodal", "regional", "param", "store", "trace"), (range(1), "")),
}
_WITH_WORDS = ("external", "method", "flag")


class Markup(Record):
    where: range
    words: tuple[str, ...] = ()
    values: tuple[Term, ...] = ()
    unit: PhysicalUnit | None = None


@dataclass
class DeclaredVariable:
    where: range  # of its first assignment, or else of its first declaration
    markup: dict[str, Markup] = field(default_factory=dict)
    is_assigned: bool = False
    gap: range | None = None  # the outermost `if` that assigns it in only some branches


class Equations:
    """A parsed file: one formula for each variable, its markup, and the diagnostics so far."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.variables: dict[str, DeclaredVariable] = {}
        self.diagnostics: list[Diagnostic] = []
        self._expressions = ExpressionParser(source)
        # Where no branch has assigned a variable, its formula has an "unset" leaf.
        self.values: dict[str, Term] = {}
        self._block(parse(source, "polygen.frontends.easyml").children, ChainMap(self.values))
        self.uses = dict(self._expressions.uses)

    def markup(self, name: str, kind: str) -> Markup | None:
        return self.variables[name].markup.get(kind) if name in self.variables else None

    def where(self, name: str) -> range:
        return self.variables[name].where if name in self.variables else self.uses.get(name, [range(1)])[0]

    def error(self, where: range | ParseNode, message: str, code: Code, help: str = "") -> PolygenError:
        return error_at(self.source, where, message, code, help)

    def warn(self, where: range, message: str, code: Code, help: str = "") -> None:
        self.diagnostics.append(Diagnostic("warning", message, span_at(self.source, where), code, help))

    def remark(self, where: range, message: str, code: Code) -> None:
        self.diagnostics.append(Diagnostic("remark", message, span_at(self.source, where), code))

    def _block(self, statements: Sequence[ParseNode], values: ChainMap[str, Term]) -> list[str]:
        """Parse statements. Returns the variables that they assign or declare, for markup that follows the block."""
        everything: dict[str, None] = {}
        latest: list[str] | None = None
        for statement in statements:
            assert isinstance(statement, Tree)
            if statement.data not in ("markup", "units"):
                latest = self._statement(statement, values)
                everything |= dict.fromkeys(latest)
            elif latest is None:
                advice = "put it after a variable, as in 'V; .external(Vm);'"
                raise self.error(statement, "this markup follows no variable", "markup", advice)
            else:
                self._attach_markup(latest, *self._markup(statement))
        return list(everything)

    def _statement(self, statement: Tree[Token], values: ChainMap[str, Term]) -> list[str]:
        first = statement.children[0] if statement.children else statement
        if isinstance(first, Token) and statement.data in ("assignment", "declaration"):
            self.variables.setdefault(str(first), DeclaredVariable(offsets_of(first)))
            if statement.data == "assignment":
                self._assign(first, str(statement.children[1]), statement.children[2], values)
            return [str(first)]
        if statement.data == "conditional":
            return self._conditional(statement, values)
        return self._block(statement.children, values)

    def _assign(self, target: Token, sign: str, formula: ParseNode, values: ChainMap[str, Term]) -> None:
        name, value = str(target), self._expressions.value(formula)
        if sign != "=":
            value = apply(sign[0], values[name] if name in values else self._expressions.use(target), value)
        elif name in values.maps[0]:
            message = f"'{name}' is defined twice, first at line {self.source.line_of(self.where(name).start)}"
            raise self.error(target, message, "redefined", "give one of them another name")
        if not (variable := self.variables[name]).is_assigned:
            variable.where, variable.is_assigned = offsets_of(target), True
        values[name] = value

    def _conditional(self, statement: Tree[Token], values: ChainMap[str, Term]) -> list[str]:
        """Turn an `if` into a choice for each variable that it assigns. A branch overrides earlier assignments."""
        parts = statement.children
        tests = [self._expressions.truth(test) for test in parts[:-1:2]]
        bodies = [*parts[1::2], *parts[-1:] * (len(parts) % 2)]
        branches = [values.new_child() for _ in range(len(tests) + 1)]
        names = [name for body, branch in zip(bodies, branches, strict=False) for name in self._block([body], branch)]
        for name in dict.fromkeys(name for branch in branches for name in branch.maps[0]):
            *chosen, result = (branch.get(name, make_term("unset", name=name)) for branch in branches)
            if any(name not in branch for branch in branches):
                self.variables[name].gap = offsets_of(statement)
            for test, value in zip(reversed(tests), reversed(chosen), strict=True):
                result = choose(test, value, result)
            values[name] = result
        return names

    def _markup(self, statement: Tree[Token]) -> tuple[str, Markup]:
        (head, *arguments), where = statement.children, offsets_of(statement)
        kind = str(head)
        if statement.data == "units":
            try:
                return "units", Markup(where, unit=parse_unit(kind[kind.index("(") + 1 : -1]))
            except UnknownUnit as error:
                raise self.error(where, str(error), "unknown-unit", UNITS_HELP) from None
        if kind not in _MARKUP:
            known = sorted([*_MARKUP, "units"])
            advice = suggest_or(kind, known, f"the markup is {', '.join(known)}")
            raise self.error(head, f"there is no markup '.{kind}'", "unknown-markup", advice)
        counts, example = _MARKUP[kind]
        are_words = all(isinstance(argument, Token) and argument.type == "NAME" for argument in arguments)
        if len(arguments) not in counts or (kind in _WITH_WORDS and not are_words):
            raise self.error(where, f"'.{kind}' cannot have these arguments", "arguments", f"write .{kind}({example})")
        if kind == "method" and arguments[0] not in METHODS:
            message, advice = f"there is no method '{arguments[0]}'", f"the methods are {', '.join(METHODS)}"
            raise self.error(arguments[0], message, "unknown-method", advice)
        if kind in _WITH_WORDS:
            return kind, Markup(where, tuple(map(str, arguments)))
        return kind, Markup(where, values=tuple(map(self._expressions.value, arguments)))

    def _attach_markup(self, names: Sequence[str], kind: str, markup: Markup) -> None:
        for name in names:
            earlier = self.markup(name, kind)
            if earlier and (earlier.words, earlier.values, earlier.unit) != (markup.words, markup.values, markup.unit):
                line = self.source.line_of(earlier.where.start)
                self.warn(markup.where, f"this replaces the '.{kind}' that '{name}' got at line {line}", "markup")
            self.variables[name].markup[kind] = markup
