"""Turn an outermost loop that data ends into one iteration of it, which generated code repeats.

    for (it = 0; err > tol; it++) {              if (starts) {                    the test's value at entry
      ...sweeps...                       =>        if (first) it = 0, first = 0;
      old = a; a = b; b = old;                     ...sweeps...
    }                                              turns++, it++, goes_on = err > tol;
                                                 }

The model is exact for any one iteration, and its entry tests read nothing that an iteration changes. So they are made
once. Where the loop swaps pointers, the tests must hold for each arrangement of those. A copy of the iteration for each
other arrangement therefore follows, to be tested and never run.
"""

from collections import Counter

from pycparser import c_ast

from polygen.scop.c.ctypes import is_integer
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.rewriting.nodes import (
    ASSUME,
    TESTED_ONLY,
    Rewriter,
    assign,
    binary,
    branch,
    has_side_effects,
    negate,
    number,
    split_exit,
    statements_of,
    truth_of,
    type_name,
)
from polygen.scop.lower.rewriting.swaps import arrangements_of, count_swaps, print_swap
from polygen.scop.lower.syntax import Node, is_element, loops_in, target_of, text_of, walk_ast
from polygen.scop.model.expr import INCREMENTS
from polygen.scop.model.scop import Repetition
from polygen.scop.model.types import INT, LONG, Scalar


class NotRepeated(Exception):
    """A loop cannot be modelled as one iteration, or the loops inside it would lose by that."""


def take_one_iteration(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    """`nodes` are a flattened loop and what prepares for it. Raises `NotRepeated`."""
    *before, loop = nodes
    if not isinstance(loop, c_ast.For) or not loops_in(loop.stmt) or any(map(loops_in, before)):
        raise NotRepeated
    start, (body, leaves) = [*before, *statements_of(loop.init)], split_exit(statements_of(loop.stmt))
    test = loop.cond or number(1, loop)
    goes_on, turns, is_first = (
        rewriter.name(_keep(rewriter, name, scalar, value), loop)
        for name, scalar, value in (("goes_on", INT, "0"), ("turns", LONG, "0"), ("is_first", INT, "1"))
    )
    starts = rewriter.name(_keep(rewriter, "starts", INT, f"!!({_print_first_test(rewriter, start, test)})"), loop)
    tested = assign(goes_on, truth_of(test))
    once = [
        *filter(None, (_as_store(rewriter, node) for node in start)),
        *[tested] * has_side_effects(test),
    ]
    onward = [*statements_of(loop.next), tested]
    iteration = [
        *([branch(is_first, [*once, assign(is_first, number(0, loop))], [], loop)] if once else []),
        *body,
        *([branch(negate(leaves), onward, [assign(goes_on, number(0, loop))], loop)] if leaves else onward),
    ]
    declared = (rewriter.syntax.declaration(node) for node in start if isinstance(node, c_ast.Decl))
    kept = {v: _keep(rewriter, f"kept{k}_{v.name}", v.type, "0") for k, v in enumerate(declared)}
    iteration = [rewriter.rename(node, kept) for node in iteration]
    iteration, moves = count_swaps(rewriter, iteration, assign(turns, number(1, loop), "+=")) or (iteration, {})
    others = [rewriter.rename(node, names) for names in arrangements_of(moves)[1:] for node in iteration]
    sources = {target.name: source.name for target, source in moves.items() if target in moves.values()}
    rewriter.repetition = Repetition(
        rewriter.positions.start, goes_on.name, turns.name, print_swap(rewriter, moves) if moves else "", sources
    )
    runs, end = binary("==", starts, number(1, loop)), c_ast.UnaryOp(TESTED_ONLY, number(0, loop), loop.coord)
    return [c_ast.UnaryOp(ASSUME, runs, loop.coord), branch(runs, [*iteration, end, *others], [], loop)]


def _keep(rewriter: Rewriter, stem: str, scalar: object, value: str) -> Declaration:
    """A variable of the nest's block, which lasts from one iteration to the next."""
    if not isinstance(scalar, Scalar):
        raise NotRepeated
    syntax, name = rewriter.syntax, rewriter.syntax.unit.free_prefix + stem
    variable = Declaration(name, "object", 0, syntax.function_at(rewriter.positions.start).scope)
    variable.type = scalar
    rewriter.views[name] = f"{scalar.name} {name} __attribute__((__unused__)) = {value};"
    rewriter.usage.kept.add(variable)
    return variable


def _as_store(rewriter: Rewriter, node: Node) -> Node | None:
    if not isinstance(node, c_ast.Decl):
        return node
    return node.init and assign(rewriter.name(rewriter.syntax.declaration(node), node), node.init)


def _print_first_test(rewriter: Rewriter, start: list[Node], test: Node) -> str:
    """C text for the first value of a loop's test, without the stores of that or of the statements before it."""
    syntax, values = rewriter.syntax, dict[Declaration, Node]()

    def substitute(expression: Node) -> Node:
        uses = Counter(syntax.variables_in(expression))
        for part in walk_ast(expression):
            stored = syntax.variable(target_of(part))
            if target_of(part) and not (
                part.op in INCREMENTS and stored and is_integer(stored.type) and uses[stored] == 1
            ):
                raise NotRepeated
        if any(rewriter.usage.is_local(variable) and variable not in values for variable in uses):
            raise NotRepeated
        return rewriter.rewrite(expression, change)

    def change(node: Node) -> Node:
        if getattr(node, "op", "") not in INCREMENTS:
            return values.get(variable, node) if (variable := syntax.variable(node)) else node
        stepped = binary(node.op[-1], node.expr, number(1, node))
        return (
            node.expr if node.op[0] == "p" else c_ast.Cast(type_name(syntax.type_of(node), node), stepped, node.coord)
        )

    for node in (node for node in start if not isinstance(node, c_ast.Decl) or node.init):
        variable, value = rewriter.assignment_in(node) or (None, node)
        is_plain = variable and isinstance(variable.type, Scalar) and not has_side_effects(value)
        # Through a pointer or a call, the test could read the variable by another name.
        reads_memory = any(is_element(p) or isinstance(p, c_ast.FuncCall) for n in (*start, test) for p in walk_ast(n))
        if not variable or not is_plain or (reads_memory and rewriter.usage.escapes(variable)):
            raise NotRepeated
        values[variable] = c_ast.Cast(type_name(variable.type, node), substitute(value), node.coord)
    return text_of(substitute(test))


def check_inner_loops_are_fixed(rewriter: Rewriter, nodes: list[Node], tracked: set[Declaration]) -> None:
    """Raise `NotRepeated` if the loops inside take as data an integer that, tried alone, they would have as a size."""
    loops = [loop for node in nodes for loop in loops_in(node)]
    inside = {part for loop in loops for part in walk_ast(loop)}
    outside = [part for node in nodes for part in walk_ast(node) if part not in inside]
    stores = (part for part in outside if isinstance(part, c_ast.Decl) or target_of(part))
    changed = {variable for variable in rewriter.changed_by(*stores) if is_integer(variable.type)} - tracked
    if not changed.isdisjoint(rewriter.usage.find_integer_inputs(inside) - set(rewriter.changed_by(*loops))):
        raise NotRepeated
