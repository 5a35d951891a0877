"""Leave a nest only pointers that are set in one place and never move.

    p = a + i;                      anchor = a + i; long p_at = 0;
    for (...) *p++ = 0;      =>     for (...) { *(anchor + p_at) = 0; p_at++; }

A pointer that a condition chooses takes the rest of its block into both branches.
"""

from collections import Counter
from functools import partial
from typing import NamedTuple

from pycparser import c_ast

from polygen.scop.c.ctypes import Pointer, decay
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.rewriting.nodes import (
    Addition,
    PointerUpdate,
    Rewriter,
    assign,
    binary,
    block,
    branch,
    edit,
    number,
    read_addition,
    split_exit,
    statements_of,
    with_exit,
)
from polygen.scop.lower.syntax import COMPARISONS, Node, is_null, walk_ast
from polygen.scop.model.types import LONG

_MAX_CHOICES = 3  # around one statement. Each doubles it.


def split_pointer_choices(rewriter: Rewriter, nodes: list[Node], choices: int = 0) -> list[Node]:
    nodes, leaves = split_exit(nodes)
    done: list[Node] = []
    for position, node in enumerate(nodes):
        chosen = _find_set_pointers(rewriter, node) if isinstance(node, c_ast.If) else set()
        rest = nodes[position + 1 :]
        if chosen and choices < _MAX_CHOICES and not chosen.isdisjoint(rewriter.syntax.variables_in(*rest)):
            sides = (statements_of(side) + rest for side in (node.iftrue, node.iffalse))
            then, otherwise = (split_pointer_choices(rewriter, side, choices + 1) for side in sides)
            return with_exit([*done, branch(node.cond, then, otherwise, node)], leaves)
        done.append(rewriter.map_bodies(node, partial(split_pointer_choices, rewriter, choices=choices)))
    return with_exit(done, leaves)


def _find_set_pointers(rewriter: Rewriter, node: Node) -> set[Declaration]:
    """The pointers that a statement points somewhere new, as opposed to moving them."""
    parts = (part for part in walk_ast(node) if _read_move(rewriter, part) is None)
    assigned = (found[0] for found in map(rewriter.assignment_in, parts) if found)
    return {variable for variable in assigned if isinstance(variable.type, Pointer)}


def _read_move(rewriter: Rewriter, node: Node) -> Addition | None:
    move = read_addition(rewriter.syntax, node)
    return move if move and isinstance(move.variable.type, Pointer) else None


class _Place(NamedTuple):
    """Where a pointer points: `offset` elements after `anchor`."""

    anchor: Declaration
    offset: Declaration | None


_Places = dict[Declaration, _Place]


