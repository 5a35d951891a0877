"""Print the files of a model: its source, its header, its driver, and a `main` for `verify` and `tune`."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import NamedTuple

from polygen.codegen.c.rendering import render
from polygen.codegen.c.runtime import copy_runtime
from polygen.frontends.easyml.methods.substeps import IS_BEHIND
from polygen.frontends.easyml.model import IonicModel
from polygen.frontends.easyml.printer.terms import Dialect, TermPrinter, find_scalar_calls, literal
from polygen.frontends.easyml.rewrites.tables import LookupTable, interpolate
from polygen.frontends.easyml.terms import DT, ONE, TIME, ZERO, Term, apply, cell, choose, make_term, number, parameter
from polygen.frontends.easyml.traversal import find_varying, postorder, substitute
from polygen.scop.c.lowered import FrontendExtras, span_marker

_RUNTIME = Path(__file__).parents[1] / "runtime"
_TEMPLATES = "frontends/easyml/templates"
_TIME_OF_A_STEP = "(t + (first + step) * dt)"
_MISSED = cell("")  # how many steps of this call a cell has sat out, since it left a table's range


class CellLayout(NamedTuple):
    """How cells are stored and stepped on a target."""

    lanes: int  # cells in a block
    dialect: Dialect
    records_inside: bool = False  # whether the region has the loop over a trace's samples too, to keep its data
    is_kept: bool = False  # whether a GPU keeps the state between calls


def _prefix_for(path: str) -> str:
    """Derive the prefix of a model's C functions from its file's name."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", Path(path).stem).strip("_")
    return stem if stem[:1].isalpha() else f"model_{stem}".rstrip("_")


class ModelPrinter:
    """Fills in the templates, and prints the formulas that they ask for."""

    def __init__(
        self, model: IonicModel, step: Mapping[str, Term], tables: Sequence[LookupTable], layout: CellLayout
    ) -> None:
        self._model, self._step, self._tables, self._layout = model, step, tables, layout
        fields = dict.fromkeys([*model.initial, *step, *[_MISSED.name] * bool(tables)])
        self._fields = {name: k for k, name in enumerate(fields)}
        self._parameters = {name: k for k, name in enumerate(model.parameters)}
        self._names = {term: name for name, term in reversed(list(model.definitions.items())) if term.operands}
        self._names |= {cell(name): name for name in model.initial}
        self._names |= {parameter(name): name for name in model.parameters if name not in model.initial}

    def files(self, path: str, *, is_trial: bool) -> tuple[list[str], FrontendExtras]:
        """Return the lines of the source, with their marks, and the files that go with it."""
        model, layout, prefix = self._model, self._layout, _prefix_for(path)
        features = {
            "HAS_TABLES": bool(self._tables),
            "IS_ADAPTIVE": model.is_adaptive,
            "IS_KEPT": layout.is_kept,
            "IS_PACKED": model.is_adaptive and not layout.is_kept,
            "IS_VECTORIZED": layout.dialect == "lanes",
            "IS_SMALL": is_trial or layout.dialect != "lanes",
        }
        words = {"PREFIX": prefix, "POTENTIAL": model.potential or ""}
        include = partial(copy_runtime, _RUNTIME, features=features, words=words)
        values = {"prefix": prefix, "model": model, "fields": self._fields, "layout": layout, "tables": self._tables}
        values |= {"printer": self, "include": include, "literal": literal, "features": features}
        values["scalar_calls"] = find_scalar_calls(find_varying(self._in_region[0].values()))
        source, header, driver = (render(f"{_TEMPLATES}/{name}", **values) for name in ("source", "header", "driver"))
        companions = {".h": "\n".join([*header, ""]), "_driver.c": "\n".join([*driver, ""])}
        return source, FrontendExtras(companions=companions, main=include("trial.c") + "\n")

    @property
    def loop_mark(self) -> str:
        """The source mark for the loops themselves: that of an equation in them, which mostly is Iion's."""
        model = self._model
        return span_marker(model.places[next(iter(model.stored))] if model.stored else model.states[0].where)

    def defaults(self) -> list[str]:
        values: dict[Term, Term] = {}
        for k, (name, default) in enumerate(self._model.parameters.items()):
            is_given = apply("!=", make_term("input", name=f"is_given[{k}]"), ZERO)
            values[parameter(name)] = choose(is_given, parameter(name), *substitute([default], values))
        targets = {f"parameters[{k}]": value for k, value in enumerate(values.values())}
        return TermPrinter({}, partial(self._leaf, variable=str, time="t")).assignments(targets)

    def initial(self) -> list[str]:
        return self._to_array("cell", self._model.initial.values())

    def traced(self) -> list[str]:
        traced, scales = self._model.traced, self._model.scales
        return self._to_array("values", (term * number(scales.get(name, 1)) for name, term in traced.items()))

    def row(self, table: LookupTable) -> list[str]:
        values = {table.lookup.argument: make_term("input", name="argument")}
        return self._to_array("row", substitute(table.columns, values))

    def exact_step(self) -> list[str]:
        place = "block[{}][lane]".format
        printer = TermPrinter(self._names, partial(self._leaf, variable=place, time=_TIME_OF_A_STEP))
        return printer.assignments({place(self._fields[name]): term for name, term in self._step.items()})

    def region(self) -> tuple[list[str], list[str]]:
        """Print the values that are the same for all cells and steps, and the body of the loops."""
        values, names = self._in_region
        roots, changing = list(values.values()), find_varying(values.values())
        constants = [term for term in postorder(roots, changing.__contains__) if term not in changing]
        place = "state[block][{}][lane]".format
        leaf = partial(self._leaf, variable=place, time=_TIME_OF_A_STEP)
        printer = TermPrinter(names, leaf, self._model.places)
        before = printer.declare(constants, name_roots=True)
        printer.dialect = self._layout.dialect
        stores = {place(self._fields[name]): term for name, term in values.items()}
        if self._model.is_adaptive and self._layout.is_kept:  # where cells that lag are not packed together
            return before, printer.guarded_assignments(IS_BEHIND, stores, [cell(name) for name in values])
        return before, printer.assignments(stores)

    @property
    def tables_use_dt(self) -> bool:
        return DT in postorder(column for table in self._tables for column in table.columns)

    @cached_property
    def _in_region(self) -> tuple[Mapping[str, Term], Mapping[Term, str]]:
        """The next values with tables applied, and the names of terms. A cell that leaves a table stands still."""
        if not self._tables:
            return self._step, self._names
        new, tests = interpolate(list(self._step.values()), self._tables)
        is_inside = reduce(operator.and_, tests, apply("==", _MISSED, ZERO))
        values = {name: choose(is_inside, new[term], cell(name)) for name, term in self._step.items()}
        values[_MISSED.name] = choose(is_inside, ZERO, _MISSED + ONE)
        return values, {new[term]: name for term, name in self._names.items() if term in new}

    def _to_array(self, array: str, terms: Iterable[Term]) -> list[str]:
        printer = TermPrinter(self._names, partial(self._leaf, variable="cell[{}]".format, time="t"))
        return printer.assignments({f"{array}[{k}]": term for k, term in enumerate(terms)})

    def _leaf(self, term: Term, variable: Callable[[int], str], time: str) -> str:
        if term.op == "cell":
            return variable(self._fields[term.name])
        if term.op == "parameter":
            return f"parameters[{self._parameters[term.name]}]"
        return time if term is TIME else "stimulus[first + step]" if term.name == "stimulus" else term.name
