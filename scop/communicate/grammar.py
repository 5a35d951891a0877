"""Parses a `@communicate` block. Its C expressions stay ranges of tokens.

block     =  "@communicate" [ "(" extent { "," extent } ")" ] "{" transfer { ";" transfer } [ ";" ] "}"
transfer  =  side ( "<<=" | "<<" name "<<" ) side [ "where" clause { ( "," | "and" | "&&" ) clause } ]
side      =  expression "@" ( expression | "(" expression { "," expression } ")" )
clause    =  name { "," name } "in" "{" interval { "," interval } "}"  |  expression
interval  =  expression [ "..." expression ]
"""

from collections.abc import Iterator

from polygen.common.diagnostics import PolygenError, Span, Unsupported
from polygen.common.records import Record, ValueRecord
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.lexer import is_name
from polygen.scop.c.outline import FunctionDefinition, StatementOutline
from polygen.scop.c.regions import find_offsets
from polygen.scop.c.tokens import PreprocessedTokens
from polygen.scop.c.unit import TranslationUnit

_FORM = "write 'to@rank <<= from@rank where ...', or '<< sum <<' in place of '<<='"


class WrittenSide(ValueRecord):
    value: range
    rank: tuple[range, ...]


class WrittenGenerator(ValueRecord):
    name: int
    intervals: tuple[tuple[range, range], ...]  # the first and the last value of each


class WrittenTransfer(ValueRecord):
    tokens: range
    target: WrittenSide
    source: WrittenSide
    operator: int | None  # where a reduction is named
    clauses: tuple[WrittenGenerator | range, ...]


class WrittenBlock(Record):
    """The syntax tree of a block."""

    function: FunctionDefinition
    path: list[StatementOutline]  # from the function's body down to the block
    offsets: range  # of its saved text
    span: Span
    grid: tuple[range, ...]
    transfers: tuple[WrittenTransfer, ...]

    @property
    def tokens(self) -> range:
        return self.path[-1].tokens

    def find_variables(self, unit: TranslationUnit) -> list[Declaration]:
        """Return the program's variables and functions that the block names."""
        named = dict.fromkeys(unit.declaration_at(k) for k in self.tokens if unit.tokens[k - 1] not in (".", "->"))
        return [v for v in named if v and v.position not in self.tokens and v.kind in ("object", "parameter")]


def read_block(unit: TranslationUnit, start: int) -> WrittenBlock:
    tokens, function = unit.tokens, unit.outline.function_at(start)
    span = tokens.span(start, start + 1)
    if function is None or not unit.is_in_file(function):
        raise PolygenError("a block must be in a function of this file", span, "block-syntax", "move it into one")
    path = function.body.path_to(start)
    if path[-1].tokens.start != start:
        advice = "end the statement before it with ';', and keep the block out of expressions"
        raise PolygenError("a block must be a statement of its own", span, "block-syntax", advice)
    has_grid = tokens[start + 2] == "("
    brace = tokens.skip(start + 2) if has_grid else start + 2
    if tokens[brace] != "{":
        raise _syntax_error(tokens, brace, "'{'", "write '@communicate { ... }'")
    grid = _parse_list(tokens, tokens.inside(start + 2), "the grid's extent") if has_grid else ()
    transfers = tuple(_parse_transfer(tokens, part) for part in tokens.split(";", tokens.inside(brace)) if part)
    if not transfers:
        raise PolygenError("this block is empty", span, "block-syntax", _FORM)
    try:
        return WrittenBlock(function, path, saved_text(unit, path[-1].tokens), span, grid, transfers)
    except Unsupported as refusal:
        found = refusal.diagnostic
        advice = "give the block whole lines or a macro of its own, and keep pragmas and definitions out of it"
        raise PolygenError("this block cannot be cut out of the file", found.span, "block-syntax", advice) from None


def saved_text(unit: TranslationUnit, positions: range) -> range:
    """Return the offsets of some statements. They include the `;` after a final macro without arguments."""
    is_joined = unit.tokens[positions.stop] == ";" and not unit.tokens.cuts_before(positions.stop)
    return find_offsets(unit, range(positions.start, positions.stop + is_joined))


def interval_in(tokens: PreprocessedTokens, within: range) -> tuple[range, range]:
    """Split `first...last`. A single value is both the first and the last."""
    dots = tokens.find(("...",), within)
    if dots == within.stop:
        return within, within
    first = _require_nonempty(tokens, range(within.start, dots), "the range's first value")
    return first, _require_nonempty(tokens, range(dots + 1, within.stop), "the range's last value")


