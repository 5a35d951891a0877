"""Keep the user's macros from expanding in generated code, which holds expanded text and words of C's and OpenMP's."""

from collections.abc import Callable, Sequence

from polygen.scop.c.lexer import lex_plain


def shield(lines: Sequence[str], is_macro: Callable[[str], bool], is_wanted: Callable[[str], bool]) -> list[str]:
    """Suspend the macros around the lines, except those that the code uses by name because it `is_wanted`.

    Such a macro is suspended only around each pragma that has the same word, as a clause.
    """
    pragmas = {line: set(lex_plain(line)[2:]) for line in lines if line.lstrip().startswith("#pragma")}
    code = {word for line in lines if not line.lstrip().startswith(("#", "/*")) for word in lex_plain(line)}
    macros = set(filter(is_macro, code.union(*pragmas.values())))
    wanted = set(filter(is_wanted, macros & code))
    inside = [part for line in lines if line for part in _without(wanted & pragmas.get(line, set()), [line])]
    return _without(macros - wanted, inside)


def _without(macros: set[str], lines: list[str]) -> list[str]:
    names, margin = sorted(macros), lines[0].removesuffix(lines[0].lstrip()) if lines else ""
    before = [f"{margin}{line}" for name in names for line in (f'#pragma push_macro("{name}")', f"#undef {name}")]
    return [*before, *lines, *(f'{margin}#pragma pop_macro("{name}")' for name in names)]
