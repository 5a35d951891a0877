"""Copy structs member by member, and make a variable of each member of a local one.

    vec d = at[j];      =>      d.x = at[j].x; d.y = at[j].y;      =>      d_x = at[j].x; d_y = at[j].y;

A member that is a variable of its own can be a pointer, or an integer with an affine value.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from pycparser import c_ast

from polygen.common.diagnostics import Unsupported
from polygen.scop.c.ctypes import ArrayOf, CType, Opaque, Pointer, Struct
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.integers.constants import estimate_value
from polygen.scop.lower.rewriting.nodes import Rewriter, assign, has_side_effects, number
from polygen.scop.lower.syntax import Indexing, Node, is_element, target_of, walk_ast

MAX_COPIED = 256  # numbers in a struct


def expand_struct_copies(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    copier = _StructCopier(rewriter)
    return [new for node in nodes for new in copier.expand(node)]


class _StructCopier:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter, self._syntax = rewriter, rewriter.syntax

    def expand(self, node: Node) -> list[Node]:
        rewriter, syntax = self._rewriter, self._syntax
        if isinstance(node, c_ast.Decl) and node.init and isinstance(syntax.declaration(node).type, Struct):
            target = rewriter.name(syntax.declaration(node), node)
            return [rewriter.edit(node, init=None), *self._copy_whole(target, node.init)]
        if not isinstance(node, c_ast.Assignment) or not isinstance(declared := syntax.type_of(node), Struct):
            return [rewriter.map_bodies(node, partial(expand_struct_copies, rewriter))]
        target, source, before = node.lvalue, node.rvalue, []
        # Once one member is stored, a subscript that reads the struct would pick another element.
        if self._has_loaded_subscript(source):
            value = rewriter.make_variable("value", declared, node)
            before, source = self.expand(rewriter.declare(value, source, node)), rewriter.name(value, node)
        if self._has_loaded_subscript(target):
            place = rewriter.make_variable("place", Pointer(declared), node)
            before.append(rewriter.declare(place, c_ast.UnaryOp("&", target, target.coord), node))
            target = c_ast.UnaryOp("*", rewriter.name(place, node), node.coord)
        return before + self._copy_whole(target, source)

    def _has_loaded_subscript(self, node: Node) -> bool:
        steps = (step for step in self._syntax.lvalue_of(node).steps if isinstance(step, Indexing))
        return any(is_element(part) for step in steps for _, term in step.terms for part in walk_ast(term))

    def _refuse(self, node: Node, why: str) -> Unsupported:
        return self._syntax.refuse(node, why, "unsupported-type", "assign the members one by one")

    def _refuse_initializer(self, value: Node) -> Unsupported:
        is_text = getattr(value, "type", "") == "string"
        return self._refuse(
            value, "a string as an initializer is not modelled" if is_text else "the members need braces of their own"
        )

    def _copy_whole(self, target: Node, source: Node) -> list[Node]:
        copies = []
        for copy in self._copy(target, source, self._syntax.type_of(target)):
            copies.append(copy)
            if len(copies) > MAX_COPIED:
                raise self._refuse(target, f"this struct has over {MAX_COPIED} numbers to copy")
        return copies

    def _copy(self, target: Node, source: Node | None, declared: CType) -> Iterator[Node]:
        """Assign a value or an initializer. None stands for zeros."""
        if not isinstance(declared, Struct | ArrayOf):
            while isinstance(source, c_ast.InitList):
                source = source.exprs[0] if source.exprs else None
            yield assign(target, source or number(0, target))
            return
        steps = self._steps_of(target, declared)
        if isinstance(source, c_ast.InitList):
            values = self._read_initializer(source, [*steps])
            for step in [*values][:-1]:  # the values after a bare 0 would go on filling its member
                if isinstance(steps[step], Struct | ArrayOf) and isinstance(values[step], c_ast.Constant):
                    raise self._refuse_initializer(values[step])
        elif source is None or (isinstance(source, c_ast.Constant) and source.value == "0"):
            values = {}
        elif has_side_effects(target) or has_side_effects(source):
            raise self._refuse(target, "this copy of a struct has a side effect")
        elif type(self._syntax.type_of(source)) is not type(declared):
            raise self._refuse_initializer(source)
        else:
            values = {step: _select(source, step) for step in steps}
        for step, inner in steps.items():
            yield from self._copy(_select(target, step), values.get(step), inner)

    def _steps_of(self, target: Node, declared: Struct | ArrayOf) -> dict[str | int, CType]:
        """The members or the indices of a type, which every build must then share."""
        unit = self._syntax.unit
        if isinstance(declared, Struct):
            self._rewriter.borrowed += [declared.body] * (declared.body not in self._rewriter.borrowed)
            return dict[str | int, CType](declared.members.items())
        length = estimate_value(self._syntax, unit.parse_expression(declared.length)) if declared.length else None
        if length is None:
            raise self._refuse(target, "this struct has an array whose length is not evident")
        self._rewriter.assertions.append(f"({' '.join(unit.tokens.words(declared.length))}) == {length}")
        return dict.fromkeys(range(min(length, MAX_COPIED + 1)), declared.element)

    def _read_initializer(self, initializer: Node, steps: list[str | int]) -> dict[str | int, Node]:
        values, position = {}, 0
        for value in initializer.exprs or ():
            if isinstance(value, c_ast.NamedInitializer):
                if len(value.name) > 1 or getattr(value.name[0], "name", None) not in steps:
                    raise self._refuse(value.expr, "this designator is not modelled")
                position, value = steps.index(value.name[0].name), value.expr
            if position >= len(steps):
                raise self._refuse_initializer(value)
            values[steps[position]], position = value, position + 1
        return values


def _select(node: Node, step: str | int) -> Node:
    if isinstance(step, int):
        return c_ast.ArrayRef(node, number(step, node), node.coord)
    return c_ast.StructRef(node, ".", c_ast.ID(step, node.coord), node.coord)


def split_local_structs(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    """Split the nest's own structs whose every use selects a member, and drop the copies that nothing reads."""
    syntax, parts = rewriter.syntax, [part for node in nodes for part in walk_ast(node)]
    declared = (syntax.declaration(part) for part in parts if isinstance(part, c_ast.Decl) and part.name)
    structs = [variable for variable in declared if isinstance(variable.type, Struct) and variable.is_automatic]
    if not structs:
        return nodes
    selected = Counter(syntax.variable(part.name) for part in parts if isinstance(part, c_ast.StructRef))
    uses = Counter(syntax.variables_in(*nodes))
    members: dict[Declaration, dict[str, Declaration]] = {v: {} for v in structs if uses[v] == selected[v]}
    if not members:
        return nodes

    def to_variable(node: Node) -> Node:
        whole = syntax.variable(node.name) if isinstance(node, c_ast.StructRef) else None
        if whole is None or whole not in members:
            return node
        if node.field.name not in members[whole]:
            label = f"{whole.name}_{node.field.name}"
            if isinstance(syntax.type_of(node), Opaque):
                syntax.scalar_type(node)  # refuses it under the user's name
            members[whole][node.field.name] = rewriter.make_variable(label, syntax.type_of(node), node)
        return rewriter.name(members[whole][node.field.name], node)

    def declare_members(statements: list[Node]) -> list[Node]:
        found = []
        for node in statements:
            if isinstance(node, c_ast.Decl) and node.name and (whole := syntax.declaration(node)) in members:
                found += [rewriter.declare(member, None, node) for member in members[whole].values()]
            else:
                found.append(rewriter.map_bodies(node, declare_members))
        return found

    nodes = split_local_structs(rewriter, declare_members([rewriter.rewrite(node, to_variable) for node in nodes]))
    return _drop_unread(rewriter, nodes)


