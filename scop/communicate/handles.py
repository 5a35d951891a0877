"""Find the uses of distributed arrays outside the nests.

The pointer to such an array is only a handle, so every use of it must be one that can be rewritten or left alone:
allocating, freeing, testing, passing or assigning it to another of the names, `sizeof`, and single elements.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, product

from polygen.common.diagnostics import PolygenError, Span
from polygen.common.records import ValueRecord
from polygen.scop.c.ctypes import ArrayOf, Pointer, split_array
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.lexer import Token, is_name, match_brackets
from polygen.scop.c.outline import FunctionDefinition
from polygen.scop.c.passages import Unguardable
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.handle_guards import guards_at_end
from polygen.scop.communicate.knowledge import GlobalKnowledge
from polygen.scop.communicate.model import Uniformity
from polygen.scop.model.expr import ASSIGNMENTS
from polygen.scop.model.guards import Guard
from polygen.scop.model.types import Scalar

_ALLOCATORS = frozenset({"malloc", "calloc", "aligned_alloc"})
_TESTS = frozenset({"==", "!=", "&&", "||"})
_MAX_DIMENSIONS = 6
_STEPS = ("++", "--")


class ElementUpdate(ValueRecord):
    """An assignment to an element, or an increment or decrement of it."""

    operator: str
    offsets: range  # of the whole expression


class ElementUse(ValueRecord):
    """A read or an update of one element of a distributed array."""

    name: str
    offsets: range
    span: Span
    dimensions: int
    type: Scalar
    reached: Uniformity  # whether all ranks come here together
    change: ElementUpdate | None  # None if it is only read


def find_handle_uses(
    unit: TranslationUnit, names: Collection[str], nests: Sequence[range]
) -> tuple[list[Token | ElementUse], list[Guard]]:
    """The uses to rewrite outside the `nests`, given by their offsets. Raises `PolygenError` for any other kind.

    A token names the function of a call that allocates or frees. Under the guards, which are for the end of the file,
    another build has no further uses.
    """
    finder = _UseFinder(unit, names, nests)
    for name in sorted(set(names) - {variable.name for variable in finder.variables}):
        advice = "name the pointers that malloc gives, and the parameters that they are passed to"
        raise PolygenError(f"{unit.source.path} has no array {name!r} to distribute", code="distribute", help=advice)
    finder.check_expansions()
    try:
        return list(finder.find_uses()), guards_at_end(unit, {*names, *finder.takers}, finder.find_uncompiled())
    except Unguardable as why:
        raise PolygenError(f"the code that uses a distributed array {why}", code="distribute") from None


def _refusal(name: str, why: str, span: Span, advice: str) -> PolygenError:
    return PolygenError(f"'{name}' is distributed, so {why}", span, "distribute", advice)


def _element_at(texts: Sequence[str], partner: Mapping[int, int], at: int) -> tuple[int, int]:
    """The first and the last token of a name with its subscripts, and with any parentheses that only group that."""
    first = last = at
    while texts[last + 1] == "[":
        last = partner[last + 1]
    while (texts[first - 1], texts[last + 1]) == ("(", ")") and (
        not is_name(texts[first - 2]) or texts[first - 2] in ("return", "else", "do")
    ):
        first, last = first - 1, last + 1
    return first, last


def _is_changed(texts: Sequence[str], partner: Mapping[int, int], at: int) -> bool:
    """Whether the array that is named at a token has an element assigned, incremented or decremented there."""
    first, last = _element_at(texts, partner, at)
    return texts[at + 1] == "[" and (texts[first - 1] in _STEPS or texts[last + 1] in (*ASSIGNMENTS, *_STEPS))


class _UseFinder:
    def __init__(self, unit: TranslationUnit, names: Collection[str], nests: Sequence[range]) -> None:
        self._unit, self._names, self._nests = unit, names, nests
        self._knowledge = GlobalKnowledge(unit)
        self._saved = [token for token in unit.source.tokens if token.words is None]
        self._texts = [*(token.text for token in self._saved), "", "", ""]
        self._partner = match_brackets(self._texts)
        self._functions = list(filter(unit.is_in_file, unit.outline.functions))
        scopes = [unit.outline.scope, *(function.scope for function in self._functions)]
        self.variables = {
            variable: self._check_type(variable)
            for scope, name in product(scopes, names)
            for variable in scope.names.get(name, ())
            if variable.kind != "typedef" and isinstance(variable.type, Pointer | ArrayOf)
        }
        # The functions that take a distributed array.
        self.takers = {function.declaration.name: function for function in self._functions if self._slots(function)}

    def _check_type(self, variable: Declaration) -> tuple[int, Scalar]:
        """Refuse a variable that cannot be distributed, or return its number of dimensions and its elements' type."""
        span = self._unit.tokens.span(variable.position)
        if not isinstance(variable.type, Pointer):
            advice = f"allocate it, as in: double (*{variable.name})[m] = malloc(n * sizeof *{variable.name});"
            raise _refusal(variable.name, "it cannot be declared whole", span, advice)
        lengths, element = split_array(variable.type.target)
        if not isinstance(element, Scalar) or len(lengths) >= _MAX_DIMENSIONS:
            advice = f"use one allocation of numbers, with up to {_MAX_DIMENSIONS} dimensions"
            raise _refusal(variable.name, "it cannot have this type", span, advice)
        return 1 + len(lengths), element

    def check_expansions(self) -> None:
        """Refuse the uses that only the preprocessor's output shows."""
        unit, tokens = self._unit, self._unit.tokens
        named = (at for function in unit.outline.functions for at in function.tokens if tokens[at] in self._names)
        for at in (at for at in named if tokens[at - 1] not in (".", "->")):
            name, segment = tokens[at], tokens.segment_of(at)
            is_in_nest = any(segment.start in nest or segment.end - 1 in nest for nest in self._nests)
            if is_in_nest or unit.declaration_at(at) not in self.variables:
                continue
            words = set(unit.source.texts_between(segment.start, segment.end))
            if unit.outline.function_at(at) not in self._functions or name in unit.macros.reachable(words - {name}):
                advice = "write the subscripts out here, or put this in a region's loops"
                raise _refusal(name, "a macro or a header cannot use it outside a region", tokens.span(at), advice)
            is_stored = _is_changed(tokens.texts, tokens.partner, at)
            if is_stored and not self._is_changed_in(name, segment.start, segment.end):
                raise _refusal(name, "a macro cannot store to it", tokens.span(at), "write the assignment out")
            before = next(k for k in range(at - 1, 0, -1) if tokens[k] != "(")
            left = tokens[before - 1]
            if tokens[before] == "&" and not (left == "]" or (left[0].isalnum() and left != "return")):
                raise _refusal(name, "it has no address", tokens.span(at), "copy elements to an ordinary array")

    def _is_changed_in(self, name: str, start: int, end: int) -> bool:
        """Whether the saved text between two offsets changes an element of an array."""
        first, last = (bisect_left(self._saved, offset, key=lambda token: token.start) for offset in (start, end))
        return any(self._texts[at] == name and _is_changed(self._texts, self._partner, at) for at in range(first, last))

    def find_uncompiled(self) -> set[int]:
        """The offsets of the names that are in no function's body after preprocessing."""
        named = (at for at, token in enumerate(self._saved) if token.text in self._names)
        return {self._saved[at].start for at in named if self._place_of(at) is None}

    def find_uses(self) -> Iterator[Token | ElementUse]:
        openings: list[int] = []
        skipped_until = 0
        for at, token in enumerate(self._saved):
            openings = [opening for opening in openings if self._partner[opening] > at] + [at] * (token.text in "([{")
            is_in_nest = any(token.start in nest for nest in self._nests)
            if is_in_nest or at < skipped_until or self._texts[at - 1] in (".", "->"):
                continue
            if token.text == "sizeof":
                skipped_until = self._after_operand(at + 1)
            elif token.text in self.takers and self._place_of(at) is not None:
                self._check_call(at, self.takers[token.text])
            elif variable := self._variable_at(at):
                yield from self._read_use(at, variable, openings)

    def _read_use(self, at: int, variable: Declaration, openings: list[int]) -> Iterator[Token | ElementUse]:
        """Classify the use at a saved token, inside the brackets that open at `openings`."""
        texts, name, span = self._texts, variable.name, self._span(at)
        before, after = texts[at - 1], texts[at + 1]
        callee = texts[openings[-1] - 1] if openings and texts[openings[-1]] == "(" else ""
        is_argument = before in ("(", ",") and after in (")", ",")
        if self._unit.tokens.span(variable.position) == span:
            end = at + 1
            while texts[end] in (")", "["):
                end = self._partner.get(end, end) + 1
            yield from self._read_assigned(end + 1, name) if texts[end] == "=" else ()
        elif after == "[":
            ends = [at]
            while texts[ends[-1] + 1] == "[":
                ends.append(self._partner[ends[-1] + 1])
            dimensions, element = self.variables[variable]
            if len(ends) - 1 != dimensions:
                raise _refusal(name, "its rows have no address", span, "copy elements to an ordinary array")
            change = self._read_update(at) if _is_changed(texts, self._partner, at) else None
            offsets = self._offsets(*(_element_at(texts, self._partner, at) if change else (at, ends[-1])))
            reached = self._knowledge.of_reaching(self._place_of(at) or 0)
            yield ElementUse(name, offsets, span, dimensions, element, reached, change)
        elif after == "=" and before != "*":
            yield from self._read_assigned(at + 2, name)
        elif is_argument and callee == "free":
            yield self._saved[openings[-1] - 1]
        else:
            is_passed = callee in self.takers and at in self._arguments(openings[-1], self.takers[callee])
            is_copied = before == "=" and after in (";", ",") and self._is_handle_before(at - 1)
            is_tested = before == "!" or _TESTS & {before, after} or (is_argument and callee in ("if", "assert"))
            is_offset = before in ("*", "+", "-") or after in ("+", "-", "++", "--", "+=", "-=")
            if not (is_passed or is_copied or (is_tested and not is_offset)):
                advice = "only its elements can be used, or another variable that is distributed too"
                raise _refusal(name, "it is no ordinary pointer", span, advice)

    def _read_update(self, at: int) -> ElementUpdate:
        texts, (first, last) = self._texts, _element_at(self._texts, self._partner, at)
        if texts[first - 1] in _STEPS:
            return ElementUpdate(texts[first - 1], self._offsets(first - 1, last))
        operator, end, choices = texts[last + 1], last + 2, 0
        while operator not in _STEPS and texts[end] not in (";", ",", ")", "]", "}", "", ":" * (not choices)):
            choices += (texts[end] == "?") - (texts[end] == ":")
            end = self._partner.get(end, end) + 1
        offsets = self._offsets(first, end - 1)
        directives = [token.directive for token in self._unit.source.tokens_between(offsets.start, offsets.stop)]
        if sum(word.startswith("if") for word in directives) != directives.count("endif"):
            raise _refusal(texts[at], "a store to it cannot end inside an #if", self._span(at), "move the ';' out")
        return ElementUpdate(operator, offsets)

    def _offsets(self, first: int, last: int) -> range:
        return range(self._saved[first].start, self._saved[last].end)

    def _read_assigned(self, at: int, name: str) -> Iterator[Token]:
        """Check the value, starting at a token, that a distributed variable is assigned."""
        texts = self._texts
        at = self._partner[at] + 1 if texts[at] == "(" and is_name(texts[self._partner[at] + 1]) else at  # a cast
        is_call = texts[at] in _ALLOCATORS and texts[at + 1] == "("
        ends_there = texts[(self._partner[at + 1] if is_call else at) + 1] in (";", ",", ")")
        if not ends_there or not (is_call or texts[at] in ("0", "NULL") or self._variable_at(at)):
            advice = "assign it malloc(...), calloc(...) or aligned_alloc(...) itself, or another distributed array"
            raise _refusal(name, "polygen has to see its allocation", self._span(at), advice)
        yield from [self._saved[at]] * is_call

    def _is_handle_before(self, equals: int) -> bool:
        """Whether what is assigned to, or declared with an initializer, is a distributed variable itself."""
        opening = {last: first for first, last in self._partner.items()}
        at = equals - 1
        while self._texts[at] in (")", "]"):
            at = opening[at] - 1 if self._texts[at] == "]" else at - 1
        found = self._variable_at(at)
        return found is not None and (at == equals - 1 or self._unit.tokens.span(found.position) == self._span(at))

    def _slots(self, function: FunctionDefinition) -> list[int]:
        return [number for number, parameter in enumerate(function.parameters) if parameter in self.variables]

    def _arguments(self, opening: int, function: FunctionDefinition) -> list[int | None]:
        """For each distributed parameter, the argument if that is one token."""
        commas, at = [opening], opening + 1
        while at < self._partner[opening]:
            commas += [at] * (self._texts[at] == ",")
            at = self._partner.get(at, at) + 1
        words = [start + 1 if end == start + 2 else None for start, end in pairwise([*commas, at])]
        return [words[slot] if slot < len(words) else None for slot in self._slots(function)]

    def _check_call(self, at: int, function: FunctionDefinition) -> None:
        slots = self._slots(function)
        arguments = self._arguments(at + 1, function) if self._texts[at + 1] == "(" else [None] * len(slots)
        for slot, argument in zip(slots, arguments, strict=True):
            if argument is None or not self._variable_at(argument):
                why = f"every call of '{self._texts[at]}' has to pass it a distributed array"
                raise _refusal(function.parameters[slot].name, why, self._span(at), "add the argument to --distribute")

    def _variable_at(self, at: int) -> Declaration | None:
        place = self._place_of(at) if self._texts[at] in self._names else None
        found = None if place is None else self._unit.lookup(self._texts[at], place)
        return found if found in self.variables else None

    def _place_of(self, at: int) -> int | None:
        """A position of a saved token's word in its segment, within a function's body. None if there is none."""
        tokens, word = self._unit.tokens, self._texts[at]
        segment = tokens.segment_at(self._saved[at].start)
        first = tokens.first_of(segment)
        places = (place for place in range(first, first + len(segment.tokens)) if tokens[place] == word)
        return next(filter(self._unit.outline.function_at, places), None)

    def _after_operand(self, at: int) -> int:
        while self._texts[at] == "*":
            at += 1
        at = self._partner.get(at, at) + 1
        while self._texts[at] == "[":
            at = self._partner[at] + 1
        return at

    def _span(self, at: int) -> Span:
        token = self._saved[min(at, len(self._saved) - 1)]
        return self._unit.source.span(token.start, token.end)
