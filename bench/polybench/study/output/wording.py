"""Numbers and labels that read the same in the terminal and on the page."""

from study.records import KernelRecord, Survey

NOTHING = "-"


def digits(value: float | None, count: int = 3) -> str:
    """At least `count` significant digits, and never an exponent."""
    if value is None:
        return NOTHING
    exponent = int(f"{value:.{count - 1}e}".partition("e")[2])
    return f"{value:,.{max(count - 1 - exponent, 0)}f}"


def ratio(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.2f}" if 0.01 <= value < 100 else digits(value, 1)


def total(value: float | None) -> str:
    """A count in full, or anything else rounded."""
    return f"{value:,}" if isinstance(value, int) else digits(value)


def suite(survey: Survey) -> str:
    if survey.settings.suite == "official":
        return "the official PolyBench/C suite"
    return "the survey's own versions of the PolyBench computations, not the official suite"


def check_note(kernel: KernelRecord) -> str:
    if kernel.problem:
        return f"{kernel.name} has no results, because its reference failed: {kernel.problem}"
    if kernel.ill_conditioned:
        return (
            f"{kernel.name} is ill-conditioned: the baseline's own rounding changes its results. "
            "Each tool was checked on a build with strict floating point, not on the timed one."
        )
    return ""