def _drop_unread(rewriter: Rewriter, nodes: list[Node]) -> list[Node]:
    """Drop the plain copies into new variables that are never read. Those may have a type that is not modelled."""
    syntax, uses = rewriter.syntax, Counter(rewriter.syntax.variables_in(*nodes))

    def copied_into(node: Node) -> Declaration | None:
        is_copy = isinstance(node, c_ast.Assignment) and node.op == "=" and not has_side_effects(node.rvalue)
        is_copy = is_copy and (is_element(node.rvalue) or isinstance(node.rvalue, c_ast.ID | c_ast.Constant))
        target = target_of(node) if is_copy else None
        while isinstance(target, c_ast.ArrayRef) and isinstance(target.subscript, c_ast.Constant):
            target = target.name if isinstance(syntax.type_of(target.name), ArrayOf) else None
        return syntax.variable(target)

    stores = Counter(copied_into(part) for node in nodes for part in walk_ast(node))
    unread = {variable for variable in uses if variable.serial and uses[variable] == stores[variable]}

    def drop(statements: list[Node]) -> list[Node]:
        return [rewriter.map_bodies(node, drop) for node in statements if copied_into(node) not in unread]

    kept = drop(nodes) if unread else nodes
    return _drop_unread(rewriter, kept) if sum(1 for _ in syntax.variables_in(*kept)) < uses.total() else kept
