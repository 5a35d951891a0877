"""Lowers a block's integer expressions and filters to their text, their inputs, and affine values where possible."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import islpy as isl
from pycparser import c_ast

from polygen.common import sets
from polygen.common.diagnostics import PolygenError, Unsupported
from polygen.scop.c.ctypes import CType, Opaque, is_integer
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.lexer import is_name, lex_plain
from polygen.scop.communicate.knowledge import GlobalKnowledge
from polygen.scop.communicate.model import BlockInput, IntegerExpr, Uniformity
from polygen.scop.communicate.queries import EXTENT, QUERIES, RANKS, runtime_name_of
from polygen.scop.lower.calls.purity import PureFunction
from polygen.scop.lower.integers.affine import AffineConverter
from polygen.scop.lower.integers.constants import estimate_value
from polygen.scop.lower.integers.polynomial import Polynomial, drop_counters
from polygen.scop.lower.state import LoweringState, NotAffine
from polygen.scop.lower.syntax import Node, is_branch, is_element, is_sizeof, target_of, text_of, walk_ast
from polygen.scop.model.expr import Invariant
from polygen.scop.model.types import INT, LONG

T = TypeVar("T")


def as_operand(node: Node) -> str:
    """Return an expression's text, in parentheses unless it can stand beside any operator."""
    is_postfix = isinstance(node, c_ast.ID | c_ast.Constant | c_ast.ArrayRef | c_ast.StructRef | c_ast.FuncCall)
    return text_of(node) if is_postfix else f"({text_of(node)})"


