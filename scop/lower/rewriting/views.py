"""Give a name to data that the nest reaches in a way that its new loops could not repeat.

    ((double *)y)[i]      =>      double *const y_view = (double *)y;   ...   y_view[i]

The same serves thread-local data: the view is taken by the calling thread, so all threads see that thread's copy.
"""

from itertools import count

from pycparser import c_ast

from polygen.scop.c.ctypes import ArrayOf, CType, Pointer, decay
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.rewriting.nodes import Rewriter
from polygen.scop.lower.syntax import Node, target_of, text_of, walk_ast
from polygen.scop.model.types import Scalar


class Viewer:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter, self._syntax = rewriter, rewriter.syntax
        self._views: dict[str, Declaration] = {}  # by their values

    def check(self, nodes: list[Node]) -> None:
        """Raise `Unsupported` if the finished nest changes a pointer that a view was taken of."""
        syntax, viewed = self._syntax, self._rewriter.usage.viewed
        targets = (target_of(part) for node in nodes for part in walk_ast(node)) if viewed else ()
        for target in (target for target in targets if syntax.variable(target) in viewed):
            message = f"'{text_of(target)}' changes in these loops, and is also cast to another type"
            raise syntax.refuse(target, message, "pointer", "cast it once, before the loops")

    def change(self, node: Node) -> Node:
        """A view in place of a name, a cast or an assigned value that needs one. Any other node stays."""
        syntax = self._syntax
        if syntax.unit.has_ranks:  # a distributed array has no elements under another name
            return node
        if (variable := syntax.variable(node)) and syntax.is_thread_local(variable):
            return self._view_own_copy(node, variable)
        if isinstance(node, c_ast.Cast):
            return self._convert(node.expr, syntax.type_of(node)) or node
        if (assigned := self._rewriter.assignment_in(node)) and (view := self._convert(assigned[1], assigned[0].type)):
            return self._rewriter.edit(node, **{"init" if isinstance(node, c_ast.Decl) else "rvalue": view})
        return node

    def _view_own_copy(self, node: Node, variable: Declaration) -> Node:
        self._rewriter.thread_locals.append(node)
        if isinstance(variable.type, ArrayOf):
            return self._view(node, variable, decay(variable.type), f"__typeof__({node.name}[0])", node.name)
        view = self._view(node, variable, Pointer(variable.type), f"__typeof__({node.name})", f"&{node.name}")
        return c_ast.UnaryOp("*", view, node.coord)

    def _convert(self, value: Node, wanted: CType) -> Node | None:
        """A view for a pointer that is converted to another type, if it is a variable or an unchanging member."""
        syntax, rewriter = self._syntax, self._rewriter
        if not isinstance(wanted, Pointer) or not isinstance(wanted.target, Scalar):
            return None
        while isinstance(value, c_ast.Cast) and isinstance(syntax.type_of(value), Pointer):
            value = value.expr
        innermost, test = value, ""
        while isinstance(innermost, c_ast.StructRef) and not test:
            test, innermost = f"!{text_of(innermost.name)} ? 0 : " * (innermost.type == "->"), innermost.name
        variable = syntax.variable(innermost)
        if (
            not variable
            or not isinstance(given := decay(syntax.type_of(value)), Pointer)
            or given.target == wanted.target
        ):
            return None
        may_store_over_it = innermost is not value or rewriter.usage.escapes(variable)
        if wanted.target.size == 1 and may_store_over_it and not isinstance(syntax.type_of(value), ArrayOf):
            return None
        if rewriter.usage.is_local(variable):
            return None
        name = wanted.target.name
        return self._view(innermost, variable, Pointer(wanted.target), name, f"{test}({name} *){text_of(value)}")

    def _view(self, at: Node, variable: Declaration, declared: CType, target: str, value: str) -> Node:
        rewriter, unit = self._rewriter, self._syntax.unit
        if value not in self._views:
            names = (f"{variable.name}_view{number if number > 1 else ''}" for number in count(1))
            name = next(
                n for n in names if n not in unit.vocabulary and n not in unit.macros and n not in rewriter.views
            )
            scope = self._syntax.function_at(rewriter.positions.start).scope
            view = self._views[value] = Declaration(name, "object", variable.position, scope)
            view.type = declared
            rewriter.views[name] = f"{target} *const {name} __attribute__((__unused__)) = {value};"
            rewriter.usage.viewed.add(variable)
        return rewriter.name(self._views[value], at)
