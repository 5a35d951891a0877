"""What `polygen explain` says, and that its formulas agree with the simulator."""

import re
from html.parser import HTMLParser

import pytest

from polygen.cli import main
from tests.support import ROOT, program

GEMM = (ROOT / "examples/gemm.c").read_text()
SWEEP = "for (int t = 0; t < p; t++) for (int i = 1; i < n; i++) x[i] = (x[i - 1] + x[i] + x[i + 1]) / 3;"


@pytest.fixture
def explain(tmp_path, capsys):
    def run(text, *flags, name="in.c"):
        (tmp_path / name).write_bytes(text.encode())
        assert main(["explain", str(tmp_path / name), *flags]) == 0
        return capsys.readouterr().out

    return run


def section(text, title):
    return " ".join(re.search(rf"^{title}.*\n((?:  .*\n)+)", text, re.MULTILINE)[1].split())


@pytest.mark.parametrize(
    ("flags", "decisions"),
    [
        ("", ["threads share i_tile, j_tile", "B_panel[", "bytes between memory and the cache"]),
        ("--mpi", ["Ranks in blocks, by i, j", "every rank gets the last values of C"]),
        ("--target cuda", ["C, A, B to the GPU; C back", "bytes in each block", "Modelled time about"]),
        ("--target sw26010pro", ["chosen by size at run time", "DMA puts C; RMA broadcasts A, B", "Modelled time"]),
        ("--target sw26010", ["a kernel on the mesh", "bytes in each core's LDM", "Modelled time"]),
    ],
)
def test_the_answer_comes_first_and_fits_one_screen(explain, flags, decisions):
    text = explain(GEMM, *flags.split())
    lines = text.splitlines()

    assert (len(lines) <= 40, max(map(len, lines[1:])) <= 120) == (True, True)
    assert [line.split()[0] for line in lines[1:] if line[:1].strip()] == ["Loops", "Decisions", "What", "Add"]
    assert "line 12 (i) transformed: parallel" in section(text, "Loops")
    assert "line 15 (p) transformed: sequential, since it carries a dependence on 'C'" in section(text, "Loops")
    assert [words for words in decisions if words not in section(text, "Decisions")] == []
    assert "--details" in lines[-1]


def test_the_advice_is_what_helps(explain):
    text = program('for (int i = 0; i < n; i++) x[0] += y[i];\nfor (int i = 0; i < n; i++) puts("");')
    before, after = explain(text), explain(text, "--fast-math")

    assert re.search(r"\(i\) kept: it carries a dependence on 'x'.* refused: calls of 'puts'", section(before, "Loops"))
    assert re.search(
        r"define it in this file.* --fast-math would let line \d+ run", section(before, "What you could do")
    )
    assert ("(i) transformed: parallel" in section(after, "Loops"), "--fast-math" in after) == (True, False)
    assert "restrict" in explain(GEMM)
    assert not re.search("restrict|overlap", explain(GEMM.replace("REAL *", "REAL *restrict ", 3)))


def test_the_candidates_are_listed_with_their_costs(explain):
    summary, details = section(explain(GEMM), "Decisions"), section(explain(GEMM, "--details"), "Candidates")
    cycles = dict(re.findall(r"(the input|reordered|micro-kernel) (\S+)", details))

    assert re.search(r"Candidates modelled speed-ups on one thread and on all: reordered [\d.]+x and", summary)
    assert float(cycles["micro-kernel"]) <= float(cycles["reordered"]) < float(cycles["the input"]) / 2


def test_many_loops_share_rows(explain):
    nests = "".join(f"for (int i = 0; i < n; i++)\nfor (int j = 0; j < m; j++)\nA[i][j] += {k};\n" for k in range(6))
    loops = section(explain(program(nests)), "Loops")
    assert re.fullmatch(
        r"lines (\d+, ){5}\d+ \(i\) transformed: parallel lines (\d+, ){5}\d+ \(j\) transformed.*", loops
    )


def test_the_modelled_time_is_near_the_simulators(explain, translate):
    totals = translate(GEMM, target="sw26010pro").check([(128, 256, 64)])
    text = explain(GEMM, "--target", "sw26010pro", "--assume", "m == 128 && n == 256 && k == 64")
    milliseconds = float(re.search(r"Modelled time +about (\S+) ms at", text)[1])
    assert 0.5 < milliseconds / (1e3 * totals["modelled_seconds"]) < 2


