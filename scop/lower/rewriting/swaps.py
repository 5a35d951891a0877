"""Replace pointers that a loop swaps, or rotates, by a version of its body for each arrangement of them.

    for (t = 0; t < n; t++) {                for (t = 0; t < n; t++, turns++)
      step(a, b);                    =>        if (turns % 2 == 0) step(a, b);
      old = a; a = b; b = old;                 else step(b, a);
    }                                        ...and then the pointers are swapped, if `turns` is odd

Each pointer then keeps its value at entry, so the whole time loop is one nest.
"""

from itertools import groupby

from pycparser import c_ast

from polygen.scop.c.ctypes import ArrayOf, Pointer
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.rewriting.nodes import (
    PointerUpdate,
    Rewriter,
    assign,
    binary,
    block,
    branch,
    edit,
    number,
    statements_of,
)
from polygen.scop.lower.syntax import Node
from polygen.scop.model.types import LONG

_LONGEST_PERIOD = 3
_Permutation = dict[Declaration, Declaration]  # for each pointer, the one whose value it gets


def unroll_swaps(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    """Only for a nest's last statement: any later one would need a version for each arrangement too."""
    *earlier, loop = nodes or [None]
    if not isinstance(loop, c_ast.For) or rewriter.syntax.unit.has_ranks:
        return nodes
    runs = groupby(statements_of(loop.stmt), lambda node: _is_pointer_copy(rewriter, node))
    parts = [(is_copy, list(run)) for is_copy, run in runs]
    for position, (is_copy, run) in enumerate(parts):
        before, after = (
            [node for _, part in side for node in part] for side in (parts[:position], parts[position + 1 :])
        )
        others = [*earlier, *before, *after, *filter(None, (loop.init, loop.cond, loop.next))]
        if is_copy and (moves := _read_moves(rewriter, run, others)):
            header = rewriter.syntax.variables_in(*filter(None, (loop.cond, loop.next)))
            if moves.keys().isdisjoint(header) and (unrolled := _unroll(rewriter, loop, moves, before, after)):
                return [*earlier, *unrolled]
    return nodes


def _is_pointer_copy(rewriter: Rewriter, node: Node) -> bool:
    if isinstance(node, c_ast.Decl) and node.name and not node.init:
        return isinstance(rewriter.syntax.declaration(node).type, Pointer)
    target, value = rewriter.assignment_in(node) or (None, None)
    return all(
        variable and isinstance(variable.type, Pointer) for variable in (target, rewriter.syntax.variable(value))
    )


def _read_moves(rewriter: Rewriter, run: list[Node], others: list[Node]) -> _Permutation | None:
    """What some copies do to the pointers from outside the nest, if that is to permute those in use."""
    syntax, usage, moves = rewriter.syntax, rewriter.usage, _Permutation()
    for target, value in filter(None, map(rewriter.assignment_in, run)):
        source = syntax.declaration(value)
        moves[target] = moves.get(source, source)
    sources, used = set(moves.values()), set(syntax.variables_in(*others))
    is_permutation = sources == {moves.get(source) for source in sources} and used & moves.keys() <= sources
    if not is_permutation or any(map(usage.is_local, sources)) or sources.intersection(rewriter.changed_by(*others)):
        return None
    targets = [variable.type.target for variable in sources if isinstance(variable.type, Pointer)]
    rows = [syntax.shape_of(target) for target in targets]
    has_fixed_rows = all(syntax.has_constant_lengths(target) for target in targets if isinstance(target, ArrayOf))
    if not has_fixed_rows or any(row != rows[0] for row in rows):
        return None
    return {target: source for target, source in moves.items() if not usage.is_local(target)}


def _unroll(rewriter: Rewriter, loop: Node, moves: _Permutation, before: list[Node], after: list[Node]) -> list[Node]:
    arrangements = [{variable: variable for variable in moves.values()}]
    while (following := {v: arrangements[-1][moves[v]] for v in arrangements[0]}) != arrangements[0]:
        arrangements.append(following)
    period = len(arrangements)
    if not 1 < period <= _LONGEST_PERIOD:
        return []
    turns = rewriter.make_variable("turns", LONG, loop)
    body: list[Node] = []
    for turn, names in reversed([*enumerate(arrangements)]):
        version = [rewriter.rename(node, names) for node in before]
        version += [rewriter.rename(node, arrangements[(turn + 1) % period]) for node in after]
        test = binary("==", binary("%", rewriter.name(turns, loop), number(period, loop)), number(turn, loop))
        body = [branch(test, version, body, loop)] if body else version
    prefix = rewriter.syntax.unit.free_prefix
    saved = (f"void *const {prefix}{source.name} = (void *){source.name};" for source in arrangements[0])
    stored = (f"{target.name} = {prefix}{source.name};" for target, source in moves.items())
    rewriter.updates.append(PointerUpdate(turns, f"do {{ {' '.join([*saved, *stored])} }} while (0)", period))
    count = assign(rewriter.name(turns, loop), number(1, loop), "+=")
    return [rewriter.declare(turns, number(0, loop), loop), edit(loop, stmt=block([*body, count], loop))]
