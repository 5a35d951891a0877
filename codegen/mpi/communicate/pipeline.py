"""Print a pipeline: a loop over strips, in which the original loops and blocks each do their share of one."""

from collections.abc import Iterator
from dataclasses import replace

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.entry_tests import EntryTests
from polygen.codegen.c.expressions import ExpressionPrinter, format_control
from polygen.codegen.c.names import NameAllocator
from polygen.codegen.c.nest import print_nest_block
from polygen.codegen.c.printer import AstPrinter
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr, array_literal
from polygen.codegen.c.volumes import guard_value, print_work
from polygen.codegen.mpi.communicate.block import StripContext, print_block, print_entry
from polygen.codegen.mpi.communicate.transfers import SliceWindow, extreme_of
from polygen.codegen.mpi.locations import print_digest
from polygen.codegen.mpi.strips import model_strip_length, name_strip_bounds, print_strip_loop
from polygen.common import sets
from polygen.schedule.mpi.communicate.pipeline import FAR, BlockPipeline
from polygen.schedule.mpi.strips import STRIP_BOUNDS, restrict_to_strip
from polygen.schedule.planning.problem import Plan
from polygen.scop.c.lexer import lex_plain
from polygen.scop.communicate.stand_in import BlockStep
from polygen.scop.model.expr import Invariant
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import Scalar

_FAR = f"(1L << {FAR.bit_length() - 1})"


def print_pipeline(pipeline: BlockPipeline, strip: int | None) -> list[str]:
    """Print a block of C that falls back on the original statements. A `strip` of None is chosen at run time."""
    scop, blocks = pipeline.scop, [step.block for step in pipeline.plans]
    names = NameAllocator(scop, lambda name: any(block.scop.surroundings.is_taken(name) for block in blocks))
    scope = CodeScope(scop, names)
    span, differences, is_pipelined = map(names.fixed, ("span", "differences", "is_pipelined"))
    tests, test = EntryTests(scope, Plan(None, 0)).print()
    compared = (v.text if isinstance(v, Invariant) else scope.variable(str(v)).code for v in pipeline.compared)
    shapes = (text for plan in pipeline.plans.values() for text in plan.shape_check.compared)
    digests = array_literal("long", [print_digest([*dict.fromkeys(texts)]) for texts in (compared, shapes, ())])
    first, last = _ends(scope, pipeline)
    scope.scop = replace(scop, statements=tuple(pipeline.strips.loops))
    effort = syntax.cast("long", print_work(scope))
    scope.loops |= name_strip_bounds(names)
    reserved = {span, differences, is_pipelined, *map(names.fixed, ("strip", "strip_at", *STRIP_BOUNDS))}
    printer = _StripPrinter(scope, pipeline, CExpr(differences), reserved)
    in_strip = replace(scop, statements=pipeline.pieces)
    body = printer.print(in_strip.original_schedule, in_strip.by_name)
    buffers = [scope.declaration(a, sizes) + (";" if sizes else " = 0;") for a, sizes in pipeline.temporaries.items()]
    start, end, most_work = (CExpr(f"{span}[{k}]") for k in (1, 2, 3))  # over all ranks, once they have planned
    extent, depth = CExpr(f"{end} - {start} + 1"), CExpr(" + ".join(f"{ranks} - 1" for ranks in pipeline.stages))
    modelled = model_strip_length(extent, most_work, depth, cuts_rows=pipeline.cuts_rows)
    # The loops may reach further than what is sent, so the first and the last strip are open-ended.
    loop = print_strip_loop(names, start, end, syntax.integer(strip) if strip else modelled, body, infinity=_FAR)
    lines = [
        f"long {span}[] = {{{syntax.prefix('!', test)}, {first}, {last}, {effort}}};",
        print_entry(blocks[0], is_pipeline=True),
        f"const int {differences} = __polygen_mpi_block_plan_strips({digests}, {span});",
        f"{is_pipelined} = {differences} >= 0;",
        *format_block(f"if ({is_pipelined})", buffers + loop),
        "__polygen_mpi_end();",
    ]
    # The ranks have compared the tests' results, so all that is left for the nest's own block is to assert.
    scope.scop = replace(scop, checks=replace(scop.checks, holds=sets.ALWAYS, conditions=[], disjoint=[], scans=[]))
    return print_nest_block(scope, tests + lines, done=is_pipelined)


def _ends(scope: CodeScope, pipeline: BlockPipeline) -> Iterator[CExpr]:
    """Print the least and the greatest place of what this rank sends or receives."""
    for function, bound, nothing in (("min", isl.Set.dim_min, _FAR), ("max", isl.Set.dim_max, f"-{_FAR}")):
        texts = []
        for places in pipeline.spans:
            when = places.params().coalesce()
            value = scope.entry_point(scope.scop.context.intersect(when)).value(bound(places, 0))
            texts.append(guard_value(scope, when, value, CExpr(nothing, syntax.UNARY)))
        yield extreme_of(function, dict.fromkeys(texts))


class _StripPrinter(AstPrinter):
    def __init__(self, scope: CodeScope, pipeline: BlockPipeline, differences: CExpr, reserved: set[str]) -> None:
        super().__init__(scope)
        self._pipeline, self._differences, self._reserved = pipeline, differences, reserved
        self._steps = {step.statement.name: step for step in pipeline.plans}

    def statement(self, statement: Statement, printer: ExpressionPrinter) -> list[str]:
        if (step := self._steps.get(statement.name)) is None:
            return printer.statement(statement.body)
        lines = print_block(self._pipeline.plans[step], self._strip(step))
        used = set(lex_plain("\n".join(lines)))
        declarations = [
            f"const {variable.type.name} {variable.name} = {text};"
            for variable, value in step.variables.items()
            if isinstance(variable.type, Scalar) and variable.name in used
            if (text := printer.plain(value).code) != variable.name
        ]
        lines = format_block("", [*declarations, *lines]) if declarations else lines
        return format_control(f"if ({syntax.all_of(map(printer.text, step.tests))})", lines) if step.tests else lines

    def _strip(self, step: BlockStep) -> StripContext:
        bounds, check = name_strip_bounds(self.scope.names), self._pipeline.plans[step].shape_check
        low, high = bounds.values()
        shapes_differ = self._differences if check.compared else syntax.TRUE if check else syntax.FALSE
        strip = StripContext(shapes_differ, bounds, self._reserved)
        for traffic in step.traffic:
            transfer, (along, sign) = traffic.transfer, self._pipeline.strips.cuts[traffic]
            if isinstance(along, str):
                place = sets.coordinate(transfer.domain.get_space(), transfer.names.index(along))
                strip.points[transfer] = restrict_to_strip(transfer.domain, sets.scale(place, sign))
                continue
            ends = [low, high] if sign > 0 else [syntax.prefix("-", end) for end in (high, low)]
            if (origin := traffic.origins[along]) and origin.text != "0":
                ends = [syntax.binary("-", end, CExpr(f"(long){origin.text}", syntax.UNARY)) for end in ends]
            strip.windows[transfer] = SliceWindow(along, *ends)
        return strip
