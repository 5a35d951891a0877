"""Print the loop that repeats the new code of a nest which is one iteration of the source's loop."""

from collections.abc import Sequence

from polygen.codegen.c.rendering import format_block, indent_lines
from polygen.codegen.c.scope import CodeScope


def repeat_on_host(scope: CodeScope, lines: list[str]) -> list[str]:
    """The lines of any other nest stay as they are."""
    repetition = scope.scop.repetition
    return repeat(scope, lines, repetition.goes_on, repetition.turns, [repetition.swap]) if repetition else lines


def repeat(scope: CodeScope, lines: list[str], goes_on: str, turns: str, swap: Sequence[str]) -> list[str]:
    """`goes_on` and `turns` are expressions for the variables of the `Repetition`."""
    declaration, swaps = print_swaps(scope, turns, swap)
    return [*declaration, "do {", *indent_lines([*lines, *swaps]), f"}} while ({goes_on});"]


def print_swaps(scope: CodeScope, turns: str, swap: Sequence[str]) -> tuple[list[str], list[str]]:
    """The declaration of a count, and a loop that swaps pointers until that has caught up with `turns`."""
    if not any(swap):
        return [], []
    done, due = scope.names.fixed("turns_done"), scope.names.fixed("turns_due")
    return [f"long {done} = 0;"], format_block(f"for (const long {due} = {turns}; {done} < {due}; {done}++)", swap)
