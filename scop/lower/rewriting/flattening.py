"""Take the statements out of expressions, and spell every kind of control as `if`, `for` and forward `goto`.

    y = ready && solve(&x);      =>      if (ready) { ...the body of solve...; test = result != 0; } else test = 0;
                                         y = test;
    out[k++] = v;                =>      out[k] = v; k++;
    while (c) { ... break; }     =>      for (; c;) { ... goto after; }  after:

C leaves the order of an operator's operands open, so a call may run before all of them: see `evaluation_order.py`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from pycparser import c_ast

from polygen.scop.c import library
from polygen.scop.c.ctypes import CType, Pointer, Struct, decay, is_integer
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.unit import OMITTED
from polygen.scop.lower.calls.purity import is_abort
from polygen.scop.lower.rewriting.evaluation_order import Operand, check_order_is_free
from polygen.scop.lower.rewriting.inlining import Inliner
from polygen.scop.lower.rewriting.nodes import (
    ASSUME,
    SUMMARIZED,
    Rewriter,
    assign,
    binary,
    block,
    branch,
    edit,
    has_side_effects,
    is_unary,
    negate,
    number,
    statements_of,
    truth_of,
)
from polygen.scop.lower.rewriting.views import Viewer
from polygen.scop.lower.syntax import Node, is_branch, is_null, is_sizeof, target_of, walk_ast
from polygen.scop.model.expr import INCREMENTS
from polygen.scop.model.types import INT, Scalar, promote_integer

_JUMPS = c_ast.Goto | c_ast.Label | c_ast.Case | c_ast.Default | c_ast.Return | c_ast.Break | c_ast.Continue


class _Labels(NamedTuple):
    """Where the jumps at some place lead. Empty where one would leave the nest."""

    after_abort: str  # the end of the iteration, so that nothing which an assertion protects can move before it
    after_break: str = ""
    after_continue: str = ""
    after_return: str = ""  # it also tells apart the labels of each inlined body
    result: Declaration | None = None


class Flattener:
    def __init__(self, rewriter: Rewriter, inliner: Inliner, viewer: Viewer) -> None:
        self._rewriter, self._syntax, self._inliner = rewriter, rewriter.syntax, inliner
        self._viewer, self._labels = viewer, _Labels(rewriter.make_label("end"))
        self._is_summary = False
        inliner.restart()

    def flatten(self, nodes: Sequence[Node]) -> list[Node]:
        return [*self._statements(nodes), _label(self._labels.after_abort, nodes[-1])]

    @contextmanager
    def _jumping(self, labels: _Labels) -> Iterator[None]:
        outer, self._labels = self._labels, labels
        yield
        self._labels = outer

    def _statements(self, nodes: Sequence[Node]) -> list[Node]:
        out: list[Node] = []
        for node in nodes:
            self._statement(node, out)
        return out

    def _statement(self, node: Node, out: list[Node]) -> None:
        labels = self._labels
        match node:
            case c_ast.Compound() | c_ast.DeclList() | c_ast.ExprList():
                out += self._statements(statements_of(node))
            case c_ast.If() | c_ast.TernaryOp() if not _is_omitted(node.iftrue):
                test = self._value(node.cond, out)
                has_entries = any(isinstance(part, c_ast.Label | c_ast.Case | c_ast.Default) for part in walk_ast(node))
                if (holds := _decide_null_test(test)) is not None and not has_entries:
                    out += self._branch(statements_of(node.iftrue if holds else node.iffalse))
                else:
                    sides = (self._branch(statements_of(side)) for side in (node.iftrue, node.iffalse))
                    out.append(branch(test, next(sides), next(sides), node))
            case c_ast.BinaryOp(op="&&" | "||"):
                test = self._value(node.left, out)
                out.append(branch(test if node.op == "&&" else negate(test), self._statements([node.right]), [], node))
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                self._loop(node, out)
            case c_ast.Switch():
                self._switch(node, out)
            case c_ast.Break() | c_ast.Continue():
                target = labels.after_break if isinstance(node, c_ast.Break) else labels.after_continue
                if not target:
                    raise self._syntax.refuse_jump(node, f"this '{type(node).__name__.lower()}' leaves the loops")
                out.append(c_ast.Goto(target, node.coord))
            case c_ast.Return():
                self._return(node, out)
            case c_ast.Goto():
                out.append(edit(node, name=node.name + labels.after_return))
            case c_ast.Label():
                out.append(_label(node.name + labels.after_return, node))
                out += self._statements(statements_of(node.stmt))
            case c_ast.Case() | c_ast.Default():
                raise self._syntax.refuse_jump(node, "this case label is not directly in a 'switch' inside the loops")
            case c_ast.Cast():
                self._statement(node.expr, out)
            case c_ast.FuncCall() if is_abort(self._syntax, node):
                out += [node, c_ast.Goto(labels.after_abort, node.coord)]
            case c_ast.FuncCall():
                value = self._call(node, out, is_used=False)
                out += self._with_steps(value) if isinstance(value, c_ast.FuncCall) else []
            case c_ast.ID() if self._is_summary and isinstance(self._syntax.type_of(node), Scalar):
                out.append(self._value(node, out))
            case _ if not isinstance(node, c_ast.EmptyStatement | c_ast.Constant | c_ast.ID) and not is_sizeof(node):
                is_store = isinstance(node, c_ast.Assignment | c_ast.Decl)
                out += self._with_steps(self._operands(node, out) if is_store else self._value(node, out))

    def _branch(self, nodes: list[Node]) -> list[Node]:
        """A side of an `if`. One that reports an error and exits is left to the original loops."""
        last, parts = nodes[-1] if nodes else None, (part for node in nodes for part in walk_ast(node))
        stops = library.EXITS | library.ABORTS if len(nodes) > 1 else library.EXITS
        is_fatal = isinstance(last, c_ast.FuncCall) and is_abort(self._syntax, last, stops)
        if not last or not is_fatal or any(isinstance(part, _JUMPS) for part in parts):
            return self._statements(nodes)
        return [
            c_ast.UnaryOp(ASSUME, number(0, last.name), last.coord),
            c_ast.Goto(self._labels.after_abort, last.coord),
        ]

    def _with_steps(self, node: Node) -> list[Node]:
        """A statement, between the increments of the indices and pointers that it names once."""
        steps = [part for part in _walk_certain(node) if part is not node and getattr(part, "op", "") in INCREMENTS]
        uses = Counter(self._syntax.variables_in(node) if steps else ())
        moved = [
            step
            for step in steps
            if (variable := self._syntax.variable(step.expr)) and uses[variable] == 1
            if is_integer(variable.type) or isinstance(variable.type, Pointer)
        ]
        rest = self._rewriter.map_children(node, lambda child: self._without(child, moved)) if moved else node
        return [*(s for s in moved if s.op[0] != "p"), rest, *(s for s in moved if s.op[0] == "p")]

    def _without(self, node: Node, steps: list[Node]) -> Node:
        return node.expr if node in steps else self._rewriter.map_children(node, lambda n: self._without(n, steps))

    def _return(self, node: Node, out: list[Node]) -> None:
        labels = self._labels
        if not labels.after_return:
            raise self._syntax.refuse_jump(node, "this 'return' leaves the loops")
        if node.expr:
            result = labels.result and self._rewriter.name(labels.result, node)
            self._statement(assign(result, node.expr) if result else node.expr, out)
        out.append(c_ast.Goto(labels.after_return, node.coord))

    def _loop(self, node: Node, out: list[Node]) -> None:
        after, again = self._rewriter.make_label("break"), self._rewriter.make_label("continue")
        is_do, start = isinstance(node, c_ast.DoWhile), self._statements(statements_of(getattr(node, "init", None)))
        testing: list[Node] = []
        test = node.cond and self._value(node.cond, testing)
        if testing or is_do:
            testing, test = [*testing, branch(negate(test), [c_ast.Goto(after, node.coord)], [], node)], None
        is_once = is_do and isinstance(node.cond, c_ast.Constant) and node.cond.value == "0"
        labels = self._labels._replace(after_break=after, after_continue=again)
        with self._jumping(labels if is_once else labels._replace(after_abort=again)):
            body = [*self._statements([node.stmt]), _label(again, node)]
        if is_once:  # the wrapper of a statement macro
            out += [*body, _label(after, node)]
            return
        step = self._statements(statements_of(getattr(node, "next", None)))
        if not all(map(_is_simple, start)):
            out += start
            start = []
        if not all(map(_is_simple, step)):
            body, step = body + step, []
        body = body + testing if is_do else testing + body
        header = (c_ast.ExprList(parts, node.coord) if parts else None for parts in (start, step))
        out += [c_ast.For(next(header), test, next(header), block(body, node), node.coord), _label(after, node)]

    def _switch(self, node: Node, out: list[Node]) -> None:
        """A chain of `if` and `else`, with one link for each run of cases that fall into each other."""
        scalar, after = promote_integer(self._syntax.scalar_type(node.cond)), self._rewriter.make_label("break")
        selector = self._store("selector", scalar, node.cond, out)
        sections: list[tuple[Node | None, list[Node]]] = []  # the test for each label, and the statements after it
        with self._jumping(self._labels._replace(after_break=after)):
            for item in statements_of(node.stmt):
                if isinstance(item, c_ast.Case | c_ast.Default):
                    value = getattr(item, "expr", None)
                    test = value and binary("==", selector, self._rewriter.convert(value, scalar))
                    sections.append((test, self._statements(item.stmts or [])))
                elif sections:
                    self._statement(item, sections[-1][1])
                elif isinstance(item, c_ast.Decl):  # nothing before the first label runs
                    out.append(self._rewriter.edit(item, init=None))
        tests = [test for test, _ in sections if test]
        otherwise = negate(_any_of(tests)) if tests else number(1, node)
        runs: list[tuple[list[Node], list[Node]]] = [([], [])]
        for test, body in sections:
            entries, earlier = runs[-1]
            guarded = [branch(_any_of(entries), earlier, [], node)] if earlier else []
            is_last = bool(body) and isinstance(body[-1], c_ast.Goto)
            kept = body[:-1] if is_last and body[-1].name == after else body
            runs[-1:] = [([*entries, test or otherwise], guarded + kept), *[([], [])] * is_last]
        chain: list[Node] = []
        runs.sort(key=lambda run: otherwise in run[0])
        for entries, body in reversed(runs):
            if entries:
                chain = body if otherwise in entries else [branch(_any_of(entries), body, chain, node)]
        out += [*chain, _label(after, node)]

    def _store(self, name: str, declared: CType, value: Node, out: list[Node]) -> Node:
        """Evaluate an expression now, and return the variable that holds it."""
        variable = self._rewriter.make_variable(name, declared, value)
        self._statement(self._rewriter.declare(variable, value, value), out)
        return self._rewriter.name(variable, value)

    def _operands(self, node: Node, out: list[Node]) -> Node:
        operands: list[Operand] = []

        def evaluate(child: Node) -> Node:
            first, value = len(out), self._value(child, out)
            operands.append(Operand(out[first:], value, is_target=child is target_of(node)))
            return value

        evaluated = self._rewriter.map_children(node, evaluate)
        check_order_is_free(self._syntax, operands)
        return self._viewer.change(evaluated)

    def _value(self, node: Node, out: list[Node]) -> Node:
        """An expression without the statements in it, which are added to `out`."""
        match node:
            case c_ast.FuncCall():
                return self._call(node, out, is_used=True)
            case c_ast.Compound() | c_ast.ExprList() if parts := statements_of(node):
                out += self._statements(parts[:-1])
                return self._value(parts[-1], out)
            case c_ast.CompoundLiteral() if isinstance(declared := self._syntax.type_of(node), Struct):
                return self._store("literal", declared, edit(node.init, coord=node.coord or node.init.coord), out)
            case c_ast.TernaryOp() if _is_omitted(node.iftrue):
                first = self._value(node.cond, out)
                first = self._store("first", decay(self._syntax.type_of(first)), first, out)
                return self._value(edit(node, cond=first, iftrue=first), out)
            case c_ast.TernaryOp() | c_ast.BinaryOp() if is_branch(node):
                return self._choice(node, out)
        value = self._operands(node, out)
        if isinstance(value, c_ast.BinaryOp) and value.op in ("==", "!=") and is_null(value.left):
            return edit(value, left=value.right, right=value.left)
        if isinstance(value, c_ast.Assignment) and not isinstance(self._syntax.type_of(value), Scalar):
            if target := self._syntax.variable(value.lvalue):
                out += self._with_steps(value)
                return self._rewriter.name(target, value)
            copied = self._store("copied", self._syntax.type_of(value), value.rvalue, out)
            out += self._with_steps(edit(value, rvalue=copied))
            return copied
        return _cancel_address(value)

    def _choice(self, node: Node, out: list[Node]) -> Node:
        """A `?:`, `&&` or `||`. It becomes an `if` where a side has statements, or is not a number."""
        is_ternary, rewriter = isinstance(node, c_ast.TernaryOp), self._rewriter
        test, sides = self._value(node.cond if is_ternary else node.left, out), (list[Node](), list[Node]())
        if is_ternary:
            values = [
                self._value(side, before) for side, before in zip((node.iftrue, node.iffalse), sides, strict=True)
            ]
            whole = edit(node, cond=test, iftrue=values[0], iffalse=values[1])
        else:
            whole = edit(node, left=test, right=self._value(node.right, sides[0]))
            test = test if node.op == "&&" else negate(test)
            values = [truth_of(whole.right), number(int(node.op == "||"), node)]
        declared = self._syntax.type_of(whole) if is_ternary else INT
        if not any(sides) and not isinstance(declared, Pointer | Struct):
            return whole
        chosen = rewriter.name(variable := rewriter.make_variable("chosen", declared, node), node)
        then, otherwise = ([*side, *self._with_steps(assign(chosen, v))] for side, v in zip(sides, values, strict=True))
        out += [rewriter.declare(variable, None, node), branch(test, then, otherwise, node)]
        return chosen

    def _call(self, node: Node, out: list[Node], *, is_used: bool) -> Node:
        arguments = statements_of(node.args and self._operands(node.args, out))
        if getattr(node.name, "name", "") == "__builtin_tgmath":
            names = [argument for argument in arguments if getattr(argument, "name", "") in library.FUNCTIONS]
            arguments = arguments[len(names) :]
            wanted = library.select_generic([name.name for name in names], [*map(self._syntax.scalar_type, arguments)])
            node = edit(node, name=next(name for name in names if name.name == wanted))
        call = edit(node, args=c_ast.ExprList(arguments, node.coord))
        if self._inliner.summary_of(call):
            return self._summarize(call, out, is_used=is_used)
        return self._inline(call, out, is_used=is_used)

    def _summarize(self, call: Node, out: list[Node], *, is_used: bool) -> Node:
        """Its arguments are evaluated for the summary too, so they must have no side effects by then."""
        rewriter, type_of, summary = self._rewriter, self._syntax.type_of, list[Node]()
        arguments = [
            self._store("argument", decay(type_of(argument)), argument, out) if has_side_effects(argument) else argument
            for argument in statements_of(call.args)
        ]
        call = edit(call, args=c_ast.ExprList(arguments, call.coord))
        outer, self._is_summary, known = self._is_summary, True, len(rewriter.thread_locals)
        self._inline(call, summary, is_used=False)
        self._is_summary = outer
        for use in rewriter.thread_locals[known:]:
            message = f"'{call.name.name}' uses '{use.name}', of which other threads have their own"
            raise self._syntax.refuse(call.name, message, "thread-local", "pass it as an argument")
        passed = set(walk_ast(call))
        named = (self._syntax.variable(part) for node in summary for part in walk_ast(node) if part not in passed)
        rewriter.usage.summarized.update(variable for variable in named if variable and not variable.is_automatic)
        result = rewriter.make_variable(call.name.name, type_of(call), call) if is_used else None
        statement = assign(rewriter.name(result, call), call) if result else call
        out += [rewriter.declare(result, None, call)] if result else []
        out.append(branch(c_ast.UnaryOp(SUMMARIZED, statement, call.coord), summary, [], call))
        return rewriter.name(result, call) if result else number(0, call)

    def _inline(self, call: Node, out: list[Node], *, is_used: bool) -> Node:
        with self._inliner.inline(call) as body:
            if body is None:
                return call
            out += [
                part for declaration in body.parameters for part in self._with_steps(self._viewer.change(declaration))
            ]
            if body.value and is_used:
                return self._rewriter.convert(self._value(body.value, out), body.result)
            result = self._rewriter.make_variable(call.name.name, body.result, call) if is_used else None
            out += [self._rewriter.declare(result, None, call)] if result else []
            after = self._rewriter.make_label("return")
            with self._jumping(_Labels(self._labels.after_abort, after_return=f" {after}", result=result)):
                out += [*self._statements(body.statements), _label(f" {after}", call)]
        return self._rewriter.name(result, call) if result else number(0, call)


def _label(name: str, at: Node) -> Node:
    return c_ast.Label(name, None, coord=at.coord)


def _any_of(tests: Sequence[Node]) -> Node:
    return reduce(lambda left, right: binary("||", left, right), tests)


def _decide_null_test(test: Node) -> bool | None:
    """The value of a test of an optional argument, where the call passes `NULL` or the address of a variable."""
    if is_unary(test, "!"):
        return None if (inner := _decide_null_test(test.expr)) is None else not inner
    if isinstance(test, c_ast.BinaryOp) and test.op in ("==", "!=") and is_null(test.right):
        inner = _decide_null_test(test.left)
        return None if inner is None else inner == (test.op == "!=")
    if isinstance(test, c_ast.BinaryOp) and test.op == "&&":
        return False if _decide_null_test(test.left) is False else None
    return False if is_null(test) else True if is_unary(test, "&") and isinstance(test.expr, c_ast.ID) else None


def _is_omitted(node: Node | None) -> bool:
    return isinstance(node, c_ast.ID) and node.name == OMITTED


def _is_simple(statement: Node) -> bool:
    """Whether a statement can stand in a loop's header."""
    return not isinstance(statement, c_ast.If | c_ast.For | c_ast.Goto | c_ast.Label)


def _walk_certain(node: Node) -> Iterator[Node]:
    """The nodes of an expression that no condition in it governs, nor orders."""
    skipped = {part for inner in walk_ast(node) if is_branch(inner) for part in walk_ast(inner)}
    return (part for part in walk_ast(node) if part not in skipped)


def _cancel_address(node: Node) -> Node:
    """Turn `*&x` into `x` and `(&s)->m` into `s.m`, which a call's arguments leave in its body."""
    if is_unary(node, "*") and is_unary(node.expr, "&"):
        return node.expr.expr
    if isinstance(node, c_ast.ArrayRef) and is_unary(node.name, "&") and getattr(node.subscript, "value", "") == "0":
        return node.name.expr
    if isinstance(node, c_ast.StructRef) and node.type == "->" and is_unary(node.name, "&"):
        return edit(node, name=node.name.expr, type=".")
    return node
