"""Choose what to tabulate, and put linear interpolation in its place.

A column is a largest term that depends on the table's argument, the parameters and dt alone, and that would call a
function. So a gate's whole update is two columns, and what is mere arithmetic on other columns is none.

No column has a jump that its formula shows. A term with a few conditions is split into one column for each outcome,
and the step chooses among those. Of any other term that can jump, only the parts are tabulated.
"""

from collections.abc import Collection, Mapping, Sequence

from polygen.common.records import ValueRecord
from polygen.frontends.easyml.model import Lookup
from polygen.frontends.easyml.rewrites.singularities import find_singular_parts
from polygen.frontends.easyml.terms import DT, FUNCTIONS, ONE, TRUTHS, ZERO, Term, choose, make_term, number
from polygen.frontends.easyml.traversal import find_dependents, postorder, rewrite, substitute
from polygen.frontends.parsing import error_at
from polygen.scop.c.source import Source

MAX_ENTRIES = 1 << 27

_COSTLY = FUNCTIONS.keys() - {"fabs", "floor", "ceil", "trunc", "fmod"}
_JUMPING = frozenset({"floor", "ceil", "trunc", "fmod", "atan2"})
_MOST_CONDITIONS = 3  # of a term that is split


class LookupTable(ValueRecord):
    """The terms that are tabulated for one `.lookup`."""

    lookup: Lookup
    columns: Sequence[Term]
    start: int  # all tables lie in one array, each with a spare row at its end

    @property
    def end(self) -> int:
        return self.start + (self.lookup.rows + 1) * len(self.columns)

    @property
    def limits(self) -> tuple[Term, Term]:
        """The range of arguments in which every column is finite and smooth. It is known once the table is filled."""
        return make_term("input", name=f"lowest_{self.start}"), make_term("input", name=f"highest_{self.start}")


def split_at_jumps(values: Mapping[str, Term], lookups: Sequence[Lookup]) -> dict[str, Term]:
    """Rewrite the values so that the conditions inside each would-be column are outside it."""
    roots = list(values.values())
    changing, pieces = _find_changing(roots), {}

    def split(term: Term, tests: Sequence[Term]) -> Term:
        if not tests:
            return term
        sides = (substitute([term], {tests[0]: outcome})[0] for outcome in (ONE, ZERO))
        return choose(tests[0], *(split(side, tests[1:]) for side in sides))

    for argument, columns in _choose_columns(roots, lookups, ()).items():
        for column in columns:
            jumps = _find_jumps(column, argument, changing)
            tests = list(dict.fromkeys(jump.operands[0] for jump in reversed(jumps) if jump.op == "choose"))
            if len(tests) <= _MOST_CONDITIONS:
                pieces[column] = split(column, tests)
    new = rewrite(roots, lambda old, term: pieces.get(old, term))
    return {name: new[term] for name, term in values.items()}


def _find_changing(roots: Sequence[Term]) -> set[Term]:
    return find_dependents(roots, lambda term: term.op in ("cell", "input") and term is not DT)


def _find_jumps(term: Term, argument: Term, changing: Collection[Term]) -> list[Term]:
    """List the subterms that may jump as the argument moves. The nudge around a 0/0 is too small to count."""
    parts = postorder([term], lambda part: part is not argument and part.op != "nudged" and part in changing)
    return [part for part in parts if part is not argument and _may_jump(part, changing)]


def _may_jump(term: Term, changing: Collection[Term]) -> bool:
    return (term.op in _JUMPING and term in changing) or (term.op == "choose" and term.operands[0] in changing)


def choose_tables(roots: Sequence[Term], lookups: Sequence[Lookup], source: Source) -> list[LookupTable]:
    changing, by_argument = _find_changing(roots), {lookup.argument: lookup for lookup in lookups}
    barriers = {*by_argument, *(term for term in changing if term.op == "nudged")}
    with_jumps = find_dependents(roots, lambda term: _may_jump(term, changing), barriers.__contains__)
    tables: list[LookupTable] = []
    for argument, columns in _choose_columns(roots, lookups, with_jumps).items():
        tables += [LookupTable(by_argument[argument], columns, tables[-1].end if tables else 0)] * bool(columns)
        if tables and tables[-1].end > MAX_ENTRIES:
            message, advice = "the tables would take more than 1 GiB", "take a larger step or a smaller range"
            raise error_at(source, by_argument[argument].where, message, "lookup", advice)
    return tables


def _choose_columns(
    roots: Sequence[Term], lookups: Sequence[Lookup], excluded: Collection[Term]
) -> dict[Term, list[Term]]:
    """Return the terms to tabulate, by the argument of their table."""
    terms, changing = postorder(roots), _find_changing(roots)
    arguments = dict.fromkeys(lookup.argument for lookup in lookups if lookup.argument in changing)
    owners = {argument: argument for argument in arguments}
    for term in (term for term in terms if term in changing and term not in arguments):
        owner, *others = {owners.get(operand) for operand in term.operands if operand in changing} or {None}
        if owner and not others:
            owners[term] = owner
    needed = {*roots}
    unfit = {*excluded, *find_singular_parts(roots), *(term for term in terms if term.op in TRUTHS)}
    for term in reversed(terms):
        if term in arguments or term not in owners or (term in needed and term in unfit):
            needed.update(term.operands)
    columns: dict[Term, list[Term]] = {argument: [] for argument in arguments}
    computed = set(arguments)
    for term in (term for term in terms if term in needed and term in owners and term not in unfit):
        work = set(postorder([term], lambda part: part in changing and part not in computed)) - computed
        is_column = any(part.op in _COSTLY and part in changing for part in work)
        columns[owners[term]] += [term] * is_column
        computed.update([term] if is_column else work)
    return columns


def interpolate(roots: Sequence[Term], tables: Sequence[LookupTable]) -> tuple[Mapping[Term, Term], list[Term]]:
    """Replace columns with interpolations. Returns the new terms, and each table's test of its range.

    Outside that range, row 0 is read.
    """
    places = {column: (table, k) for table in tables for k, column in enumerate(table.columns)}
    by_argument = {table.lookup.argument: table for table in tables}
    arguments: dict[Term, Term] = {}

    def is_inside(table: LookupTable) -> Term:
        argument, (lowest, highest) = arguments[table.lookup.argument], table.limits
        return (argument >= lowest) & (argument <= highest)

    def change(old: Term, term: Term) -> Term:
        if old in by_argument:
            arguments[old] = term
        if old not in places:
            return term
        table, column = places[old]
        lookup, width = table.lookup, len(table.columns)
        position = (arguments[lookup.argument] - number(lookup.first)) * number(1 / lookup.spacing)
        position = choose(is_inside(table), position, ZERO)
        row = make_term("row_below", position)
        offset = make_term("offset", row, number(lookup.rows), number(width))
        before, after = (make_term("entry", offset, number(table.start + column + k)) for k in (0, width))
        return before + (position - row) * (after - before)

    return rewrite(roots, change), [is_inside(table) for table in tables]
