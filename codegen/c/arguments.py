"""The functions of a device's file: their global symbols, and the arguments through which they see their caller.

`polygen_gemm_line12_0_16315f` is kernel 0 of the nest at line 12, in the function `gemm`. Its last digits are a hash
of the translation, so that the symbols of different files in one program do not clash.
"""

import hashlib
import re

from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.common.records import ValueRecord
from polygen.scop.lower.calls.spelling import spell_in_ascii
from polygen.scop.model.expr import Invariant
from polygen.scop.model.scop import Scop

_MAX_FUNCTION_CHARACTERS = 40


def symbol_prefix(source_text: bytes, circumstances: bytes) -> str:
    """Return the prefix of a file's runtime symbols. `circumstances` is all else that the translation depends on."""
    return f"polygen_{hashlib.sha256(circumstances + source_text).hexdigest()[:6]}"


def name_symbol(scop: Scop, role: int | str, prefix: str) -> str:
    """Return the symbol for a nest's kernel of this number, or for another function of the nest.

    The position alone tells it from the file's other nests, so the function's name may be cut. It gets no double
    underscore, which C++ reserves.
    """
    function = re.sub(r"\\(U0000|[Uu])", "U", scop.surroundings.function)  # GCC spells other alphabets as escapes
    span, function = scop.span, spell_in_ascii(function)[:_MAX_FUNCTION_CHARACTERS]
    starts_line = span.column - 1 == len(span.source_line) - len(span.source_line.lstrip())
    position = f"line{span.line}" + f"_col{span.column}" * (not starts_line)
    position += f"_part{span.lowered_line}" * bool(span.lowered_line)
    return re.sub("_+", "_", f"polygen_{function}_{position}_{role}_{prefix.removeprefix('polygen_')}")


class KernelArgument(ValueRecord):
    type: str
    name: str
    value: CExpr  # in the caller


class ArgumentScope(CodeScope):
    """The scope of a function in another file. Whatever it mentions of its caller's becomes an argument."""

    def __init__(self, caller: CodeScope, arguments: list[KernelArgument]) -> None:
        super().__init__(caller.scop, caller.names)
        self.caller, self.arguments = caller, arguments

    def argument(self, type_name: str, name: str, value: CExpr) -> CExpr:
        if all(argument.name != name for argument in self.arguments):
            self.arguments.append(KernelArgument(type_name, name, value))
        return CExpr(name)

    def helper(self, what: str) -> str:
        return f"polygen_{what}"

    def variable(self, name: str) -> CExpr:
        if name in self.loops:
            return self.loops[name]
        outside = self.caller.variable(name)
        is_generated = name not in self.caller.loops and outside.code in self.names.given
        inside = outside.code if is_generated else self.names.of(("argument", outside), f"{outside}_")
        return self.argument("long", inside, outside)

    def invariant(self, expr: Invariant) -> CExpr:
        stem = re.findall(r"[A-Za-z]\w*", f"value {expr.text}")[-1]
        name = self.names.of(("invariant", expr.text), f"{stem}_")
        return self.argument(expr.type.name, name, self.caller.invariant(expr))
