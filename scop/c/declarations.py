"""Declarations, read from tokens. Their names are found at once, and their types on first use.

Most of a preprocessed file is system headers full of extensions that no parser knows whole. So
finding names needs only balanced brackets, and what cannot be understood becomes an `Opaque` type
that matters only if a region uses it.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from polygen.scop.c import ctypes
from polygen.scop.c.ctypes import BASIC_WORDS, ArrayOf, CType, FunctionOf, Opaque, Pointer, Struct, basic_type
from polygen.scop.c.lexer import is_name
from polygen.scop.c.tokens import PreprocessedTokens

QUALIFIERS = frozenset({"const", "volatile", "restrict", "_Atomic"})
STORAGE = frozenset("typedef extern static auto register inline _Noreturn _Thread_local".split())
TAGS = frozenset({"struct", "union", "enum"})
_WITH_ARGUMENTS = frozenset({"__attribute__", "__declspec", "_Alignas", "asm"})
_BUILTIN_TYPES = frozenset(
    "__int128 __int128_t __uint128_t __float128 __fp16 __bf16 _Float16 _Float32 _Float32x _Float64 _Float64x "
    "_Float128 __builtin_va_list __auto_type".split()
)
_BASIC_OR_BUILTIN = BASIC_WORDS | _BUILTIN_TYPES
_SPECIFIERS = _BASIC_OR_BUILTIN | QUALIFIERS | STORAGE | TAGS | (_WITH_ARGUMENTS - {"asm"}) | {"typeof"}
KEYWORDS = _SPECIFIERS | frozenset(
    "if else for while do switch case default break continue goto return sizeof _Alignof _Static_assert".split()
)
# Attributes that change what a declaration stores, or where.
_TYPE_ATTRIBUTES = frozenset({"vector_size", "ext_vector_type", "mode", "alias", "cleanup", "may_alias"})
_FOREVER = 1 << 62  # as `visible_until`

_Kind = Literal["object", "parameter", "typedef", "enumerator", "tag"]


def is_identifier(word: str) -> bool:
    return is_name(word) and word not in KEYWORDS


@dataclass(eq=False, repr=False)
class Declaration:
    """One declared name, with the positions of its parts. The name of a tag is `tag NAME`."""

    name: str
    kind: _Kind
    position: int
    scope: "SymbolTable"
    specifiers: range = range(0)
    declarator: range = range(0)
    initializer: range | None = None
    visible_until: int = _FOREVER
    body: range | None = None  # of a function or a struct, braces included
    previous: "Declaration | None" = None  # the enumerator before this one
    serial: int = 0  # of a variable that stands in no text, but was made for one nest

    @cached_property
    def words(self) -> frozenset[str]:
        """The specifiers that are not inside brackets."""
        return frozenset(map(self.scope.tokens.__getitem__, self.scope.tokens.outermost(self.specifiers)))

    @property
    def is_automatic(self) -> bool:
        return self.scope.parent is not None and not self.words & {"static", "extern"}

    @property
    def has_size(self) -> bool:
        """Whether `sizeof` gives all that it holds. It does not count a flexible array member."""
        if isinstance(self.type, ArrayOf):
            return bool(self.type.length or self.initializer)
        last: CType = self.type
        while isinstance(last, Struct) and last.members:
            last = next(reversed(last.members.values()))
        return not isinstance(last, ArrayOf) or bool(last.length)

    @cached_property
    def type(self) -> CType:
        declared = self.scope._apply_declarator(self.scope._base_type(self.specifiers), self.declarator)
        if self.kind == "parameter" and isinstance(declared, ArrayOf):
            qualifiers = [self.scope.tokens[position] for position in declared.length]
            return Pointer(declared.element, "restrict" in qualifiers)
        return declared


class SymbolTable:
    """The declarations of the file, or of one function with all its blocks, by name."""

    def __init__(self, tokens: PreprocessedTokens, parent: "SymbolTable | None" = None) -> None:
        self.tokens, self.parent = tokens, parent
        self.names: dict[str, list[Declaration]] = defaultdict(list)

    def lookup(self, name: str, position: int) -> Declaration | None:
        for declaration in reversed(self.names.get(name, ())):
            if declaration.position <= position < declaration.visible_until:
                return declaration
        return self.parent.lookup(name, position) if self.parent else None

    def is_typedef(self, position: int) -> bool:
        declaration = self.lookup(self.tokens[position], position)
        return declaration is not None and declaration.kind == "typedef"

    def starts_declaration(self, position: int) -> bool:
        return self.tokens[position] in _SPECIFIERS or self.is_typedef(position)

    def declare(self, within: range, until: int = _FOREVER, *, parameter: bool = False) -> list[Declaration]:
        """Enter the names of one declaration, given without its semicolon, as visible up to `until`."""
        found = self._read(within, until, parameter)
        for declaration in found:
            self.names[declaration.name].append(declaration)
        return found

    def _read(self, within: range, until: int, parameter: bool = False) -> list[Declaration]:
        tokens = self.tokens
        specifiers = range(within.start, self._end_of_specifiers(within, until))
        is_typedef = tokens.find(("typedef",), specifiers) < specifiers.stop
        kind: _Kind = "parameter" if parameter else "typedef" if is_typedef else "object"
        found = []
        for part in tokens.split(",", range(specifiers.stop, within.stop)):
            declarator, value = self._split_initializer(part)
            if (position := self._name_in(declarator)) is not None:
                found.append(Declaration(tokens[position], kind, position, self, specifiers, declarator, value, until))
        return found

    def _split_initializer(self, part: range) -> tuple[range, range | None]:
        equals = self.tokens.find(("=",), part)
        return range(part.start, equals), range(equals + 1, part.stop) if equals < part.stop else None

    def _end_of_specifiers(self, within: range, until: int) -> int:
        tokens, position, has_type = self.tokens, within.start, False
        while position < within.stop:
            word = tokens[position]
            if word in TAGS:
                position, has_type = self._enter_tag(position, until), True
            elif word in _SPECIFIERS:
                takes_group = word in _WITH_ARGUMENTS or (word in ("typeof", "_Atomic") and tokens[position + 1] == "(")
                has_type |= word in _BASIC_OR_BUILTIN or (takes_group and word not in _WITH_ARGUMENTS)
                position = tokens.skip(position + 1) if takes_group else position + 1
            elif not has_type and self.is_typedef(position):
                position, has_type = position + 1, True
            elif word == "[" == tokens[position + 1]:
                position = tokens.skip(position)
            else:
                break
        return position

    def _after_attributes(self, position: int) -> int:
        while self.tokens[position] in _WITH_ARGUMENTS:
            position = self.tokens.skip(position + 1)
        return position

    def tag_at(self, keyword: int) -> tuple[str | None, int]:
        """The name of a struct, union or enum, and the position after it."""
        position = self._after_attributes(keyword + 1)
        return (f"tag {self.tokens[position]}", position + 1) if is_name(self.tokens[position]) else (None, position)

    def _enter_tag(self, keyword: int, until: int) -> int:
        tokens = self.tokens
        name, brace = self.tag_at(keyword)
        if tokens[brace] != "{":
            return brace
        body = range(brace, tokens.skip(brace))
        if name:
            self.names[name].append(Declaration(name, "tag", keyword, self, body=body, visible_until=until))
        previous = None
        for part in tokens.split(",", tokens.inside(brace)) if tokens[keyword] == "enum" else ():
            previous = Declaration(tokens[part.start], "enumerator", part.start, self, previous=previous)
            previous.initializer, previous.visible_until = self._split_initializer(part)[1], until
            self.names[previous.name].append(previous)
        return body.stop

    def _name_in(self, declarator: range) -> int | None:
        position = declarator.start
        while (position := self._after_attributes(position)) < declarator.stop:
            word = self.tokens[position]
            if word not in ("*", "(") and word not in QUALIFIERS:
                return position if is_name(word) and word not in _SPECIFIERS else None
            position += 1
        return None

    def _base_type(self, specifiers: range) -> CType:
        tokens, position = self.tokens, specifiers.start
        words: list[str] = []
        named: CType | None = None
        while position < specifiers.stop:
            word = tokens[position]
            if word in ("volatile", "_Atomic"):
                return Opaque(word.strip("_").lower())
            if word in _BUILTIN_TYPES or word == "typeof" or self._changes_type(position):
                return Opaque(f"declared with {word}")
            if word in TAGS:
                named = self.type_of_tag(position)
                position = self.tag_at(position)[1]
                continue
            if word in BASIC_WORDS:
                words.append(word)
            elif self.is_typedef(position) and (typedef := self.lookup(word, position)):
                named = typedef.type
            position = tokens.skip(position)
        if isinstance(named, Pointer) and tokens.find(("restrict",), specifiers) < specifiers.stop:
            return replace(named, restrict=True)
        return named or basic_type(words)

    def _changes_type(self, position: int) -> bool:
        tokens = self.tokens
        inside = tokens.inside(position + 1) if tokens[position] == "__attribute__" else ()
        return any(tokens[inner].strip("_") in _TYPE_ATTRIBUTES for inner in inside)

    def type_of_tag(self, keyword: int) -> CType:
        tokens = self.tokens
        name, brace = self.tag_at(keyword)
        if tokens[keyword] == "enum":
            tag = self.lookup(name, keyword) if name else None
            return self._enum_type(brace if tokens[brace] == "{" else tag.body.start if tag and tag.body else None)

        def find_tag() -> Declaration | None:
            is_elsewhere = name and tokens[brace] != "{"
            return (
                (self.lookup(name, keyword) or self.lookup(name, len(tokens.texts))) if name and is_elsewhere else None
            )

        def find_body() -> range:
            tag = find_tag()
            return range(brace, tokens.skip(brace)) if tokens[brace] == "{" else (tag and tag.body) or range(0)

        def read_members(start: int) -> dict[str, CType]:
            tag = find_tag()
            return (tag.scope if tag else self)._read_members(start)

        layout = Struct(find_body, read_members)
        return ctypes.UnionType("a union", layout) if tokens[keyword] == "union" else layout

    def _enum_type(self, brace: int | None) -> CType:
        """An enum's type, which the output asserts. GCC and Clang choose `unsigned` unless a value is negative."""
        words = self.tokens.texts[brace - 2 : self.tokens.skip(brace) + 1] if brace else ["~"]
        is_negative = any(pair == ("=", "-") for pair in pairwise(words))
        if {"~", "__attribute__", ")"} & set(words) or ("-" in words and not is_negative):
            return Opaque("of an enumerated type whose representation is not evident")
        return basic_type(["int"] if is_negative else ["unsigned"])

    def _read_members(self, brace: int) -> dict[str, CType]:
        members: dict[str, CType] = {}
        for line in self.tokens.split(";", self.tokens.inside(brace)):
            found = self._read(line, _FOREVER)
            if not found and isinstance(unnamed := self._base_type(line), Struct):
                members |= unnamed.members
            elif not found and isinstance(unnamed, ctypes.UnionType):
                members |= dict.fromkeys(unnamed.layout.members, Opaque("part of a union"))
            for member in found:
                is_bit_field = self.tokens.find((":",), member.declarator) < member.declarator.stop
                members[member.name] = Opaque("a bit-field") if is_bit_field else member.type
        return members

    def member_positions(self, brace: int) -> list[int]:
        """The positions of the names that the body of a struct declares."""
        lines = self.tokens.split(";", self.tokens.inside(brace))
        return [member.position for line in lines for member in self._read(line, _FOREVER)]

    def _apply_declarator(self, base: CType, declarator: range) -> CType:
        """Apply a declarator, which C reads from the name outward, to the type of its specifiers."""
        tokens, position = self.tokens, declarator.start
        inner: range | None = None
        suffixes: list[int] = []
        named = False
        while position < declarator.stop:
            word = tokens[position]
            if self._changes_type(position) or (word == "asm" and not suffixes):
                return Opaque(f"declared with {word}")
            if word in _WITH_ARGUMENTS:
                position += 1
            elif word == "*":
                base = Pointer(base)
            elif word == "restrict" and isinstance(base, Pointer):
                base = replace(base, restrict=True)
            elif word in ("volatile", "_Atomic"):
                base = Opaque("volatile")
            elif word == "(" and not named:
                inner, named = tokens.inside(position), True
            elif word in ("(", "["):
                suffixes.append(position)
            elif word != "const":
                named = True
            position = tokens.skip(position)
        for bracket in reversed(suffixes):
            base = (ArrayOf if tokens[bracket] == "[" else FunctionOf)(base, tokens.inside(bracket))
        return self._apply_declarator(base, inner) if inner else base