def _syntax_error(tokens: PreprocessedTokens, position: int, what: str, advice: str = _FORM) -> PolygenError:
    return PolygenError(f"expected {what} before '{tokens[position]}'", tokens.span(position), "block-syntax", advice)


def _require_nonempty(tokens: PreprocessedTokens, within: range, what: str) -> range:
    if not within:
        raise _syntax_error(tokens, within.start, what)
    return within


def _parse_list(tokens: PreprocessedTokens, within: range, what: str) -> tuple[range, ...]:
    return tuple(_require_nonempty(tokens, part, what) for part in tokens.parts((",",), within))


def _parse_transfer(tokens: PreprocessedTokens, within: range) -> WrittenTransfer:
    arrow = tokens.find(("@",), within)
    while (arrow := tokens.find(("<<=", "<<"), range(arrow, within.stop))) < within.stop:
        if tokens[arrow] == "<<=" or (is_name(tokens[arrow + 1]) and tokens[arrow + 2] == "<<"):
            break
        arrow += 1  # a shift in the rank
    else:
        span = tokens.span(within.start, within[-1])
        raise PolygenError("this is not a transfer from one rank to another", span, "block-syntax", _FORM)
    operator = arrow + 1 if tokens[arrow] == "<<" else None
    after = range(arrow + (3 if operator else 1), within.stop)
    where = tokens.find(("where",), range(tokens.find(("@",), after), within.stop))
    target, source = _parse_side(tokens, range(within.start, arrow)), _parse_side(tokens, range(after.start, where))
    if (stray := tokens.find(("@",), range(source.rank[-1].start, within.stop))) < within.stop:
        raise _syntax_error(tokens, stray, "the end of the transfer", "put ';' between transfers")
    clauses = tuple(_parse_clauses(tokens, range(where + 1, within.stop))) if where < within.stop else ()
    return WrittenTransfer(within, target, source, operator, clauses)


def _parse_side(tokens: PreprocessedTokens, within: range) -> WrittenSide:
    at = tokens.find(("@",), within)
    value = _require_nonempty(tokens, range(within.start, at), "a variable or a slice")
    if at == within.stop:
        raise _syntax_error(tokens, at, "'@' and a rank")
    rank = _require_nonempty(tokens, range(at + 1, within.stop), "a rank")
    is_tuple = tokens[rank.start] == "(" and tokens.skip(rank.start) == rank.stop
    return WrittenSide(value, _parse_list(tokens, tokens.inside(rank.start), "a coordinate") if is_tuple else (rank,))


def _parse_clauses(tokens: PreprocessedTokens, within: range) -> Iterator[WrittenGenerator | range]:
    parts = [conjunct for part in tokens.parts((",", "and"), within) for conjunct in _conjuncts(tokens, part)]
    names: list[range] = []  # lone names before commas, which belong to a generator if one follows
    for part in parts:
        _require_nonempty(tokens, part, "a generator or a filter")
        if len(part) == 1 and is_name(tokens[part.start]) and tokens[part.stop] == ",":
            names.append(part)
            continue
        if _is_generator(tokens, part):
            brace = part.start + 2
            if tokens[brace] != "{" or tokens.skip(brace) != part.stop:
                position = tokens.skip(brace) if tokens[brace] == "{" else brace
                what = "'and'" if tokens[brace] == "{" else "a set"
                raise _syntax_error(tokens, position, what, "write a generator as 'i in {0...n-1}'")
            values = _parse_list(tokens, tokens.inside(brace), "a value")
            intervals = tuple(interval_in(tokens, value) for value in values)
            yield from (WrittenGenerator(name.start, intervals) for name in (*names, part))
        else:
            yield from (*names, part)
        names = []


def _is_generator(tokens: PreprocessedTokens, part: range) -> bool:
    return len(part) > 1 and is_name(tokens[part.start]) and tokens[part.start + 1] == "in"


def _conjuncts(tokens: PreprocessedTokens, within: range) -> Iterator[range]:
    """Split at `&&`, except in a filter where something binds more loosely."""
    groups: list[list[range]] = []
    for part in tokens.parts(("&&",), within):
        if not groups or _is_generator(tokens, part) or _is_generator(tokens, groups[-1][0]):
            groups.append([])
        groups[-1].append(part)
    for group in groups:
        whole = range(group[0].start, group[-1].stop)
        yield from [whole] if tokens.find(("||", "?"), whole) < whole.stop else group
