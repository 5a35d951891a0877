"""The seconds for which a rank waits for the others, on top of ten times as long as it has run before."""

from polygen.scop.communicate.model import Known

# At a nest, which it then runs alone. The others can keep it waiting for ever only by a way that polygen does not see.
NEST = 60
# In a program with MPI calls of its own, they may well be waiting for it in one of those.
NEST_AMID_MPI = 5
# Such a program stops at a block or a distributed array, since a rank cannot go on alone there.
_STEP = {Known.BY_RANK: 5, Known.UNSURE: 60, Known.SAME: 600}


def at_step(reached: int) -> int:
    """`reached` is what is `Known` of the conditions on coming to the step."""
    return _STEP[Known(reached)]
