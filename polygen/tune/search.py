"""The search: from the default outward, and at the end a race that the default's rivals must clearly win.

A budget allows some tens of builds, too few for a sampler to learn ten keys from. So most trials change a key or
two of the best config so far, and the rest are Optuna's own proposals.
"""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from statistics import median
from typing import cast

from polygen.api.harness import RunFailure, RunSetup
from polygen.api.measure import build_timed
from polygen.api.space import Space
from polygen.api.variant import Variant
from polygen.common.diagnostics import Code, Diagnostic, PolygenError
from polygen.common.records import ValueRecord
from polygen.schedule.planning.config import AUTO, ConfigValue
from polygen.tune.study import Study, Trial, TrialConfig, best_ratio

_SAMPLED = 5  # every so many trials is the sampler's
_PROMISING = 1.15  # times the best so far: worth more runs
_RUNS = 3
_RIVALS = 3
_ROUNDS = range(5, 26)  # of the race
_CLEARLY, _MOSTLY = 0.97, 0.8  # a winner's median ratio, and its share of the rounds
_RACE_SHARE = 0.3  # of the budget, at most
_FUTILE = 200  # proposals in a row that were all known

_Timer = Callable[[], float]  # runs a variant once
_OnTrial = Callable[[list[Trial]], None]


class TuningResult(ValueRecord):
    """The best variant of a search, with its time and the default's."""

    best: Variant
    seconds: float
    default_seconds: float
    is_modelled: bool
    trials: int
    was_interrupted: bool
    warnings: list[Diagnostic]

    def __str__(self) -> str:
        head = f"After {self.trials} trials" + " (interrupted)" * self.was_interrupted
        times = [f"{t * 1e3:.4g} ms" + ", modelled" * self.is_modelled for t in (self.seconds, self.default_seconds)]
        if self.seconds == self.default_seconds:
            return f"{head}, no config clearly beats the default: {times[1]}."
        gain = self.default_seconds / self.seconds
        return f"{head}, the best config is {gain:.2f} times as fast as the default: {times[0]}, against {times[1]}."