class IntegerLowering:
    """Lowers the expressions of one block. Its generators are isl parameters, as counters are in a nest."""

    def __init__(self, state: LoweringState, knowledge: GlobalKnowledge, skips_affine: bool) -> None:
        self.state, self.knowledge, self.reached = state, knowledge, knowledge.of_reaching(state.positions.start)
        self._syntax, self._skips_affine = state.syntax, skips_affine
        state.purity.known |= {name: PureFunction() for name in QUERIES}
        self._affine = AffineConverter(state, self._parameter_for)
        self._inputs_of: dict[str, tuple[BlockInput, ...]] = {}  # by parameter
        self.counts: dict[str, str] = {}  # parameters that hold the result of a query, and that call without spaces
        self.is_guarded = False  # whether a filter has come before

    def parse(self, positions: range, *, is_filter: bool = False) -> Node:
        node = self._syntax.unit.parse_expression(positions, {"=": "=="} if is_filter else None)
        for part in walk_ast(node):
            if target_of(part):
                advice = "a block may evaluate it any number of times; change the variable before the block"
                message = f"'{text_of(part)}' changes a variable"
                raise PolygenError(message, self._syntax.span(part), "block-effect", advice)
        called = {part.name for part in walk_ast(node) if isinstance(part, c_ast.FuncCall)}
        for part in walk_ast(node):
            if isinstance(part, c_ast.ID) and part not in called:
                self._syntax.type_of(part)  # which refuses a name that is not declared
        return node

    def integer(self, node: Node, what: str) -> IntegerExpr:
        self._require_integer(node, what)
        value = self._attempt(lambda: self._affine.affine(node, self._affine.value_as(node, LONG)))
        if value is None:  # it may wrap, yet have one value
            value = self._attempt(lambda: self._parameter_for(node, False) if self._affine.is_invariant(node) else None)
        return IntegerExpr(as_operand(node), value, self.generators_in(node), self.inputs(node))

    def subscript(self, node: Node) -> IntegerExpr:
        """Lower a subscript, which only the rank that its side names may evaluate."""
        with self.state.under(None):
            return self.integer(node, "a subscript")

    def length(self, first: Node, last: Node) -> IntegerExpr:
        """Lower the length of a slice. Whatever both ends share cancels, as in `r * n ... r * n + 3`."""

        def difference() -> isl.PwAff:
            ends = [self._affine.value_as(end, LONG) for end in (first, last)]
            return self._affine.affine(last, ends[1] + ends[0].scale(-1) + Polynomial.of(1))

        with self.state.under(None):
            self._require_integer(last, "a subscript")
            value, inputs = self._attempt(difference), self.inputs(first) + self.inputs(last)
        names = [] if value is None else [name for name in sets.parameters_in(value) if name.startswith("p")]
        if value is not None and all(name in self._inputs_of for name in names):
            inputs = tuple(read for name in names for read in self._inputs_of[name])
        text = f"((long){as_operand(last)} - (long){as_operand(first)} + 1)"
        return IntegerExpr(text, value, self.generators_in(first) | self.generators_in(last), inputs)

    def add_parameter(
        self, text: str, label: str, inputs: tuple[BlockInput, ...] = (), estimate: int | None = None
    ) -> IntegerExpr:
        """Make a parameter of text that can be evaluated when the block starts."""
        value = self.state.parameters.add(Invariant(LONG, text), label, estimate=estimate)
        self._inputs_of[sets.parameters_in(value)[0]] = inputs
        return IntegerExpr(text, value, frozenset(), inputs)

    def truth(self, node: Node) -> tuple[IntegerExpr, isl.Set | None]:
        """Lower a filter, and return where it holds if that is affine."""
        found = IntegerExpr(as_operand(node), None, self.generators_in(node), self.inputs(node))
        return found, self._attempt(lambda: self._affine.truth(node))

    def generators_in(self, node: Node) -> frozenset[str]:
        return frozenset(used.name for used in self._syntax.variables_in(node) if self.state.usage.is_local(used))

    def _require_integer(self, node: Node, what: str) -> None:
        if not isinstance(declared := self._type_of(node), Opaque) and not is_integer(declared):
            message = f"{what} must be an integer, and '{text_of(node)}' is not"
            raise PolygenError(message, self._syntax.span(node), "block-type", "cast it")

    def _attempt(self, lower: Callable[[], T]) -> T | None:
        """Return the result of `lower` if it is affine without assuming that a value does not wrap."""
        needs = self.state.assumed_ranges
        try:
            result = None if self._skips_affine else lower()
            return None if needs else result
        except NotAffine as failure:
            if "constant" in failure.why and not self.state.is_speculative:
                self._affine.fix_constants(failure)
            return None
        except Unsupported:
            return None
        finally:
            needs.clear()

    def _parameter_for(self, node: Node, as_truth: bool) -> isl.PwAff:
        state, text = self.state, as_operand(node)
        callee = node.name.name if isinstance(node, c_ast.FuncCall) else ""
        is_safe = _is_plain(node) or (callee in QUERIES and not any(map(is_element, walk_ast(node))))
        if state.is_speculative and not is_safe:
            raise NotAffine(node, "cannot be evaluated ahead")
        names = [word for word in lex_plain(text) if is_name(word)]
        label = "test" if as_truth else names[-1].removeprefix("polygen_") if names else "size"
        variable = self._syntax.variable(node)
        estimate = estimate_value(self._syntax, node) if isinstance(node, c_ast.ID) and not variable else None
        value = Invariant(INT, f"!!{text}") if as_truth else Invariant(self._syntax.scalar_type(node), text)
        found = state.parameters.add(value, label, None if is_safe else drop_counters(state.reached), estimate)
        (name,) = sets.parameters_in(found)
        self._inputs_of[name] = self.inputs(node)
        count = text if callee in (RANKS, EXTENT) else self.knowledge.count_in(variable) if variable else None
        if count and not as_truth:
            self.counts[name] = runtime_name_of(count.replace(" ", ""))
        return found

    def inputs(self, node: Node) -> tuple[BlockInput, ...]:
        syntax = self._syntax
        if isinstance(node, c_ast.FuncCall):
            return tuple(self._inputs_of_call(node))
        if not (is_sizeof(node) or is_element(node) or syntax.variable(node)):
            with self.state.under(None if is_branch(node) else sets.ALWAYS):
                return tuple(read for child in node for read in self.inputs(child))
        parts = [part for part in walk_ast(node.expr if is_sizeof(node) else node) if syntax.variable(part)]
        variables = {syntax.declaration(part): part.coord.line for part in parts}
        free = {variable: at for variable, at in variables.items() if not self.state.usage.is_local(variable)}
        calls = [part for part in walk_ast(node) if isinstance(part, c_ast.FuncCall)]
        found = tuple(read for call in calls for read in self._inputs_of_call(call))
        is_ahead = _is_plain(node) or not (self.is_guarded or self.state.is_speculative or calls)
        is_comparable = free == variables and is_ahead and is_integer(self._type_of(node))
        sizes = [self.knowledge.of_size(variable.type) for variable in free]
        levels = sizes if is_sizeof(node) else [self._known(*pair) for pair in free.items()]
        return (*found, BlockInput(text_of(node), max(levels), is_comparable, frozenset(free))) if free else found

    def _inputs_of_call(self, call: Node) -> Iterator[BlockInput]:
        yield from self.inputs(call.args) if call.args else ()
        position = call.name.coord.line
        known, name = self.knowledge.of_tokens(range(position, position + 1)), getattr(call.name, "name", "")
        try:
            callee = self.state.purity.of(call)
        except Unsupported:
            callee, known = None, max(known, min(self.reached, Uniformity.UNSURE))
        if callee is None or callee.definition is None or known == Uniformity.BY_RANK:
            yield BlockInput(f"{name}()", known, False, frozenset(callee.reads if callee else ()))
            return
        for variable in sorted(callee.reads, key=lambda variable: variable.position):
            is_comparable = self._syntax.unit.lookup(variable.name, position) is variable and is_integer(variable.type)
            yield BlockInput(variable.name, self._known(variable, position), is_comparable, frozenset([variable]))

    def _known(self, variable: Declaration, position: int) -> Uniformity:
        """Return a variable's uniformity. Ranks that come by different paths may bring different values."""
        is_constant = "const" in variable.words and not variable.is_automatic
        return max(self.knowledge.of_variable(variable, position), min(self.reached, Uniformity(not is_constant)))

    def known_length(self, length: range) -> Uniformity:
        """Return the uniformity of the tokens between an array's brackets."""
        varies = any(found and found.kind != "enumerator" for found in map(self._syntax.unit.declaration_at, length))
        return max(self.knowledge.of_tokens(length), min(self.reached, Uniformity(varies)))

    def _type_of(self, node: Node) -> CType:
        with suppress(Unsupported):
            return self._syntax.type_of(node)
        return Opaque("beyond the model")


def _is_plain(node: Node) -> bool:
    """Whether evaluating an expression can neither trap nor follow a pointer."""
    if isinstance(node, c_ast.StructRef):
        return node.type == "." and _is_plain(node.name)
    return isinstance(node, c_ast.ID) or is_sizeof(node)
