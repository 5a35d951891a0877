"""Print the part of the entry test that evaluates the cost model, and picks a version and a number of threads."""

import math
from collections import Counter
from collections.abc import Iterable

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import format_control
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.schedule.planning.formula import Factor, Formula
from polygen.schedule.planning.problem import THREADS, RunTimeChoice

_FUNCTIONS = {"min": "least", "max": "most", "ceil": "round_up"}
(_THREADS,) = THREADS.factors()


def print_choice(scope: CodeScope, choice: RunTimeChoice, most_threads: CExpr) -> list[str]:
    """Return statements that set `version`, counting from 1, and `threads`, if a version beats the original loops."""
    version, threads, cores, best, cycles = map(scope.names.fixed, ("version", "threads", "cores", "best", "cycles"))
    waking = scope.names.fixed("waking")
    numbered = [*enumerate(choice.versions, 1)]
    serial = [(number, found.alone) for number, found in numbered if found.alone and not found.is_only_threaded]
    threaded = [(number, found.threaded) for number, found in numbered if found.threaded]
    original = choice.original or (serial or threaded)[0][1] * 2
    printer = _FormulaPrinter(scope, [original, *(formula for _, formula in (*serial, *threaded))])
    lines = printer.lines
    lines.append("/* The modelled cycles of the original loops, and of each version. */")
    if not choice.waking:
        lines.append(f"const long {cores} __attribute__((__unused__)) = {most_threads};")
    lines.append(f"double {best} = {printer.print(original)}, {cycles};")
    for number, formula in serial:
        lines.append(f"{cycles} = {printer.print(formula)};")
        lines += format_control(f"if ({cycles} < {best})", [f"{best} = {cycles}, {version} = {number};"])
    if threaded and choice.waking:  # asking starts the threads, so it waits until they could pay
        is_awake = f"{best} > {2 * choice.rousing} && {scope.support('stay_awake')}"
        lines.append(f"const double {waking} = {is_awake} ? {choice.rousing} : {choice.waking};")
        lines.append(f"const long {cores} = {best} > 1.5 * {waking} ? {most_threads} : 1;")
    for number, formula in threaded:
        lines.append(f"{cycles} = {printer.print(formula - choice.waking)}{f' + {waking}' * bool(choice.waking)};")
        test = f"{cores} > 1 && " * bool(choice.waking) + f"{cycles} < {best}"
        lines += format_control(f"if ({test})", [f"{best} = {cycles}, {version} = {number}, {threads} = {cores};"])
    return _keep_flags(scope, lines) if scope.scop.surroundings.observers.reads_flags else lines


def _keep_flags(scope: CodeScope, lines: list[str]) -> list[str]:
    """Hide from the program that the formulas round."""
    before, kind = CExpr(scope.names.fixed("entry_fenv")), f"struct {scope.scop.surroundings.prefix}fenv"
    results = (CExpr(scope.names.fixed(name)) for name in ("version", "threads"))
    restore = scope.support("restore_flags", before, syntax.total(results))
    return [f"const {kind} {before} = {scope.support('get_fenv')};", *lines, f"{restore};"]


class _FormulaPrinter:
    """Prints formulas in `double`. A factor with several uses gets a variable, which is declared in `lines`."""

    def __init__(self, scope: CodeScope, formulas: Iterable[Formula]) -> None:
        self.lines: list[str] = []
        self._scope, self._uses, self._texts = scope, Counter[Factor](), dict[Factor, CExpr]()
        for formula in formulas:
            self._count(formula)

    def _count(self, formula: Formula) -> None:
        for factor in formula.factors():
            self._uses[factor] += 1
            for operand in factor.operands if self._uses[factor] == 1 else ():
                self._count(operand)

    def print(self, formula: Formula) -> CExpr:
        result = None
        for powers, coefficient in sorted(formula.terms.items(), key=lambda term: (term[1] < 0, not term[0])):
            above = [self._factor(factor) for factor, power in powers for _ in range(power)]
            below = [self._factor(factor) for factor, power in powers for _ in range(-power)]
            scale = abs(coefficient) if result else coefficient
            if above and 0 < scale < 1 and math.isclose(1 / scale, round(1 / scale)):  # exact, for rounding up
                scale, below = 1, [syntax.integer(round(1 / scale)), *below]
            term = syntax.product([_print_number(scale), *above])
            term = syntax.binary("/", term, syntax.product(below)) if below else term
            result = syntax.binary("-" if coefficient < 0 else "+", result, term) if result else term
        return result or syntax.FALSE

    def _factor(self, factor: Factor) -> CExpr:
        if factor not in self._texts:
            text = self._define(factor)
            if factor.operator != "variable" and (self._uses[factor] > 1 or len(text.code) > 60):
                text = self._declare(("factor", factor), factor.name, text)
            self._texts[factor] = text
        return self._texts[factor]

    def _declare(self, key: object, stem: str, value: CExpr) -> CExpr:
        name = self._scope.names.of(key, stem)
        self.lines.append(f"const double {name} = {value};")
        return CExpr(name)

    def _define(self, factor: Factor) -> CExpr:
        if factor.operator == "variable":
            is_threads = factor == _THREADS
            name = CExpr(self._scope.names.fixed("cores")) if is_threads else self._scope.variable(factor.name)
            if self._scope.scop.surroundings.observers.reads_flags:
                return self._declare(("pinned", factor), "pinned", self._scope.support("pin", name))
            return syntax.cast("double", name)
        if factor.operator == "steps":
            value, *table = factor.operands
            tested, result = self._declare(("tested", factor), "bytes", self.print(value)), self.print(table[-1])
            for price, limit in reversed([*zip(table[::2], table[1::2], strict=False)]):
                result = syntax.conditional(syntax.binary("<=", tested, self.print(limit)), self.print(price), result)
            return result
        operands = [self.print(operand) for operand in factor.operands]
        return (
            operands[0] if factor.operator == "group" else self._scope.support(_FUNCTIONS[factor.operator], *operands)
        )


def _print_number(value: float) -> CExpr:
    rounded = float(f"{value:.3g}") if value != round(value) else value
    return CExpr(f"{rounded:.10g}", syntax.UNARY if value < 0 else syntax.POSTFIX)
