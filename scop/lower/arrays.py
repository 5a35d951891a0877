"""Group references into arrays, and turn each into an access with affine indices."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import islpy as isl

from polygen.common import sets
from polygen.scop.lower.delinearize import delinearize, varying_monomials
from polygen.scop.lower.polynomial import Polynomial, counters_in, in_loops, points_in_loops
from polygen.scop.lower.references import Reference
from polygen.scop.lower.state import State
from polygen.scop.lower.syntax import Subscript
from polygen.scop.model.expr import (
    DEREFERENCE,
    Access,
    Array,
    Condition,
    Expr,
    Index,
    Invariant,
    Literal,
    Stride,
    rewrite,
)
from polygen.scop.model.types import INT, LONG


@dataclass(eq=False)
class Storage:
    """An array with the references to it."""

    array: Array
    references: list[Reference]
    subscripts: list[int]  # those of a reference that are the array's brackets. Others only lead to where it starts.
    indices: dict[int, list[list[isl.PwAff] | None]] = field(default_factory=dict)  # by reference, then subscript

    @property
    def sample(self) -> Reference:
        return self.references[0]

    @property
    def is_written(self) -> bool:
        return any(reference.is_write for reference in self.references)


class Arrays:
    def __init__(self, state: State, references: list[Reference]) -> None:
        self._state = state
        self._storage_of: dict[int, Storage] = {}
        self.all: list[Storage] = []
        groups: dict[tuple[object, ...], list[Reference]] = defaultdict(list)
        for reference in references:
            signature = reference.place.signature
            # Nothing depends on the order of reads, so each way to index a read-only array is a view of its own.
            is_written = signature in state.usage.written or state.usage.is_local(reference.place.root)
            view = None if is_written else self._view(reference)
            groups[signature, view].append(reference)
        for group in sorted(groups.values(), key=lambda group: len(group[0].place.steps)):
            self.all.append(self._storage(group))
            self._storage_of |= dict.fromkeys((reference.serial for reference in group), self.all[-1])

    @staticmethod
    def _view(reference: Reference) -> tuple[object, ...]:
        strides = (frozenset(varying_monomials(i)) if isinstance(i, Polynomial) else None for i in reference.indices)
        return (reference.pointer is not None and reference.pointer.is_invariant and str(reference.pointer), *strides)

    def _storage(self, group: list[Reference]) -> Storage:
        state, sample = self._state, group[0]
        place, pointer = sample.place, sample.pointer
        base: Expr | None = Invariant(sample.type, place.root.name)
        steps, fixed, row_subscripts = place.steps, 0, 0
        if pointer and all(r.pointer and r.pointer.is_invariant and str(r.pointer) == str(pointer) for r in group):
            base, steps, fixed = self.resolve(pointer, None), steps[len(pointer.place.steps) :], len(pointer.indices)
        elif pointer:
            row_subscripts = len(pointer.indices)
        indices: dict[int, list[list[isl.PwAff] | None]] = {reference.serial: [] for reference in group}
        layout: list[str | tuple[Stride, ...]] = []
        widths: list[int] = []  # of the brackets that choose a row pointer
        subscripts: list[int] = []
        number = fixed
        for position, step in enumerate(steps):
            if isinstance(step, str):
                layout.append(step)
                continue
            if self._only_leads_on(group, number, steps[position:]):
                layout.append(DEREFERENCE)
            else:
                layout.append(self._dimensions(group, number, indices))
                widths += [len(layout[-1])] * (number < row_subscripts)
                subscripts.append(number)
            number += 1
        label = next((step for step in reversed(place.steps) if isinstance(step, str)), place.root.name)
        is_kept = place.signature in state.choices.kept
        is_seen = sample.follows_pointer or state.usage.is_live_out(place.root)
        is_live_out = is_kept or (is_seen and not state.usage.is_scratch(place.root))
        name = f"A{len(self.all)}"
        is_sized = not sample.follows_pointer and place.root.has_size
        array = Array(name, label, sample.type, base, tuple(layout), sum(widths), is_live_out, is_sized=is_sized)
        if state.usage.is_local(place.root):
            if sample.follows_pointer:
                advice = "initialize the pointer where it is declared, and do not change it"
                raise state.syntax.refuse(sample.node, f"cannot tell what '{label}' points to", "pointer", advice)
            depth = state.declared_depth[place.root]
            brackets = tuple(step for step in layout if not isinstance(step, str))
            array = replace(array, base=None, steps=brackets, private_depth=depth)
        return Storage(array, group, subscripts, indices)

    def _only_leads_on(self, group: list[Reference], subscript: int, steps: tuple[Subscript | str, ...]) -> bool:
        """Whether the first step is the `*` of `(*p)[i]` or the `->` of `p->data[i]`, before an array of open length.

        That is no dimension: what `p` points to has no size, or one that the array exceeds.
        """
        first, *rest = (step for step in steps if isinstance(step, Subscript))
        if not rest or not rest[0].is_open:
            return False
        indices = (reference.indices[subscript] for reference in group)
        if first.through_pointer and all(isinstance(own, Polynomial) and own.constant == 0 for own in indices):
            return True
        if rest[0].lacks_length:
            message = f"'{group[0].place.root.name}' is taken as an array of structs that have no fixed size"
            raise self._state.syntax.refuse(group[0].node, message, "pointer", "keep a pointer to each struct")
        return False

    def _dimensions(
        self, group: list[Reference], subscript: int, indices: dict[int, list[list[isl.PwAff] | None]]
    ) -> tuple[Stride, ...]:
        """Split one pair of brackets into dimensions, adding each reference's part to `indices`."""
        affine = {r: index for r in group if isinstance(index := r.indices[subscript], Polynomial)}
        strides, rows = delinearize([(index, r.where) for r, index in affine.items()], self._state.parameters)
        found = dict(zip(affine, rows, strict=True))
        for reference in group:
            indices[reference.serial].append(found.get(reference))
        for reference, index in affine.items() if len(strides) > 1 else ():
            spans_rows = self._state.parameters.products & set(sets.parameters_in(reference.where))
            if spans_rows and counters_in(index.terms[()]) and not varying_monomials(index):
                message = f"'{reference.place.root.name}' is used both as rows and as one long vector"
                raise self._state.syntax.refuse(reference.node, message, "mixed-layout", "subscript it in one way")
        return strides

    def resolve(self, expr: Expr, depths: list[int] | None) -> Expr:
        """Replace references by accesses, and make the counters at `depths` coordinates."""

        def change(node: Expr) -> Expr:
            if isinstance(node, Reference):
                return self.access(node, depths)
            if isinstance(node, Index) and depths is not None:
                return Index(node.type, in_loops(node.value, depths))
            if isinstance(node, Condition) and depths is not None:
                return Condition(node.type, points_in_loops(node.holds, depths))
            return node

        return rewrite(expr, change)

    def access(self, reference: Reference, depths: list[int] | None) -> Access:
        storage = self._storage_of[reference.serial]
        array = storage.array
        indices: list[Expr] = []
        brackets = [step for step in array.steps if not isinstance(step, str)]
        originals = [reference.indices[number] for number in storage.subscripts]
        for strides, values, original in zip(brackets, storage.indices[reference.serial], originals, strict=True):
            if values is not None:
                indices += [Index(LONG, value) for value in values]
            else:  # the whole offset goes last, and no dimension of these brackets is known
                assert isinstance(original, Expr)
                indices += [*[Literal(INT, "0")] * (len(strides) - 1), original]
        return Access(array.element, array, tuple([self.resolve(index, depths) for index in indices]))

    def footprint(self, storage: Storage) -> isl.Set | None:
        """The elements that references with affine indices reach, or None if there are no such references."""
        parts: dict[tuple[int, str], isl.Set] = {}
        for reference in storage.references:
            if reference.is_affine and (name := (id(reference.where), str(reference))) not in parts:
                values = self.access(reference, None).values
                depths = counters_in(reference.where, *values)
                points = points_in_loops(reference.where, depths)
                parts[name] = points.apply(sets.relation(points.get_space(), [in_loops(v, depths) for v in values]))
        total = None
        for part in parts.values():
            total = part if total is None else total.union(part).coalesce()
        return total
