"""The factors between a model's units and openCARP's: ms, mV, uA/cm^2 or A/F, uM for calcium and mM for other ions.

Formulas are taken as written. Only what passes between them and the integrator or the caller is converted.
A variable without `.units` is taken to be in the unit that is expected of it.
"""

from collections.abc import Sequence

from polygen.scop.ionic.roles import Roles
from polygen.scop.ionic.statements import Equations
from polygen.scop.ionic.units import Unit, parse_unit

_MS, _PER_MS, _MV, _MILLIMOLAR, _MICROMOLAR = map(parse_unit, ("ms", "1/ms", "mV", "mM", "uM"))
_CURRENTS = [parse_unit("uA/cm^2"), parse_unit("A/F")]  # the same, with a membrane of 1 uF/cm^2
_CALCIUM = ("Ca_i", "Cai")


class Conversions:
    """Each factor is what the variable is multiplied by. A unit that does not fit is an error at its markup."""

    def __init__(self, equations: Equations, roles: Roles) -> None:
        self._equations, self._roles = equations, roles
        self._timed: dict[str, float | None] = {}  # derivatives, rates and time constants, with their unit in ms

    def of_derivative(self, name: str, state: str) -> float:
        """To the state's unit for each ms. If the state has none, only the time in the derivative's is converted."""
        unit, state_unit = self._unit(name), self._unit_of_state(state)
        if unit is None:
            self._timed[name] = None
            return 1
        power, decade = unit.time
        per_time = Unit(_PER_MS.powers, decade if power == -1 else _PER_MS.decade)
        self._timed[name] = _PER_MS.factor_to(per_time)
        if state_unit:
            return self._factor(name, [state_unit.times(_MS, -1)], f"a unit of '{state}' over a time")
        if power != -1:
            message = f"'{name}' is a derivative, but {unit.text} is not divided by a time"
            raise self._misfit(name, message, f"write it as in mM/ms or unitless/s, or give '{state}' its unit")
        return per_time.factor_to(_PER_MS) or 1

    def of_rate(self, name: str) -> float:
        factor = self._factor(name, [_PER_MS], "a rate")
        self._timed[name] = 1 / factor if self._unit(name) else None
        return factor

    def of_duration(self, name: str) -> float:
        factor = self._factor(name, [_MS], "a time")
        self._timed[name] = factor if self._unit(name) else None
        return factor

    def of_clock(self, name: str) -> float:
        """For `t` or `dt`, unless the model has a variable of that name."""
        is_variable = name in self._equations.values or self._roles.initial(name)
        return 1 if is_variable else self._factor(name, [_MS], "a time")

    def of_value(self, name: str, state: str) -> float:
        """For an initial value or a steady state."""
        unit = self._unit_of_state(state)
        return self._factor(name, [unit], f"a unit of '{state}'") if unit else 1

    def of_current(self) -> float:
        return self._factor(self._roles.current, _CURRENTS, "a current density")

    def for_outside(self, name: str) -> float:
        wanted, meaning = self._expected_outside(name)
        return self._factor(self._with_unit(name), wanted, meaning) if wanted else 1

    def shown(self, name: str) -> str:
        """The unit in which the caller sees a variable."""
        unit = self._unit(self._with_unit(name))
        if unit and self.for_outside(name) != 1:
            return next(wanted.text for wanted in self._expected_outside(name)[0] if unit.factor_to(wanted))
        return unit.text if unit else ""

    def check_time(self) -> None:
        """Warn where a model that has another unit of time leaves something in ms."""
        equations = self._equations
        other = next((name for name, scale in self._timed.items() if scale not in (None, 1)), None)
        clocks = [name for name in ("t", "dt") if name in equations.uses and name not in equations.values]
        unmarked = [name for name in (*self._timed, *clocks) if not self._unit(name)]
        if other and unmarked:
            message = f"'{unmarked[0]}' has no unit, so its time is in ms, unlike that of '{other}'"
            equations.warn(equations.where(unmarked[0]), message, "units", f"add '{unmarked[0]}; .units(...);'")

    def _expected_outside(self, name: str) -> tuple[Sequence[Unit], str]:
        roles, unit = self._roles, self._unit(self._with_unit(name))
        outside = next((outside for outside, inside in roles.externals.items() if inside == name), None)
        # A `V` that is not external may be a volume.
        if name == roles.potential and (outside or (unit and unit.factor_to(_MV))):
            return [_MV], "a potential"
        if outside == "Iion":
            return _CURRENTS, "a current density"
        if outside in _CALCIUM:
            return [_MICROMOLAR], "a concentration"
        candidates = [_MV, _MILLIMOLAR] if outside and unit else []
        return [wanted for wanted in candidates if unit and unit.factor_to(wanted)], ""

    def _unit(self, name: str) -> Unit | None:
        markup = self._equations.markup(name, "units")
        return markup.unit if markup else None

    def _with_unit(self, name: str) -> str:
        """A variable without a unit has that of its initial value."""
        return name if self._unit(name) else self._roles.initial(name) or name

    def _unit_of_state(self, state: str) -> Unit | None:
        is_in_millivolts = state == self._roles.potential and state in self._roles.externals.values()
        return self._unit(self._with_unit(state)) or (_MV if is_in_millivolts else None)

    def _factor(self, name: str, wanted: Sequence[Unit], meaning: str) -> float:
        if (unit := self._unit(name)) is None:
            return 1
        if factor := next(filter(None, map(unit.factor_to, wanted)), None):
            return factor
        examples = " or ".join(own.text for own in wanted if own.text)
        advice = f"give it a unit that converts to {examples}" if examples else "correct one of the two units"
        raise self._misfit(name, f"'{name}' cannot be in {unit.text}, which is not {meaning}", advice)

    def _misfit(self, name: str, message: str, advice: str) -> Exception:
        return self._equations.error(self._equations.variables[name].markup["units"].where, message, "units", advice)
