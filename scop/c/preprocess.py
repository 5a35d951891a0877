"""Run the C preprocessor so that its output can be traced back to the saved file.

Line markers are too coarse for that: one line may hold several statements, and one macro may hold
half of one. So a *cut*, an identifier that names an offset, goes into the input wherever a
statement could begin or end. Cuts come through the preprocessor untouched, and split its output
into *segments*, each the expansion of a known stretch of the file.
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from polygen.common.diagnostics import PolygenError
from polygen.scop.c.lexer import lex_plain, with_ranges_apart
from polygen.scop.c.macros import MacroTable
from polygen.scop.c.origins import Includes, Inclusion, Origin
from polygen.scop.c.source import Source, decode, encode

CUT = "__polygen_cut_"
CONDITIONALS = frozenset({"if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else"})
_BRANCH = "__polygen_branch_"
_START = "#define __polygen_start"
_ENDS_STATEMENT_PART = frozenset({";", "{", "}", ")", ":", "else", "do"})
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"(.*)')
_TIMEOUT_S = 60


def c_compiler(*, mpi: bool = False) -> list[str]:
    """The command of this machine's C compiler: `$CC`, or `cc`. For MPI it is `$MPICC`, or `mpicc`."""
    return mpi_command("mpicc") if mpi else shlex.split(os.environ.get("CC") or "cc")


def mpi_command(name: str) -> list[str]:
    """That in the variable of this name in capitals, else the program on the PATH, else the one of MPICH's wheel."""
    if given := os.environ.get(name.upper()):
        return shlex.split(given)
    beside_python = None if shutil.which(name) else shutil.which(name, path=sysconfig.get_path("scripts"))
    return [beside_python or name]


def included_by(path: Path, flags: Sequence[str]) -> list[Path]:
    """The files that the preprocessor reads for a file, as far as it gets."""
    with suppress(OSError, PolygenError):
        output = decode(run_preprocessor(decode(path.read_bytes()), ["-iquote", str(path.parent), *flags]).stdout)
        return list(dict.fromkeys(header.path for header in read_output(output).inclusions))
    return []


