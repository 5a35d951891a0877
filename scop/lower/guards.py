"""Record what a nest took from macros and declarations, so that the output can assert it.

The output may be compiled with other -D options than it was translated with. Size macros follow
them; anything else that they change must stop the compiler rather than be ignored.
"""

from polygen.scop.c.conditionals import Conditional, conditionals_in
from polygen.scop.c.ctypes import ArrayOf, CType, Struct
from polygen.scop.c.structure import Function
from polygen.scop.c.unit import Unit
from polygen.scop.lower.references import POINTER, Reference
from polygen.scop.lower.state import State
from polygen.scop.lower.syntax import Subscript
from polygen.scop.model.checks import Checks
from polygen.scop.model.types import Scalar


def guard_nest(unit: Unit, positions: range, offsets: range, epoch: int, checks: Checks) -> None:
    _guard_macros(unit, positions, epoch, checks)
    for conditional in _evaluated_conditionals(unit, offsets):
        checks.branches += conditional.restated(unit.taken_branches)


def guard_callee(unit: Unit, callee: Function, epoch: int, checks: Checks) -> None:
    """Guard what is in and around a function of this file, as far as its macros still stand at `epoch`."""
    segments = unit.tokens.segments_of(callee.tokens[1:])
    _guard_macros(unit, callee.tokens[1:], epoch, checks)
    for conditional in _evaluated_conditionals(unit, range(len(unit.source.text))):
        start = conditional.directives[0].start
        if start < segments[-1].end and conditional.end > segments[0].start:
            then = unit.tokens.segment_at(start).epoch
            words = unit.macros.reachable(word for token in conditional.directives for word in token.words or ())
            if all(unit.macros.lookup(word, then) == unit.macros.lookup(word, epoch) for word in words):
                checks.branches += conditional.restated(unit.taken_branches)


def _guard_macros(unit: Unit, positions: range, epoch: int, checks: Checks) -> None:
    for segment in unit.tokens.segments_of(positions):
        tokens = unit.source.tokens_between(segment.start, segment.end)
        pending = [token.text for token in reversed(tokens) if token.words is None]
        seen = set()
        while pending:
            name = pending.pop()
            macro = unit.macros.lookup(name, segment.epoch)
            if name in seen or not macro or macro.is_system or macro != unit.macros.lookup(name, epoch):
                continue
            seen.add(name)
            if not (segment.hides_constants and unit.is_hidden(name)):
                pending += sorted(macro.mentions)
                if (pair := macro.use_and_meaning) and pair not in checks.same_text:
                    checks.same_text.append(pair)


def _evaluated_conditionals(unit: Unit, offsets: range) -> list[Conditional]:
    found = conditionals_in(unit.source.tokens_between(offsets.start, offsets.stop))
    return [
        conditional for conditional in found if conditional.has_code and conditional.is_reached(unit.taken_branches)
    ]


def guard_types(state: State, reference: Reference) -> None:
    """Assert an element's type, which brackets index arrays rather than pointers, and `restrict`."""
    root = reference.place.root
    if reference.type is POINTER or not isinstance(reference.place.type, Scalar) or state.usage.is_local(root):
        return
    text = root.name
    for step in reference.place.steps:
        if isinstance(step, Subscript) and step.is_restrict:
            same = f"__typeof__({text}) *, __typeof__({text}) __restrict *"
            state.assertions[f"__builtin_types_compatible_p({same})"] = None
        elif isinstance(step, Subscript) and not step.through_pointer:
            state.assertions[f"!__builtin_types_compatible_p(__typeof__({text}), __typeof__(&{text}[0]))"] = None
        text += f".{step}" if isinstance(step, str) else "[0]"
    state.assert_type(text, reference.type)


def guard_typedef(state: State, text: str, declared: CType) -> None:
    """Assert the numbers that an lvalue of some type is made of."""
    if isinstance(declared, Scalar):
        state.assert_type(text, declared)
    elif isinstance(declared, ArrayOf):
        guard_typedef(state, f"{text}[0]", declared.element)
    elif isinstance(declared, Struct):
        for name, member in declared.members.items():
            guard_typedef(state, f"{text}.{name}", member)
