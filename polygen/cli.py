"""The `polygen` command. Exit status: 0 done, 1 the input or a check failed, 2 wrong usage."""

import argparse
import json
import logging
import math
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from polygen.common.diagnostics import PolygenError, printable
from polygen.files import is_same_file, read_bytes, write_all
from polygen.options import Options
from polygen.pipeline import Translation, translate
from polygen.schedule.machine import VECTOR_BITS
from polygen.targets import TARGETS
from polygen.toolchain import build, build_commands, operand

_OTHER_COMMANDS = """other commands:
  polygen build OUT.c -o PROGRAM   compile generated code, for the real machine or the simulator
  polygen verify IN.c              run the original and the translation, and compare them"""


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    commands: dict[str, Callable[[list[str]], int]] = {"build": _build, "verify": _verify}
    try:
        return commands[words[0]](words[1:]) if words and words[0] in commands else _translate(words)
    except PolygenError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `polygen ... | head`
        return 141


def _parser(name: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        name,
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("input", type=Path, metavar="IN.c")
    parser.add_argument("--target", choices=list(TARGETS), default="openmp", help="default: openmp")
    return parser


def _add_translation_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-I", dest="include_dirs", action="append", default=[], metavar="DIR", help="search DIR for headers")
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=V]", help="define a macro")
    add("--fast-math", action="store_true", help="let floating-point sums, products, min and max run in any order")
    add("--always-transform", action="store_true", help="use the new loops even where they cannot pay")
    add("--strict", action="store_true", help="fail if a region is left unchanged")
    add("--autodetect", action="store_true", help="also look for loops in functions that have no #pragma scop")
    add("--vector-bits", type=int, choices=VECTOR_BITS, help="OpenMP's vector width; default: this machine's")
    add("--micro-kernel", metavar="NAME", help="on Sunway, leave matrix products' tiles to NAME_double or NAME_float")
    add("--config", type=Path, metavar="C.json", help="tile sizes and other tunable values")
    add("--dump", action="store_true", help="print the model, the dependences and the schedule")


def _options(parsed: argparse.Namespace) -> Options:
    if parsed.dump:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("polygen").setLevel(logging.DEBUG)
    flags = (
        "target",
        "include_dirs",
        "defines",
        "fast_math",
        "always_transform",
        "strict",
        "autodetect",
        "vector_bits",
        "micro_kernel",
    )
    return Options(
        config=_read_config(parsed.config) if parsed.config else {}, **{f: getattr(parsed, f) for f in flags}
    )


def _read_config(path: Path) -> dict[str, int]:
    try:
        values = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise PolygenError(f"{path} is not JSON: {error}", code="config") from None
    if not isinstance(values, dict):
        raise PolygenError(f"{path} is not a JSON object", code="config", help='write it like {"tile": 32}')
    return values


def _split_compiler_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    cut = words.index("--") if "--" in words else len(words)
    return words[:cut], words[cut + 1 :]


def _refuse_overwriting(parser: argparse.ArgumentParser, inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    for a, b in [*((source, output) for source in inputs for output in outputs), *combinations(outputs, 2)]:
        if is_same_file(a, b) and not a.is_char_device():
            parser.error(printable(f"writing {b} would overwrite {a}"))


def _translate(words: list[str]) -> int:
    parser = _parser("polygen", "Optimize the loops between #pragma scop and #pragma endscop.", _OTHER_COMMANDS)
    parser.add_argument("-o", dest="output", type=Path, required=True, metavar="OUT.c")
    _add_translation_options(parser)
    parser.add_argument("--report", type=Path, metavar="R.json", help="write what was done to each region")
    parsed = parser.parse_args(words)
    if not parsed.output.name:
        parser.error("-o needs the name of a file")
    options = _options(parsed)
    translation = translate(parsed.input, options)
    files = translation.files_at(parsed.output)
    inputs = [parsed.input, *([parsed.config] if parsed.config else [])]
    _refuse_overwriting(parser, inputs, [*files, *([parsed.report] if parsed.report else [])])
    if parsed.report:
        files[parsed.report] = json.dumps(translation.report, indent=2).encode() + b"\n"
    for diagnostic in translation.diagnostics:
        print(diagnostic, file=sys.stderr)
    write_all(files)
    print(printable(_summary(translation, parsed.input, parsed.output, options)))
    return 0


def _summary(translation: Translation, source: Path, output: Path, options: Options) -> str:
    regions = translation.report["regions"]
    optimized = sum(region["status"] == "optimized" for region in regions)
    written = " and ".join(map(str, translation.files_at(output)))
    flags = options.preprocessor_flags
    if not is_same_file(source.parent, output.parent):
        flags = ["-iquote", str(source.parent), *flags]
    program = output.with_suffix("" if output.suffix else ".out")
    lines = [f"Wrote {written}: {optimized} of {len(regions)} regions optimized."]
    for nest in (nest for region in regions for nest in region["nests"] if options.target == "cuda"):
        lines += [f"  line {nest['line']}: launches at most {nest['launches']}"] if nest["offloaded"] else []
    lines[-1] += "\nBuild with" if lines[1:] else " Build with"
    lines += [
        f"  {shlex.join(command)}" for command in build_commands(output, program, options.target, flags, output.parent)
    ]
    if options.target != "openmp":
        simulate = [
            "polygen",
            "build",
            operand(output),
            "-o",
            str(program),
            "--target",
            options.target,
            "--simulate",
        ]
        lines += ["or, to run on this machine,", f"  {shlex.join([*simulate, *(['--', *flags] if flags else [])])}"]
    return "\n".join(lines)


def _build(words: list[str]) -> int:
    parser = _parser("polygen build", "Compile generated code. Arguments after -- go to the compiler.")
    parser.add_argument("-o", dest="output", type=Path, required=True, metavar="PROGRAM")
    parser.add_argument("--simulate", action="store_true", help="build for this machine, against the simulator")
    own, extra = _split_compiler_arguments(words)
    parsed = parser.parse_args(own)
    _refuse_overwriting(parser, [parsed.input, *map(Path, extra)], [parsed.output])
    build(parsed.input, parsed.output, parsed.target, simulate=parsed.simulate, extra=extra)
    return 0


def _verify(words: list[str]) -> int:
    from polygen.verify.check import Settings, verify  # not at the top, where every translation would pay for it

    description = "Run the original and the translation, and compare what they compute."
    parser = _parser("polygen verify", description, "Arguments after -- go to the compiler.")
    _add_translation_options(parser)
    add = parser.add_argument
    add("--args", type=shlex.split, default=[], metavar='"A B"', help="the program's arguments")
    add("--timeout", type=_amount, default=Settings.timeout, metavar="SECONDS", help="for each run; default: 300")
    add("--tolerance", type=_amount, metavar="T", help="allow errors of T times an array's largest value")
    add("--ignore-output", action="store_true", help="do not compare what the programs print")
    own, extra = _split_compiler_arguments(words)
    parsed = parser.parse_args(own)
    settings = Settings(
        arguments=parsed.args,
        compiler_arguments=extra,
        timeout=parsed.timeout,
        tolerance=parsed.tolerance,
        ignore_output=parsed.ignore_output,
    )
    verdict = verify(parsed.input, _options(parsed), settings, lambda diagnostic: print(diagnostic, file=sys.stderr))
    print(printable(str(verdict)))
    return 0


def _amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")
