"""Find what a file can observe of a nest besides its data: floating-point flags, `errno`, signals, and stack use."""

from collections.abc import Iterator

from polygen.scop.c import library
from polygen.scop.c.ctypes import ArrayOf, CType, Struct, UnionType
from polygen.scop.c.lexer import is_name
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.lower.calls.purity import PurityChecker
from polygen.scop.lower.integers.constants import estimate_value
from polygen.scop.lower.surroundings.errno_reads import reads_errno
from polygen.scop.lower.syntax import Syntax
from polygen.scop.model.scop import ObservedState
from polygen.scop.model.types import Scalar

_FLAG_READERS = frozenset("fetestexcept fegetexceptflag feupdateenv FENV_ACCESS _MM_GET_EXCEPTION_STATE".split())
_SIGNAL_BLOCKERS = frozenset("sigprocmask pthread_sigmask sigblock sighold".split())
_SMALL_FRAMES = 16 << 10  # bytes that any thread's stack has to spare
_UNBOUNDED = "1e18"


def observers_of(syntax: Syntax, purity: PurityChecker) -> ObservedState:
    """The observers of a nest. `purity` must have seen all its calls."""
    unit, callees = syntax.unit, purity.known
    words = unit.listing.tokens.all_words  # of all branches
    return ObservedState(
        reads_flags=reads_flags(unit),
        reads_errno=reads_errno(unit),
        blocks_signals=not _SIGNAL_BLOCKERS.isdisjoint(words),
        errors=frozenset(error for name, f in callees.items() if f.in_library for error in library.errors_of(name)),
        stack_bytes=_bound_stack(syntax, purity),
    )


def reads_flags(unit: TranslationUnit) -> bool:
    words = unit.listing.tokens.all_words
    # Setting flush-to-zero reads the status register too, only to store it again.
    return not _FLAG_READERS.isdisjoint(words) or words["_mm_getcsr"] > words["_mm_setcsr"]


def _bound_stack(syntax: Syntax, purity: PurityChecker) -> str:
    """A bound on the local variables of the user's functions that a nest calls, as C. Empty if they are few."""
    known, terms = 0, list[str]()
    for callee in (callee for callee in purity.known.values() if not callee.in_library):
        if callee.definition is None:
            return _UNBOUNDED
        for variables in callee.definition.scope.names.values():
            for variable in (variable for variable in variables if variable.kind == "object" and variable.is_automatic):
                elements = max(1, len(variable.initializer or ()))
                for size, lengths in _bound_size(syntax, variable.type, elements):
                    known += size * (not lengths)
                    terms += [" * ".join([f"{size}.0", *lengths])] if lengths else []
    if any(_UNBOUNDED in term for term in terms):
        return _UNBOUNDED
    return " + ".join([str(known), *terms]) if terms or known > _SMALL_FRAMES else ""


def _bound_size(syntax: Syntax, declared: CType, elements: int) -> Iterator[tuple[int, list[str]]]:
    """Terms that add up to at least a type's size: bytes, times some lengths that depend on size macros."""
    if isinstance(declared, Struct | UnionType):
        for member in (declared if isinstance(declared, Struct) else declared.layout).members.values():
            yield from _bound_size(syntax, member, elements)
            yield 16, []  # padding
    elif isinstance(declared, ArrayOf):
        count, lengths = _bound_length(syntax, declared.length) if declared.length else (elements, [])
        for size, inner in _bound_size(syntax, declared.element, elements):
            yield size * count, [*inner, *lengths]
    else:
        yield declared.size if isinstance(declared, Scalar) else 64, []


def _bound_length(syntax: Syntax, tokens: range) -> tuple[int, list[str]]:
    unit = syntax.unit
    value = estimate_value(syntax, unit.parse_expression(tokens))
    names = [position for position in tokens if is_name(unit.tokens[position])]
    if value is None:
        return 1, [_UNBOUNDED]
    if names and all(map(unit.hidden_macro, names)):  # the output may be built with other values of them
        return 1, [f"({' '.join(unit.tokens.words(tokens))})"]
    return value, []
