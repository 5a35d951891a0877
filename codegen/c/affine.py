"""Print isl's integer expressions, simplified by what is known where they stand."""

import re
from collections.abc import Callable

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.syntax import CExpr
from polygen.common import sets
from polygen.common.sets import kind_of, operator_of

_BINARY = {
    "and_": "&&", "and_then": "&&", "or_": "||", "or_else": "||", "mul": "*", "div": "/", "pdiv_q": "/",
    "pdiv_r": "%", "zdiv_r": "%", "eq": "==", "le": "<=", "lt": "<", "ge": ">=", "gt": ">",
}  # fmt: skip
_HELPERS = {"min": "min", "max": "max", "fdiv_q": "floor_div"}


class AffinePrinter:
    """Prints the expressions of isl's syntax tree."""

    def __init__(self, name_of: Callable[[str], CExpr], helper: Callable[[str], str]) -> None:
        """`name_of` spells a parameter or a loop; `helper` names the function for "min", "max" or "floor_div"."""
        self._name_of, self._helper = name_of, helper

    def text(self, expr: isl.AstExpr) -> CExpr:
        kind = kind_of(expr)
        if kind == isl.ast_expr_type.int:
            return syntax.integer(expr.int_get_val().to_python())
        if kind == isl.ast_expr_type.id:
            return self._name_of(expr.id_get_id().get_name())
        op = operator_of(expr).name
        if op in ("add", "sub"):
            return self._sum(expr)
        operands = [self.text(operand) for operand in arguments_of(expr)]
        if op in _BINARY:
            return syntax.binary(_BINARY[op], *operands)
        if op in _HELPERS:
            return _fold_calls(self._helper(_HELPERS[op]), operands)
        return syntax.prefix("-", operands[0]) if op == "minus" else syntax.conditional(*operands)

    def _sum(self, expr: isl.AstExpr) -> CExpr:
        """Print a sum with an added term first: `j - 8 * t`, where isl has `-8 * t + j`."""
        terms = self._terms(expr, True)
        first = next((k for k, (is_added, term) in enumerate(terms) if is_added and not term.code.isdigit()), 0)
        is_added, total = terms.pop(first)
        total = total if is_added else syntax.prefix("-", total)
        for is_added, term in terms:
            total = syntax.binary("+" if is_added else "-", total, term)
        return total

    def _terms(self, expr: isl.AstExpr, is_added: bool) -> list[tuple[bool, CExpr]]:
        op = operator_name_of(expr)
        if op in ("add", "sub"):
            left, right = arguments_of(expr)
            return self._terms(left, is_added) + self._terms(right, is_added == (op == "add"))
        if op == "minus":
            return self._terms(expr.op_get_arg(0), not is_added)
        text = self.text(expr)
        is_negative = op == "mul" and re.match(r"-\d", text.code)
        return [(not is_added, CExpr(text.code[1:], text.precedence)) if is_negative else (is_added, text)]


def operator_name_of(expr: isl.AstExpr) -> str:
    """Return isl's name for the operator, such as "add", or "" for a number or a variable."""
    return operator_of(expr).name if kind_of(expr) == isl.ast_expr_type.op else ""


def arguments_of(expr: isl.AstExpr) -> list[isl.AstExpr]:
    return [expr.op_get_arg(position) for position in range(expr.op_get_n_arg())]


def _fold_calls(macro: str, operands: list[CExpr]) -> CExpr:
    """Return a balanced tree of calls. A macro repeats its arguments, so a chain would expand exponentially."""
    middle = (len(operands) + 1) // 2
    halves = operands[:middle], operands[middle:]
    return syntax.call(macro, (_fold_calls(macro, half) for half in halves)) if halves[1] else operands[0]


class ProgramPoint:
    """A place in the generated code, where functions of a statement's coordinates can be evaluated."""

    def __init__(
        self, printer: AffinePrinter, build: isl.AstBuild | isl.Set, instance: isl.PwMultiAff | None = None
    ) -> None:
        """Outside all loops, `build` is the set of what is known of the parameters."""
        self._printer, self._build, self._instance = printer, build, instance
        self._known: dict[str, CExpr] = {}

    @classmethod
    def of_statement(cls, printer: AffinePrinter, build: isl.AstBuild) -> "ProgramPoint":
        """Return the point of a statement's call, from the build that isl had there."""
        loops = isl.Map.from_union_map(build.get_schedule()).reverse().reset_tuple_id(sets.OUT)
        return cls(printer, build, isl.PwMultiAff.from_map(loops))

    def value(self, value: isl.PwAff) -> CExpr:
        if (number := sets.as_int(value)) is not None:
            return syntax.integer(number)
        text = str(value)
        if text not in self._known:
            if self._instance is not None:
                value = sets.on_space(value, self._instance.get_space().range()).pullback_pw_multi_aff(self._instance)
            value = value.coalesce()
            # A function with no pieces here stands in a branch that cannot be taken here.
            self._known[text] = syntax.FALSE if value.is_empty() else self._print_pieces(value)
        return self._known[text]

    def _print_pieces(self, value: isl.PwAff) -> CExpr:
        if self._instance is not None and value.n_piece() == 1:
            ((_, piece),) = value.get_pieces()
            # isl would spend ten times as long on the piece's domain, which helps only to simplify divisions.
            value = value if piece.dim(isl.dim_type.div) else isl.PwAff.from_aff(piece)
        build = self._build_for(value.get_space())
        value = value.align_params(build.get_schedule_space())
        try:
            return self._printer.text(build.expr_from_pw_aff(value))
        except isl.Error:  # it can fail to simplify pieces with many divisions against each other, but not each alone
            *others, (_, last) = value.get_pieces()
        result = self._printer.text(build.expr_from_pw_aff(isl.PwAff.from_aff(last)))
        for where, piece in others:
            test, chosen = build.expr_from_set(where), build.expr_from_pw_aff(isl.PwAff.from_aff(piece))
            result = syntax.conditional(self._printer.text(test), self._printer.text(chosen), result)
        return result

    def condition(self, holds: isl.Set) -> CExpr:
        if self._instance is not None:
            everywhere = isl.Set.universe(self._instance.get_space().range())
            holds = everywhere.intersect_params(holds) if holds.is_params() else holds
            holds = holds.preimage_pw_multi_aff(self._instance).gist(self._instance.domain())
        build = self._build_for(holds.get_space())
        return self._printer.text(build.expr_from_set(holds.coalesce().align_params(build.get_schedule_space())))

    def _build_for(self, space: isl.Space) -> isl.AstBuild:
        """Return a build with the parameters of `space`, in their order. isl needs that to print several pieces."""
        if isinstance(self._build, isl.Set):
            return isl.AstBuild.from_context(self._build.align_params(space))
        return self._build