def mpi_include_dirs() -> list[Path]:
    """Where MPI's compiler finds mpi.h. Nowhere if there is none, which matters only to a file that includes it."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = [*c_compiler(mpi=True), "-E", "-x", "c", "-"]
        done = subprocess.run(command, input=b"#include <mpi.h>", capture_output=True, timeout=_TIMEOUT_S)
        return [Path(folder) for folder in re.findall(r'^# \d+ "(.*)/mpi\.h"', decode(done.stdout), re.MULTILINE)[:1]]
    return []


@dataclass
class Segment:
    """What the file expands to from the cut at `start` to the next cut. A pragma is one token."""

    start: int
    epoch: int
    tokens: list[str] = field(default_factory=list)
    end: int = 0
    hides_constants: bool = False
    origins: list[Origin] = field(default_factory=list)  # empty unless it includes a header

    @cached_property
    def code_indices(self) -> list[int]:
        return [index for index, token in enumerate(self.tokens) if is_code(token)]


def is_code(token: str) -> bool:
    """Whether a token of a segment gets a position."""
    return token != "__extension__" and not token.startswith("#pragma")


@dataclass
class Preprocessed:
    segments: list[Segment]
    macros: MacroTable
    taken_branches: set[int]  # offsets of the conditional directives whose text was kept
    inclusions: list[Inclusion]
    first_epoch: int = 0  # before the first line of the file


def preprocess(
    source: Source, include_dirs: Sequence[Path], defines: Sequence[str], compiler_flags: Sequence[str] = ()
) -> Preprocessed:
    """`compiler_flags` that this compiler does not know are left out, as `-march=native` is for a cross compiler."""
    flags = [*(f"-I{folder.absolute()}" for folder in include_dirs), *(f"-D{define}" for define in defines)]
    flags, folder = [*compiler_flags, *flags], Path(source.path).parent
    done = run_preprocessor(_with_cuts(source), ["-dD", *flags], folder)
    if done.returncode != 0:
        known = [flag for flag in compiler_flags if run_preprocessor("", [flag]).returncode == 0]
        if len(known) < len(compiler_flags):
            return preprocess(source, include_dirs, defines, known)
        raise _located_error(source, run_preprocessor(source.text, flags, folder).stderr or done.stderr)
    result = read_output(decode(done.stdout), folder)
    for segment, following in pairwise(result.segments):
        segment.end = following.start
    result.segments[-1].end = len(source.text)
    return result


def run_preprocessor(text: str, flags: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[bytes]:
    command = [*c_compiler(), "-E", "-w", *flags, "-x", "c", "-"]
    environment = {**os.environ, "LC_ALL": "C"}
    data = encode(with_ranges_apart(text))
    try:
        return subprocess.run(command, input=data, cwd=folder, env=environment, capture_output=True, timeout=_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PolygenError(
            f"cannot run the C preprocessor: {error}", code="no-compiler", help="install gcc or clang, or set CC"
        ) from error


def _with_cuts(source: Source) -> str:
    pieces, done = [f"{_START}\n"], int(source.text.startswith("\ufeff"))

    def insert(offset: int, text: str) -> None:
        nonlocal done
        pieces.extend([source.text[done:offset], text])
        done = offset

    depth = 0
    conditionals: list[tuple[int, bool]] = []
    for index, token in enumerate(source.tokens):
        if token.words is not None:
            kind = token.words[0] if token.words else ""
            if token.words[:2] == ("pragma", "scop"):
                depth = 0
            if depth == 0:
                insert(token.start, f" {CUT}{token.start}\n")
            # Each branch of a conditional may open the same parenthesis; a lone branch may hold any text.
            if kind.startswith("if"):
                conditionals.append((depth, False))
            elif kind in CONDITIONALS and conditionals:
                depth = conditionals[-1][0]
                conditionals[-1] = depth, True
            elif kind == "endif" and conditionals:
                before, has_alternative = conditionals.pop()
                depth = depth if has_alternative else before
            if kind in CONDITIONALS:
                insert(token.end, f"\n#define {_BRANCH}{token.start}")
            if depth == 0:
                insert(token.end, f"\n{CUT}{token.end}")
            continue
        # Parentheses may hold a macro's arguments, which must stay as they are; `)(` may open some.
        depth = max(0, depth + (token.text == "(") - (token.text == ")"))
        call_follows = token.text == ")" and [after.text for after in source.tokens[index + 1 : index + 2]] == ["("]
        if depth == 0 and token.text in _ENDS_STATEMENT_PART and not call_follows:
            insert(token.end, f" {CUT}{token.end} ")
    return "".join(pieces) + source.text[done:] + "\n"


def read_output(output: str, folder: Path = Path()) -> Preprocessed:
    includes = Includes(folder)
    result = Preprocessed([Segment(0, 0)], MacroTable(), set(), includes.all)
    in_system_header, has_started = True, False
    for line in output.split("\n"):
        segment, header, number = result.segments[-1], includes.current, includes.line
        includes.line += 1
        if line and (header or segment.origins) and not line.startswith("#"):
            segment.origins.append(Origin(len(segment.tokens), header, number))
        if line.startswith(f"#define {_BRANCH}"):
            result.taken_branches.add(int(line.split()[1].removeprefix(_BRANCH)))
        elif line.startswith(_START):
            segment.epoch = result.first_epoch = len(result.macros.changes)
            has_started = True
        elif line.startswith(("#define", "#undef")):
            result.macros.record(line, in_system_header)
            includes.note_epoch(number, len(result.macros.changes))
        elif marker := _LINE_MARKER.match(line):
            in_system_header = "3" in marker[3] or marker[2] == "<built-in>"
            cut = segment.start if has_started else None
            includes.mark(int(marker[1]), _unescaped(marker[2]), marker[3], len(result.macros.changes), cut)
        elif line.lstrip().startswith("#pragma"):
            segment.tokens.append(line.strip())
        elif CUT not in line:
            segment.tokens += [] if line.startswith("#") else lex_plain(line)
        else:
            for token in lex_plain(line):
                if token.startswith(CUT):
                    result.segments.append(Segment(int(token.removeprefix(CUT)), len(result.macros.changes)))
                else:
                    result.segments[-1].tokens.append(token)
    return result


def _unescaped(name: str) -> str:
    """A file's name as a line marker quotes it."""
    special = {b"n": b"\n", b"t": b"\t"}

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else special.get(escape[1], escape[1])

    return decode(re.sub(rb"\\([0-3][0-7]{2}|.)", byte, encode(name)))


def _located_error(source: Source, stderr: bytes) -> PolygenError:
    """The preprocessor's first error, at the line of the user's file that led to it."""
    report = decode(stderr)
    error = re.search(r"^(.*?):? ?(?:fatal )?error: (.*)", report, re.MULTILINE)
    message = error[2] if error else report.strip()
    if error and not error[1].startswith("<stdin>"):
        message = f"{error[1]}: {message}"
    span = None
    if place := re.search(r"<stdin>:(\d+)", report):
        line = int(place[1])
        token = next((token for token in source.tokens if source.line_of(token.start) >= line), None)
        span = source.span(token.start, token.end) if token else None
    advice = "pass the -I and -D options that you compile this file with"
    return PolygenError(message, span, code="preprocessor", help=advice)
