"""The block that replaces a nest: assertions, parameters, tests, the new loops, and the old ones to fall back on."""

import re
from collections.abc import Callable
from typing import NamedTuple

from polygen.codegen import syntax
from polygen.codegen.affine import Site
from polygen.codegen.checks import EntryTests
from polygen.codegen.expressions import ExpressionPrinter, headed
from polygen.codegen.heap import Heap
from polygen.codegen.rendering import call_macro, indented, render, wrapped
from polygen.codegen.scope import Scope
from polygen.codegen.syntax import Text
from polygen.common import sets
from polygen.schedule.problem import Plan
from polygen.scop.c.lexer import lex_plain
from polygen.scop.c.source import Edit, Source
from polygen.scop.model.scop import Scop

# Stands for the nest's own text, which must be neither indented nor wrapped.
ORIGINAL = "\0"


class Replacement(NamedTuple):
    edit: Edit
    fallback: range | None  # where the original loops are in the new text


def nest_block(
    scope: Scope,
    loops: list[str],
    heap: Heap,
    plan: Plan,
    setup: list[str],
    threads: Text,
    *,
    is_c99: bool = False,
    requires: Text = syntax.TRUE,
    done: str = "",
    entering: Callable[[Text], list[str]] = lambda test: [],
) -> list[str]:
    """`setup` declares what `threads`, the most threads that will use the heap, needs.

    `requires` is a last test, for after the setup.
    If the loops may fail, leaving the user's data as it was, they set the variable `done` when they do not.
    `entering` gives statements that run whatever the outcome of the tests, from that outcome.
    """
    scop = scope.scop
    at_entry = ExpressionPrinter(scope, Site.at_entry(scope.affine, scop.context))
    epilogue = [line for statement in scop.epilogue for line in at_entry.statement(statement)]
    tests, test = EntryTests(scope, plan).print()
    if requires != syntax.TRUE:
        setup = [*setup, f"const int {scope.names.fixed('is_ready')} = {syntax.all_of([test, requires])};"]
        test = Text(scope.names.fixed("is_ready"))
    allocation, test, release = heap.allocate(test, threads)
    if test != syntax.TRUE and not test.code.isidentifier():
        tests.append(f"const int {scope.names.fixed('go')} = {test};")
        test = Text(scope.names.fixed("go"))
    if done:
        allocation += [f"int {done} = 0;", *(loops if test == syntax.TRUE else headed(f"if ({test})", loops))]
        loops, test = [], Text(done)
    allocation += entering(test)
    parameters = _parameters(scope)
    if scop.checks.same_text:
        scope.helper("quote")
    same, assertions = scope.names.fixed("polygen_same"), []
    if conditions := scop.checks.assertions:
        complaint = "a type or a constant is not what polygen saw"
        assertions = call_macro(
            "shared/assertions", "require", conditions=conditions, complaint=complaint, is_c99=is_c99
        )
    lines = render(
        "shared/nest",
        is_c99=is_c99,
        same_text=[f"{same}(({use}), ({meaning}))" for use, meaning in scop.checks.same_text],
        helpers=scope.helpers,
        same=same,
        checks=scop.checks,
        entry=_shielded(
            scop,
            [*assertions, *parameters, *tests, *setup, *allocation],
        ),
        test=None if test == syntax.TRUE else test,
        body=_shielded(scop, [*loops, *release, *epilogue]),
        original=ORIGINAL,
    )
    return [part for line in lines for part in wrapped(line)]


def _shielded(scop: Scop, lines: list[str]) -> list[str]:
    """Suspend the macros that would expand in these lines: they hold expanded text, and words of OpenMP's."""
    known = scop.surroundings
    code = {word for line in lines if not line.lstrip().startswith(("#", "/*")) for word in lex_plain(line)}
    in_pragmas = {word for line in lines if line.lstrip().startswith("#pragma") for word in lex_plain(line)}
    names = [w for w in sorted(code | in_pragmas) if known.is_macro(w) and not (w in code and known.is_size_macro(w))]
    before = [line for name in names for line in (f'#pragma push_macro("{name}")', f"#undef {name}")]
    return [*before, *filter(None, lines), *(f'#pragma pop_macro("{name}")' for name in names)]


def spliced(source: Source, offsets: range, block: list[str]) -> Replacement:
    """Put a block in place of a nest's text, at that text's indentation."""
    span = source.own_span(offsets.start, offsets.stop)
    margin = span.source_line[: len(span.source_line) - len(span.source_line.lstrip(" \t"))]
    original = source.text[offsets.start : offsets.stop]
    if "\\" not in original:  # a spliced line may be in the middle of a token
        original = re.sub(r"\n(?=[^\r\n])", "\n    ", original)
    text = "\n".join([block[0], *indented(block[1:], margin)])
    before, has_fallback, after = source.with_own_line_ends(text).partition(ORIGINAL)
    original = source.with_own_line_ends(original) if has_fallback else ""
    fallback = range(len(before), len(before) + len(original)) if has_fallback else None
    return Replacement(Edit(offsets.start, offsets.stop, before + original + after), fallback)


def _parameters(scope: Scope) -> list[str]:
    """Copy the parameters that were used to `long` variables, each after those that it uses."""
    parameters = {parameter.name: parameter for parameter in scope.scop.parameters}
    lines: dict[str, str] = {}

    def declare(names: set[str]) -> None:
        for name, parameter in parameters.items():
            if name in names and name not in lines:
                scope.used_parameters = set()
                when = sets.ALWAYS if parameter.when is None else parameter.when
                value = ExpressionPrinter(scope, Site.at_entry(scope.affine, when)).plain(parameter.value)
                if not sets.ALWAYS.is_subset(when):
                    value = syntax.choice(Site.at_entry(scope.affine, sets.ALWAYS).condition(when), value, syntax.FALSE)
                declare(scope.used_parameters)
                lines[name] = f"const long {scope.variable(name)} = {value.at(syntax.ASSIGNMENT)};"

    declare(scope.used_parameters)
    return list(lines.values())
