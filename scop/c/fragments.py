"""Conservative tests on fragments of C that cannot be parsed: the text of a skipped branch, or a macro's body."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from polygen.scop.c.ctypes import BASIC_WORDS
from polygen.scop.c.declarations import QUALIFIERS, STORAGE, TAGS, is_identifier
from polygen.scop.c.lexer import is_name, match_brackets

# These change nothing that a pure function computes, or that a variable holds.
HINT_ATTRIBUTES = frozenset(
    "const pure always_inline gnu_inline noinline noclone noipa flatten artificial unused used hot cold nothrow leaf "
    "visibility warn_unused_result deprecated aligned".split()
)
_FREE_ATTRIBUTES = HINT_ATTRIBUTES - {"const", "pure", "used"}  # the proofs of purity and of dead arrays read those
# Where the model needs a pointer to be `restrict`, its type is asserted.
_HINT_WORDS = set("inline __inline __inline__ __forceinline restrict __restrict __restrict__ __extension__".split())
_LOOP_PRAGMA = re.compile(
    r"(omp (parallel for|simd|unroll|tile)|GCC (ivdep|unroll|novector)|clang loop|ivdep|(no)?unroll|unroll_and_jam|simd"
    r"|(no)?vector|loop_count|pencil independent$)\b"
)
INDEPENDENT = ["pencil", "independent"]  # the user's word that no iteration of a loop depends on another
_DECLARING_PRAGMAS = frozenset({"threadprivate", "weak", "redefine_extname"})
_STARTS_DECLARATION = BASIC_WORDS | QUALIFIERS | STORAGE | TAGS | {"__attribute__", "__thread", "__typeof__", "typeof"}


def is_loop_hint(pragma: Sequence[str]) -> bool:
    """Whether the words after `#pragma` annotate a loop, and can be replaced along with it."""
    return bool(_LOOP_PRAGMA.match(" ".join(pragma)))


def is_declaring_pragma(words: Sequence[str]) -> bool:
    """Whether these words may be, or make, a pragma that changes what the names in it stand for."""
    return not _DECLARING_PRAGMAS.isdisjoint(words_in(words))


def words_in(words: Sequence[str]) -> set[str]:
    """The names and numbers among some tokens, also those inside strings."""
    return set(re.findall(r"\w+", " ".join(words)))


def count_arguments(words: Sequence[str]) -> int:
    return sum(word == "," and not depth for word, depth in zip(words, _depths(words), strict=True)) + bool(words)


def _depths(words: Sequence[str]) -> Iterator[int]:
    """How many parentheses are open after each word."""
    return accumulate((word == "(") - (word == ")") for word in words)


def strip_hints(words: Sequence[str]) -> list[str]:
    """Leave out keywords, attributes and pragmas that only advise the compiler."""
    partners, kept, at = match_brackets(words), [], 0
    while at < len(words):
        end = partners[at + 1] if "(" in words[at + 1 : at + 2] else at
        inside = words[at + 2 : end]
        if words[at] in ("__attribute__", "__attribute") and inside:
            names = (word for word, depth in zip(inside, _depths(inside), strict=True) if depth == 1 and is_name(word))
            is_hint = all(name.strip("_") in _FREE_ATTRIBUTES for name in names)
        else:
            is_hint = words[at] == "_Pragma" and len(inside) == 1 and is_loop_hint(inside[0].strip('"').split())
        kept += [] if is_hint or words[at] in _HINT_WORDS else [words[at]]
        at = end + 1 if is_hint else at + 1
    return kept


def find_declarator_words(words: Sequence[str], *, with_members: bool = False) -> Iterator[int]:
    """The places of a declaration's words outside initializers, array lengths and, by default, structs' members."""
    partners, at = match_brackets(words), 0
    in_initializer = False
    while at < len(words):
        in_initializer = words[at] == "=" or (in_initializer and words[at] not in (",", ";", ")"))
        is_left_out = in_initializer or words[at] == "[" or (words[at] == "{" and not with_members)
        yield from () if in_initializer else (at,)
        at = partners.get(at, at) + 1 if is_left_out else at + 1


def skeleton_of(words: Sequence[str], *, with_members: bool = False) -> list[str]:
    """The words of a declaration that decide what kind of thing it declares."""
    return strip_hints([words[at] for at in find_declarator_words(words, with_members=with_members)])


def declares_alike(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """Whether two declarations differ only in initializers, lengths and hints, and define no type."""
    return skeleton_of(theirs) == skeleton_of(ours) and "{" not in skeleton_of(ours)


def is_balanced(words: Sequence[str]) -> bool:
    return all(words.count(opening) == words.count(closing) for opening, closing in ("{}", "()", "[]"))


def is_complete(words: Sequence[str]) -> bool:
    """Whether the text cannot become part of a statement or declaration that follows it."""
    return not words or words[-1] in (";", "{", "}")


def find_declared_names(words: Sequence[str]) -> set[str]:
    """The names that the text may declare for the code after it. Errs towards more."""
    partners, found = match_brackets(words), set()
    at = int(bool(words) and words[0] == ",")  # as before one more parameter
    while at < len(words):
        word, following = words[at], words[at + 1 : at + 2]
        if word == "for" and following and (end := partners.get(at + 1)) and "{" in words[end + 1 : end + 2]:
            found |= find_declared_names(words[at + 2 : end]) if _is_left_open(words, partners, end + 1) else set()
        is_type_name = is_identifier(word) and any(after == "*" or is_name(after) for after in following)
        if is_type_name or word in _STARTS_DECLARATION:
            at = _read_declaration(words, partners, at, found)
            continue
        while at < len(words) and words[at] not in (";", "{", "}"):
            at = partners.get(at, at) + 1
        at = partners[at] + 1 if at in partners and not _is_left_open(words, partners, at) else at + 1
    return found


def _is_left_open(words: Sequence[str], partners: dict[int, int], brace: int) -> bool:
    return not is_balanced(words[brace : partners[brace] + 1])


def _read_declaration(words: Sequence[str], partners: dict[int, int], at: int, found: set[str]) -> int:
    """Add the names of the declaration that starts here, and return where it ends."""
    has_type = in_initializer = False
    while at < len(words) and words[at] != ";":
        word, before, after = words[at], words[at - 1] if at else "", words[at + 1] if at + 1 < len(words) else ""
        in_initializer = word == "=" or (in_initializer and word != ",")
        if word == "{" and not in_initializer:
            if before == ")":  # a function's body
                return partners[at] + 1
            found |= set(words[at : partners[at]]) if "enum" in words[max(0, at - 2) : at] else set()
        elif is_identifier(word) and not in_initializer:
            is_type = after != "{" if before in TAGS else not has_type and (after == "*" or is_name(after))
            found |= set() if is_type else {word}
        has_type |= word in BASIC_WORDS
        at = at + 1 if (word, after) == ("(", "*") and not in_initializer else partners.get(at, at) + 1
    return at + 1


def is_pasted_from(name: str, words: Collection[str]) -> bool:
    """Whether `##` can make a name of several of these words."""
    ends = {0}
    for start in range(len(name)):
        if start in ends:
            ends.update(end for end in range(start + 1, len(name) + bool(start)) if name[start:end] in words)
    return len(name) in ends
