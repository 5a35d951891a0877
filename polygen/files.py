"""Reading the user's files, and writing ours so that a failure leaves everything as it was."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from polygen.common.diagnostics import PolygenError
from polygen.scop.c.source import Source, decode, encode

MAX_INPUT_BYTES = 16 << 20


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise PolygenError(f"cannot read {path}: {error.strerror}", code="io") from None
    return _limited(path, data)


def _limited(path: object, data: bytes) -> bytes:
    if len(data) > MAX_INPUT_BYTES:
        advice = "move the loops into a file of their own"
        raise PolygenError(f"{path} is larger than {MAX_INPUT_BYTES >> 20} MiB", code="too-large", help=advice)
    return data


def read_source(path: str | os.PathLike[str]) -> Source:
    return source_of(str(path), read_bytes(Path(path)))


def source_of(name: str, text: str | bytes) -> Source:
    return Source(name, decode(_limited(name, encode(text) if isinstance(text, str) else text)))


def write_all(files: Mapping[Path, bytes]) -> None:
    """Write every file beside its place first, and only then move them all in."""
    try:
        with ExitStack() as cleanup:
            staged = {}
            for path, data in files.items():
                if path.is_dir():
                    raise PolygenError(f"cannot write {path}: it is a folder", code="io")
                if path.is_file() or not path.exists():
                    folder = cleanup.enter_context(tempfile.TemporaryDirectory(".polygen", dir=path.resolve().parent))
                    staged[path] = Path(folder, "new")
                    staged[path].write_bytes(data)
                    if path.exists():
                        shutil.copymode(path, staged[path])
            for path, data in files.items():
                if path in staged:
                    staged[path].replace(path.resolve())
                else:  # a pipe or a device, which must not be replaced
                    path.write_bytes(data)
    except OSError as error:
        raise PolygenError(f"cannot write {path}: {error.strerror}", code="io") from None


def is_same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError:  # one is still to be written, or is no path at all, such as a long compiler option
        return os.path.realpath(a) == os.path.realpath(b)