class Tuner:
    """Searches a space for its fastest config, and records the trials in a study."""

    def __init__(self, space: Space, setup: RunSetup, timeout: float, seed: int | None) -> None:
        if not (target := space._analysis.default.target).has_clock:
            advice = "tune where there is a GPU and nvcc; the emulator has no clock"
            raise PolygenError("CUDA code cannot be timed on this machine", code="no-device", help=advice)
        self._space, self._setup, self._timeout, self._seed = space, setup, timeout, seed
        self._default, self.is_modelled = space.generate(space.default), target.is_simulated
        self._warnings: list[Diagnostic] = []
        self._baseline: list[float] = []  # the default's times
        self._run_seconds = self._trial_seconds = 0.0  # on the wall clock

    def run(self, study: Study, deadline: float, most: int | None, on_trial: _OnTrial) -> TuningResult:
        """Search, then race. Ctrl-C ends the search, and another the race. `on_trial` gets all the trials so far."""
        try:
            with build_timed(self._default, self._setup, self._timeout) as default:
                started = time.monotonic()
                self._baseline = [default() for _ in range(1 if self.is_modelled else _RUNS)]
                self._run_seconds = (time.monotonic() - started) / len(self._baseline)
                was_interrupted = False
                try:
                    self._search(study, default, deadline, most, on_trial)
                except KeyboardInterrupt:
                    was_interrupted, deadline = True, 0
                best, times = self._race(study, default, deadline)
        except RunFailure as failure:
            message, advice = f"the default cannot be measured: {failure.message}", "check it with polygen verify"
            raise PolygenError(message, code=cast(Code, failure.status.replace("_", "-")), help=advice) from None
        return TuningResult(best, *times, self.is_modelled, len(study.trials()), was_interrupted, self._warnings)

    def _search(self, study: Study, default: _Timer, deadline: float, most: int | None, on_trial: _OnTrial) -> None:
        trials, allowance = study.trials(), _RACE_SHARE * (deadline - time.monotonic())
        rng = random.Random(None if self._seed is None else f"{self._seed} {len(trials)}")
        study.seed(rng.getrandbits(32))
        for number in count() if most is None else range(most):
            race = _RIVALS * self._trial_seconds + (_RIVALS + 1) * _ROUNDS[0] * self._run_seconds
            if trials and time.monotonic() + self._trial_seconds + min(race, allowance) > deadline:
                return
            wanted: TrialConfig | None = self._space.default
            if trials and (wanted := self._propose_neighbour(study, trials, rng)) is None:
                return
            asked, trial = study.ask(None if number % _SAMPLED == _SAMPLED - 1 else wanted), None
            try:
                trial = self._try_config(asked.params, trials, default)
            finally:
                study.tell(asked, trial)
            on_trial(trials := study.trials())

    def _propose_neighbour(self, study: Study, trials: Sequence[Trial], rng: random.Random) -> TrialConfig | None:
        """Propose a new config near one of the best. None if there seems to be none left."""
        starts = [trial.config for trial in _rank(trials)[:_RIVALS]] or [self._space.default]
        keys = [key for key, values in study.choices.items() if len(values) > 1]
        weights = [min(len(study.choices[key]) - 1, 4) for key in keys]  # switches seldom help
        for attempt in range(_FUTILE if keys else 0):
            config = dict(rng.choice([starts[0], starts[0], *starts]))
            for key in rng.choices(keys, weights, k=rng.choice((1, 1, 2)) + attempt // 40):
                config[key] = _mutate(study.choices[key], config.get(key), rng)
            if all(config != trial.config for trial in trials) and self._space.allows(config):
                return config
        return None

    def _try_config(self, config: TrialConfig, trials: Sequence[Trial], default: _Timer) -> Trial:
        if not self._space.allows(config):
            return Trial(config, "not_allowed", None, "")
        started, variant = time.monotonic(), self._space.generate(config)
        if variant.digest == self._default.digest:
            return Trial(config, "ok", 1.0, variant.digest)
        if same := next((trial for trial in trials if trial.digest == variant.digest), None):
            return same._replace(config=config)
        promising = _PROMISING * best_ratio(trials) * self._default_seconds()
        try:
            with build_timed(variant, self._setup, min(self._timeout, 1 + 3 * self._run_seconds)) as run:
                times = [run()]
                while len(times) < _RUNS and not self.is_modelled and min(times) < promising:
                    times.append(run())
        except RunFailure as failure:
            self._warn(failure, config)
            return Trial(config, failure.status, None, variant.digest)
        if len(times) > 1:  # a shared machine's speed drifts
            self._baseline.append(default())
        self._trial_seconds = time.monotonic() - started
        return Trial(config, "ok", min(times) / self._default_seconds(), variant.digest)

    def _default_seconds(self) -> float:
        return max(min(self._baseline[-_RUNS:]), 1e-9)

    def _warn(self, failure: RunFailure, config: TrialConfig) -> None:
        if failure.status in ("wrong", "crash", "compile_error"):
            message = f"left out the config {config}: {failure.message}"
            self._warnings.append(Diagnostic("warning", message, None, "tune", "please report this"))

    def _race(self, study: Study, default: _Timer, deadline: float) -> tuple[Variant, tuple[float, float]]:
        """Return the winner, its seconds and the default's. The best of many noisy times is lucky, so all run again."""
        ranked = {trial.digest: trial for trial in _rank(study.trials()) if (trial.ratio or 1) < 1}
        configs = [trial.config for trial in ranked.values() if self._space.allows(trial.config)]
        with ExitStack() as built:
            runners = {self._default: default}
            for variant in map(self._space.generate, configs[: 1 if self.is_modelled else _RIVALS]):
                with suppress(RunFailure):
                    if variant.digest != self._default.digest:
                        runners[variant] = built.enter_context(build_timed(variant, self._setup, self._timeout))
            times: dict[Variant, list[float]] = {variant: [] for variant in runners}
            for number in range(0 if len(runners) == 1 else 1 if self.is_modelled else _ROUNDS[-1]):
                if number >= _ROUNDS[0] and time.monotonic() + len(runners) * self._run_seconds > deadline:
                    break
                for variant in list(times)[:: -1 if number % 2 else 1]:
                    try:
                        times[variant].append(runners[variant]())
                    except RunFailure as failure:
                        if variant is self._default:
                            raise
                        self._warn(failure, variant.config)
                        del times[variant]
        usual = times.pop(self._default) or self._baseline[:1]
        winners = [variant for variant, rounds in times.items() if wins(rounds, usual)]
        best = min(winners, key=lambda variant: median(times[variant]), default=self._default)
        return best, (median(times.get(best, usual)), median(usual))


def wins(times: Sequence[float], usual: Sequence[float]) -> bool:
    """Whether a rival's times beat the default's clearly, and in most rounds."""
    rounds_won = sum(rival < default for rival, default in zip(times, usual, strict=True))
    return median(times) < _CLEARLY * median(usual) and rounds_won >= _MOSTLY * len(times)


def _rank(trials: Sequence[Trial]) -> list[Trial]:
    return sorted((trial for trial in trials if trial.ratio is not None), key=lambda trial: trial.ratio or 0)


def _mutate(values: Sequence[ConfigValue], current: ConfigValue | None, rng: random.Random) -> ConfigValue:
    """Pick another value. Among sizes, prefer a step that is near, yet large enough to show through the noise."""
    others = [value for value in values if value != current]
    if not isinstance(current, int) or current == AUTO or current not in values or len(values) <= 8:
        return rng.choice(others)
    steps = [abs(values.index(value) - values.index(current)) for value in others]
    return rng.choices(others, [3 if 2 <= step <= 4 else 1 for step in steps])[0]
