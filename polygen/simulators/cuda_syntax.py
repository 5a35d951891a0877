"""Turn preprocessed CUDA into C++ that `cusim_language.h` gives a meaning to.

    __global__ void scale(float *x) { BODY }    =>    void scale(float *x) { cusim::launch(..., [=] { BODY }); }
    scale<<<grid, block>>>(x)                   =>    (cusim::configure(grid, block), scale(x))

A launch stays an ordinary call, so overloads, templates and conversions work as they do for any function. Nothing
moves to another line, so the compiler's messages and the emulator's reports point into the user's file.
"""

import re
from collections.abc import Iterator

from polygen.scop.c.source import Edit, Source

_TOKEN = re.compile(
    r"""(?P<directive>^[ \t]*\#.*)
      | (?:u8|[uUL])?R"(?P<fence>[^(\s]*)\((?s:.*?)\)(?P=fence)"
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \d(?:'?\w)* | \w+ | <<< | :: | -> | \S""",
    re.MULTILINE | re.VERBOSE,
)
_CUDA_LINE = re.compile(r"^.*?(?:__global__|__launch_bounds__|<<<|#\s*pragma\s+unroll)", re.MULTILINE)
_UNROLL = re.compile(r"\s*#\s*pragma\s+unroll\b")
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_BEFORE_AN_EXPRESSION = frozenset(("return", "else", "do"))


class _CudaTokens:
    """Tokens by index. Past either end there are empty ones, so a malformed file is left for the compiler to refuse."""

    def __init__(self, matches: list[re.Match[str]]) -> None:
        self.matches = matches

    def __getitem__(self, index: int) -> str:
        return self.matches[index][0] if 0 <= index < len(self.matches) else ""

    def walk_level(self, index: int, step: int) -> Iterator[int]:
        """Walk from `index` to the end of its brackets, and yield the tokens that no further brackets enclose."""
        inward, outward = (_OPENING, _CLOSING) if step > 0 else (_CLOSING, _OPENING)
        depth = 0
        while self[index] and (depth := depth - (self[index] in outward)) >= 0:
            if depth == 0:
                yield index
            depth += self[index] in inward
            index += step

    def partner_of(self, index: int) -> int:
        """Return the bracket that matches this one, or this one if there is none."""
        walk = self.walk_level(index, 1 if self[index] in _OPENING else -1)
        return next((found for found in walk if found != index), index)

    def replace(self, index: int, text: str) -> Edit:
        return Edit(*self.matches[index].span(), text)


def rewrite_as_cpp(source: str) -> str:
    """Rewrite the kernels and the launches in a preprocessed file, and drop `#pragma unroll`."""
    first = _CUDA_LINE.search(source)
    if not first:
        return source
    # Most of the text is the C library's headers. What precedes the last declaration before CUDA's words is skipped.
    matches = list(_TOKEN.finditer(source, source.rfind(";\n", 0, first.start()) + 1))
    edits = [Edit(*match.span(), "") for match in matches if _UNROLL.match(match[0])]
    tokens = _CudaTokens([match for match in matches if not match["directive"]])
    for index, match in enumerate(tokens.matches):
        if match[0] == "__global__":
            edits += _rewrite_kernel(tokens, index)
        elif match[0] == "__launch_bounds__" and tokens[index + 1] == "(":
            edits += [tokens.replace(inner, "") for inner in range(index, tokens.partner_of(index + 1) + 1)]
        elif match[0] == "<<<" and tokens[index - 1] != "operator":
            edits += _rewrite_launch(tokens, index)
    return Source("", source).apply_edits(edits)


def _rewrite_kernel(tokens: _CudaTokens, keyword: int) -> Iterator[Edit]:
    yield tokens.replace(keyword, "")
    body = next((index for index in tokens.walk_level(keyword, 1) if tokens[index] in ("{", ";")), keyword)
    if tokens[body] != "{" or (end := tokens.partner_of(body)) == body:
        return
    bounds = ""
    for index in tokens.walk_level(body - 1, -1):
        if tokens[index] in (";", "}"):
            break
        if tokens[index] == "__launch_bounds__":
            first, last = tokens.matches[index + 1], tokens.matches[tokens.partner_of(index + 1)]
            lines = first.string[first.end() : last.start()].splitlines()
            bounds = " ".join(line for line in lines if not line.startswith("#"))
    yield tokens.replace(body, f"{{ ::cusim::launch(__func__, ::cusim::most_threads({bounds}), [=]() mutable {{")
    yield tokens.replace(end, "}); }")


def _rewrite_launch(tokens: _CudaTokens, opening: int) -> Iterator[Edit]:
    """Move the kernel's name behind the configuration, which must be evaluated first."""
    ends = (i for i in tokens.walk_level(opening, 1) if [tokens[i + n] for n in range(4)] == [">", ">", ">", "("])
    closing = next(ends, None)
    start = _start_of_name(tokens, opening)
    if closing is None or start == opening:
        return
    name = range(start, opening)
    yield from (tokens.replace(index, "") for index in (*name, closing, closing + 1))
    yield tokens.replace(opening, "(::cusim::configure(")
    yield tokens.replace(closing + 2, "), " + _spell(tokens, name))
    yield tokens.replace(last := tokens.partner_of(closing + 3), ")" + tokens[last])


def _spell(tokens: _CudaTokens, indices: range) -> str:
    """Return the tokens on one line, apart where they were apart."""
    matches = tokens.matches
    return "".join(" " * (i > indices[0] and matches[i - 1].end() < matches[i].start()) + tokens[i] for i in indices)


def _start_of_name(tokens: _CudaTokens, end: int) -> int:
    """Return where the expression before `end` starts: `f`, `::a::f<T, 2>`, `table[i]`, `s.f` or `(*f)`."""
    while True:
        if tokens[end - 1] == ")":
            return tokens.partner_of(end - 1)
        if tokens[end - 1] == "]":
            end = tokens.partner_of(end - 1)
            continue
        if tokens[end - 1] == ">":
            depth = 0
            for index in tokens.walk_level(end - 1, -1):
                depth += (tokens[index] == ">") - (tokens[index] == "<")
                if depth == 0:
                    end = index
                    break
        if not tokens[end - 1].isidentifier() or tokens[end - 1] in _BEFORE_AN_EXPRESSION:
            return end
        end -= 2 if tokens[end - 2] == "template" else 1
        if tokens[end - 1] not in ("::", ".", "->"):
            return end
        end -= 1
        if tokens[end] == "::" and tokens[end - 1] == ")":  # as in `if (c) ::f`
            return end
