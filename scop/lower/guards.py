"""Record what a nest took from macros and declarations, so that the output can assert it.

The output may be compiled with other -D options than it was translated with. Size macros follow
them; anything else that they change must stop the compiler rather than be ignored.
"""

import re

from polygen.scop.c.macros import Macro
from polygen.scop.c.preprocess import CONDITIONALS
from polygen.scop.c.unit import Unit
from polygen.scop.lower.references import POINTER, Reference
from polygen.scop.lower.state import State
from polygen.scop.lower.syntax import Subscript
from polygen.scop.model.checks import Checks
from polygen.scop.model.types import Scalar


def guard_text(unit: Unit, positions: range, offsets: range, epoch: int, checks: Checks) -> None:
    """Guard the macros and conditionals in a stretch of the file, as far as they still stand at `epoch`."""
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
                if (pair := _use_and_meaning(macro)) and pair not in checks.same_text:
                    checks.same_text.append(pair)
    checks.branches += _branches(unit, offsets)


def _use_and_meaning(macro: Macro) -> tuple[str, str] | None:
    body = re.sub(r"\s*##\s*", "", macro.body)
    if "#" in body or "_Pragma" in body or macro.name in macro.mentions or body.count("(") != body.count(")"):
        return None  # these cannot be restated outside a #define
    if macro.parameters is None:
        return macro.name, body
    names = [name.removesuffix("...") or "rest" for name in macro.parameters]
    return f"{macro.name}({', '.join(names)})", body.replace("__VA_ARGS__", "rest")


def _branches(unit: Unit, offsets: range) -> list[tuple[str, bool]]:
    """The conditional directives of a stretch, leaving out groups that choose nothing but pragmas."""
    stack: list[list[tuple[str, bool]]] = [[]]
    has_code: list[bool] = [False]
    was_taken: list[bool] = []
    for token in unit.source.tokens_between(offsets.start, offsets.stop):
        kind = token.words[0] if token.words else None
        if kind and kind.startswith("if"):
            stack.append([])
            has_code.append(False)
            was_taken.append(False)
        if kind in CONDITIONALS and was_taken:
            stack[-1].append((token.text, token.start in unit.taken_branches))
            was_taken[-1] |= token.start in unit.taken_branches
        elif kind == "endif" and was_taken:
            group, matters = stack.pop(), has_code.pop()
            if was_taken.pop() and not _ends_in_else(group):
                group.append(("#else", False))
            stack[-1] += [*group, ("#endif", True)] if matters else []
            has_code[-1] |= matters
        elif token.words is None:
            has_code[-1] = True
    return stack[0]


def _ends_in_else(group: list[tuple[str, bool]]) -> bool:
    depth = 0
    for text, _ in group[1:]:
        kind = re.sub(r"^#\s*", "", text)
        depth += kind.startswith("if") - kind.startswith("endif")
        if depth == 0 and kind.startswith("else"):
            return True
    return False


def guard_types(state: State, reference: Reference) -> None:
    """Assert an element's type, which brackets index arrays rather than pointers, and `restrict`."""
    root = reference.place.root
    if reference.type is POINTER or not isinstance(reference.place.type, Scalar) or state.usage.is_local(root):
        return
    text = root.name
    for step in reference.place.steps:
        if isinstance(step, Subscript) and step.is_restrict:
            same = f"__typeof__(&{text}), __typeof__({text}) __restrict *"
            state.assertions[f"__builtin_types_compatible_p({same})"] = None
        elif isinstance(step, Subscript) and not step.through_pointer:
            state.assertions[f"!__builtin_types_compatible_p(__typeof__({text}), __typeof__(&{text}[0]))"] = None
        text += f".{step}" if isinstance(step, str) else "[0]"
    state.assert_type(text, reference.type)
