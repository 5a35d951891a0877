"""What lowering knows at the current point of a nest, and how it starts over when a guess was wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import islpy as isl

from polygen.common import sets
from polygen.scop.c.declarations import Declaration
from polygen.scop.c.structure import Function
from polygen.scop.lower.parameters import Parameters
from polygen.scop.lower.polynomial import Polynomial
from polygen.scop.lower.portable.functions import Functions
from polygen.scop.lower.purity import Purity
from polygen.scop.lower.syntax import Node, Syntax
from polygen.scop.lower.usage import Usage
from polygen.scop.model.expr import Expr
from polygen.scop.model.types import Scalar


class NotAffine(Exception):
    """An integer expression is beyond the model. It would not be if `parameters` were plain numbers."""

    def __init__(self, node: Node, why: str, parameters: list[str] | None = None) -> None:
        self.node, self.why, self.parameters = node, why, parameters or []


class StartOver(Exception):
    """The choices have changed."""


@dataclass
class Choices:
    in_memory: set[Declaration] = field(default_factory=set)  # integer variables that are not tracked as affine
    baked: dict[str, int] = field(default_factory=dict)  # constants whose value the model needs
    kept: set[tuple[object, ...]] = field(default_factory=set)  # places that the nest's next run may read


@dataclass(frozen=True)
class RangeNeed:
    """Wherever `where` holds, `value` must fit `type`, or C's arithmetic is not that of the integers."""

    node: Node
    value: Polynomial
    type: Scalar
    where: isl.Set


class State:
    def __init__(
        self, syntax: Syntax, purity: Purity, functions: Functions, usage: Usage, choices: Choices, epoch: int
    ) -> None:
        self.epoch = epoch  # of the macros at the nest
        self.syntax = syntax
        self.purity = purity
        self.functions = functions
        self.usage = usage
        self.choices = choices
        self.parameters = Parameters()
        self.reached = sets.ALWAYS  # the iterations that can get to this point
        self.is_speculative = False  # whether data decides which of them do
        self.depth = 0
        # Tracked integer variables. None where the value is not known; absent while it is the one at entry.
        self.values: dict[Declaration, Polynomial | None] = {}
        self.read_at_entry: set[Declaration] = set()
        self.definitions: dict[Declaration, Expr] = {}  # scalars whose value can be recomputed from unchanging data
        self.frozen: dict[Node, Polynomial] = {}  # offsets in pointer declarations, as they were then
        self.declared_depth: dict[Declaration, int] = {}
        self.range_needs: list[RangeNeed] = []
        self.met_needs: list[RangeNeed] = []  # those that the limits on the parameters satisfy
        self.dereferenced: dict[str, isl.Set] = {}  # pointers' targets that the original certainly touches
        self.inlined: set[Function] = set()  # those whose value the model has, and not only a call
        self.assertions: dict[str, None] = {}

    def is_tracked(self, variable: Declaration | None) -> bool:
        return variable in self.usage.affine_variables and variable not in self.choices.in_memory

    @contextmanager
    def under(self, holds: isl.Set | None) -> Iterator[None]:
        """Lower what runs only where a condition holds: an affine one, or None for one on data."""
        before = self.reached, self.is_speculative
        if holds is None:
            self.is_speculative = True
        else:
            self.reached = self.reached.intersect(holds).coalesce()
        try:
            yield
        finally:
            self.reached, self.is_speculative = before

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Forget what an evaluation needed if it turns out not to be affine."""
        count = len(self.range_needs)
        try:
            yield
        except NotAffine:
            del self.range_needs[count:]
            raise

    def assert_type(self, text: str, scalar: Scalar) -> None:
        self.assertions[f"__builtin_types_compatible_p(__typeof__({text}), {scalar.name})"] = None
