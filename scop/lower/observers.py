"""What a file can see of a nest besides its data: the floating-point flags, `errno`, and the stack that calls take."""

from collections.abc import Iterator

from polygen.scop.c.ctypes import ArrayOf, CType, Struct, Union
from polygen.scop.c.lexer import is_name
from polygen.scop.c.passages import is_from_system
from polygen.scop.c.structure import Function
from polygen.scop.c.unit import Unit
from polygen.scop.lower import library
from polygen.scop.lower.constants import current_value
from polygen.scop.lower.purity import Purity
from polygen.scop.lower.syntax import Syntax
from polygen.scop.model.scop import Observers
from polygen.scop.model.types import Scalar

_FLAG_READERS = frozenset("fetestexcept fegetexceptflag feupdateenv FENV_ACCESS _MM_GET_EXCEPTION_STATE".split())
# These count only where the file spells them out: the macros that set flush-to-zero expand to them too.
_STATUS_READERS = frozenset({"_mm_getcsr", "__builtin_ia32_stmxcsr"})
_ERRNO = "( * __errno_location ( ) )"
_REPORTERS = frozenset({"perror", "err", "warn"})
_OUTPUT = frozenset("printf fprintf puts fputs putchar fflush strerror".split())
_MATH_ERRORS = frozenset({"0", "33", "34", "EDOM", "ERANGE"})
_SMALL_FRAMES = 16 << 10  # bytes that any thread's stack has to spare
_UNBOUNDED = "1e18"


def observers_of(syntax: Syntax, purity: Purity) -> Observers:
    """For a nest, once `purity` has seen all its calls."""
    unit, callees = syntax.unit, purity.known
    functions = [
        function for function in unit.outline.functions if not is_from_system(unit.tokens, function.tokens.start)
    ]
    words = {word for function in functions for word in unit.tokens.texts[function.tokens.start : function.tokens.stop]}
    words.update(word for pragmas in unit.tokens.pragmas.values() for pragma in pragmas for word in pragma.words)
    return Observers(
        reads_flags=unit.names_any(*_FLAG_READERS, *_STATUS_READERS) or not words.isdisjoint(_FLAG_READERS),
        reads_errno=any(_reads_errno(unit, f, texts) for f in functions for texts in _spellings(unit, f)),
        errno_setter=next((name for name, f in callees.items() if f.in_library and library.sets_errno(name)), ""),
        stack_bytes=_stack_bytes(syntax, purity),
    )


def _spellings(unit: Unit, function: Function) -> Iterator[list[str]]:
    """A function's words as preprocessed, and as saved, with the branches that other builds take."""
    expanded = " ".join(unit.tokens.texts[function.tokens.start : function.tokens.stop])
    yield expanded.replace(_ERRNO, "errno").split(" ")
    if unit.is_in_file(function):
        segments = unit.tokens.segments_of(function.tokens)
        yield [token.text for token in unit.source.tokens_between(segments[0].start, segments[-1].end)]


def _reads_errno(unit: Unit, function: Function, texts: list[str]) -> bool:
    """Whether a function may see what a math function in a nest left in `errno`.

    Not if it has just assigned it, tests it for another error, or reports the failure of another call.
    """
    if "errno" not in texts and _REPORTERS.isdisjoint(texts):
        return False
    is_assigned = follows_loops = False
    for position, word in enumerate(texts):
        is_call = texts[position + 1 : position + 2] == ["("] and is_name(word)
        if word == "errno":
            operator, operand, *_ = [*texts[position + 1 : position + 3], "", ""]
            is_report = texts[position - 2 : position] == ["strerror", "("]
            is_other_error = operator in ("==", "!=") and operand not in _MATH_ERRORS and operand != "("
            if operator == "=":
                is_assigned, follows_loops = True, False
            elif follows_loops if is_report else not (is_assigned or is_other_error):
                return True
        elif is_call and word in _REPORTERS:
            if follows_loops:
                return True
        elif word in ("for", "while", "do", "goto") or (is_call and word in unit.outline.by_name):
            is_assigned, follows_loops = False, True
        elif is_call and word not in _OUTPUT and (called := unit.outline.scope.lookup(word, function.tokens.stop)):
            follows_loops &= called.name in library.FUNCTIONS
    return False


def _stack_bytes(syntax: Syntax, purity: Purity) -> str:
    """A bound on the local variables of the user's functions that a nest calls, as C. Empty if they are few."""
    known, terms = 0, list[str]()
    for callee in (callee for callee in purity.known.values() if not callee.in_library):
        if callee.definition is None:
            return _UNBOUNDED
        for variables in callee.definition.scope.names.values():
            for variable in (variable for variable in variables if variable.kind == "object" and variable.is_automatic):
                items = max(1, len(variable.initializer or ()))
                for size, lengths in _parts(syntax, variable.type, items):
                    known += size * (not lengths)
                    terms += [" * ".join([f"{size}.0", *lengths])] if lengths else []
    if any(_UNBOUNDED in term for term in terms):
        return _UNBOUNDED
    return " + ".join([str(known), *terms]) if terms or known > _SMALL_FRAMES else ""


def _parts(syntax: Syntax, declared: CType, items: int) -> Iterator[tuple[int, list[str]]]:
    """Terms that add up to at least a type's size: bytes, times some lengths that depend on size macros."""
    if isinstance(declared, Struct | Union):
        for member in (declared if isinstance(declared, Struct) else declared.layout).members.values():
            yield from _parts(syntax, member, items)
            yield 16, []  # padding
    elif isinstance(declared, ArrayOf):
        count, lengths = _length(syntax, declared.length) if declared.length else (items, [])
        yield from ((size * count, [*inner, *lengths]) for size, inner in _parts(syntax, declared.element, items))
    else:
        yield declared.size if isinstance(declared, Scalar) else 64, []


def _length(syntax: Syntax, tokens: range) -> tuple[int, list[str]]:
    unit = syntax.unit
    value = current_value(syntax, unit.parse_expression(tokens))
    names = [position for position in tokens if is_name(unit.tokens[position])]
    if value is None:
        return 1, [_UNBOUNDED]
    if names and all(map(unit.hidden_macro, names)):  # the output may be built with other values of them
        return 1, [f"({' '.join(unit.tokens.texts[tokens.start : tokens.stop])})"]
    return value, []
