"""Turn forward jumps into conditions on the statements that they skip.

    if (c) { a; goto end; }      =>      if (c) a; else b;
    b;  end:

Where the statement with the jump may also go on, a flag tells which it did. A loop that a jump leaves tests that flag
at the end of its body.
"""

from contextlib import suppress
from functools import partial

from pycparser import c_ast

from polygen.scop.lower.rewriting.nodes import (
    Rewriter,
    assign,
    binary,
    block,
    branch,
    edit,
    negate,
    number,
    split_exit,
    statements_of,
    with_exit,
)
from polygen.scop.lower.syntax import Node, walk_ast
from polygen.scop.model.types import INT


class _NeedsFlag(Exception):
    pass


def eliminate_jumps(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    """The statements without labels and `goto`. Raises `Unsupported` for a jump back, into a block or out of them."""
    syntax, positions = rewriter.syntax, rewriter.positions
    mentions = syntax.unit.mentions(syntax.function_at(positions.start)).positions
    for label in (part for node in nodes for part in walk_ast(node) if isinstance(part, c_ast.Label)):
        jumps = (at for at in mentions.get(label.name, ()) if syntax.unit.tokens[at - 1] in ("goto", "&&"))
        if any(position not in positions for position in jumps):
            raise syntax.refuse_jump(label, f"a 'goto' outside these loops leads to '{label.name}'")
    nodes = _eliminate(rewriter, nodes)
    for jump in (part for node in nodes for part in walk_ast(node) if isinstance(part, c_ast.Goto)):
        raise syntax.refuse_jump(jump, "this 'goto' leads backward, into a block or out of the loops")
    return nodes


def _eliminate(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    done: list[Node] = []
    for node in nodes:
        if not isinstance(node, c_ast.Label):
            done.append(rewriter.map_bodies(node, partial(_eliminate, rewriter)))
            continue
        if done and isinstance(done[-1], c_ast.For):
            done[-1] = _absorb_breaks(done[-1], node.name)
        first = next((k for k, earlier in enumerate(done) if node.name in _targets_in(earlier)), len(done))
        done[first:] = _skip_to(rewriter, done[first:], node)
    return done


def _targets_in(node: Node) -> list[str]:
    """The label of each `goto` in a statement."""
    if isinstance(node, c_ast.If | c_ast.For):
        bodies = (node.iftrue, node.iffalse) if isinstance(node, c_ast.If) else (node.stmt,)
        return [name for body in bodies for inner in statements_of(body) for name in _targets_in(inner)]
    return [node.name] if isinstance(node, c_ast.Goto) else []


def _absorb_breaks(loop: Node, label: str) -> Node:
    """Make `if (c) break;` at a body's start part of the loop's test, and keep it at the end if it is the only jump."""

    def is_break(node: Node) -> bool:
        then = statements_of(node.iftrue) if isinstance(node, c_ast.If) and not node.iffalse else []
        return len(then) == 1 and isinstance(then[0], c_ast.Goto) and then[0].name == label

    test, body = loop.cond, statements_of(loop.stmt)
    while len(body) > (test is None) and is_break(body[0]):
        goes_on = negate(body.pop(0).cond)
        test = binary("&&", test, goes_on) if test else goes_on
    if body and is_break(body[-1]) and _targets_in(edit(loop, stmt=block(body, loop))) == [label]:
        body = with_exit(body[:-1], body[-1].cond)
    return edit(loop, cond=test, stmt=block(body, loop))


def _skip_to(rewriter: Rewriter, nodes: list[Node], label: Node) -> list[Node]:
    with suppress(_NeedsFlag):
        return _Skipper(rewriter, label.name, None).guard(nodes)
    flag = rewriter.make_variable("skips", INT, nodes[0])
    guarded = _Skipper(rewriter, label.name, rewriter.name(flag, nodes[0])).guard(nodes)
    return [rewriter.declare(flag, number(0, nodes[0]), nodes[0]), *guarded]


class _Skipper:
    """Removes the jumps to one label from the statements before it."""

    def __init__(self, rewriter: Rewriter, label: str, flag: Node | None) -> None:
        self._rewriter, self._label, self._flag = rewriter, label, flag

    def guard(self, nodes: list[Node]) -> list[Node]:
        first = next((k for k, node in enumerate(nodes) if self._label in _targets_in(node)), None)
        return nodes if first is None else nodes[:first] + self._guard_after(nodes[first], nodes[first + 1 :])

    def _guard_after(self, node: Node, rest: list[Node]) -> list[Node]:
        if isinstance(node, c_ast.Goto):
            unset = [self._rewriter.edit(other, init=None) for other in rest if isinstance(other, c_ast.Decl)]
            return unset + ([assign(self._flag, number(1, node))] if self._flag else [])
        if isinstance(node, c_ast.If):
            then, otherwise = statements_of(node.iftrue), statements_of(node.iffalse)
            if self._always_jumps(then):
                return [branch(node.cond, self.guard(then), self.guard(otherwise + rest), node)]
            if self._always_jumps(otherwise):
                return [branch(node.cond, self.guard(then + rest), self.guard(otherwise), node)]
        guarded = self._rewriter.map_bodies(node, self._guard_loop if isinstance(node, c_ast.For) else self.guard)
        return [guarded, *([branch(negate(self._read_flag()), self.guard(rest), [], node)] if rest else [])]

    def _guard_loop(self, body: list[Node]) -> list[Node]:
        body, leaves = split_exit(body)
        return with_exit(self.guard(body), binary("||", self._read_flag(), leaves) if leaves else self._read_flag())

    def _read_flag(self) -> Node:
        if self._flag is None:
            raise _NeedsFlag
        return self._flag

    def _always_jumps(self, nodes: list[Node]) -> bool:
        return any(
            all(self._always_jumps(statements_of(side)) for side in (node.iftrue, node.iffalse))
            if isinstance(node, c_ast.If)
            else isinstance(node, c_ast.Goto) and node.name == self._label
            for node in nodes
        )