def test_a_product_is_explained_in_the_users_names(explain):
    text = explain(GEMM, "--tile-sizes", "i=48,j=64,p=16", "--vector-bits", "256", "--details")

    assert "0 <= i < m and 0 <= j < n and 0 <= p < k" in section(text, "Statements")
    assert "S1 -> S1 C flow (0, 0, 1) p" in section(text, "Dependences")
    assert "BAND: S1(i, j, p) -> (floor(p/16))" in section(text, "Schedule tree 3")
    assert "MARK: Parallel" in section(text, "Schedule tree 4")
    assert "EXTENSION: copy(B -> B_panel)" in section(text, "Schedule tree 5")
    assert "Tiles for S0, S1: 48 along i" in section(text, "Done")
    assert "only --fast-math may change" in section(text, "Declined")
    assert "B k*m*n/6 " in section(text, "Traffic between")
    assert not re.search(r"\b[Aip]\d+\b", text)


def test_what_is_left_undone_has_its_reason(explain):
    text = explain(program(f"{SWEEP}\nfor (int i = 0; i < n; i++) y[atoi(argv[i])] = i;", size=40000), "--details")

    assert "y[atoi" in section(text, "Not modelled")
    assert "Skewing for S0" in section(text, "Done")
    assert re.search(r"Not parallel for S0: the loop i carries .* distance \(0, 1\)", section(text, "Declined"))
    assert "Not tiled the config says so" in section(explain(GEMM, "--no-tile"), "Decisions")


def test_a_nest_that_stays_on_the_host_says_so(explain):
    recurrence = program("for (int i = 1; i < n; i++) x[i] += x[i - 1];")
    text = explain(recurrence, "--target", "cuda", "--details")
    assert re.search("kept: it carries a dependence on 'x'.* on the host", section(text, "Loops"))
    assert "--always-transform" in section(text, "What you could do")
    assert "on the host" in section(text, "Declined")


def test_a_gpus_shared_memory_is_counted(explain):
    assert re.search(
        r"A_\w+\[2\].* at once \d+",
        section(explain(GEMM, "--target", "cuda", "--details"), "Local memory in each block"),
    )


@pytest.mark.parametrize("broadcast", [0, 1])
def test_the_formulas_are_what_the_simulator_counts(explain, translate, tmp_path, broadcast):
    config = {"r0_tile_i": 8, "r0_tile_j": 32, "r0_tile_p": 4, "broadcast": broadcast}
    totals = translate(GEMM, target="sw26010pro", config=config).check([(128, 256, 64)])
    (tmp_path / "c.json").write_text(str(config).replace("'", '"'))
    text = explain(
        GEMM, "--target", "sw26010pro", "--always-transform", "--details", "--config", str(tmp_path / "c.json")
    )

    traffic = section(text, "Traffic between").partition("total ")[2]
    assert eval(traffic, {"m": 128, "n": 256, "k": 64}) == pytest.approx(totals["dma_bytes"], rel=0.02)
    assert f"{traffic} bytes between memory and LDM" in section(text, "Decisions")
    assert ("RMA broadcasts A, B" in section(text, "Decisions")) == (totals["rma_bytes"] > 0) == broadcast
    held = int(section(text, "Local memory in each core's LDM").partition("at once ")[2])
    assert held <= totals["ldm_peak_bytes"] <= held + 2048  # the rest is arguments and reply words


def test_the_page_keeps_the_users_text_as_text(explain, tmp_path):
    body = f"{SWEEP[:-1]} /* </pre><script>alert(1)</script> */;"
    explain(program(body, size=40000).replace("\n", "\r\n"), "-o", str(tmp_path / "page.html"), name="<img src=x>.c")
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), words.append
    parser.feed((tmp_path / "page.html").read_text())

    assert not {"script", "img"} & set(tags)
    assert tags.count("rect") > 16
    assert "<script>alert(1)</script>" in "".join(words)
    assert "t_tile" in "".join(words)
    assert words.index("Loops") < words.index("What you could do") < words.index("Source") < words.index("Dependences")


def test_the_page_never_replaces_the_input(explain, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        explain(GEMM, "-o", str(tmp_path / "in.c"))
    assert (tmp_path / "in.c").read_text() == GEMM


def test_the_copies_of_a_scalar_that_outlives_the_nest_are_named(explain):
    table = """for (int i = n - 1; i >= 0; i--) for (int j = 0; j < m; j++) {
      t = A[i][j];
      for (int k = i + 1; k < j; k++) t = t < A[i][k] + A[k + 1][j] ? t : A[i][k] + A[k + 1][j];
      A[i][j] = t / 2 + 1;
    }"""
    text = program(table, before="double t = 0;", after="DUMP(t);")
    text = explain(text, "--target", "sw26010pro", "--always-transform", "--details")
    assert "copy(t -> t)" in text
    assert re.search(r"\(k\) transformed: sequential, since it carries a dependence on", section(text, "Loops"))
