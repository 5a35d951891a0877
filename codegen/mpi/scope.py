"""The scope of a spread nest, around the blocks that the node's target prints."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import format_control
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.mpi.shield import member_name
from polygen.schedule.mpi.messages import end_names
from polygen.schedule.mpi.model import RankLayout, ValueRange
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop


class RankScope(CodeScope):
    def __init__(self, scop: Scop) -> None:
        super().__init__(scop)
        self.ranks = self.names.fixed("ranks")
        self.known = scop.context  # of the parameters and the serial counters, at the current place
        self.stand_ins: dict[Array, Array] = {}  # for arrays in storage that the nest's block provides
        self.pitch_labels: dict[str, str] = {}  # by the name of each parameter that those have as a stride

    def layout(self, layout: RankLayout) -> str:
        return self.names.of(layout, "blocks" if layout.model else "owners")

    def member(self, name: str) -> str:
        return member_name(name, self.scop.surroundings.is_size_macro)

    def of_layout(self, layout: RankLayout, member: str) -> str:
        return f"{self.layout(layout)}->{self.member(member)}"

    def ends_in(self, box: str, role: str, axes: int) -> dict[str, CExpr]:
        """Spell the parameters for a block's bounds. `box` is the text before a member of a `__polygen_mpi_box`."""
        return {
            name: CExpr(f"{box}{self.member(side)}[{k}]")
            for k in range(axes)
            for side, name in zip(("first", "last"), end_names(role, k), strict=True)
        }

    def sizes(self) -> list[CExpr]:
        return [self.variable(parameter.name) for parameter in self.scop.parameters]

    def save_exceptions(self, *, declares: bool = False) -> list[str]:
        """Note the floating-point flags and `errno` as the user's statements have left them, if the file reads them."""
        return self._if_observed("long " * declares + "{} = __polygen_mpi_get_exceptions();")

    def restore_exceptions(self) -> list[str]:
        """Undo what generated code has done to them since."""
        return self._if_observed("__polygen_mpi_restore_exceptions({});")

    def _if_observed(self, statement: str) -> list[str]:
        observers = self.scop.surroundings.observers
        is_observed = observers.reads_flags or observers.reads_errno
        return [statement.format(self.names.fixed("exceptions"))] if is_observed else []

    def call_if_spread(self, function: str) -> list[str]:
        return format_control(f"if ({self.ranks} > 1)", [f"__polygen_mpi_{function}();"])

    def value(self, value: isl.PwAff) -> CExpr:
        return self.entry_point(self.known).value(value.gist(self.known))

    def box(self, ranges: Iterable[ValueRange]) -> str:
        firsts, lasts = (", ".join(self.value(end).code for end in ends) for ends in zip(*ranges, strict=True))
        return f"(struct __polygen_mpi_box){{{{{firsts}}}, {{{lasts}}}}}"

    @contextmanager
    def guard(self, holds: isl.Set, lines: list[str]) -> Iterator[list[str]]:
        """Yield a list whose contents then go into `lines`, under a test of `holds` unless that is known."""
        before, body = self.known, list[str]()
        test = self.entry_point(before).condition(holds.gist(before))
        self.known = before.intersect(holds).coalesce()
        yield body
        self.known = before
        lines += body if test == syntax.TRUE or not body else format_control(f"if ({test})", body)
