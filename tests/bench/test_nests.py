"""The benchmark of generated nests. No test depends on how long anything takes."""

import subprocess
from collections import defaultdict

import pytest

from nestbench import building, cli, results
from nestbench.nest import ELEMENTS, Kernel, Nest
from nestbench.results import Record, Timing
from nestbench.shapes import shapes_of
from nestbench.source import print_source
from nestbench.summary import summarize


@pytest.fixture
def compare(tmp_path, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    monkeypatch.setenv("OMP_PROC_BIND", "false")

    def run(*words):
        cache = tmp_path_factory.getbasetemp() / "nest-objects"
        status = cli.main([*words, "--out", str(tmp_path), "--cache", str(cache)])
        return status, "".join(capsys.readouterr())

    return run


def test_nests_are_distinct_and_follow_the_seed():
    nests, again, other = cli.all_nests(0), cli.all_nests(0), cli.all_nests(1)

    assert nests == again
    assert len({nest.name for nest in nests}) == len(nests) >= 540
    assert len({print_source(nest).partition("\n")[2] for nest in nests}) >= 540
    assert {nest.type for nest in nests} == set(ELEMENTS)
    assert {a.family for a, b in zip(nests, other, strict=True) if a.body != b.body} == {"random"}


def test_spellings_of_one_computation_have_the_same_sizes():
    sizes = defaultdict(set)
    for nest in cli.respelled_nests():
        sizes[nest.group].add(tuple(shapes_of(nest)["square"].values()))

    assert {len(found) for found in sizes.values()} == {1}


def test_every_nest_is_valid_c(tmp_path):
    for number, nest in enumerate(cli.all_nests(0)):
        (tmp_path / f"{number}.c").write_text(print_source(nest))
    names = "kernel SIDE madd least sq clamp point pixel particle pair".split()
    lines = []
    for path in tmp_path.iterdir():
        lines += [f"#undef {name}\n#define {name} {name}{path.stem}" for name in names]
        lines += [f'#include "{path.name}"', *(f"#undef SIZE_{extent}" for extent in "N M P Q STEPS TAPS".split())]

    command = ["gcc", "-fsyntax-only", "-fopenmp", "-Werror", "-I", tmp_path, "-xc", "-"]
    assert subprocess.run(command, input="\n".join(lines), text=True, capture_output=True).stderr == ""


def test_nests_are_built_compared_and_summarized(compare, tmp_path):
    chosen = ["--only", "/(transpose_i32|matrix_vector_f32-(ij|ji))", "--always-transform"]
    assert compare("build", *chosen, "--jobs", "2") == (0, "")
    assert compare("time", "--threads", "1") == compare("time", "--threads", "2") == (0, "")
    status, text = compare("summary")

    assert status == 0
    assert "3 nests: 3 timed" in text
    assert "Speed of 2 respellings" in text
    for name, record in results.load(tmp_path).nests.items():
        assert {timing.threads for timing in record.timings} == {1, 2}
        assert (tmp_path / name / "out.c").read_text() != (tmp_path / name / "in.c").read_text()
    assert compare("list", *chosen, "--untimed")[1].split() == []
    with pytest.raises(SystemExit):
        compare("build", "--fast-math")


@pytest.mark.parametrize(
    ("element", "old", "new", "message"),
    [
        ("f32", "3 * x", "3.01f * x", "wrong result: element"),
        ("i16", "i < n", "i < n - 1", "wrong result: the integers"),
        ("f64", "i < n", "i <= n", "wrong result: a store past the end"),
    ],
)
def test_a_wrong_output_is_reported(compare, monkeypatch, element, old, new, message):
    kernel = Kernel("axpy", element, "n", "n", "T x[n]; T y[n]")
    nest = Nest("everyday", kernel, element, "", "for i(n) y[i] += 3 * x[i] + 1;")
    monkeypatch.setattr(cli, "all_nests", lambda seed: [nest])
    monkeypatch.setattr(building, "_translate", lambda *_: print_source(nest).replace(old, new).encode())

    status, text = compare("run")

    assert status == 1
    assert f"FAILED {nest.name}: {message}" in text


def test_the_summary_counts_each_nest_at_its_worst_shape():
    def record(group, **seconds):
        timings = [
            Timing(shape=shape, sizes={}, threads=1, input_seconds=1, output_seconds=taken)
            for shape, taken in seconds.items()
        ]
        return Record(group=group, timings=timings)

    text = summarize(
        {
            "respelled/a-fast": record("a", square=0.25, tiny=1),
            "respelled/a-slow": record("a", square=1, tiny=2),
            "random/kept": Record(group="kept", is_unchanged=True),
            "random/wrong": Record(group="wrong", error="wrong result"),
        },
        5,
    )

    assert "At least 0.9x at every shape: 1 of 2 timed nests" in text
    assert "failed as misses: 50.0% of 4" in text
    assert "Under 0.7x at some shape: 1" in text
    assert "0.50x  respelled/a-slow  tiny" in text
    assert "25%  respelled/a-slow  (best: fast)" in text
