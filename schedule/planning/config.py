"""The tunable values. Each that is left unset is chosen by a cost model.

A key is for the whole file. After `r0_` it is for the first region alone, and after `r_` for each. Behind these
prefixes, `tile_i` is the tile size of the loops named `i`, and `tile_2` that of the loops at depth 2.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from polygen.common.diagnostics import PolygenError, suggest
from polygen.common.records import ValueRecord

if TYPE_CHECKING:  # the command line reads this module for its help, and should not wait for isl
    from polygen.schedule.ir.tree import LoopCounter

CONFIG_VERSION = 1
AUTO, AUTO_ORDER = -1, "auto"  # the number and the order that leave a choice to the cost model
LARGEST_TILE = 65536
TILE_PREFIX = "tile_"

_SCOPED = re.compile(r"r(0|[1-9][0-9]{0,5}|)_(.+)", re.DOTALL)
_DEPTH = re.compile(r"[1-9][0-9]?")

ConfigValue = int | str


class BadConfigValue(PolygenError):
    """A config has a key that exists, with a value that it cannot have."""


def _choice(allowed: range | tuple[int, ...]) -> Any:
    return field(default=None, metadata={"allowed": allowed})


class Config(ValueRecord):
    """The tunable values for one region. None leaves a value to the cost model."""

    tile: int | None = _choice(range(1, 4097))  # iterations of each outer loop in a tile
    tile_inner: int | None = _choice(range(1, LARGEST_TILE + 1))  # of the loop that runs along memory
    tile_reduction: int | None = _choice(range(1, 4097))  # of the summed loop of a register tile, or a streamed one
    register_rows: int | None = _choice(range(1, 17))
    register_vectors: int | None = _choice(range(1, 9))
    simdlen: int | None = _choice((2, 4, 8, 16, 32, 64))
    buffers: int | None = _choice(range(1, 5))  # for each stream of transfers
    threads: int | None = _choice(range(1, 1025))  # in a GPU's block whose threads share inner loops
    fuse: int | None = _choice((0, 1))
    tile_time: int | None = _choice(range(4097))  # of the outermost loop of a wavefront; 0 for no skewing
    gets_ahead: int | None = _choice(range(4))  # steps by which a get precedes its use
    puts_late: int | None = _choice(range(4))  # steps for which a put may stay in flight
    register_tiles: int | None = _choice((0, 1))
    vectorize: int | None = _choice((0, 1))
    broadcast: int | None = _choice((0, 1))
    tiling: int | None = _choice((0, 1))
    parallel: int | None = _choice((0, 1))
    strip: int | None = _choice(range(LARGEST_TILE + 1))  # iterations in a strip of a pipeline over ranks; 0 for all
    order: tuple[str, ...] = ()  # of the loops in a tile, from the outside in
    loop_tiles: Mapping[str, int] = field(default_factory=dict)  # by a loop's name or depth

    def tile_of(self, counter: "LoopCounter | None") -> int | None:
        """The tile size given for this loop by name or depth, which overrides `tile` and similar keys."""
        return (self.loop_tiles.get(counter.name) or self.loop_tiles.get(str(counter.depth))) if counter else None

    def without_shapes(self) -> "Config":
        """The config without the sizes and the order of tiles. A `tile_time` of 0 is a switch, and stays."""
        tiles = replace(
            self, tile=None, tile_inner=None, tile_reduction=None, tile_time=0 if self.tile_time == 0 else None
        )
        return replace(tiles, register_rows=None, register_vectors=None, order=(), loop_tiles={})

    def inside(self, loops: int) -> "Config":
        """The config for the nest inside some outer loops, whose depths are that much smaller."""
        tiles = {str(int(loop) - loops) if loop.isdigit() else loop: size for loop, size in self.loop_tiles.items()}
        return replace(self, loop_tiles=tiles)

    def sort_loops(self, counters: Sequence["LoopCounter | None"]) -> list[int] | None:
        """The positions of some loops, sorted by `order` with unnamed ones first. None if it names none of them."""
        ranks = [self.order.index(loop.name) if loop and loop.name in self.order else -1 for loop in counters]
        return sorted(range(len(ranks)), key=ranks.__getitem__) if max(ranks, default=-1) >= 0 else None


ALLOWED = {known.name: known.metadata["allowed"] for known in fields(Config) if known.metadata}
_FOR_A_REGION = [*(name for name in ALLOWED if name != "tile" and not name.startswith(TILE_PREFIX)), "order"]


class FileConfig:
    """The config of a whole file, from which each region's is derived."""

    def __init__(self, values: Mapping[str, object]) -> None:
        """Raises `PolygenError` for errors that do not depend on the program. `check` finds the others."""
        self.values: dict[str, ConfigValue] = {}
        self._scopes: dict[str | None, dict[str, ConfigValue]] = {}  # None for keys without a prefix
        for key, given in values.items():
            match = _SCOPED.fullmatch(key) if isinstance(key, str) else None
            scope, name = match.groups() if match else (None, key)
            if not match and name not in (known := [*ALLOWED, "order", "version"]):
                raise _unknown_key(key, known)
            self.values[key] = self._scopes.setdefault(scope, {})[name] = _check_value(key, name, given, bool(match))

    def of_region(self, number: int) -> Config:
        chosen: dict[str, Any] = {}
        tiles: dict[str, Any] = {}
        for scope in (None, "", str(number)):
            for name, value in self._scopes.get(scope, {}).items():
                if scope is not None and name.startswith(TILE_PREFIX):
                    tiles[name.removeprefix(TILE_PREFIX)] = value
                elif name == "order":
                    chosen[name] = _names_in(value)
                elif name in ALLOWED:
                    chosen[name] = None if value == AUTO else value
        return Config(**chosen, loop_tiles={loop: size for loop, size in tiles.items() if size != AUTO})

    def check(self, loops: Sequence[Collection[str]]) -> None:
        """Raise `PolygenError` for a key about a region or a loop that is not there. `loops` are by region."""
        by_scope: dict[str | None, Collection[str]] = {str(number): declared for number, declared in enumerate(loops)}
        by_scope[""] = by_scope[None] = list(dict.fromkeys(name for declared in loops for name in declared))
        for scope, values in self._scopes.items():
            for name, value in values.items():
                key, names = name if scope is None else f"r{scope}_{name}", by_scope.get(scope, ())
                loop = name.removeprefix(TILE_PREFIX) if name.startswith(TILE_PREFIX) else ""
                is_known = name in _FOR_A_REGION or loop in names or _DEPTH.fullmatch(loop)
                if scope is not None and not (scope in by_scope and is_known):
                    raise _unknown_key(key, _keys_of(by_scope, [""] if scope == "" else map(str, range(len(loops)))))
                if name == "order" and (missing := [other for other in _names_in(value) if other not in names]):
                    advice = f"the loops are {', '.join(names)}" if names else ""
                    raise _bad_value(key, f"names no loop {missing[0]!r}", advice)


