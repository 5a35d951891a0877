"""The CUDA emulator's totals, on programs small enough to count by hand."""

import pytest


@pytest.fixture
def totals(emulate):
    return emulate("cuda_semantics.cu").totals


def test_a_program_that_makes_no_call_still_writes_them(totals):
    keys = """calls launches bytes_to_device bytes_to_host device_peak_bytes leaked_bytes shared_peak_bytes
        global_bytes global_sectors shared_requests bank_conflicts barriers"""

    assert totals("make_no_call") == {"version": 1} | dict.fromkeys(keys.split(), 0)


def test_a_tiled_product_is_counted_in_full(totals):
    matrix, blocks, steps, warps = 32 * 32 * 4, 4, 2, 8

    assert totals("a_tiled_product_equals_the_hosts", 32) == {
        "version": 1,
        "calls": 7,
        "launches": 1,
        "bytes_to_device": matrix,
        "bytes_to_host": matrix,
        "device_peak_bytes": 2 * matrix,
        "leaked_bytes": 2 * matrix,
        "shared_peak_bytes": 2 * 16 * 16 * 4,
        "global_bytes": (2 * steps + 1) * matrix,
        "global_sectors": (2 * steps + 1) * matrix // 32,
        "shared_requests": blocks * steps * warps * (2 + 2 * 16),
        "bank_conflicts": 0,
        "barriers": blocks * steps * 2,
    }


def test_freed_memory_counts_only_towards_the_peak(totals):
    found = totals("many_allocations_come_and_go")

    assert (found["device_peak_bytes"], found["leaked_bytes"]) == (8, 0)


@pytest.mark.parametrize(("stride", "sectors"), [(1, 4), (2, 8), (8, 32), (33, 32)])
def test_a_request_costs_the_sectors_that_it_touches(totals, stride, sectors):
    found = totals("store_with_a_stride", stride)

    assert (found["global_bytes"], found["global_sectors"]) == (4 * 32 * 4, 4 * sectors)


@pytest.mark.parametrize(
    ("element", "stride", "conflicts"),
    [
        *(("floats", 0, 0), ("floats", 1, 0), ("floats", 2, 1), ("floats", 32, 31), ("floats", 33, 0)),
        *(("doubles", 1, 0), ("doubles", 2, 2), ("doubles", 32, 30), ("doubles", 33, 0)),
    ],
)
def test_different_words_in_one_bank_conflict(totals, element, stride, conflicts):
    found = totals(f"load_{element}_from_banks", stride)

    assert (found["shared_requests"], found["bank_conflicts"]) == (1, conflicts)