def anchor_pointers(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    """Raises `Unsupported` where it is not evident which assignment a pointer has its value from."""
    return _Anchorer(rewriter, nodes).run()


class _Anchorer:
    def __init__(self, rewriter: Rewriter, nodes: list[Node]) -> None:
        self._rewriter, self._syntax, self._nodes = rewriter, rewriter.syntax, nodes
        parts = [part for node in nodes for part in walk_ast(node)]
        self._moves = {move.variable: part for part in parts if (move := _read_move(rewriter, part))}
        changes = Counter(variable for variable in rewriter.changed_by(*nodes) if isinstance(variable.type, Pointer))
        self._replaced = [variable for variable, count in changes.items() if count > 1 or variable in self._moves]

    def run(self) -> list[Node]:
        rewriter, places, before = self._rewriter, _Places(), []
        pointed = {v for node in self._nodes for v in _find_set_pointers(rewriter, node)} if self._replaced else set()
        for variable in (variable for variable in self._replaced if not rewriter.usage.is_local(variable)):
            if variable in pointed and rewriter.usage.is_live_out(variable):
                use = next(p for node in self._nodes for p in walk_ast(node) if self._syntax.variable(p) is variable)
                message = f"the pointer '{variable.name}' changes in these loops, and is used outside them"
                raise self._syntax.refuse(use, message, "pointer", "give the loops a pointer of their own")
            rewriter.usage.replaced.add(variable)
            if variable not in pointed:
                offset = rewriter.make_variable(f"{variable.name}_at", LONG, move := self._moves[variable])
                places[variable] = _Place(variable, offset)
                before.append(rewriter.declare(offset, number(0, move), move))
                rewriter.updates.append(PointerUpdate(offset, variable.name))
        return before + self._statements(self._nodes, places)

    def _statements(self, nodes: list[Node], places: _Places) -> list[Node]:
        """`places` has the pointers whose value is known, and is updated."""
        return [new for node in nodes for new in self._statement(node, places)]

    def _statement(self, node: Node, places: _Places) -> list[Node]:
        rewriter = self._rewriter
        if isinstance(node, c_ast.For):
            start = self._statements(statements_of(node.init), places)
            self._forget(edit(node, init=None), places)
            header = {"init": start, "next": self._statements(statements_of(node.next), dict(places))}
            lists = {field: c_ast.ExprList(parts, node.coord) if parts else None for field, parts in header.items()}
            body = block(self._statements(statements_of(node.stmt), dict(places)), node)
            return [edit(node, cond=node.cond and self._locate(node.cond, places), stmt=body, **lists)]
        if isinstance(node, c_ast.If):
            test = self._locate(node.cond, places)
            located = rewriter.map_bodies(edit(node, cond=test), lambda side: self._statements(side, dict(places)))
            self._forget(node, places)
            return [located]
        assigned = None if _read_move(rewriter, node) else rewriter.assignment_in(node)
        if assigned is None or assigned[0] not in self._replaced:
            return [self._locate(node, places, is_statement=True)]
        variable, value = assigned[0], self._locate(assigned[1], places)
        anchor = rewriter.make_variable(variable.name, variable.type, node)
        self._syntax.lengths[anchor] = self._syntax.lengths_of(variable)
        offset = rewriter.make_variable(f"{variable.name}_at", LONG, node) if variable in self._moves else None
        places[variable] = _Place(anchor, offset)
        zero = [rewriter.declare(offset, number(0, node), node)] if offset else []
        return [rewriter.declare(anchor, value, node), *zero]

    def _forget(self, node: Node, places: _Places) -> None:
        for variable in _find_set_pointers(self._rewriter, node) if places else ():
            places.pop(variable, None)

    def _place_of(self, node: Node, variable: Declaration, places: _Places) -> _Place:
        if variable not in places:
            advice = "set it in the same iteration, before it is used"
            raise self._syntax.refuse(node, f"cannot tell what '{variable.name}' points to here", "pointer", advice)
        return places[variable]

    def _locate(self, node: Node, places: _Places, *, is_statement: bool = False) -> Node:
        """An expression in terms of anchors and offsets. Pointers are compared by their distance."""
        rewriter, syntax = self._rewriter, self._syntax
        if move := _read_move(rewriter, node):
            anchor, offset = self._place_of(node, move.variable, places)
            assert offset is not None
            is_step, counter = isinstance(node, c_ast.UnaryOp), rewriter.name(offset, node)
            moved = (
                edit(node, expr=counter)
                if is_step
                else assign(counter, self._locate(move.amount, places), f"{move.operator}=")
            )
            return moved if is_statement else binary("+", rewriter.name(anchor, node), moved)
        if (variable := syntax.variable(node)) and variable in self._replaced:
            anchor, offset = self._place_of(node, variable, places)
            start = rewriter.name(anchor, node)
            return binary("+", start, rewriter.name(offset, node)) if offset else start
        node = rewriter.map_children(node, lambda child: self._locate(child, places))
        compares = isinstance(node, c_ast.BinaryOp) and node.op in COMPARISONS and not is_null(node.right)
        if compares and all(isinstance(decay(syntax.type_of(side)), Pointer) for side in (node.left, node.right)):
            return edit(node, left=edit(node, op="-"), right=number(0, node))
        return node
