import re

import pytest

import polygen
from polygen.cli import main
from tests.support import run

PLAIN = """stencil heat(double U[40][30], c[2]) {
  iteration(4)
  operation(second)
  mpiGrid(2, 2)
  mpiHalo([2,2][1,1])
  kernel first {
    tile(8, 8)
    domain([1,39][1,29])
    expr { c[0]*U[x-1][y] + c[1]*U[x+1][y+1] }
  }
  kernel second {
    domain([2,38][1,29])
    expr { first[x-1][y] + 0.5*U[x][y-1] }
  }
}
"""


@pytest.fixture
def lower(tmp_path, capsys):
    def run(text, name="in.stencil"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        assert main(["lower", str(tmp_path / name)]) == 0
        return capsys.readouterr().out

    return run


def test_every_way_to_write_and_save_it_means_the_same(lower):
    expected = lower(PLAIN)
    assert "#pragma scop" in expected
    for text in [
        PLAIN.replace("mpiGrid", "mpiTile").replace("tile(8, 8)", "swCacheAt(1) tile(8, 8)"),
        PLAIN.replace("tile(8, 8)", "tile(8, 8) swcacheAt(0)")
        .replace("mpiHalo([2,2][1,1])", "")
        .replace("mpiGrid(2, 2)", ""),
        re.sub(r"\]\[(?=y)", ", ", PLAIN),
        PLAIN.translate(str.maketrans("xy", "zx")).replace("ezpr", "expr"),
        PLAIN.replace("x+1", "1 + x").replace("[40]", "[040]"),
        PLAIN.replace("\n", " # a comment, with { and */\n").replace("+ c[1]", "/* \n */ + // more\n c[1]"),
        "\ufeff" + PLAIN.replace("\n", "\r\n").replace("  ", "\t").rstrip(),
        b"# caf\xe9\r" + PLAIN.replace("\n", "\r").encode(),
    ]:
        assert lower(text, "other name.DSL") == expected


ERRORS = [
    ("U[x-1][y] + c", "U[x-2][y] + c", "9:17", "out-of-bounds", "index -1 along dimension 1, but 'U' has 0 to 39"),
    ("U[x+1][y+1]", "U[x+1][y+2]", "9:34", "out-of-bounds", "index 30 along dimension 2"),
    ("c[1]", "c[2]", "9:29", "out-of-bounds", "'c' has 0 to 1"),
    ("first[x-1][y]", "first[x][y+1]", "13:12", "out-of-bounds", "the domain of 'first' has 1 to 28"),
    ("[2,2][1,1]", "[1,2][1,1]", "5:3", "halo", "mpiHalo([2,0][1,1])"),
    ("[2,2][1,1]", "[2,2][1,0]", "5:3", "halo", "read 1 above"),
    ("[2,2][1,1]", "[20,20][1,1]", "5:3", "halo", "leaves no points"),
    ("[1,39][1,29]", "[1,41][1,29]", "8:5", "domain", "ends at 41"),
    ("[1,39][1,29]", "[5,5][1,29]", "8:12", "domain", "empty"),
    ("[1,39][1,29]", "[1,39]", "8:5", "dimensions", "has 1"),
    ("first[x-1][y]", "frist[x-1][y]", "13:12", "undefined", "did you mean 'first'"),
    ("first[x-1][y]", "second[x][y]", "11:10", "cycle", "second reads second"),
    ("first[x-1][y]", "first[x-1]", "13:12", "dimensions", "takes 2 subscripts"),
    ("first[x-1][y]", "first[x+y][y]", "13:20", "subscript", "x, y or z plus a number"),
    ("first[x-1][y]", "first[3][y]", "13:12", "subscript", "needs x, y or z"),
    ("c[0]", "c[x]", "9:12", "subscript", "must be numbers"),
    ("operation(second)", "operation(third)", "3:13", "undefined", "first, second"),
    ("operation(second)", "", "1:9", "kernel", "no 'operation'"),
    ("iteration(4)", "iteration(4) iteration(5)", "2:16", "redefined", "line 2"),
    ("iteration(4)", "iteration(0)", "2:13", "number", "from 1"),
    ("iteration(4)", f"iteration({'9' * 5000})", "2:13", "number", "whole number"),
    ("kernel first", "kernel c", "6:10", "redefined", "'c'"),
    ("domain([2,38][1,29])", "", "11:10", "kernel", "no 'domain'"),
    ("double U", "U", "1:14", "argument", "no type"),
    ("U[40][30],", "U[40],", "1:14", "argument", "2 or 3 dimensions"),
    ("U[40][30],", "U[999999999][999999999],", "1:14", "too-large", "TiB"),
    ("0.5*", "1e999*", "13:28", "number", "too large"),
    ("0.5*", "0.5 ", "13:32", "syntax", "'U' cannot stand here"),
    ("0.5*", "0.5^", "13:31", "syntax", "'^' cannot stand here"),
    ("  }\n}", "  }\n", "14:3", "syntax", "ends too early"),
    ("0.5*", "(" * 5000 + "1" + ")" * 5000 + "*", "13:125", "too-large", "nested"),
    (PLAIN, "", "1:1", "syntax", "'stencil'"),
]


@pytest.mark.parametrize(("old", "new", "place", "code", "words"), ERRORS, ids=[case[4] for case in ERRORS])
def test_a_mistake_is_a_located_error(old, new, place, code, words):
    with pytest.raises(polygen.PolygenError) as raised:
        polygen.loads(PLAIN.replace(old, new, 1), name="in.stencil")

    assert (str(raised.value.diagnostic.span), raised.value.diagnostic.code) == (f"in.stencil:{place}", code)
    assert words in str(raised.value)


def test_a_tile_must_fit_the_chips_ldm_and_is_then_used():
    text = "stencil f(double U[999][999]) {\nkernel k { tile(48, 96) domain([1,999][0,999]) expr { U[x-1][y] } } }"

    def generated(**options):
        return polygen.loads(text, polygen.Options(always_transform=True, **options), name="in.dsl").space().generate()

    with pytest.raises(polygen.PolygenError, match=r"in.dsl:2:12: .* take 73,728 bytes, but LDM has 57,344"):
        generated(target="sw26010")
    assert "[48][96]" in generated(target="sw26010pro").companions["_slave.c"]
    assert "[48][96]" not in generated(target="sw26010pro", config={"tile": 8}).companions["_slave.c"]


def test_what_is_odd_gets_a_warning_at_its_line(translate):
    unused = translate(PLAIN.replace("first[x-1][y] + ", ""), "in.stencil")
    assert [(warning.code, warning.span.line) for warning in unused.warnings] == [("unused", 6)]
    assert not re.search(r"\bfirst\[", unused.code)
    assert re.search(r"\bfirst\[", translate(PLAIN, "in.stencil").code)

    assert [warning.code for warning in translate(PLAIN.replace("heat", "signal"), "in.stencil").warnings] == [
        "reserved"
    ]

    gaps = translate(PLAIN.replace("[2,38]", "[3,38]"), "in.stencil", mpi=True)
    assert [(warning.code, warning.span.line) for warning in gaps.warnings] == [("halo", 5)]


def test_the_users_names_meet_none_of_c_or_of_ours(tmp_path, translate):
    text = """stencil all(double i[12][12], next[1], int[1], new, asm, float linux, all[1]) { iteration(3) operation(t)
      kernel j { domain([1,12][0,12]) expr { next[0]*i[x-1][y] + int[0] } }
      kernel t { domain([1,12][1,12]) expr { j[x][y-1]*new*asm + linux*all[0] } } }"""
    translated = translate(text, "in.stencil", strict=True)
    run(["g++", "-fsyntax-only", "-x", "c++", tmp_path / "out.h"])
    assert main(["verify", str(translated.path), "--mpi", "--ranks", "2"]) == 0
