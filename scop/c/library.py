"""The functions of C's library that depend only on their arguments. Some of them also set `errno`."""

from polygen.scop.c.literals import REAL_SUFFIXES
from polygen.scop.model.types import INT, LONG, Scalar

_REAL = (
    "acos asin atan atan2 cos sin tan acosh asinh atanh cosh sinh tanh exp exp2 exp10 expm1 log log10 log1p log2 logb "
    "ldexp scalbn cbrt fabs hypot pow sqrt erf erfc tgamma ceil floor nearbyint rint round trunc fmod remainder "
    "copysign nextafter fdim fmax fmin fma j0 j1 jn y0 y1 yn creal cimag cabs carg"
).split()
_OTHER = (
    "ilogb lrint llrint lround llround cacos casin catan ccos csin ctan cacosh casinh catanh ccosh csinh ctanh cexp "
    "clog cpow csqrt conj cproj"
).split()
FUNCTIONS = frozenset({name + suffix for name in _REAL + _OTHER for suffix in REAL_SUFFIXES} | {"abs", "labs", "llabs"})

_NEVER_FAIL = "fabs ceil floor nearbyint rint round trunc copysign fmax fmin creal cimag conj cproj cbrt atan tanh"
_ONLY_OUT_OF_RANGE = "exp exp2 exp10 expm1 sinh cosh hypot ldexp scalbn erf erfc atan2 cabs fdim nextafter"
_ERRORS = (
    dict.fromkeys(_REAL + _OTHER, "EDOM ERANGE")
    | dict.fromkeys(_NEVER_FAIL.split(), "")
    | dict.fromkeys("sqrt sin cos tan asin acos acosh fmod remainder".split(), "EDOM")
    | dict.fromkeys(_ONLY_OUT_OF_RANGE.split(), "ERANGE")
)
_PREDICATES = (
    "isnan isinf isinf_sign isfinite isnormal signbit isgreater isgreaterequal isless islessequal isunordered abs "
    "popcount popcountl popcountll clz clzl clzll ctz ctzl ctzll"
).split()
_BUILTINS = {name + suffix: result for name in _REAL for suffix, result in REAL_SUFFIXES.items()}
_BUILTINS |= dict.fromkeys(_PREDICATES, INT) | {"expect": LONG}


def header_of(name: str) -> str | None:
    """The header that declares one of `FUNCTIONS` under `-std=gnu99`, if one does."""
    if name in ("abs", "labs", "llabs"):
        return "stdlib.h"
    is_complex = name.startswith("c") and not name.startswith(("cos", "cbrt", "ceil", "copysign"))
    return "complex.h" if is_complex else None if name.startswith("exp10") else "math.h"


def stem_of(name: str) -> str:
    """The `double` function that a function or a builtin is a form of, or else its own name."""
    stems = [name.removeprefix("__builtin_").removesuffix(suffix) for suffix in REAL_SUFFIXES]
    return next((stem for stem in stems if stem in _ERRORS), name.removeprefix("__builtin_"))


def errors_of(name: str) -> list[str]:
    """The values that one of `FUNCTIONS`, or a builtin, may set `errno` to."""
    return _ERRORS.get(stem_of(name), "").split()


def builtin_type(name: str) -> Scalar | None:
    """The result type of a pure compiler builtin, such as the one that `isnan` expands to."""
    return _BUILTINS.get(name.removeprefix("__builtin_")) if name.startswith("__builtin_") else None
