"""Model blocks together with the loops around them.

Each block is replaced by plain C that touches what it touches, and that is lowered like any nest:

    @communicate { top[]@(r + 1) <<= u[n][]@r where r in {0...P-1} and r = p }

    =>  step = take(p);             the block itself, and what it takes from the loops
        for (j ...) u[n][j] + 0;    what a rank may send
        for (j ...) top[j] = 0;     what it may receive
"""

from collections.abc import Sequence

from polygen.common.records import Record
from polygen.scop.c.ctypes import FunctionOf
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.outline import StatementOutline
from polygen.scop.c.source import Edit
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.grammar import WrittenBlock, saved_text
from polygen.scop.communicate.knowledge import GlobalKnowledge
from polygen.scop.communicate.model import BlockTransfer, CommunicateBlock, Generator, IntegerExpr, filter_nonuniform
from polygen.scop.communicate.queries import QUERIES, runtime_name_of
from polygen.scop.lower.nest import lower_nest
from polygen.scop.model.expr import Expr, children, is_op
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.model.types import Scalar

_TAKE = "__polygen_take"
_FUNCTIONS = (*QUERIES, *map(runtime_name_of, QUERIES), "__polygen_mpi_query_digit", _TAKE)


class NotPipelined(Exception):
    """Raised for blocks that cannot be pipelined. The arguments are the condition that fails, and why."""


class TransferStatements(Record):
    """A transfer's stand-ins. Their last coordinates are the generators in `names`, then one for each slice."""

    transfer: BlockTransfer
    send: Statement
    receive: Statement
    names: tuple[str, ...]
    origins: tuple[IntegerExpr | None, ...]  # where the coordinate of each slice starts, if not at 0


class BlockStep(Record):
    """A block as one step of the loops around it."""

    block: CommunicateBlock
    statement: Statement  # an instance for each time that it runs
    tests: tuple[Expr, ...]  # conditions on data around it
    variables: dict[Declaration, Expr]  # those of the loops that it mentions, and their values
    traffic: tuple[TransferStatements, ...]


def lower_with_loops(
    knowledge: GlobalKnowledge, statements: Sequence[StatementOutline], blocks: dict[WrittenBlock, CommunicateBlock]
) -> tuple[Scop, list[BlockStep]]:
    """Model consecutive statements that hold just these blocks. Raises `Unsupported` or `NotPipelined`."""
    unit, extent = knowledge.unit, range(statements[0].tokens.start, statements[-1].tokens.stop)
    variables = {written: _inner_variables(knowledge, written, blocks[written], extent) for written in blocks}
    edits = []
    for number, (written, block) in enumerate(blocks.items()):
        text = _stand_in(number, block, variables[written]) + ";" * (not unit.tokens.cuts_before(written.tokens.stop))
        lines = unit.source.line_of(written.offsets.stop) - unit.source.line_of(written.offsets.start)
        edits.append(Edit(written.offsets.start, written.offsets.stop, text + "\n" * lines))
    scop = _lower_edited(unit, edits, statements)
    return scop, [_find_step(scop, k, blocks[written], variables[written]) for k, written in enumerate(blocks)]


def _inner_variables(
    knowledge: GlobalKnowledge, written: WrittenBlock, block: CommunicateBlock, extent: range
) -> list[Declaration]:
    named = (v for v in written.find_variables(knowledge.unit) if not isinstance(v.type, FunctionOf))
    found = [variable for variable in named if knowledge.varies_in(variable, extent)]
    read = [variable for value in block.inputs + block.shape_inputs for variable in value.variables]  # by calls too
    for variable in (*found, *(variable for variable in read if knowledge.varies_in(variable, extent))):
        if not isinstance(variable.type, Scalar) or variable not in found:
            raise NotPipelined("fusion", f"'{variable.name}' is declared or set anew in the loops")
    return found


def _origins(transfer: BlockTransfer) -> tuple[IntegerExpr | None, ...]:
    """Return each source slice's start, if the receiver knows it too. It aligns the slice with the loops."""

    def is_shared(first: IntegerExpr) -> bool:
        unsure = filter_nonuniform(list(first.inputs))
        return first.value is not None and all(read.is_comparable and not read.depends_on_rank for read in unsure)

    return tuple(part.first if is_shared(part.first) else None for part in transfer.source.slices)


def _once(name: str) -> str:
    """Return a loop of one iteration, which only gives the statements in it a name."""
    return f"for (int {name} = 0; {name} < 1; {name}++)"


def _stand_in(number: int, block: CommunicateBlock, variables: list[Declaration]) -> str:
    # What the ranks compare beforehand must not change in the loops, so the step reads that too.
    unsure = filter_nonuniform([*block.inputs, *block.shape_inputs, *block.grid_inputs])
    compared = [read.text for read in unsure if read.is_comparable]
    values = ", ".join([*(variable.name for variable in variables), *compared])
    parts = [f"{_once(f'polygen_step{number}')} {{ long polygen_step = {_TAKE}({values}); }}"]
    for role in ("send", "receive"):
        for position, transfer in enumerate(block.transfers):
            parts += [_once(f"polygen_{role}{number}_{position}"), *_print_accesses(block, transfer, role == "send")]
    return f"{{ {' '.join(parts)} }}"


