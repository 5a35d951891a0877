"""Spaces of configs, and the variants that they generate."""

import json
import multiprocessing
import pickle
import random
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import polygen
from tests.support import ROOT, Translated, program

TARGETS = ["openmp", "cuda", "sw26010pro", "sw26010"]
TWO_REGIONS = """
void f(int n, double A[n][n], double B[n][n]) {
#pragma scop
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) A[i][j] += B[j][i];
#pragma endscop
#pragma scop
  for (int row = 0; row < n; row++) for (int j = 0; j < n; j++) B[row][j] += A[j][row];
#pragma endscop
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_the_default_is_a_choice_and_gives_the_plain_translation(gemm, target):
    space, plain = gemm.space(target), polygen.translate(ROOT / "examples/gemm.c", polygen.Options(target=target))

    assert {"r0_tile_i", "r0_tile_j", "r0_tile_p", "r0_register_rows", "r0_fuse"} <= space.choices.keys()
    assert ("r0_simdlen" if target == "openmp" else "r0_buffers") in space.choices
    assert space.default.keys() == space.choices.keys()
    assert all(value in space.choices[key] for key, value in space.default.items())
    variant = space.generate(json.loads(json.dumps(space.default)))
    assert [text.encode() for text in variant.files.values()] == [plain.source, *plain.companions.values()]
    assert variant.report == plain.report


def test_every_key_can_change_the_code(gemm):
    space = gemm.space()
    start = {"r0_order": space.default | {"r0_register_tiles": 0}}
    for key, values in space.choices.items():
        digests = (space.generate(start.get(key, space.default) | {key: value}).digest for value in values)
        first = next(digests)
        assert any(digest != first for digest in digests), key


@pytest.mark.parametrize("target", TARGETS[:3])
def test_random_configs_replay_and_compute_the_same(tmp_path, target):
    path, options = tmp_path / "in.c", polygen.Options(target=target, always_transform=True)
    body = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) { C[i][j] *= 2; for (int k = 0; k < p; k++) C[i][j] += A[i][k] * B[k][j]; }"
    path.write_text(program(body))
    space, dice = polygen.load(path, options).space(), random.Random(1)
    configs = ({key: dice.choice(values[:5]) for key, values in space.choices.items()} for _ in range(50))
    for config, _ in zip(filter(space.allows, configs), range(2), strict=False):
        variant = space.generate(config)
        replayed = polygen.translate(path, polygen.Options(**vars(options) | {"config": variant.config}))
        assert replayed.source.decode() == variant.source
        variant.write(tmp_path / "out.c")
        Translated(path, options, replayed).check([(17, 33, 9), (40, 23, 37)])


def test_keys_reach_their_own_region_and_loop():
    space = polygen.loads(TWO_REGIONS).space()
    first, second = space.generate({"r_tile_j": 24, "r0_tile_i": np.int64(7), "r1_tile_1": 11}).source.split("endscop")[
        :2
    ]

    assert [key for key in space.choices if "_tile_" in key] == ["r0_tile_i", "r0_tile_j", "r1_tile_row", "r1_tile_j"]
    assert ("7 * i_tile" in first, "24 * j_tile" in first) == (True, True)
    assert ("11 * row_tile" in second, "24 * j_tile" in second) == (True, True)


def test_an_order_puts_the_loops_of_a_tile_in_it():
    space = polygen.loads(TWO_REGIONS).space()
    for outer, inner in ("ij", "ji"):
        code = space.generate({"r0_order": f"{outer},{inner}"}).source
        assert code.index(f"for (long {outer} =") < code.index(f"for (long {inner} =")


@pytest.mark.parametrize(
    ("key", "nearest"),
    [("r0_tile_ii", "r0_tile_i"), ("r0_simdln", "r0_simdlen"), ("r1_fuse", "r0_fuse"), ("tiel", "tile")],
)
def test_an_unknown_key_suggests_the_nearest(gemm, key, nearest):
    for call in (gemm.space().allows, gemm.space().generate):
        with pytest.raises(polygen.PolygenError, match=f"did you mean '{nearest}'"):
            call({key: 1})


@pytest.mark.parametrize(
    ("target", "config", "why"),
    [
        ("sw26010pro", {"r0_tile_i": 256, "r0_tile_j": 256}, "bytes of LDM"),
        ("sw26010", {"r0_tile_i": 96, "r0_tile_j": 96}, "bytes of LDM"),
        ("cuda", {"r0_tile_i": 64, "r0_tile_j": 32}, "2,048 threads"),
        ("openmp", {"r0_tile_i": 0}, "cannot be 0"),
        ("openmp", {"r0_simdlen": "8"}, "cannot be '8'"),
        ("openmp", {"r0_order": "i,q"}, "no loop 'q'"),
    ],
)
def test_what_cannot_be_had_is_not_allowed(gemm, target, config, why):
    space = gemm.space(target)
    assert space.allows(space.default)
    assert not space.allows(config)
    with pytest.raises(polygen.PolygenError, match=why):
        space.generate(config)


def test_a_config_in_the_options_holds_for_every_variant():
    space = polygen.loads(TWO_REGIONS, polygen.Options(config={"simdlen": 2, "r0_tile_i": 5})).space()
    variant = space.generate(space.default)

    assert not {"r0_simdlen", "r1_simdlen", "r0_tile_i"} & space.choices.keys()
    assert "simdlen(2)" in variant.source
    assert variant.config["r0_tile_i"] == 5


def test_generating_prints_and_leaves_nothing_and_does_not_read_the_file_again(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.c").write_text(TWO_REGIONS)
    space = polygen.load("in.c").space()
    (tmp_path / "in.c").unlink()
    monkeypatch.setenv("CC", "false")

    assert space.generate({"r0_tile_i": 3}).digest == space.generate({"r0_tile_i": 3}).digest
    assert (list(tmp_path.iterdir()), *capfd.readouterr()) == ([], "", "")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_generates_the_same_variants(real_cpu, method):
    space, configs = polygen.load(ROOT / "examples/gemm.c").space(), [{"r0_tile_p": size} for size in (16, 32, 48)]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(space.generate, configs)) == list(map(space.generate, configs))


def test_programs_and_variants_pickle(gemm):
    variant = gemm.space().generate()
    assert pickle.loads(pickle.dumps(variant)) == variant
    assert pickle.loads(pickle.dumps(gemm)).space().default == gemm.space().default


def test_bad_text_is_located_when_it_is_loaded():
    with pytest.raises(polygen.PolygenError, match=r"mine\.c:2:"):
        polygen.loads('int x;\n#include "missing.h"\n#pragma scop\n', name="mine.c")


def test_a_file_without_loops_has_one_variant():
    space = polygen.loads(b"\xef\xbb\xbfint x; /* \xe9 */\r\n").space()
    assert (space.choices, space.default) == ({}, {})
    assert space.generate().translation.source == b"\xef\xbb\xbfint x; /* \xe9 */\r\n"
