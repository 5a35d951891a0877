"""The tunable values. Each that is left unset is chosen by a cost model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from polygen.common.diagnostics import PolygenError

CONFIG_VERSION = 1


def _choice(allowed: range | tuple[int, ...]) -> Any:
    return field(default=None, metadata={"allowed": allowed})


@dataclass(frozen=True)
class Config:
    tile: int | None = _choice(range(1, 4097))  # iterations of each outer loop in a tile
    tile_inner: int | None = _choice(range(1, 65537))  # of the loop that runs along memory
    tile_reduction: int | None = _choice(range(1, 4097))  # of the summed loop of a register tile, or a streamed one
    register_rows: int | None = _choice(range(1, 17))
    register_vectors: int | None = _choice(range(1, 9))
    simdlen: int | None = _choice((2, 4, 8, 16, 32, 64))
    buffers: int | None = _choice(range(1, 5))  # for each stream of transfers
    fuse: int | None = _choice((0, 1))
    tile_time: int | None = _choice(range(1, 4097))  # of the outermost loop of a wavefront on a mesh
    gets_ahead: int | None = _choice(range(4))  # steps by which a get precedes its use
    puts_late: int | None = _choice(range(4))  # steps for which a put may stay in flight
    register_tiles: int | None = _choice((0, 1))
    vectorize: int | None = _choice((0, 1))
    broadcast: int | None = _choice((0, 1))

    @classmethod
    def from_mapping(cls, values: Mapping[str, object]) -> "Config":
        allowed = {known.name: known.metadata["allowed"] for known in fields(cls)} | {"version": (CONFIG_VERSION,)}
        for name, value in values.items():
            if name not in allowed:
                near = get_close_matches(str(name), allowed, 1)
                advice = f"did you mean '{near[0]}'?" if near else f"the keys are {', '.join(allowed)}"
                raise PolygenError(f"the config has no key {name!r}", code="config", help=advice)
            choices = allowed[name]
            if not isinstance(value, int) or value not in choices:
                listed = (
                    f"{choices[0]} to {choices[-1]}" if isinstance(choices, range) else ", ".join(map(str, choices))
                )
                raise PolygenError(f"the config's '{name}' cannot be {value!r}", code="config", help=f"use {listed}")
        return cls(**{name: value for name, value in values.items() if name != "version" and isinstance(value, int)})
