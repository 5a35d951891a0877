"""polygen: a polyhedral compiler from C to OpenMP SIMD and Sunway Athread.

The names in `__all__` are the public API. Everything in the subpackages may change.
"""

from polygen.common.diagnostics import Diagnostic, PolygenError
from polygen.options import Options
from polygen.pipeline import Translation, translate

__all__ = ["Diagnostic", "Options", "PolygenError", "Translation", "translate"]
