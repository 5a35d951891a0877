"""Get a model ready for scheduling."""

from polygen.scop.analysis.dependences import Dependences, dependences_of
from polygen.scop.analysis.merge import merge_statements
from polygen.scop.analysis.temporaries import expand_temporaries, localize_scalars
from polygen.scop.model.scop import Scop


def analyse(scop: Scop, *, fast_math: bool) -> tuple[Scop, Dependences]:
    """An equivalent model with fewer false dependences, and those that remain."""
    scop = localize_scalars(merge_statements(scop))
    dependences = dependences_of(scop)
    expanded = expand_temporaries(scop, dependences, fast_math=fast_math)
    return expanded, dependences if expanded is scop else dependences_of(expanded)
