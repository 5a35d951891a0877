"""Proposes runs of statements that a block might be pipelined with."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, takewhile

from polygen.scop.c.lexer import is_name
from polygen.scop.c.outline import StatementOutline
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.grammar import WrittenBlock, WrittenGenerator
from polygen.scop.communicate.knowledge import GlobalKnowledge


def propose_statements(
    knowledge: GlobalKnowledge, written: WrittenBlock, is_free: Callable[[StatementOutline], bool]
) -> Iterator[list[StatementOutline]]:
    """Yield the candidates, most promising first. `is_free` says whether a neighbour can take part.

    A loop that picks the senders, as the one over a wavefront's diagonals does, goes inside the strips whole.
    Otherwise they are the loops before and after the block that mention what it sends or receives.
    """
    if loop := _find_sender_loop(knowledge, written):
        yield [loop]
    parent, block = written.path[-2:]
    if parent.kind != "{":
        return
    tokens, place = knowledge.unit.tokens, parent.children.index(block)
    sides = (side.value for transfer in written.transfers for side in (transfer.target, transfer.source))
    buffers = {next((tokens[k] for k in side if is_name(tokens[k])), "") for side in sides}
    before, after = (
        list(takewhile(lambda statement: statement.kind != "declaration" and is_free(statement), side))
        for side in (parent.children[:place][::-1], parent.children[place + 1 :])
    )
    feeding, using = (_loops_with(knowledge.unit, side, buffers) for side in (before, after))
    if loop and not using:  # the receivers would still wait for the loop's next round
        return
    back, ahead = min(feeding, default=0), min(using, default=0)
    following = sum(1 for _ in takewhile(lambda statement: statement.kind == "communicate", after))
    widest = max(feeding, default=0), max([following, *using])
    for first, last in dict.fromkeys([widest, (back, ahead), (back, 0), (0, ahead)] if back or ahead else []):
        if last or (first and not loop):
            yield parent.children[place - first : place + last + 1]


def _find_sender_loop(knowledge: GlobalKnowledge, written: WrittenBlock) -> StatementOutline | None:
    """Return the innermost loop that changes a variable in the block's ranks or clauses."""
    unit, variables = knowledge.unit, []
    for transfer in written.transfers:
        generators = {unit.tokens[clause.name] for clause in transfer.clauses if isinstance(clause, WrittenGenerator)}
        positions = chain(*transfer.target.rank, range(transfer.source.value.stop, transfer.tokens.stop))
        named = (unit.declaration_at(position) for position in positions if unit.tokens[position] not in generators)
        variables += [found for found in named if found and found.kind in ("object", "parameter")]
    loops = (statement for statement in reversed(written.path) if statement.kind == "for")
    changing = (loop for loop in loops if any(knowledge.varies_in(variable, loop.tokens) for variable in variables))
    return next(changing, None)


def _loops_with(unit: TranslationUnit, neighbours: list[StatementOutline], buffers: Collection[str]) -> list[int]:
    """Return the distance, in statements, to each neighbouring loop that mentions a buffer."""
    loops = ((count, statement.tokens) for count, statement in enumerate(neighbours, 1) if statement.has_loop)
    return [count for count, loop in loops if any(unit.tokens[position] in buffers for position in loop)]
