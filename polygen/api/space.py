"""The configs of one program on one target."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from polygen.api.analysis import FileAnalysis, PlannedNest
from polygen.api.choices import Tunable, list_tunables
from polygen.api.variant import Variant, make_variant
from polygen.common.context import exclusive
from polygen.schedule.planning.config import AUTO, TILE_PREFIX, BadConfigValue, ConfigValue, FileConfig


class Space:
    """The configs of a program on a target. It pickles, so its methods can be handed to a process pool."""

    def __init__(self, analysis: FileAnalysis) -> None:
        self._analysis = analysis

    def __repr__(self) -> str:
        return f"<Space of {self._analysis.source.path} on {self.target}>"

    @property
    def target(self) -> str:
        return self._analysis.options.target

    @property
    def choices(self) -> dict[str, list[int | str]]:
        """For each key that matters, the values worth trying. Others in a key's range work too."""
        return {key: list(tunable.values) for key, tunable in self._tunables.items()}

    @property
    def default(self) -> dict[str, int | str]:
        """The cost model's config. It gives the same code as none at all."""
        return {key: tunable.default for key, tunable in self._tunables.items()}

    def allows(self, config: Mapping[str, object]) -> bool:
        """Whether the values are in range and the hardware can hold them. Unknown keys raise `PolygenError`."""
        with suppress(BadConfigValue):
            self._check(config)
            return True
        return False

    def generate(self, config: Mapping[str, object] | None = None) -> Variant:
        """Generate a variant. The model chooses what the config leaves out. Raises unless the space `allows` it."""
        values = self._check(config or {})
        return make_variant(self._analysis.compile(values), self._analysis, values)

    def _check(self, config: Mapping[str, object]) -> dict[str, ConfigValue]:
        analysis = self._analysis
        configs = FileConfig({**analysis.options.config, **config})
        configs.check([found.loops for found in analysis.default.regions])
        with exclusive():
            for planned in analysis.planned:
                region_config = configs.of_region(planned.nest.region)
                analysis.default.target.check(region_config)
                for why in filter(None, (limit(region_config) for limit in planned.problem.decisions.limits)):
                    raise BadConfigValue(why, planned.model.scop.span, "config", "choose smaller tiles")
        return configs.values

    @cached_property
    def _tunables(self) -> dict[str, Tunable]:
        analysis, tunables = self._analysis, dict[str, Tunable]()
        for region in range(len(analysis.default.regions)):
            nests = [planned for planned in analysis.planned if planned.nest.region == region]
            found = list_tunables(nests, analysis.default.target)
            tunables |= {f"r{region}_{key}": found[key] for key in found if not self._is_fixed(key, region, nests)}
        misleading = self._find_misleading({key: tunable.default for key, tunable in tunables.items()})
        return tunables | {key: Tunable(AUTO, [AUTO, *tunables[key].values]) for key in misleading}

    def _is_fixed(self, key: str, region: int, nests: list[PlannedNest]) -> bool:
        """Whether the config in the options sets the key."""
        config = FileConfig(self._analysis.options.config).of_region(region)
        if key.startswith(TILE_PREFIX):
            counters = (c for planned in nests for c in planned.nest.result.counters if TILE_PREFIX + c.name == key)
            return any(map(config.tile_of, counters))
        return getattr(config, key) not in (None, ())

    def _find_misleading(self, default: dict[str, ConfigValue]) -> list[str]:
        """Find the keys whose value, once given, would also reach a place where the model chose otherwise."""
        wanted = make_variant(self._analysis.default, self._analysis, {}).digest

        def bisect(keys: list[str], kept: dict[str, ConfigValue]) -> list[str]:
            config = kept | {key: default[key] for key in keys}
            if not keys or (self.allows(config) and self.generate(config).digest == wanted):
                kept.update(config)
                return []
            half = len(keys) // 2
            return [*bisect(keys[:half], kept), *bisect(keys[half:], kept)] if half else keys

        return bisect([key for key, value in default.items() if isinstance(value, int) and value != AUTO], {})
