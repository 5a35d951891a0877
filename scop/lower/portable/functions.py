"""Gather the pieces that a function needs, in an order that compiles."""

import re
from functools import cache

from polygen.common.diagnostics import Unsupported
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.passages import Unguardable
from polygen.scop.lower.portable import NotPortable
from polygen.scop.lower.portable.pieces import Copier, Entity, Piece
from polygen.scop.lower.portable.spelling import file_name
from polygen.scop.lower.purity import Purity
from polygen.scop.lower.reliance import copy_guards
from polygen.scop.lower.syntax import Syntax
from polygen.scop.model.functions import Copied, Portable
from polygen.scop.model.guards import Holds

MAX_STACK_BYTES = 1024


class Functions:
    """The portable forms of the functions that one nest calls."""

    def __init__(self, syntax: Syntax, purity: Purity, position: int) -> None:
        self._unit, self._purity, self._position = syntax.unit, purity, position
        self._syntax = syntax
        self._piece = cache(Copier(syntax).copy)
        self._known: dict[str, Portable | str] = {}

    def portable(self, name: str) -> Portable | str:
        """For a function that is known to be pure: its text, or why there is none."""
        if name not in self._known:
            try:
                self._known[name] = self._portable(name)
            except (NotPortable, Unguardable) as why:
                self._known[name] = str(why)
            except Unsupported as refusal:
                self._known[name] = f"is not understood ({refusal.diagnostic.message})"
        return self._known[name]

    def _portable(self, name: str) -> Portable:
        if name not in self._unit.outline.by_name:
            raise NotPortable("is defined in another file")
        pieces: dict[Entity, Piece] = {}
        self._gather(name, pieces, set())
        costs: dict[Entity, int] = {}
        stacks: dict[Entity, int] = {}
        for entity, piece in pieces.items():
            if piece.kind == "function":
                costs[entity] = piece.cost + sum(times * costs.get(callee, 0) for callee, times in piece.calls.items())
                stacks[entity] = piece.bytes + max((stacks.get(callee, 0) for callee in piece.calls), default=0)
        if stacks[name] > MAX_STACK_BYTES:
            raise NotPortable(f"has {stacks[name]} bytes of local arrays, over the limit of {MAX_STACK_BYTES}")

        variables = [self._copied(str(entity), pieces) for entity, piece in pieces.items() if piece.kind == "variable"]
        sources = [positions for piece in pieces.values() for positions in piece.sources if positions]
        assertions = [f"sizeof({variable.original}) == {variable.bytes}" for variable in variables]
        for entity, piece in pieces.items():
            if piece.system_type and self._at_nest(str(entity)):
                assertions.append(f"__builtin_types_compatible_p({entity}, {piece.system_type.name})")
        # Structs may point to each other, so types keep the file's order.
        types = sorted((piece for piece in pieces.values() if piece.kind == "type"), key=lambda p: p.position)
        return Portable(
            file_name(name),
            tuple(piece.text for piece in types),
            tuple(variables),
            tuple(piece.text for piece in pieces.values() if piece.kind in ("table", "function")),
            frozenset(header for piece in pieces.values() for header in piece.headers),
            max(1, costs[name]),
            (*copy_guards(self._syntax, self._position, sources), *map(Holds, assertions)),
            # A compiler that inlines two callees need not let them share their room.
            stack_bytes=sum(piece.bytes + piece.spilled for piece in pieces.values() if piece.kind == "function"),
        )

    def _gather(self, entity: Entity, pieces: dict[Entity, Piece], begun: set[Entity]) -> None:
        """Add an entity after all that it needs."""
        if entity in self._unit.outline.by_name and entity not in self._purity.known:
            raise NotPortable(f"names the function '{entity}' without calling it")
        begun.add(entity)
        piece = self._piece(entity)
        for need in piece.needs:
            if need not in begun:
                self._gather(need, pieces, begun)
            if self._piece(need).kind != "type" and (piece.kind in ("type", "variable") or need not in pieces):
                raise NotPortable(f"needs a declaration that depends on the size or the address of '{need}'")
        pieces[entity] = piece

    def _copied(self, name: str, pieces: dict[Entity, Piece]) -> Copied:
        here = self._at_nest(name)
        if not here or not here.has_size or name in self._unit.thread_private:
            raise NotPortable(f"reads '{name}', whose declaration is not in sight of these loops")
        needs = list(pieces[name].needs)
        for need in needs:
            needs += [further for further in pieces[need].needs if further not in needs]
            if re.search(r"\bconst\b", pieces[need].text):
                raise NotPortable(f"reads '{name}', whose type does not allow storing a copy")
        return Copied(file_name(name), name, pieces[name].text, pieces[name].bytes)

    def _at_nest(self, name: str) -> Declaration | None:
        """The file's declaration of a name, unless it is hidden at the nest or comes after it."""
        found = self._unit.scope_at(self._position).lookup(name, self._position)
        return found if found and not found.scope.parent else None
