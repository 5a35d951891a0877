"""Drop the test for distinct subscripts where an array is only added to, in an order that does not matter.

The keys of a histogram repeat, so that test would fail. Threads can still share the loop, with sums of their own.
"""

from dataclasses import replace

from polygen.scop.analysis.reductions import is_scattered_sum
from polygen.scop.model.expr import Access, Distinct
from polygen.scop.model.scop import Scop
from polygen.scop.normalize.editing import change_accesses


def trust_sums(scop: Scop, *, fast_math: bool) -> Scop:
    """Returns `scop` itself if there is no such array. Ranges of subscripts, as of sparse rows, keep their test."""
    sums = [
        test.array
        for test in scop.checks.distinct
        if is_scattered_sum(scop.statements, test.array, fast_math=fast_math)
    ]
    sums = [array for array in sums if all(test.is_single for test in scop.checks.distinct if test.array is array)]
    if not sums:
        return scop

    def unmark(access: Access) -> Access:
        plain = (index.operands[0] if isinstance(index, Distinct) else index for index in access.indices)
        return replace(access, indices=tuple(plain)) if access.array in sums else access

    checks = replace(scop.checks, distinct=[test for test in scop.checks.distinct if test.array not in sums])
    return replace(scop, statements=tuple(change_accesses(s, unmark) for s in scop.statements), checks=checks)
