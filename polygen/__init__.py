"""polygen: a polyhedral compiler from C to OpenMP SIMD, CUDA and Sunway Athread.

The names in `__all__` are the public API. Everything in the subpackages may change.
"""

from polygen.common.diagnostics import Dependence, Diagnostic, IllegalTransform, PolygenError
from polygen.library.manual import Schedule
from polygen.library.measure import Result, measure
from polygen.library.program import Program, load, loads
from polygen.library.space import Space
from polygen.library.variant import Variant
from polygen.options import Options
from polygen.pipeline import Translation, translate

__all__ = [
    "Dependence",
    "Diagnostic",
    "IllegalTransform",
    "Options",
    "PolygenError",
    "Program",
    "Result",
    "Schedule",
    "Space",
    "Translation",
    "Variant",
    "load",
    "loads",
    "measure",
    "translate",
]
