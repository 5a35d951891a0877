"""Narrow an `omp for` loop of the user's team to the iterations of one thread, whose ends are known at its entry."""

from polygen.scop.c.ctypes import ArrayOf, is_integer
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.openmp import SharedLoop
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.lower.rewriting.nodes import Rewriter, binary, edit, statements_of
from polygen.scop.lower.syntax import Node, loops_in


def ends_of_share(unit: TranslationUnit, level: int) -> tuple[str, str]:
    """The variables with a counter's first and last value."""
    return f"{unit.free_prefix}first{level or ''}", f"{unit.free_prefix}last{level or ''}"


def narrow_to_share(rewriter: Rewriter, loop: Node, shared: SharedLoop, level: int = 0) -> Node:
    syntax, (start, *_) = rewriter.syntax, statements_of(loop.init)
    counter, _ = rewriter.assignment_in(start) or (None, None)
    names = shared.directive.variables("firstprivate", "lastprivate", "reduction")
    copied = (syntax.unit.lookup(name, loop.coord.line) for name in names)
    if not counter or not is_integer(counter.type) or any(not v or isinstance(v.type, ArrayOf) for v in copied):
        message = "this 'omp for' has a counter that is no integer, or copies an array for its threads"
        raise syntax.refuse(start, message, "pragma", "the loops inside it are still tried")
    if counter.type.kind == "unsigned" and shared.headers[level].step < -1:
        raise syntax.refuse(start, "this 'omp for' has a counter that may wrap around", "pragma", "make it signed")
    ends = []
    for name in ends_of_share(syntax.unit, level):
        end = Declaration(name, "object", 0, syntax.function_at(loop.coord.line).scope)
        end.type = counter.type
        ends.append(rewriter.name(end, loop))
    first = rewriter.edit(start, **{"init" if hasattr(start, "init") else "rvalue": ends[0]})
    test = binary("<=" if shared.headers[level].step > 0 else ">=", rewriter.name(counter, loop), ends[1])
    is_last = level + 1 == len(shared.headers)
    body = loop.stmt if is_last else narrow_to_share(rewriter, loops_in(loop.stmt)[0], shared, level + 1)
    return edit(loop, init=first, cond=test, stmt=body)
