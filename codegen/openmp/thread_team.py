"""The parallel regions of one nest: how many threads they get, and how those take on the caller's state."""

from polygen.codegen.c import syntax
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.scop.c.lexer import lex_plain
from polygen.scop.model.expr import Invariant, walk


class ThreadTeam:
    """Prints one nest's parallel regions, and the code that they need around them."""

    def __init__(self, scope: CodeScope) -> None:
        self._scope, self._scop = scope, scope.scop
        self._is_used = False

    @property
    def has_several(self) -> CExpr:
        return syntax.binary(">", CExpr(self._scope.names.fixed("threads")), syntax.TRUE)

    def region(self, body: list[str], only_if: CExpr = syntax.TRUE) -> list[str]:
        """Print a region in which every thread runs the body."""
        self._is_used = True
        clauses = f"num_threads({self._scope.names.fixed('threads')})" + f" if({only_if})" * (only_if != syntax.TRUE)
        if self._scop.has_floating_point:
            before, kind = CExpr(self._scope.names.fixed("thread_fenv")), f"struct {self._scop.surroundings.prefix}fenv"
            join, leave = self._call("join_team"), self._call("leave_team", before)
            body = [f"const {kind} {before} = {join};", *body, f"{leave};"]
        if self._scop.surroundings.observers.blocks_signals:
            body = [f"{self._scope.support('block_signals')};", *body]
        return [f"#pragma omp parallel {clauses}", *format_block("", body)]

    def copy_variables(self, body: list[str]) -> list[str]:
        """Print a block that runs on copies of the user's pointers and scalars, under their own names.

        Tasks get such copies by value. They would share the originals by address, and load them again after each store.
        A store of an integer does the same to a variable-length array's bounds, so its copy gets a type of its own.
        Clang gets no copies: it crashes on a task's copy of a pointer to a variable-length array.
        """
        nodes = [node for statement in self._scop.statements for node in walk(statement.body)]
        scalars = {node.text for node in nodes if isinstance(node, Invariant)}
        arrays = [(array, array.base.text) for array in self._scop.arrays if isinstance(array.base, Invariant)]
        pointers = {
            text for array, text in arrays if array.steps and not isinstance(array.steps[0], str) and not array.is_sized
        }
        texts = scalars | {text for _, text in arrays}
        in_others = {word for text in texts if not text.isidentifier() for word in lex_plain(text)}  # as in `sizeof a`
        names = {
            name for name in scalars | pointers if name.isidentifier() and not self._scop.surroundings.is_macro(name)
        }
        copies = {name: self._scope.names.of(("copy", name), f"{name}_copy") for name in sorted(names - in_others)}
        if not copies:
            return format_block("", body)
        stores_integers = any(array.element.is_integer for s in self._scop.statements for array in s.writes)
        values = {name: self._retype(name, copy) if stores_integers else copy for name, copy in copies.items()}
        inner = format_block("", [*_declare_copies(values), *body])
        return format_block("", [*_declare_copies({copy: name for name, copy in copies.items()}), *inner])

    def _retype(self, name: str, copy: str) -> str:
        """Print a copy of a pointer to rows in a type that measures them again, and any other as it is."""
        array = next((a for a in self._scop.arrays if isinstance(a.base, Invariant) and a.base.text == name), None)
        if not array or array.pointer_rank or len(array.steps) < 2 or any(isinstance(s, str) for s in array.steps):
            return copy
        *rows, element = (copy + "[0]" * depth for depth in range(1, len(array.steps) + 1))
        parts = zip(rows, [*rows[1:], element], strict=True)
        bounds = "".join(f"[sizeof {row} / (sizeof {part} + !sizeof {part})]" for row, part in parts)
        return f"(__typeof__({element}) (*){bounds}){copy}"

    def open_around(self, loops: list[str]) -> list[str]:
        """Open and close the team around the nest's loops, once all their regions are printed."""
        if not self._is_used or not self._scop.has_floating_point:
            return loops
        team = f"struct {self._scop.surroundings.prefix}team {self._scope.names.fixed('team')}"
        return [f"{team} = {self._scope.support('open_team')};", *loops, f"{self._call('close_team')};"]

    def most_threads(self) -> CExpr:
        """Return the number of threads that the nest may use."""
        if not self._is_used:
            return syntax.TRUE
        stack_bytes = self._scop.surroundings.observers.stack_bytes
        if stack_bytes and not self._scop.threaded_statements:  # the user's own threads have room enough
            return self._scope.support("threads_with_stack", CExpr(stack_bytes))
        return self._scope.support("threads", CExpr(self._scop.num_threads or "0"))

    def _call(self, function: str, *arguments: CExpr) -> CExpr:
        return self._scope.support(function, syntax.prefix("&", CExpr(self._scope.names.fixed("team"))), *arguments)


def _declare_copies(values: dict[str, str]) -> list[str]:
    declare = "__extension__ const __auto_type {} __attribute__((__unused__)) = {};".format
    return ["#ifndef __clang__", *(declare(name, value) for name, value in values.items()), "#endif"]
