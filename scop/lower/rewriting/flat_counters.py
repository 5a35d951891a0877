"""Split a loop whose counter is taken apart by `/` and `%` with a size that is known only at run time.

    for (e = 0; e < n * m; e++)      =>      for (row = 0; row < n; row++)
      f(e / m, e % m);                         for (column = 0; column < m; column++) { e = row * m + column; ... }

Lowering then finds that the quotient is `row` and the remainder `column`. The entry test sees that the rows are whole.
"""

from functools import partial, reduce

from pycparser import c_ast

from polygen.scop.c.ctypes import is_integer
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.rewriting.nodes import ASSUME, Rewriter, assign, binary, block, number, statements_of
from polygen.scop.lower.syntax import Node, is_element, is_null, text_of, walk_ast
from polygen.scop.model.types import LONG

_MAX_LOOPS = 12  # that splitting makes in a nest


def split_flat_loop(rewriter: Rewriter, loop: Node, division: Node) -> bool:
    """Split a loop in place by the divisor of a division in it, if its length is likely to be a multiple of that."""
    syntax, counter = rewriter.syntax, _find_plain_counter(rewriter, loop)
    if counter is None or len(rewriter.scales) >= _MAX_LOOPS:
        return False
    length, scale = loop.cond.right, rewriter.scales.get(loop, [])
    # In `e / (n * m)`, a loop over whole rows of `m` is to be split by `n`.
    factors = _without(_factors_of(division.right), scale) or _factors_of(division.right)
    is_plain = not any(is_element(part) or isinstance(part, c_ast.FuncCall) for part in walk_ast(division.right))
    if not is_plain or not {*rewriter.changed_by(loop)}.isdisjoint(syntax.variables_in(division.right, length)):
        return False
    others, text = _without(_factors_of(length), factors), text_of(division.right)
    operators = {p.op for p in walk_ast(loop.stmt) if isinstance(p, c_ast.BinaryOp) and text_of(p.right) == text}
    if not is_integer(syntax.type_of(length)) or not (others or operators >= {"/", "%"} or loop in rewriter.scales):
        return False

    def multiply(parts: list[Node]) -> Node:
        return reduce(partial(binary, "*"), (rewriter.convert(part, LONG) for part in parts))

    size, length, zero = multiply(factors), rewriter.convert(length, LONG), number(0, loop)
    has_size = binary(">", size, zero)
    count = multiply(others) if others else c_ast.TernaryOp(has_size, binary("/", length, size), zero, loop.coord)
    is_whole = c_ast.UnaryOp(ASSUME, binary("&&", has_size, binary("==", binary("*", count, size), length)), loop.coord)
    row, column = (rewriter.make_variable(f"{counter.name}_{part}", LONG, loop) for part in ("row", "column"))

    def set_counter(offset: Node) -> Node:
        return assign(rewriter.name(counter, loop), binary("+", binary("*", rewriter.name(row, loop), size), offset))

    def count_up(variable: Declaration, end: Node, body: list[Node]) -> Node:
        name, start = rewriter.name(variable, loop), rewriter.declare(variable, zero, loop)
        step = c_ast.UnaryOp("++", name, loop.coord)
        return c_ast.For(start, binary("<", name, end), step, block(body, loop), loop.coord)

    # The body is not copied: what is known of its loops must stay so.
    inner = rewriter.copy(count_up(column, size, [set_counter(rewriter.name(column, loop))]))
    outer = rewriter.copy(count_up(row, count, [] if rewriter.usage.is_local(counter) else [set_counter(size)]))
    inner.stmt.block_items += statements_of(loop.stmt)
    loop.init = c_ast.ExprList([*statements_of(loop.init), rewriter.copy(is_whole), outer.init], loop.coord)
    loop.cond, loop.next, loop.stmt = outer.cond, outer.next, block([inner, *statements_of(outer.stmt)], loop)
    rewriter.scales |= {loop: scale + factors, inner: scale}
    return True


def _find_plain_counter(rewriter: Rewriter, loop: Node) -> Declaration | None:
    """The counter of a loop with the header `for (i = 0; i < n; i++)`."""
    syntax, starts, steps = rewriter.syntax, statements_of(loop.init), statements_of(loop.next)
    start = rewriter.assignment_in(starts[-1]) if starts and len(steps) == 1 else None
    if not start or not is_null(start[1]) or getattr(steps[0], "op", "") not in ("++", "p++"):
        return None
    is_tested = getattr(loop.cond, "op", "") == "<" and syntax.variable(loop.cond.left) is start[0]
    return start[0] if is_tested and syntax.variable(steps[0].expr) is start[0] else None


def _factors_of(node: Node) -> list[Node]:
    if isinstance(node, c_ast.Cast) and "long" in text_of(node.to_type):
        return _factors_of(node.expr)
    is_product = isinstance(node, c_ast.BinaryOp) and node.op == "*"
    return [*_factors_of(node.left), *_factors_of(node.right)] if is_product else [node]


def _without(factors: list[Node], divisors: list[Node]) -> list[Node]:
    """The factors that are left after a division. Empty unless all the divisors are among them."""
    left = [*factors]
    for text in map(text_of, divisors):
        if (found := next((factor for factor in left if text_of(factor) == text), None)) is None:
            return []
        left.remove(found)
    return left