def _may_ignore_ranks(transfer: BlockTransfer) -> bool:
    """Whether every rank may be taken to touch all that any rank does, which spares isl the cases of the grid.

    Not if that takes loading a pointer: the tests at the loops' entry would do so on ranks that have none.
    """
    return not any(transfer.target.pointers + transfer.source.pointers)


def _generators(transfer: BlockTransfer) -> list[Generator]:
    """Return the generators that the stand-in has loops for."""
    found, wanted = [], set(transfer.target.names | transfer.source.names)
    for clause in reversed(transfer.clauses):
        if isinstance(clause, Generator) and (clause.name in wanted or not _may_ignore_ranks(transfer)):
            if clause in transfer.deferred or len(clause.intervals) > 1:
                raise NotPipelined("fusion", f"the values of '{clause.name}' are not one affine range")
            found.append(clause)
            wanted.update(name for end in clause.intervals[0] for name in end.names)
    return found[::-1]


def _print_accesses(block: CommunicateBlock, transfer: BlockTransfer, is_send: bool) -> list[str]:
    local, other = (transfer.source, transfer.target) if is_send else (transfer.target, transfer.source)
    generators, loops, indices = _generators(transfer), [], []
    for generator in generators:
        name, (first, last) = generator.name, generator.intervals[0]
        loops.append(f"for (long {name} = (long){first.text}; {name} <= (long){last.text}; {name}++)")
    for dimension, (part, origin) in enumerate(zip(local.slices, _origins(transfer), strict=True)):
        name, start = f"polygen_slice{dimension}", f"(long){origin.text}" if origin else "0"
        loops.append(f"for (long {name} = {start}; {name} < {start} + {part.length.text}; {name}++)")
        indices.append(f"{name} - {start} + (long){part.first.text}")
    names = {generator.name for generator in generators}
    tests = [clause.text for clause in transfer.clauses if isinstance(clause, IntegerExpr) and clause.names <= names]
    places = zip(local.rank, other.rank, block.coordinates, block.extents, strict=True)
    for here, there, place, extent in () if _may_ignore_ranks(transfer) else places:
        tests.append(f"(long){here.text} == {place.text} && (long){here.text} < (long){extent.text}")
        tests.append(f"(long){there.text} >= 0 && (long){there.text} < (long){extent.text}")
    return [*loops, *(f"if ({test})" for test in tests), local.element_at(indices) + (" + 0;" if is_send else " = 0;")]


def _lower_edited(unit: TranslationUnit, edits: list[Edit], statements: Sequence[StatementOutline]) -> Scop:
    """Lower the statements in the edited file. The edits keep its outline, so their places in that identify them."""
    end = len(unit.source.text)
    prototypes = "".join(f"\n__attribute__((const)) int {name}();" for name in _FUNCTIONS)
    plain = unit.apply_edits([*edits, Edit(end, end, f"\n{prototypes}\n")])
    for name in _FUNCTIONS:
        for declaration in plain.outline.scope.names[name][-1:]:
            declaration.position = 0  # in sight everywhere, without moving any line
    original = unit.outline.function_at(statements[0].tokens.start)
    assert original is not None
    function = plain.outline.functions[unit.outline.functions.index(original)]

    def counterpart(statement: StatementOutline) -> StatementOutline:
        here, there = original.body, function.body
        while here is not statement:
            number = next(k for k, child in enumerate(here.children) if statement.tokens.start in child.tokens)
            here, there = here.children[number], there.children[number]
        return there

    positions = range(counterpart(statements[0]).tokens.start, counterpart(statements[-1]).tokens.stop)
    return lower_nest(plain, positions, saved_text(plain, positions))


def _find_step(scop: Scop, number: int, block: CommunicateBlock, variables: list[Declaration]) -> BlockStep:
    def named(name: str) -> Statement:
        found = [statement for statement in scop.statements if name in statement.loops]
        if len(found) != 1:
            raise NotPipelined("fusion", f"a transfer of the block at line {block.span.line} never takes place")
        return found[0]

    statement, tests = named(f"polygen_step{number}"), []
    body = statement.body
    while is_op(body, "if"):
        test, body = children(body)[:2]
        tests.append(test)
    traffic = []
    for position, transfer in enumerate(block.transfers):
        send, receive = (named(f"polygen_{role}{number}_{position}") for role in ("send", "receive"))
        names = tuple(clause.name for clause in _generators(transfer))
        traffic.append(TransferStatements(transfer, send, receive, names, _origins(transfer)))
    values = children(children(body)[1])  # of `step = take(...)`
    return BlockStep(block, statement, tuple(tests), dict(zip(variables, values, strict=False)), tuple(traffic))
