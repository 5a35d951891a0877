"""Translates a file's `@communicate` blocks: each on its own, and then with its loops where that makes a pipeline."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from polygen.codegen.c.nest import splice_block
from polygen.codegen.mpi.communicate.block import print_block
from polygen.codegen.mpi.communicate.pipeline import print_pipeline
from polygen.common.context import OverBudget
from polygen.common.diagnostics import Diagnostic, PolygenError, Unsupported, printable
from polygen.common.isolation import TimedOut, run_isolated
from polygen.common.options import Options
from polygen.driver.mpi.options import MpiChanges, find_blocks, options_for_regions
from polygen.driver.mpi.report import describe_block
from polygen.schedule.mpi.communicate.conditions import FlowDirections, check_conditions
from polygen.schedule.mpi.communicate.pipeline import plan_pipeline
from polygen.schedule.mpi.communicate.plan import plan_block
from polygen.scop.c.lowered import LoweredSource
from polygen.scop.c.outline import StatementOutline
from polygen.scop.c.regions import check_enterable
from polygen.scop.c.source import Edit, Source
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.candidates import propose_statements
from polygen.scop.communicate.grammar import WrittenBlock, read_block, saved_text
from polygen.scop.communicate.knowledge import GlobalKnowledge
from polygen.scop.communicate.lower import lower_block
from polygen.scop.communicate.model import Uniformity
from polygen.scop.communicate.stand_in import NotPipelined, lower_with_loops
from polygen.scop.extract import QUOTAS

_log = logging.getLogger(__name__)


class _StandaloneBlock(NamedTuple):
    """Generated code and report data for one block outside a pipeline. Picklable: no isl objects."""

    lines: list[str]
    facts: dict[str, Any]
    flow: FlowDirections | NotPipelined


def translate_blocks(unit: TranslationUnit, options: Options, strip: int | None, nests: Sequence[range]) -> MpiChanges:
    """Translate all blocks. `nests` are the offsets of the loops that regions have taken."""
    blocks = _BlockTranslator(unit, options, strip, nests).translate()  # what it refuses is an error, not a warning
    if isinstance(unit.source, LoweredSource):  # the user wrote no block, so news of them would only puzzle
        return MpiChanges(blocks.block_edits)
    if nests and not options_for_regions(unit, options).mpi:
        message = "regions run on each rank, since this file has @communicate blocks; '#pragma scop spread' spreads one"
        blocks.diagnostics.append(Diagnostic("remark", message))
    return blocks


class _BlockTranslator:
    def __init__(self, unit: TranslationUnit, options: Options, strip: int | None, nests: Sequence[range]) -> None:
        self._unit, self._strip, self._taken = unit, strip, list(nests)
        self._any_size = options.always_transform or bool(strip)
        self._distributed, self._knowledge = set(options.distribute), GlobalKnowledge(unit)
        self._written = [read_block(unit, start) for start in find_blocks(unit)]
        for position in (position for written in self._written for position in written.tokens):
            if unit.tokens[position] in self._distributed:
                message = f"a block cannot use '{unit.tokens[position]}', which is distributed"
                raise PolygenError(message, unit.tokens.span(position), "distribute", "send a copy")
        self._standalone = {written: self._translate_standalone(written) for written in self._written}
        self._edits = {b: splice_block(unit.source, b.offsets, self._standalone[b].lines).edit for b in self._written}
        self._pipelines: dict[WrittenBlock, dict[str, Any]] = {}
        self._attempts: dict[range, NotPipelined] = {}

    def translate(self) -> MpiChanges:
        result, obstacles = MpiChanges(), {}
        for written in self._written if self._strip != 0 else ():
            with _fail_on_timeout(written, "set the config's 'strip' to 0, so that no pipeline is tried"):
                if written not in self._pipelines and (obstacle := self._pipeline(written, result.block_edits)):
                    obstacles[written] = obstacle
        for written in self._written:
            result.diagnostics.extend(self._warnings(written))
            facts: dict[str, Any] = {"pipelined": written in self._pipelines, "failed_condition": None, "reason": ""}
            if written not in self._pipelines:
                result.block_edits.append(self._edits[written])
                facts["reason"] = "the config's 'strip' is 0"
                if obstacle := obstacles.get(written):
                    condition, why = obstacle.args
                    reason = printable(f"the condition '{condition}' fails: {why}")
                    facts.update(failed_condition=condition, reason=reason)
                    remark = f"the block at line {written.span.line} is not pipelined: {reason}"
                    result.diagnostics.append(Diagnostic("remark", remark))
            result.entries.append(self._standalone[written].facts | facts | self._pipelines.get(written, {}))
        return result

    def _warnings(self, written: WrittenBlock) -> Iterator[Diagnostic]:
        for header in self._knowledge.conditions_around(written.tokens.start):
            if header and self._knowledge.of_tokens(header) == Uniformity.BY_RANK:
                line, span = written.span.line, self._unit.tokens.span(header.start, header[-1])
                message = f"this depends on the rank, but all ranks must reach the block at line {line} together"
                advice = "choose the senders in the block's 'where' clause"
                yield Diagnostic("warning", message, span, "block-reach", advice)
                return

    def _translate_standalone(self, written: WrittenBlock) -> _StandaloneBlock:
        def attempt(*, skips_affine: bool) -> _StandaloneBlock:
            plan = plan_block(lower_block(self._knowledge, written, skips_affine=skips_affine))
            _log.debug("block at %s: %s", written.span, [str(transfer.domain) for transfer in plan.block.transfers])
            try:
                flow: FlowDirections | NotPipelined = check_conditions(plan.block, any_size=self._any_size)
            except NotPipelined as failure:
                flow = failure
            return _StandaloneBlock(print_block(plan), describe_block(plan), flow)

        with suppress(OverBudget), _fail_on_timeout(written, "simplify its index sets and conditions"):
            return run_isolated(QUOTAS[0], lambda: attempt(skips_affine=False))
        return attempt(skips_affine=True)

    def _inside(self, tokens: range) -> list[WrittenBlock]:
        return [written for written in self._written if written.tokens.start in tokens]

    def _is_free(self, statement: StatementOutline) -> bool:
        """Whether a statement holds no block but those that could be in the same pipeline."""
        blocks = self._inside(statement.tokens)
        flows = (self._standalone[block].flow for block in blocks)
        return self._pipelines.keys().isdisjoint(blocks) and not any(isinstance(f, NotPipelined) for f in flows)

    def _pipeline(self, written: WrittenBlock, edits: list[Edit]) -> NotPipelined | None:
        """Try to pipeline a block. If no attempt succeeds, return why the most promising one failed."""
        if isinstance(flow := self._standalone[written].flow, NotPipelined):
            return flow
        obstacles = []
        for statements in propose_statements(self._knowledge, written, self._is_free):
            tokens = range(statements[0].tokens.start, statements[-1].tokens.stop)
            if tokens not in self._attempts:
                try:
                    edits.append(self._try(statements, tokens))
                    return None
                except TimedOut:
                    raise
                except Exception as failure:  # the block is right without a pipeline
                    self._attempts[tokens] = _as_obstacle(failure)
            obstacles.append(self._attempts[tokens])
        return next(iter(obstacles), NotPipelined("fusion", "no loop next to it mentions what it sends or receives"))

    def _try(self, statements: list[StatementOutline], tokens: range) -> Edit:
        unit, blocks = self._unit, self._inside(tokens)
        for other in (written for written in blocks if not self._is_free(written.path[-1])):
            why = f"the block at line {other.span.line}, in the same loop, cannot be pipelined with it"
            raise NotPipelined("fusion", why)
        for statement in blocks[0].path[: blocks[0].path.index(statements[0]) if len(statements) == 1 else -1]:
            check_enterable(unit, statement)
        offsets = saved_text(unit, tokens)
        if any(taken.start < offsets.stop and offsets.start < taken.stop for taken in self._taken):
            raise NotPipelined("fusion", "its loops are part of a region, or of another pipeline")
        if not self._distributed.isdisjoint(unit.tokens.texts[tokens.start : tokens.stop]):
            raise NotPipelined("fusion", "its loops use a distributed array")
        if any("parallel" in pragma.words for position in tokens for pragma in unit.tokens.pragmas.get(position, ())):
            raise NotPipelined("fusion", "its loops would lose their OpenMP threads")
        outcome = run_isolated(2 * QUOTAS[0], lambda: self._generate(statements, blocks))
        if isinstance(outcome, NotPipelined):
            raise outcome
        lines, loops = outcome
        self._taken.append(offsets)
        line = unit.tokens.span(tokens.start).line
        facts = {"pipeline": {"line": line, "loops": loops, "strip": self._strip or "modelled"}}
        self._pipelines |= dict.fromkeys(blocks, facts)
        inner = [self._edits[written] for written in blocks]
        plain = Source(unit.source.path, unit.source.apply_edits(inner))
        grown = range(offsets.start, offsets.stop + len(plain.text) - len(unit.source.text))
        return Edit(offsets.start, offsets.stop, splice_block(plain, grown, lines).edit.text)

    def _generate(
        self, statements: list[StatementOutline], written: list[WrittenBlock]
    ) -> tuple[list[str], list[str]] | NotPipelined:
        blocks = {block: lower_block(self._knowledge, block) for block in written}
        flows = [flow for block in written if not isinstance(flow := self._standalone[block].flow, NotPipelined)]
        try:
            scop, steps = lower_with_loops(self._knowledge, statements, blocks)
            _log.debug("model of the loops around the block at %s:\n%s", written[0].span, scop)
            pipeline = plan_pipeline(scop, steps, flows)
        except NotPipelined as failure:  # returned, since a child process would pass it on as an internal error
            return failure
        return print_pipeline(pipeline, self._strip), [printable(name) for name in pipeline.loop_names]


@contextmanager
def _fail_on_timeout(written: WrittenBlock, advice: str) -> Iterator[None]:
    """A block cannot stay as it is, and simpler code for it would make the output depend on this machine's speed."""
    try:
        yield
    except TimedOut:
        message = "analysing this block takes too long on this machine, so the watchdog stopped it"
        raise PolygenError(message, written.span, "watchdog", advice) from None


def _as_obstacle(failure: Exception) -> NotPipelined:
    if isinstance(failure, NotPipelined):
        return failure
    if isinstance(failure, Unsupported):
        found = failure.diagnostic
        return NotPipelined("fusion", f"at line {found.span.line}, {found.message}" if found.span else found.message)
    if isinstance(failure, OverBudget | RecursionError):
        return NotPipelined("fusion", "analysing its loops takes too long")
    _log.debug("internal error", exc_info=True)
    return NotPipelined("fusion", f"internal error: {failure!r}; please report this")
