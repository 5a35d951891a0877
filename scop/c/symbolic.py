"""Keep size macros symbolic: preprocess the file again with them hidden, so that `N` stays `N`.

A macro is hidden if it keeps one meaning and expands to a self-contained integer constant. Numbers
from system headers (`M_PI`, `INFINITY`, `I`) are hidden too, since their expansions are not always
C that a parser knows. Each segment is checked against the first run, and keeps that run's tokens
if hiding changed anything else, as pasting `N` into a name would.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from polygen.scop.c import literals
from polygen.scop.c.lexer import is_name, match_brackets
from polygen.scop.c.macros import MacroTable
from polygen.scop.c.preprocess import CUT, Preprocessed, Segment, read_output, run_preprocessor
from polygen.scop.c.source import Source, decode
from polygen.scop.model.types import DOUBLE, FLOAT, LONG_DOUBLE, Scalar, complex_of

OPERATORS = frozenset("( ) + - * / % << >> & | ^ ~ ! < > <= >= == != && || ? :".split())
_BUILTIN_NUMBER = re.compile(r'\(*__builtin_(?:inf|huge_val|nan)([fl]?)\((?:"")?\)\)*')
_IMAGINARY_UNIT = re.compile(r"\(__extension__1\.0(?:iF|Fi)\)")


@dataclass(frozen=True)
class HiddenMacro:
    """`type` is set where `expansion` cannot be parsed to find it."""

    expansion: tuple[str, ...]
    type: Scalar | None = None


def hide_constants(source: Source, unit: Preprocessed) -> dict[str, HiddenMacro]:
    """Rewrite the segments of `unit` in place, and return the macros now left unexpanded in them."""
    macros = unit.macros
    plain: list[Segment] = []
    words: set[str] = set()
    for segment in unit.segments:
        saved = source.tokens_between(segment.start, segment.end)
        texts = {token.text for token in saved}
        if segment.tokens and all(token.words is None for token in saved) and any(text in macros for text in texts):
            plain.append(segment)
            words |= texts
    used = {name for name in macros.reachable(words) if name in macros}
    last = len(macros.changes)
    candidates = [
        name
        for name in sorted(used)
        if (macro := macros.lookup(name, last)) and macro.parameters is None
        if all(macros.is_stable(word) for word in macros.reachable([name]) if word in macros)
    ]
    hidden = {}
    for name, expansion in zip(candidates, replay(macros, used, [(last, name) for name in candidates]), strict=False):
        macro = macros.lookup(name, last)
        if macro and (constant := _as_constant(expansion, macro.is_system)):
            hidden[name] = constant
    if not hidden:
        return hidden
    texts_to_expand = [(segment.epoch, source.text[segment.start : segment.end]) for segment in plain]
    for segment, tokens in zip(plain, replay(macros, used - hidden.keys(), texts_to_expand), strict=False):
        restored = [word for token in tokens for word in (hidden[token].expansion if token in hidden else [token])]
        if restored == segment.tokens:
            segment.tokens, segment.hides_constants = tokens, True
    return hidden


def replay(
    macros: MacroTable, names: set[str], texts: list[tuple[int, str]], flags: Sequence[str] = ("-nostdinc",)
) -> list[list[str]]:
    """Expand each text with the macros of its epoch, but only those in `names`. Empty on failure."""
    if not texts:
        return []
    lines, done = [], 0
    for epoch, text in texts:
        for name, macro in macros.changes[done:epoch]:
            if name in names:
                lines += [f"#undef {name}", macro.definition if macro else ""]
        lines.append(f"{CUT}0 {text.removeprefix(chr(0xFEFF))}")
        done = epoch
    run = run_preprocessor("\n".join(lines) + "\n", ["-undef", *flags])
    return [] if run.returncode else [segment.tokens for segment in read_output(decode(run.stdout)).segments[1:]]


def _as_constant(tokens: list[str], is_system: bool) -> HiddenMacro | None:
    text = "".join(tokens)
    if is_system and (builtin := _BUILTIN_NUMBER.fullmatch(text)):
        return HiddenMacro(tuple(tokens), {"f": FLOAT, "": DOUBLE, "l": LONG_DOUBLE}[builtin[1]])
    if is_system and _IMAGINARY_UNIT.fullmatch(text):
        return HiddenMacro(tuple(tokens), complex_of(FLOAT))
    operands = [token for token in tokens if token not in OPERATORS]
    is_primary = len(tokens) == 1 or (text.startswith("(") and match_brackets(tokens)[0] == len(tokens) - 1)
    if not operands or not is_primary or any(is_name(token) for token in operands):
        return None
    kinds = [literals.type_of(token) for token in operands]
    return HiddenMacro(tuple(tokens)) if all(kind and (is_system or kind.is_integer) for kind in kinds) else None
