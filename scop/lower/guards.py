"""Collect all that a translation relied on, so that a build in which any of it differs does not compile.

That is the text of the nest, of the functions that it calls, and of the declarations of every name in those.
`c/guarding.py` finds what keeps that text the same, and `c/intrusions.py` what keeps other text from changing its
meaning. The types that the system's headers and the compiler decide are asserted instead.
"""

from collections.abc import Iterable, Iterator

from polygen.common.diagnostics import Unsupported
from polygen.scop.c.ctypes import ArrayOf, Pointer
from polygen.scop.c.guarding import Use
from polygen.scop.c.passages import Unguardable
from polygen.scop.lower.references import POINTER, Reference
from polygen.scop.lower.reliance import Reliance
from polygen.scop.lower.state import State
from polygen.scop.lower.syntax import Subscript
from polygen.scop.model.guards import Guard
from polygen.scop.model.types import Scalar


def nest_guards(state: State, positions: range, offsets: range, borrowed: Iterable[range] = ()) -> list[Guard]:
    """For the statements at `positions`, whose text is at `offsets`. The model also has the tokens `borrowed`."""
    unit = state.syntax.unit
    try:
        reliance = Reliance(state.syntax, positions.start, unit.listing.between(offsets.start, offsets.stop))
        reliance.nest(positions)
        for tokens in (*borrowed, *_modelled_lengths(state)):
            reliance.expression(tokens)
        for callee in state.purity.known.values():
            if callee.definition:
                reliance.function(callee.definition, Use.MODEL if callee.definition in state.inlined else Use.CALL)
        reliance.unseen(state.usage)
        return reliance.guards()
    except Unguardable as why:
        message, advice = f"what these loops mean {why}", "write it out in the file or in a plain header"
        raise Unsupported(message, unit.tokens.span(positions.start), "macro", advice) from None


def _modelled_lengths(state: State) -> Iterator[range]:
    """Generated code takes lengths from `sizeof`, but those of arrays that it fills or views under another name."""
    syntax = state.syntax
    types = [variable.type for variable in state.declared_depth if variable.initializer]
    for variable, value in syntax.pointer_values.items():
        if isinstance(variable.type, Pointer) and isinstance(variable.type.target, ArrayOf):
            types += [variable.type.target, syntax.pointee(value).type]
    for declared in types:
        while isinstance(declared, ArrayOf):
            yield from [declared.length] if declared.length else []
            declared = declared.element


def guard_types(state: State, reference: Reference) -> None:
    """Assert an element's type, which brackets index arrays rather than pointers, and `restrict`."""
    root = reference.place.root
    if reference.type is POINTER or not isinstance(reference.place.type, Scalar) or state.usage.is_local(root):
        return
    texts = reference.place.samples()
    for step, text in zip(reference.place.steps, texts, strict=False):
        if isinstance(step, Subscript) and step.is_restrict:
            same = f"__typeof__({text}) *, __typeof__({text}) __restrict *"
            state.assertions[f"__builtin_types_compatible_p({same})"] = None
        elif isinstance(step, Subscript) and not step.through_pointer:
            state.assertions[f"!__builtin_types_compatible_p(__typeof__({text}), __typeof__(&{text}[0]))"] = None
    state.assert_type(texts[-1], reference.type)
