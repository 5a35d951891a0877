"""Walk a nest's statements in order, collecting each with the iterations that run it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import islice

import islpy as isl
from pycparser import c_ast
from pycparser.c_parser import Coord

from polygen.common.diagnostics import Unsupported
from polygen.common.records import ValueRecord
from polygen.scop.c.ctypes import ArrayOf, CType, Pointer, split_array
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.expressions import ExpressionLowerer
from polygen.scop.lower.integers.parameters import LARGEST
from polygen.scop.lower.integers.polynomial import Polynomial, unbind_set
from polygen.scop.lower.loops import ADVICE, analyse_loop, can_wrap
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.lower.state import LoweringState, NotAffine
from polygen.scop.lower.surroundings.usage import counters_of
from polygen.scop.lower.syntax import Indexing, Node, is_branch, target_of, walk_ast
from polygen.scop.model.expr import Array, Expr, Op, assign, block, element, walk
from polygen.scop.model.types import INT, Scalar

MAX_STATEMENTS = 2000
_MAX_INITIALIZED_ELEMENTS = 256
# In a definition that entry tests recompute. A round of a hash can double them, and an `if` that clamps triple them.
_MAX_DEFINED_NODES, _MAX_CHOSEN_NODES = 2000, 200

_CONTROL = {
    c_ast.While: "a 'while' loop", c_ast.DoWhile: "a 'do' loop", c_ast.Switch: "'switch'", c_ast.Goto: "'goto'",
    c_ast.Break: "'break'", c_ast.Continue: "this 'continue'", c_ast.Return: "'return'", c_ast.Label: "a label",
    c_ast.Case: "a case label", c_ast.Default: "a case label", c_ast.Typedef: "a typedef inside loops",
    c_ast.StaticAssert: "a static assertion inside loops",
}  # fmt: skip


class RawStatement(ValueRecord):
    """A statement whose references are not yet accesses; or, with `variable`, a new value of a tracked variable."""

    node: Node
    where: isl.Set
    position: tuple[int, ...]
    loops: tuple[str, ...]
    value: Expr | Polynomial
    variable: Declaration | None = None
    is_speculative: bool = False
    in_loop: isl.Set | None = None  # the iterations of the loop around it, of which an `if` may leave only `where`

    @property
    def is_tested(self) -> bool:
        """Whether an `if` around it tests the counter of its loop."""
        if self.in_loop is None or self.where is self.in_loop:
            return False
        test = unbind_set(self.where.gist(self.in_loop), list(range(len(self.loops))))
        return test.involves_dims(isl.dim_type.set, len(self.loops) - 1, 1)


class StatementWalker:
    def __init__(self, state: LoweringState, exprs: ExpressionLowerer) -> None:
        self._state, self._exprs = state, exprs
        self._syntax, self._affine = state.syntax, exprs.affine
        self.found: list[RawStatement] = []  # in source order
        self.loop_tokens: dict[tuple[int, ...], int] = {}
        self._position = [0]
        self._loops: tuple[str, ...] = ()
        self._in_loop: isl.Set | None = None
        self._flags: list[Expr] = []  # conditions on data that enclose the current loop
        self._branch: list[Expr] | None = None  # collects a branch that becomes part of one statement

    def walk(self, nodes: Sequence[Node], *, ends_iteration: bool = False) -> None:
        for index, node in enumerate(nodes):
            then = _statements_of(node.iftrue) if ends_iteration and isinstance(node, c_ast.If) else []
            if then and isinstance(then[-1], c_ast.Continue):  # `if (c) continue; rest` is `if (c); else rest`
                rest = [*_statements_of(node.iffalse), *nodes[index + 1 :]]
                self._lower_if(node, then[:-1], rest, ends_iteration=True)
                return
            self._lower_statement(node)

    def _lower_statement(self, node: Node) -> None:
        if isinstance(node, c_ast.DoWhile) and isinstance(node.cond, c_ast.Constant) and node.cond.value == "0":
            node = node.stmt  # the wrapper of a statement macro
        if what := _CONTROL.get(type(node)):
            advice = "use counted 'for' loops and 'if'; loops inside this statement are still tried on their own"
            span = self._syntax.unit.tokens.span(node.coord.line)
            raise Unsupported(f"{what} is not modelled", span, "control-flow", advice)
        match node:
            case c_ast.Compound() | c_ast.DeclList() | c_ast.ExprList():
                self.walk(list(node))
            case c_ast.For():
                self._lower_for(node)
            case c_ast.If():
                self._lower_if(node, _statements_of(node.iftrue), _statements_of(node.iffalse))
            case c_ast.Decl():
                self._declare(node)
            case c_ast.Cast():
                self._lower_statement(node.expr)
            case _ if not isinstance(node, c_ast.EmptyStatement | c_ast.Constant | c_ast.ID):
                self._lower_expression(node)

    def _record(self, node: Node, value: Expr | Polynomial, variable: Declaration | None = None) -> None:
        state = self._state
        # An initializer is joined to the statements that use its variable, so the scheduler never sees it.
        if len(self.found) - len(state.declared_depth) >= MAX_STATEMENTS:
            message = f"the loops hold more than {MAX_STATEMENTS} statements"
            raise self._syntax.refuse(node, message, "too-large", "split them into smaller regions")
        position, loops = tuple(self._position), self._loops
        details = value, variable, state.is_speculative, self._in_loop
        self.found.append(RawStatement(node, state.reached, position, loops, *details))
        self._position[-1] += 1

    def _emit(self, node: Node, body: Expr) -> None:
        if isinstance(body, Op):
            body = replace(body, line=self._syntax.unit.tokens.span(node.coord.line).line)
        if self._branch is not None:
            self._branch.append(body)
            return
        for flag in reversed(self._flags):
            body = Op(INT, "if", (flag, body))
        self._record(node, body)

    def _lower_expression(self, node: Node) -> None:
        state = self._state
        variable = self._syntax.variable(target_of(node))
        if variable and state.is_tracked(variable):
            self._track(node, variable)
        elif variable and variable in self._syntax.pointer_values:
            self._freeze_pointer(node, variable)
        else:
            body = self._exprs.lower(node)
            if variable and node.op == "=" and isinstance(body, Op) and (value := self._exprs.replay(body.operands[1])):
                self._define(variable, Op(body.type, "cast", (value,)), _MAX_DEFINED_NODES)
            self._emit(node, body)

    def _track(self, node: Node, variable: Declaration) -> None:
        assert isinstance(variable.type, Scalar)
        state, target = self._state, target_of(node)
        self._exprs.check_shareable(node, variable)
        if isinstance(node, c_ast.UnaryOp):
            value = c_ast.BinaryOp(node.op[-1], target, c_ast.Constant("int", "1", node.coord), node.coord)
        else:
            value = node.rvalue if node.op == "=" else c_ast.BinaryOp(node.op[:-1], target, node.rvalue, node.coord)
        if isinstance(value, c_ast.Assignment) and state.is_tracked(self._syntax.variable(value.lvalue)):
            self._lower_expression(value)  # i = j = 0
            value = value.lvalue
        first_new = len(state.assumed_ranges)
        try:
            result = self._affine.value_as(value, variable.type)
            self._affine.check_assumptions(first_new)
            needs_test = len(state.assumed_ranges) > first_new or variable.type.highest > LARGEST
            if needs_test and variable not in state.usage.control_variables:
                raise NotAffine(node, "would need a test of its range")
        except NotAffine as failure:
            if variable not in state.usage.counters:
                raise self._affine.untrack(node, variable, "") from None
            advice = "start loops at values that are linear in outer counters"
            raise self._affine.fail(failure, f"the value of '{variable.name}'", "nonaffine-loop", advice) from None
        state.values[variable] = result
        self._record(node, result, variable)

    def _declare(self, node: Node) -> None:
        state, syntax = self._state, self._syntax
        variable = syntax.declaration(node) if node.name else None
        if variable is None or not variable.is_automatic:
            advice = "declare it before the loops"
            raise syntax.refuse(node, "only plain local variables can be declared in loops", "declaration", advice)
        state.declared_depth[variable] = state.depth
        state.definitions.pop(variable, None)
        if any(target_of(part) for part in walk_ast(node.type)):
            raise syntax.refuse(node, "this array's size has a side effect", "declaration", "compute the size first")
        if variable in syntax.pointer_values and node.init:
            self._freeze_pointer(node, variable)
        elif node.init:
            name = c_ast.ID(node.name, Coord("", variable.position, 1))
            with self._collect(node) if isinstance(variable.type, ArrayOf) else nullcontext():
                self._initialize(name, variable.type, node.init)

    def _freeze_pointer(self, node: Node, variable: Declaration) -> None:
        """Evaluate a pointer's offsets now: uses of it are read as uses of the array that it points into."""
        state, syntax, value = self._state, self._syntax, self._syntax.pointer_values[variable]
        assert isinstance(variable.type, Pointer)
        self._exprs.check_pointers_are_set(value)
        lvalue = syntax.pointee_of(value)
        subscripts = [step for step in lvalue.steps if isinstance(step, Indexing)]
        # Such a pointer may run on into the next row, and a local array's rows cannot be measured at entry.
        flattens = state.usage.is_local(lvalue.root) and len(subscripts) > 1
        if flattens or self._shape_of(lvalue.type) != self._shape_of(variable.type.target):
            message = f"'{variable.name}' may view memory in another shape than it is declared with"
            raise syntax.refuse(node, message, "pointer", "subscript the array directly")
        try:
            for _, term in (term for step in subscripts for term in step.terms):
                state.node_values[term] = self._affine.offset(term)
        except NotAffine as failure:
            what, advice = f"the offset of '{variable.name}'", "subscript the array directly"
            raise self._affine.fail(failure, what, "nonaffine-subscript", advice) from None
        state.values[variable] = Polynomial.of(0)  # any value says that it is set

    def _shape_of(self, declared: CType) -> object:
        lengths, inner = split_array(declared)
        return [*map(self._syntax.unit.tokens.words, lengths)], inner if isinstance(inner, Scalar) else type(inner)

    def _initialize(self, target: Node, declared: CType, value: Node | None) -> None:
        """Lower an initializer as one assignment for each element."""
        values = value.exprs if isinstance(value, c_ast.InitList) else [] if value is None else None
        if not isinstance(declared, ArrayOf):
            source = value if values is None else values[0] if values else c_ast.Constant("int", "0", target.coord)
            self._lower_expression(c_ast.Assignment("=", target, source, target.coord))
            return
        is_nested = isinstance(declared.element, ArrayOf)
        if values is None or any(isinstance(part, c_ast.NamedInitializer) for part in values):
            raise self._syntax.refuse(target, "this initializer is not modelled", "declaration", "list the elements")
        if is_nested and not all(isinstance(part, c_ast.InitList) for part in values):
            if len(values) > 1:
                raise self._syntax.refuse(target, "the rows need braces of their own", "declaration", "add them")
            values = [c_ast.InitList(values, target.coord)]
        length = len(values)
        if declared.length:
            size = self._syntax.unit.parse_expression(declared.length)
            try:
                length = self._affine.number(size, range(_MAX_INITIALIZED_ELEMENTS + 1))
            except NotAffine as failure:
                raise self._affine.fail(failure, "the array's size", "declaration", "fill it with a loop") from None
        for index in range(length):
            part = c_ast.ArrayRef(target, c_ast.Constant("int", str(index), target.coord), target.coord)
            self._initialize(part, declared.element, values[index] if index < len(values) else None)

    @contextmanager
    def _collect(self, node: Node | None = None) -> Iterator[list[Expr]]:
        """Gather statements in place of emitting them. With `node`, emit them as one at the end."""
        outer, parts = self._branch, list[Expr]()
        self._branch = parts
        yield parts
        self._branch = outer
        if node:
            self._emit(node, block(*parts))

    def _lower_if(self, node: Node, then: list[Node], otherwise: list[Node], *, ends_iteration: bool = False) -> None:
        state = self._state
        test, holds = self._exprs.lower_condition(node.cond)
        inner = [part for top in then + otherwise for part in walk_ast(top)]
        has_loop = any(isinstance(part, c_ast.For) for part in inner)
        is_one_statement = self._branch is not None or (holds is None and not has_loop)
        flag = self._store_condition(node, test) if holds is None and not is_one_statement else None
        before = dict(state.values), dict(state.definitions)
        replayed, values, definitions = self._exprs.replay(test), [], []
        bodies: list[Expr] = []
        touched: list[list[RawAccess]] = []
        outer_flags = self._flags
        for nodes, is_then in ((then, True), (otherwise, False)):
            first = len(self._exprs.references)
            self._flags = outer_flags if flag is None else [*outer_flags, flag if is_then else Op(INT, "!", (flag,))]
            where = holds if holds is None or is_then else holds.complement()
            with state.under(where), self._collect() if is_one_statement else nullcontext(list[Expr]()) as parts:
                self.walk(nodes, ends_iteration=ends_iteration)
            bodies += [block(*parts)] if parts or is_then else []
            touched.append(self._exprs.references[first:])
            values.append(state.values)
            definitions.append(state.definitions)
            self._flags, state.values, state.definitions = outer_flags, dict(before[0]), dict(before[1])
        self._forget(inner)
        for variable in (v for v in self._find_assignments(inner) if v not in state.usage.counters):
            self._join_values(node, variable, holds, [side.get(variable) for side in values])
            self._join_definitions(variable, replayed, [side.get(variable) for side in definitions])
        if is_one_statement:
            if not state.is_speculative and not any(map(is_branch, inner)) and (others := set(map(str, touched[1]))):
                for reference in (reference for reference in touched[0] if str(reference) in others):
                    self._exprs.note_exists(reference)  # what both branches touch is touched for certain
            self._emit(node.cond, Op(INT, "if", (test, *bodies)))

    def _join_values(
        self, node: Node, variable: Declaration, holds: isl.Set | None, sides: list[Polynomial | None]
    ) -> None:
        """Go on tracking a variable after an affine `if`, when both branches leave it with a known value."""
        then, otherwise = sides
        if holds is not None and then and otherwise and self._state.is_tracked(variable):
            with suppress(NotAffine):
                self._state.values[variable] = self._affine.choose(node, holds, then, otherwise)

    def _join_definitions(self, variable: Declaration, test: Expr | None, sides: list[Expr | None]) -> None:
        """Do the same for a variable that can be recomputed from unchanging data."""
        then, otherwise = sides
        if test and then and otherwise:
            self._define(variable, Op(then.type, "?:", (test, then, otherwise)), _MAX_CHOSEN_NODES)

    def _define(self, variable: Declaration, value: Expr, most_nodes: int) -> None:
        """Record how entry tests can recompute a variable, unless that is too long."""
        if not any(islice(walk(value), most_nodes, None)):
            self._state.definitions[variable] = value

    def _store_condition(self, node: Node, test: Expr) -> Expr:
        """Store a condition on data in a temporary, for the statements of the loops under it."""
        flag = element(Array.temporary(f"F{len(self.found)}", "taken", INT, 0, self._state.depth), [])
        self._emit(node.cond, assign(flag, Op(INT, "!", (Op(INT, "!", (test,)),))))
        return flag

    def _find_assignments(self, nodes: list[Node]) -> dict[Declaration, Node]:
        return {variable: node for node in nodes if (variable := self._syntax.variable(target_of(node)))}

    def _forget(self, nodes: list[Node]) -> None:
        for variable in self._find_assignments(nodes):
            self._state.definitions.pop(variable, None)
            self._state.values[variable] = None

    def _lower_for(self, node: Node) -> None:
        state, syntax = self._state, self._syntax
        if node.init:
            self._lower_statement(node.init)
        body = list(walk_ast(node.stmt))
        counters = [variable for variable in counters_of(syntax, node) if state.is_tracked(variable)]
        for variable, change in self._find_assignments(body).items():
            if variable in counters:
                raise self._affine.untrack(change, variable, "is changed in the loop's body")
        starts = {variable: self._affine.tracked_value(node, variable) for variable in counters}
        self._forget(body)
        try:
            loop = analyse_loop(state, self._affine, node, starts)
        except NotAffine as failure:
            raise self._affine.fail(failure, "the loop's header", "nonaffine-loop", ADVICE) from None

        outside, position, loops = state.reached, self._position, self._loops
        state.values |= loop.inside
        self.loop_tokens[tuple(position)] = node.coord.line
        state.reached, state.depth = loop.domain, state.depth + 1
        self._position, self._loops = [*position, 0], (*loops, loop.name)
        outer, self._in_loop = self._in_loop, loop.domain
        self.walk(_statements_of(node.stmt), ends_iteration=True)
        self._in_loop = outer
        state.reached, state.depth, self._position, self._loops = outside, state.depth - 1, position, loops
        position[-1] += 1

        self._forget(body)
        for variable, value in loop.after.items():
            assert isinstance(variable.type, Scalar)
            state.values[variable] = None if node.next is None and can_wrap(variable.type) else value
            self._record(node, value, variable)


def _statements_of(node: Node | None) -> list[Node]:
    return list(node.block_items or ()) if isinstance(node, c_ast.Compound) else [] if node is None else [node]
