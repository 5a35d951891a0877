"""Keep the user's macros from expanding in generated code, which holds expanded text and words of C's and OpenMP's."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from polygen.codegen.c.rendering import indent_lines
from polygen.scop.c.lexer import lex_plain
from polygen.scop.c.unit import TranslationUnit

# The words of the runtime's directives, which cannot be renamed.
OPENMP_WORDS = frozenset({"omp", "barrier", "min", "num_threads", "parallel", "reduction"})
_RESERVED = re.compile("_[A-Z_]")


def shield(lines: Sequence[str], is_macro: Callable[[str], bool], is_wanted: Callable[[str], bool]) -> list[str]:
    """Suspend the macros around the lines, except those that the code uses by name because it `is_wanted`.

    Such a macro is suspended only around each pragma that has the same word, as a clause.
    """
    pragmas = {line: set(lex_plain(line)[2:]) for line in lines if line.lstrip().startswith("#pragma")}
    code = set(lex_plain(re.sub(r"(?m)^\s*#.*|/\*(?s:.*?)\*/", "", "\n".join(lines))))
    macros = set(filter(is_macro, code.union(*pragmas.values())))
    wanted = set(filter(is_wanted, macros & code))
    inside = [part for line in lines if line for part in suspend(wanted & pragmas.get(line, set()), [line])]
    return suspend(macros - wanted, inside)


def shield_at_file_scope(lines: Sequence[str], unit: TranslationUnit) -> list[str]:
    """Shield lines outside functions, where any of the file's macros may be defined, if only by -D."""
    return shield(lines, (macro_names_of(unit) | OPENMP_WORDS).__contains__, lambda _: False)


def macro_names_of(unit: TranslationUnit) -> set[str]:
    """Return the file's macros, also from branches of an #if that were not taken, without the names that C reserves."""
    directives = unit.source.tokens.directives.values()
    saved = (name for token in directives if token.directive == "define" for name in (token.words or ())[1:2])
    names = {*saved, *(name for name, macro in unit.macros.changes if macro)}
    return {name for name in names if not _RESERVED.match(name)}


def suspend(macros: Iterable[str], lines: Sequence[str], meanings: Mapping[str, str | None] = {}) -> list[str]:
    """Undefine the macros around the lines, or define them there as their new `meanings`."""
    names, margin = sorted(macros), lines[0].removesuffix(lines[0].lstrip()) if lines else ""
    before = []
    for name in names:
        before += [f'#pragma push_macro("{name}")', f"#undef {name}"]
        before += [f"#define {name} {meanings[name]}"] if meanings.get(name) else []
    after = [f'#pragma pop_macro("{name}")' for name in names]
    return [*indent_lines(before, margin), *lines, *indent_lines(after, margin)]
