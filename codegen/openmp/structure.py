"""Questions about the shape of isl's syntax tree, which decide where OpenMP's directives go."""

import re
from collections.abc import Iterator

import islpy as isl

from polygen.codegen.c.loops import LoopInfo
from polygen.codegen.c.printer import FOR, IF, AstKind, children_of, iterator_of
from polygen.common.sets import kind_of
from polygen.schedule.ir.marks import Parallel, Simd, Storage


def mark_of(node: isl.AstNode) -> object:
    return node.mark_get_id().user if kind_of(node) == AstKind.mark else None


def is_loop(node: isl.AstNode) -> bool:
    return kind_of(node) == FOR and not node.for_is_degenerate()


def walk_to(node: isl.AstNode, *stops: type) -> Iterator[isl.AstNode]:
    """Yield a node and all below it, but nothing below marks of the types `stops`."""
    yield node
    kind, children = kind_of(node), []
    if kind == AstKind.block:
        children = children_of(node)
    elif kind == FOR:
        children = [node.for_get_body()]
    elif kind == IF:
        children = [node.if_get_then_node(), *([node.if_get_else_node()] if node.if_has_else_node() else [])]
    elif kind == AstKind.mark and not isinstance(mark_of(node), stops):
        children = [node.mark_get_node()]
    for child in children:
        yield from walk_to(child, *stops)


def has_threads(node: isl.AstNode) -> bool:
    return any(isinstance(mark_of(below), Parallel) for below in walk_to(node, Parallel))


def suits_one_team(loop: isl.AstNode) -> bool:
    """Whether a serial loop around parallel bands should be one region, in which all threads run that loop.

    The bands need axes, and must share nothing that the loop declares. Nor may a scalar loop run between them: a region
    hides `restrict` and constants from the compiler, and only `omp simd` makes up for that.
    """
    if not has_threads(loop):
        return False
    for node in walk_to(loop, Parallel, Simd):
        if has_threads(node):
            if not _lets_team_pass(mark_of(node)):
                return False
        elif is_loop(node) and not any(map(is_loop, walk_to(node.for_get_body()))):
            return False
    return True


def _lets_team_pass(mark: object) -> bool:
    if isinstance(mark, Parallel):
        return bool(mark.axes) and not mark.reductions
    if isinstance(mark, LoopInfo):
        return mark.runs_as is None
    return mark is None or (isinstance(mark, Storage) and not mark.buffers)


def find_sole_loop(node: isl.AstNode, *, through_tests: bool = True) -> isl.AstNode | None:
    """Return the loop of the next band, if isl has made exactly one and nothing stands beside it."""
    band = None
    while not is_loop(node):
        if kind_of(node) == isl.ast_node_type.mark and isinstance(mark := node.mark_get_id().user, LoopInfo | Parallel):
            band, node = band or (mark if isinstance(mark, LoopInfo) else None), node.mark_get_node()
        elif through_tests and kind_of(node) == IF and not node.if_has_else_node():
            node = node.if_get_then_node()
        else:
            return None
    return node if band and iterator_of(node) in band.names else None


def find_collapsible(loop: isl.AstNode, band: LoopInfo) -> list[isl.AstNode]:
    """Return the loops of a band, from `loop` inward, that `collapse` accepts."""
    nest = [loop]
    while is_loop(loop := loop.for_get_body()) and iterator_of(loop) in band.names:
        bounds = f"{loop.for_get_init().to_C_str()} {loop.for_get_cond().to_C_str()}"
        if not {*map(iterator_of, nest)}.isdisjoint(re.findall(r"\w+", bounds)):
            break
        nest.append(loop)
    return nest
