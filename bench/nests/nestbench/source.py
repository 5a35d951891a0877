"""Print a nest as a C file: the kernel, and a function named by the macro `SIDE` through which the harness calls it."""

import re

from nestbench.nest import ELEMENTS, STRUCTS, Array, Nest
from nestbench.shapes import shapes_of

_SUBSCRIPT = r"\[((?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*)\]"
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_PIECE = re.compile(rf"\s*(#[^\n]*|[{{}}]|(?:for|if) {_PARENTHESES}|else\b|[^;]*;)")
_MACROS = {"MIN": "#define MIN(a, b) ((a) < (b) ? (a) : (b))", "MAX": "#define MAX(a, b) ((a) > (b) ? (a) : (b))"}


def print_source(nest: Nest) -> str:
    arrays, body = nest.arrays, _expand_loops(nest.body)
    if nest.layout == "flat":
        for array in arrays:
            body = _flatten(body, array)
    helpers = [line for line in nest.kernel.helpers.splitlines() if re.findall(r"(\w+)\(", line)[0] + "(" in body]
    structs = sorted({array.struct for array in arrays} - {""})
    extents = [] if nest.fixed_shape else nest.extents
    parameters = [*(f"int {extent}" for extent in extents), *(_declare(nest, array) for array in arrays)]
    arguments = [*(f"size[{k}]" for k in range(len(extents))), *(f"data[{k}]" for k in range(len(arrays)))]
    lines = [
        *(definition for name, definition in _MACROS.items() if name in body + "".join(helpers)),
        *(f"struct {name} {{ T {', '.join(STRUCTS[name].split())}; }};" for name in structs),
        *(f"static inline {helper}" for helper in helpers),
        "",
        f"__attribute__((noipa)) static void kernel({', '.join(parameters)})",
        "{",
        "#pragma scop",
        *_indent(body),
        "#pragma endscop",
        "}",
        "",
        f"void SIDE(const long *size, void *const *data) {{ kernel({', '.join(arguments)}); }}",
    ]
    text = _substitute_types("\n".join(lines), nest.type)
    if nest.fixed_shape:
        for extent, size in shapes_of(nest)[nest.fixed_shape].items():
            macro = f"SIZE_{extent.upper()}"
            text = f"#define {macro} {size}\n" + re.sub(rf"\b{extent}\b", macro, text)
    return f"/* {nest.name} */\n#include <math.h>\n#include <stdlib.h>\n{text}\n"


def _declare(nest: Nest, array: Array) -> str:
    element = f"struct {array.struct}" if array.struct else array.element.c_name
    restrict = "restrict " if nest.is_restrict else ""
    if nest.has_row_pointers(array):
        return f"{element} *{restrict}*{restrict}{array.name}"
    if nest.layout == "vla":
        return f"{element} {array.name}[{restrict}{']['.join(array.lengths)}]"
    inner = "" if nest.layout == "flat" else "".join(f"[{length}]" for length in array.lengths[1:])
    return f"{element} (*{restrict}{array.name}){inner}" if inner else f"{element} *{restrict}{array.name}"


def _expand_loops(body: str) -> str:
    def expand(match: re.Match[str]) -> str:
        direction, counter, bounds = match[1], match[2], match[3].split(", ")
        low, high, *step = bounds if len(bounds) > 1 else ["0", *bounds]
        if direction == "down":
            return f"for (int {counter} = {high} - 1; {counter} >= {low}; {counter}--)"
        return f"for (int {counter} = {low}; {counter} < {high}; {counter}{f' += {step[0]}' if step else '++'})"

    return re.sub(r"(?<!parallel )\b(for|down) (\w+)\(([^()]*)\)", expand, body)


def _flatten(body: str, array: Array) -> str:
    """A[i][j] => A[i * m + j], and a row A[i] => (A + i * m)."""

    def factor(expression: str) -> str:
        return expression if re.fullmatch(r"\w+", expression) else f"({expression})"

    def flatten(match: re.Match[str]) -> str:
        offset, *subscripts = re.findall(_SUBSCRIPT, match[0])
        for k, length in enumerate(array.lengths[1:]):
            offset = f"{factor(offset)} * {factor(length)}" + "".join(f" + {factor(s)}" for s in subscripts[k : k + 1])
        is_element = len(subscripts) + 1 == len(array.lengths)
        return f"{array.name}[{offset}]" if is_element else f"({array.name} + {offset})"

    return re.sub(rf"\b{array.name}(?:{_SUBSCRIPT})+", flatten, body)


def _substitute_types(text: str, key: str) -> str:
    element, suffix = ELEMENTS[key], "f" if key == "f32" else ""
    words = {"T": element.c_name, "W": ELEMENTS[element.wide].c_name}
    words |= {name.upper(): name + suffix for name in ("sqrt", "exp", "fma")}
    words["ABS"] = f"fabs{suffix}" if element.is_real else "llabs" if key == "i64" else "abs"
    text = re.sub(r"\b\d+\.\d+\b", rf"\g<0>{suffix}", text)
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), text)


def _indent(body: str) -> list[str]:
    """One loop header, test or statement on each line, so that polygen's report can tell them apart."""
    lines: list[str] = []
    blocks, depth = [1], 1
    for piece in _PIECE.findall(body):
        if piece == "{":
            lines[-1] += " {"
            blocks.append(depth)
        elif piece == "}":
            lines.append("  " * (blocks.pop() - 1) + piece)
            depth = blocks[-1]
        elif piece.startswith("#"):
            lines.append(piece)
        else:
            lines.append("  " * depth + " ".join(piece.split()))
            depth = blocks[-1] if piece.endswith(";") else depth + 1
    return lines
