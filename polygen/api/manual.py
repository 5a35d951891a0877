"""`Schedule`, the library's interface for scheduling by hand."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import count
from numbers import Integral

from polygen.api.analysis import FileAnalysis
from polygen.api.variant import Variant, make_variant
from polygen.common.context import OverBudget, exclusive
from polygen.common.diagnostics import IllegalTransform, PolygenError, suggest
from polygen.common.isolation import TimedOut, run_isolated
from polygen.driver.nest import CompiledNest, generate_nest
from polygen.driver.outcomes import add_outcomes
from polygen.driver.pipeline import Nest, recompile
from polygen.schedule.cpu import by_hand
from polygen.schedule.planning.config import ALLOWED, LARGEST_TILE, Config, describe_choices
from polygen.schedule.planning.machine import Cpu
from polygen.schedule.planning.problem import Plan, Problem
from polygen.schedule.transform import manual
from polygen.schedule.transform.manual import Body, NamedLoop, Namer

_MOST_COPIES = 64  # of an unrolled body
_MOST_SKEW = 1024


class Schedule:
    """The loops of a program, to be transformed step by step. `Program.schedule` makes one.

    Each step returns a new schedule, or raises `IllegalTransform`. A loop is named after its counter, and later ones of
    the same name get `_2`, `_3`... A name stays valid after every step.
    """

    def __init__(self, analysis: FileAnalysis, nests: Sequence[Body] = (), changed: Set[int] = frozenset()) -> None:
        cpu, fresh = analysis.default.target.machine, _make_namer(())
        assert isinstance(cpu, Cpu)
        self._analysis, self._changed, self._cpu = analysis, changed, cpu
        with exclusive():
            self._nests = nests or [manual.name_loops(model.scop.statements, fresh) for model in analysis.source_models]

    @property
    def loops(self) -> list[str]:
        """The names of all loops, from the top down."""
        return [loop.name for body in self._nests for loop in manual.loops_in(body)]

    def __str__(self) -> str:
        return "\n".join(line for body in self._nests for line in _outline(body))

    def tile(self, /, **sizes: int) -> "Schedule":
        """Tile perfectly nested loops. Each keeps its name inside the tile, and `i` gets the outer loop `i_tile`."""
        checked = [_check_number("a tile size", size, range(1, LARGEST_TILE + 1)) for size in sizes.values()]
        tile = partial(manual.tile, fresh=_make_namer(self._nests))
        return self._step("tile", [*sizes], lambda body, *loops: tile(body, dict(zip(loops, checked, strict=True))))

    def interchange(self, a: str, b: str) -> "Schedule":
        """Swap two loops of a perfect nest."""
        return self._step("interchange", [a, b], manual.interchange)

    def skew(self, loop: str, by: str, factor: int = 1) -> "Schedule":
        """Let `loop` count `loop + factor * by`."""
        factor = _check_number("a skew", factor, range(-_MOST_SKEW, _MOST_SKEW + 1))
        return self._step("skew", [loop, by], partial(manual.skew, factor=factor))

    def fuse(self, first: str, second: str, shift: int = 0) -> "Schedule":
        """Join a loop and the next, whose iterations run `shift` later. Both names then refer to the result."""
        shift = _check_number("a shift", shift, range(-LARGEST_TILE, LARGEST_TILE + 1))
        return self._step("fuse", [first, second], partial(manual.fuse, shift=shift))

    def distribute(self, loop: str, after: int | None = None) -> "Schedule":
        """Copy a loop for each part of its body, or cut it in two `after` so many. The first copy keeps the name."""
        return self._step("distribute", [loop], partial(manual.distribute, after=after, fresh=_make_namer(self._nests)))

    def unroll(self, loop: str, factor: int) -> "Schedule":
        factor = _check_number("an unrolling factor", factor, range(1, _MOST_COPIES + 1))
        return self._set("unroll", loop, lambda named: replace(named, unroll=factor))

    def parallelize(self, loop: str) -> "Schedule":
        """Share a loop's iterations among threads."""
        return self._set("parallelize", loop, lambda named: replace(named, is_parallel=True))

    def vectorize(self, loop: str, simdlen: int | None = None) -> "Schedule":
        """Run an innermost loop in vector lanes, by default as many as this machine has."""
        lanes = 0 if simdlen is None else _check_number("simdlen", simdlen, ALLOWED["simdlen"])
        return self._set("vectorize", loop, lambda named: replace(named, lanes=lanes))

    def generate(self) -> Variant:
        """Generate code for these loops. Nests that no step has touched stay as written."""
        analysis = self._analysis

        def build(number: int) -> CompiledNest:
            problem, plan = self._problem(number), Plan(None, 0, ["no step of the schedule touches these loops"])
            plan = by_hand.plan(problem, self._nests[number], self._cpu) if number in self._changed else plan
            result = generate_nest(problem, plan, analysis.default.target)
            return add_outcomes(analysis.source_models[number], result, {}, is_forced=False)

        def generate(number: int, nest: Nest) -> CompiledNest:
            try:
                return run_isolated(nest.candidate.quota, partial(build, number))
            except (OverBudget, TimedOut):
                span, advice = analysis.source_models[number].scop.span, "unroll less, or use fewer levels of tiles"
                raise PolygenError("generating these loops takes too long", span, "budget", advice) from None

        with exclusive():
            compilation = recompile(analysis.default, replace(analysis.options, config={}), generate)
        return make_variant(compilation, analysis, {})

    def _problem(self, number: int) -> Problem:
        return self._analysis.source_models[number].problem(self._analysis.options, Config())

    def _set(self, verb: str, loop: str, change: Callable[[NamedLoop], NamedLoop]) -> "Schedule":
        return self._step(verb, [loop], lambda body, named: manual.substitute(body, {named: (change(named),)}))

    def _step(self, verb: str, names: Sequence[str], step: Callable[..., Body]) -> "Schedule":
        found = [self._find(name) for name in names]
        try:
            if not found or len(set(found)) < len(found):
                raise IllegalTransform("name each loop once", code="illegal")
            if len({number for number, _ in found}) > 1:
                raise IllegalTransform("they were modelled apart", code="illegal", help="put them in one region")
            number = found[0][0]
            with exclusive():
                body = step(self._nests[number], *(loop for _, loop in found))
                manual.check_modes(body)
                by_hand.build_tree(self._problem(number), body, self._cpu)
        except IllegalTransform as cause:
            why = cause.diagnostic
            message = f"cannot {verb} {' and '.join(map(repr, names)) or 'no loop'}: {why.message}"
            error = IllegalTransform(message, why.span, why.code, why.help)
            error.dependence = cause.dependence
            raise error from None
        nests = [body if position == number else nest for position, nest in enumerate(self._nests)]
        return Schedule(self._analysis, nests, self._changed | {number})

    def _find(self, name: str) -> tuple[int, NamedLoop]:
        for number, body in enumerate(self._nests):
            for loop in manual.loops_in(body):
                if name in loop.names:
                    return number, loop
        advice = suggest(str(name), self.loops) or f"the loops are {', '.join(self.loops) or 'none'}"
        raise IllegalTransform(f"there is no loop {name!r}", code="illegal", help=advice)


def _make_namer(nests: Sequence[Body]) -> Namer:
    taken = {name for body in nests for loop in manual.loops_in(body) for name in loop.names}

    def fresh(stem: str) -> str:
        taken.add(name := next(option for k in count(1) if (option := f"{stem}_{k}" if k > 1 else stem) not in taken))
        return name

    return fresh


def _check_number(what: str, value: object, allowed: Sequence[int]) -> int:
    if isinstance(value, Integral) and int(value) in allowed:
        return int(value)
    raise IllegalTransform(f"{what} cannot be {value!r}", code="illegal", help=f"use {describe_choices(allowed)}")


def _outline(body: Body) -> Iterator[str]:
    for band in body:
        if isinstance(band, NamedLoop):
            modes = ["parallel"] * band.is_parallel + ["vectorized"] * (band.lanes is not None)
            modes += [f"unrolled by {band.unroll}"] * (band.unroll > 1)
            yield f"for {' = '.join(band.names)}" + (f" ({', '.join(modes)})" if modes else "")
            yield from (f"  {line}" for line in _outline(band.inner))
        else:
            yield from (f"{statement.name}: {statement.text}" for statement in band.statements)