def _keys_of(loops: Mapping[str | None, Collection[str]], scopes: Iterable[str]) -> list[str]:
    names = {scope: [*(TILE_PREFIX + loop for loop in loops[scope]), *_FOR_A_REGION] for scope in scopes}
    return [f"r{scope}_{name}" for scope in names for name in names[scope]]


def _names_in(order: ConfigValue) -> tuple[str, ...]:
    return () if order == AUTO_ORDER else tuple(name.strip() for name in str(order).split(","))


def _check_value(key: str, name: str, value: object, is_scoped: bool) -> ConfigValue:
    if name == "order":
        if isinstance(value, str):
            return value
        raise _bad_value(key, f"cannot be {value!r}", 'list loops from the outside in, like "i,k,j"')
    choices = range(1, LARGEST_TILE + 1) if is_scoped and name.startswith(TILE_PREFIX) else ALLOWED.get(name)
    choices = (CONFIG_VERSION,) if key == "version" else choices
    if choices is None:  # an unknown key, which `check` reports once the loops are known
        return AUTO
    if isinstance(value, Integral) and (int(value) in choices or (int(value) == AUTO and key != "version")):
        return int(value)
    raise _bad_value(key, f"cannot be {value!r}", f"use {describe_choices(choices)}")


def _bad_value(key: str, what: str, advice: str) -> BadConfigValue:
    return BadConfigValue(f"the config's '{key}' {what}", code="config", help=advice)


def describe_choices(choices: Sequence[int]) -> str:
    return f"{choices[0]} to {choices[-1]}" if isinstance(choices, range) else ", ".join(map(str, choices))


def _unknown_key(key: object, known: Sequence[str]) -> PolygenError:
    advice = suggest(str(key), known) or (f"the keys are {', '.join(known)}" if known else "")
    return PolygenError(f"the config has no key {key!r}", code="config", help=advice)
