"""Immutable dataclasses that are quick to define. `replace`, `field` and `cached_property` work as with any other.

`@dataclass(frozen=True)` compiles six methods for each class, which would be a tenth of a small translation's time.
Here only `__init__` is compiled, and mypy is what forbids changing a field. The public API has ordinary dataclasses.
"""

from dataclasses import Field, dataclass, field, fields
from reprlib import recursive_repr
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record:
    """A base for classes of fields, whose instances are equal only to themselves."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls, *, kw_only: bool = False) -> None:
        super().__init_subclass__()
        dataclass(eq=False, repr=False, kw_only=kw_only)(cls)

    @recursive_repr()
    def __repr__(self) -> str:
        shown = (f"{part.name}={getattr(self, part.name)!r}" for part in fields(self) if part.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


class ValueRecord(Record):
    """A record that is equal to any other of its class with equal fields."""

    def _compared(self) -> tuple[object, ...]:
        return tuple([getattr(self, name) for name, part in self.__dataclass_fields__.items() if part.compare])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (self is other or self._compared() == other._compared())

    def __hash__(self) -> int:
        return hash(self._compared())
