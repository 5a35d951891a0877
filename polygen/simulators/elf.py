"""Read the symbols of a 64-bit little-endian ELF object."""

import enum
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class SymbolKind(enum.Enum):
    UNDEFINED = enum.auto()
    FUNCTION = enum.auto()
    THREAD_LOCAL = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True)
class Symbol:
    """A symbol, with the name and the alignment of the section that defines it."""

    name: str
    kind: SymbolKind
    is_global: bool
    section: str
    alignment: int


class _Section(NamedTuple):
    name: int
    type: int
    offset: int
    size: int
    link: int
    alignment: int


_SYMBOL_TABLE = 2
_KINDS = {2: SymbolKind.FUNCTION, 6: SymbolKind.THREAD_LOCAL}


def read_symbols(path: Path) -> list[Symbol]:
    """Return the named symbols that the object defines in a section or refers to."""
    data = path.read_bytes()
    if not data.startswith(b"\x7fELF\x02\x01"):
        raise OSError(f"{path} is not a 64-bit little-endian ELF object, which the simulator needs")
    start, stride, count, section_names = struct.unpack_from("<Q10xHHH", data, 40)
    sections = [_Section(*struct.unpack_from("<II16xQQI4xQ", data, start + stride * n)) for n in range(count)]

    def string(table: int, offset: int) -> str:
        first = sections[table].offset + offset
        return data[first : data.index(0, first)].decode()

    symbols = []
    for table in (section for section in sections if section.type == _SYMBOL_TABLE):
        for name, info, index in struct.iter_unpack("<IBxH16x", data[table.offset : table.offset + table.size]):
            if name and index < count:
                kind = _KINDS.get(info & 15, SymbolKind.OTHER) if index else SymbolKind.UNDEFINED
                section = string(section_names, sections[index].name)
                symbols.append(Symbol(string(table.link, name), kind, info >= 16, section, sections[index].alignment))
    return symbols
