"""Whatever an editor did to a file, it translates, and the bytes outside its regions come back unchanged."""

import re
from codecs import BOM_UTF8

import pytest

from polygen import PolygenError
from tests.support import program

NEST = "for (int i = 0; i < n; i++) /* @ */\n  for (int j = 0; j < m; j++) // @\n    A[i][j] += B[j][i] * SCALE;"
TEXT = "/* @ */\n#define SCALE \\\n  2.5 /* @ */\n" + program(NEST, after='printf("@\\n");')
SAVED = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "bom before a directive": TEXT.removeprefix("/* @ */\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": TEXT.replace("@", "größe à ¼ \x85").encode("latin-1"),
    "gbk": TEXT.replace("@", "矩阵乘法").encode("gbk"),
    "utf-8": TEXT.replace("@", "行列 \u2028 é").encode(),
    "no final newline": TEXT.rstrip().encode(),
    "comment at the very end": TEXT.encode() + b"// the end",
    "tabs and form feeds": TEXT.replace("  ", "\t").replace("int main", "\f\nint main").encode(),
    "spaced pragmas": TEXT.replace("#pragma scop", "  #  pragma   scop /* go */").encode(),
    "line directives": TEXT.replace("int main", '#line 900 "other.y"\nint main').encode(),
}


@pytest.mark.parametrize("target", ["openmp", "sw26010pro"])
@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_bytes_outside_the_region_are_kept(translate, saved, target):
    translated = translate(saved, target=target)

    assert translated.nest["parallel"]
    prologue, users = re.split(rb'#line 1 "[^"]*in.c"(?:\r\n?|\n)', translated.translation.source, maxsplit=1)
    mark = BOM_UTF8 if prologue.startswith(BOM_UTF8) else b""
    assert (mark + users).startswith(saved[: saved.index(b"for (int i = 0; i < n")])
    assert users.endswith(saved[saved.index(b"#pragma endscop") :])
    translated.check([(17, 9, 0)])


def test_new_lines_end_as_the_file_does(translate):
    output = translate(SAVED["crlf"]).translation.source

    assert output.count(b"\n") == output.count(b"\r\n") > TEXT.count("\n")


@pytest.mark.parametrize(
    "name", ["a b.c", "-x.c", "größe 矩阵.c", "q\"uo'te*$(x).c", "back\\slash.c", "no_suffix", "\udcff.c"]
)
def test_odd_file_names(translate, name):
    translated = translate(TEXT, name=name, target="sw26010pro")

    assert translated.nest["offloaded"]
    assert translated.build().exists()


def test_identifiers_outside_ascii(translate):
    translated = translate(
        program("for (int é = 0; é < größe; é++) x[é] += $gain;", before="int größe = n; double $gain = 2;")
    )

    assert translated.nest["parallel"]
    translated.check()


def test_utf16_is_refused_clearly(translate):
    with pytest.raises(PolygenError, match="save it as UTF-8"):
        translate(TEXT.encode("utf-16"))


EXTENSIONS = """
#include <stdint.h>
#include <stdarg.h>
#include <stdatomic.h>
typedef float four __attribute__((vector_size(16)));
static __int128 wide; static _Atomic(int) shared;
struct __attribute__((packed)) header { struct { int inner; }; uint8_t tag; int rest[]; };
typedef int (*callback)(int, ...);
int old_style(a, b) int a; char *b; { return a + *b; }
static int ranges(int c) { switch (c) { case 1 ... 5: return 1; } __asm__ volatile("" ::: "memory"); return 0; }
static void jumps(void) { static void *to = &&end; goto *to; end:; }
static int (*chooser(int which))(int) { __typeof__(ranges) *f = ranges; return which ? f : 0; }
static double aligned[48] __attribute__((aligned(64))) = {[0 ... 47] = 1.0};
#if 0
it's not C { ( "
#endif
"""


def test_gnu_extensions_elsewhere_in_the_file(translate):
    body = "for (int64_t i = 0; i < h.inner; i++) x[i] += aligned[i] + h.tag;"
    translated = translate(
        program(body, declarations=EXTENSIONS, before="struct header h = {{n}, 7}; __auto_type z = 1;")
    )

    assert translated.nest["parallel"]
    translated.check()


def test_old_style_definitions(translate):
    kernel = "scale(v, n) double *v; int n; {\n#pragma scop\nfor (int i = 0; i < n; i++) v[i] *= 3;\n#pragma endscop\n}"
    translated = translate(program("x[0] = 1;", declarations=f"void {kernel}", before="scale(x, n);"))

    assert translated.regions[0]["parallel"]
    translated.check()
