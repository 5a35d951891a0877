"""Have the node's target print a rank's share of a step. Its block is inserted last, so that nothing rewrites it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import format_control, format_if
from polygen.codegen.c.nest import ORIGINAL, print_nest_block
from polygen.codegen.c.printer import AstPrinter
from polygen.codegen.c.rendering import indent_lines, wrap_line
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.mpi.scope import RankScope
from polygen.schedule.mpi.model import Phase, ValueRange, counter_name
from polygen.schedule.mpi.share import RankShare
from polygen.schedule.mpi.spread import SpreadPlan
from polygen.schedule.mpi.strips import STRIP_BOUNDS
from polygen.schedule.transform.temporaries import place_temporaries
from polygen.scop.analysis.dependences import compute_dependences
from polygen.scop.model.checks import Parameter
from polygen.scop.model.expr import Invariant
from polygen.scop.model.scop import Scop
from polygen.scop.model.types import LONG

# Compiles a share for the node's target. Returns its C block, or None if its loops are best left as they are.
CompileShare = Callable[[Scop, Phase], list[str] | None]

_PLACE = "\1"


class SharePrinter:
    def __init__(self, scope: RankScope, plan: SpreadPlan, compile_share: CompileShare) -> None:
        self._scope, self._plan, self._compile_share = scope, plan, compile_share
        self._blocks: list[list[str]] = []
        self._places: set[str] = set()

    def print(self, phase: Phase, box: str, counters: dict[str, str]) -> list[str]:
        """Print the instances in a `__polygen_mpi_box` and the current strip. `counters` label the serial loops."""
        if not phase.layout or not phase.is_factorization or self._plan.tile == 1:
            return self._windows(phase, box, counters, 1, is_plain=False)
        tiled = self._windows(phase, box, counters, self._plan.tile, is_plain=False)
        small = self._windows(phase, box, counters, 1, is_plain=True)
        return format_if(CExpr(f"{self._scope.of_layout(phase.layout, 'unit')} > 1"), tiled, small)

    def _windows(self, phase: Phase, box: str, counters: dict[str, str], unit: int, *, is_plain: bool) -> list[str]:
        scope, share = self._scope, RankShare(phase, self._plan, self._scope.stand_ins, unit)
        labels, texts, lines, tests = dict(counters), dict[str, CExpr](), [], []
        for number, window in enumerate(share.windows):
            stem, first, last = self._bounds(phase, box, number, window.ends)
            stem += "_tile" * (unit > 1)
            window_labels = {window.first: f"{stem}_first", window.length: f"{stem}_count"}
            start, count = (CExpr(scope.names.of((number, label), label)) for label in window_labels.values())
            labels, texts = labels | window_labels, texts | {window.first: start, window.length: count}
            tests.append(syntax.binary("<=", first, last) if unit > 1 else syntax.binary(">", count, syntax.FALSE))
            if unit > 1:
                first, last = (syntax.call(scope.helper("floor_div"), [end, CExpr(str(unit))]) for end in (first, last))
            lines.append(f"const long {start} = {first}, {count} = {last} - {start} + 1;")
        with scope.bind(texts):
            block = self._compile(share, phase, labels, is_plain=is_plain)
        return [*lines, *format_control(f"if ({syntax.all_of(tests)})", [block])] if tests else [block]

    def _bounds(self, phase: Phase, box: str, number: int, ends: ValueRange) -> tuple[str, CExpr, CExpr]:
        """Return a window's label, and its bounds within `ends`. A layout may be wider than one of its phases."""
        scope = self._scope
        if phase.layout is None or number == phase.layout.axes:
            first, last = map(scope.variable, STRIP_BOUNDS)
            if phase.has_strips_of_rows:  # the first one may start early
                first = syntax.call(scope.helper("max"), [first, scope.value(ends.first)])
            return "part", first, last
        first, last = (CExpr(f"{box}{scope.member(side)}[{number}]") for side in ("first", "last"))
        whole = phase.layout.ends[number]
        if not whole.first.is_equal(ends.first):
            first = syntax.call(scope.helper("max"), [first, scope.value(ends.first)])
        if not whole.last.is_equal(ends.last):
            last = syntax.call(scope.helper("min"), [last, scope.value(ends.last)])
        return phase.layout.labels[number], first, last

    def _compile(self, share: RankShare, phase: Phase, labels: dict[str, str], *, is_plain: bool) -> str:
        """Compile a share, and return a placeholder for its block. The scope spells the parameters in `labels`."""
        scope, whole = self._scope, self._scope.scop
        used, labels = set(scope.used_parameters), labels | scope.pitch_labels
        added = [Parameter(name, labels[name], Invariant(LONG, ""), None, share.estimates.get(name)) for name in labels]
        parameters = [*whole.parameters, *added]
        texts = {parameter.name: scope.variable(parameter.name).code for parameter in parameters}
        parameters = [replace(old, value=Invariant(LONG, texts[old.name]), when=None) for old in parameters]
        # A counter has the user's name, which an inner loop may take or a device's language may reserve.
        counters = set(map(counter_name, range(phase.level)))
        parameters = [old if old.name in counters else replace(old, variable=texts[old.name]) for old in parameters]
        nest = _reserve_names(share.nest(whole, parameters), scope.names.given | set(texts.values()))
        while nest.span.tag in self._places:  # kernels are named by it, and a macro has one place
            nest = replace(nest, span=replace(nest.span, column=nest.span.column + 1))
        self._places.add(nest.span.tag)
        block = (None if is_plain else self._compile_share(nest, phase)) or [ORIGINAL]
        if any(ORIGINAL in line for line in block):
            block = list(_substitute(block, ORIGINAL, _print_as_written(nest, block)))
        words = set(re.findall(r"[\w$]+", "\n".join(block)))
        scope.used_parameters = used | {outer.name for outer in whole.parameters if texts[outer.name] in words}
        self._blocks.append(block)
        return f"{_PLACE}{len(self._blocks) - 1};"

    def insert_blocks(self, lines: Sequence[str]) -> list[str]:
        for number, block in enumerate(self._blocks):
            lines = list(_substitute(lines, f"{_PLACE}{number};", block))
        return list(lines)


def _substitute(lines: Sequence[str], place: str, block: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if line.strip(" ") == place:
            yield from (part for inner in indent_lines(block, line.removesuffix(place)) for part in wrap_line(inner))
        else:
            yield line


def _reserve_names(nest: Scop, names: set[str]) -> Scop:
    known = nest.surroundings
    return replace(nest, surroundings=replace(known, is_taken=lambda name: name in names or known.is_taken(name)))


def _print_as_written(nest: Scop, around: Sequence[str]) -> list[str]:
    """Print a share in source order, as a block that takes the place of the original loops in another."""
    nest = _reserve_names(nest, set(re.findall(r"#define (\w+)", "\n".join(around))))
    schedule = nest.original_schedule
    if any(array.is_temporary for array in nest.arrays):
        schedule = place_temporaries(schedule, nest, compute_dependences(nest))
    scope = CodeScope(nest)
    return ["{", *print_nest_block(scope, AstPrinter(scope).print(schedule))[1:]]
