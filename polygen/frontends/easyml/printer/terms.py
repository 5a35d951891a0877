"""Print terms as straight-line C: declarations without a branch between them.

The user's names get the prefix `v_`, which nothing else in the generated code or in C's headers has.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from polygen.codegen.c import syntax
from polygen.codegen.c.rendering import format_block, wrap_line, wrap_lines
from polygen.codegen.c.syntax import CExpr
from polygen.frontends.easyml.terms import FUNCTIONS, TRUTHS, Term
from polygen.frontends.easyml.traversal import postorder
from polygen.scop.c.lowered import span_marker

# "plain" has `?:` and libm. "device" calls a function to choose, so that the model of the loops has no conditions.
# "lanes" also calls the functions of runtime/vector_math.h, which a C compiler can vectorize.
Dialect = Literal["plain", "device", "lanes"]

_VECTOR_FUNCTIONS = {*"exp expm1 log log2 log10 pow sqrt fabs tanh sinh cosh".split()}  # in runtime/vector_math.h
_SLOW = FUNCTIONS.keys() - {"fabs"} | {"/"}
_AT_ONCE = 32  # more gain nothing, since their results no longer fit the registers


class TermPrinter:
    """Prints terms in one C scope, and declares a variable for each that is named, shared or long."""

    longest = 160  # characters of a term that has no variable of its own

    def __init__(self, names: Mapping[Term, str], leaf: Callable[[Term], str], places: Mapping[str, range] = {}):
        """`leaf` prints a variable of the cell, a parameter or an input. With `places`, lines get source marks."""
        self._names, self._leaf, self._places = names, leaf, places
        self.dialect: Dialect = "plain"
        self._texts: dict[Term, CExpr] = {}
        self._count = 0
        self._declared: set[str] = set()

    def declare(self, roots: Sequence[Term], *, name_roots: bool = False) -> list[str]:
        """Print the declarations that the roots need. With `name_roots`, each root then is a name or a number."""
        slow = _order_slow_terms(self._undeclared(roots)) if self.dialect == "lanes" else []
        terms = self._undeclared([*slow, *roots])
        uses = Counter([*slow, *roots, *(operand for term in terms for operand in term.operands)])
        uses.update(roots if name_roots else ())
        lines: list[str] = []
        for term in terms:
            text, name = self._print(term), self._names.get(term, "")
            is_worth_a_name = name or term.op == "cell" or uses[term] > 1 or len(text.code) > self.longest
            if term.op != "number" and (name or not text.code.isidentifier()) and is_worth_a_name:
                is_named = bool(name) and name not in self._declared  # an output has a formula and a field
                self._declared.add(name)
                self._count += not is_named
                variable = f"v_{name}" if is_named else f"e{self._count}"
                kind = "long" if term.op in TRUTHS or term.op == "offset" else "double"
                lines += [span_marker(self._places[name])] if name in self._places else []
                lines += wrap_line(f"const {kind} {variable} = {text};")
                text = CExpr(variable)
            self._texts[term] = text
        return lines

    def assignments(self, values: Mapping[str, Term]) -> list[str]:
        """Assign each term to its target. All variables of the cell are read before the first store."""
        lines = self.declare(list(values.values()))
        return lines + wrap_lines(f"{target} = {self._texts[term]};" for target, term in values.items())

    def guarded_assignments(self, test: Term, values: Mapping[str, Term], otherwise: Sequence[Term]) -> list[str]:
        """Assign under a test. Loads and stores stay outside it, so that their footprint is exact."""
        lines = self.declare([test, *(term for term in postorder(values.values()) if term.op == "cell"), *otherwise])
        results = [f"next{k}" for k in range(len(values))]
        lines += [f"double {name} = {self._texts[term]};" for name, term in zip(results, otherwise, strict=True)]
        guarded = self.assignments(dict(zip(results, values.values(), strict=True)))
        lines += format_block(f"if ({self._texts[test]})", guarded)
        return lines + [f"{target} = {name};" for target, name in zip(values, results, strict=True)]

    def _undeclared(self, roots: Sequence[Term]) -> list[Term]:
        return [term for term in postorder(roots, lambda part: part not in self._texts) if term not in self._texts]

    def _print(self, term: Term) -> CExpr:
        operands = [self._texts[operand] for operand in term.operands]
        match term.op:
            case "number":
                return literal(term.value)
            case "cell" | "parameter" | "input":
                return CExpr(self._leaf(term))
            case "negative" | "!":
                return syntax.prefix("!" if term.op == "!" else "-", *operands)
            case "nudged":
                return syntax.binary("+", *operands)
            case "regular":
                return operands[0]
            case "choose":
                return self._choice(*operands)
            case "limit":  # a quotient, or its limit where the numerator is 0. Unlike a choice, it has no jump.
                return self._choice(syntax.binary("==", operands[0], literal(0.0)), operands[2], operands[1])
            case "&" | "|" if self.dialect == "plain":
                return syntax.binary(term.op * 2, *operands)
            case "finite_or_zero" | "pivot_at_least" | "row_below":
                return syntax.call(term.op, operands)
            case "offset":
                return syntax.call("offset_of", [operands[0], *map(_integer, term.operands[1:])])
            case "entry":
                return CExpr(f"tables[{syntax.total([operands[0], _integer(term.operands[1])])}]")
            case op if op in FUNCTIONS:
                return syntax.call(f"lane_{op}" if self.dialect == "lanes" and op != "fabs" else op, operands)
        return syntax.binary(term.op, *operands)

    def _choice(self, *operands: CExpr) -> CExpr:
        return syntax.conditional(*operands) if self.dialect == "plain" else syntax.call("choose", operands)


def find_scalar_calls(terms: Iterable[Term]) -> dict[str, int]:
    """Return the functions that these terms call and that have no vector form, with their numbers of arguments."""
    return {op: FUNCTIONS[op] for op in sorted({term.op for term in terms} - _VECTOR_FUNCTIONS) if op in FUNCTIONS}


def _order_slow_terms(terms: Sequence[Term]) -> list[Term]:
    """List the slow operations among terms in postorder, with independent ones side by side.

    A processor looks ahead by about two exponentials, and C compilers for x86 keep the source's order. In the order of
    the formulas, each would wait for the one before.
    """
    depths: dict[Term, int] = {}
    for term in terms:
        depths[term] = max((depths.get(operand, 0) for operand in term.operands), default=0) + (term.op in _SLOW)
    slow = [term for term in terms if term.op in _SLOW]
    runs = (slow[start : start + _AT_ONCE] for start in range(0, len(slow), _AT_ONCE))
    return [term for run in runs for term in sorted(run, key=depths.__getitem__)]


def literal(value: float) -> CExpr:
    digits = "(double)NAN" if math.isnan(value) else "HUGE_VAL" if math.isinf(value) else repr(abs(value))
    return CExpr("-" * (math.copysign(1, value) < 0) + digits, syntax.UNARY)


def _integer(term: Term) -> CExpr:
    return syntax.integer(int(term.value))
