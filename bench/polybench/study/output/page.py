"""report.html: one file that needs no network and no script."""

import math
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from study import checking
from study.output import wording
from study.output.charts import Charts
from study.summary import SLOWER, Summary, gflops


def render(summary: Summary) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"digits": wording.digits, "ratio": wording.ratio, "total": wording.total, "shade": _shade}
    return environment.get_template("report.html.j2").render(
        summary=summary,
        survey=summary.survey,
        settings=summary.survey.settings,
        charts=Charts(summary),
        wording=wording,
        gflops=gflops,
        slower=SLOWER,
        tolerances=checking.TOLERANCES,
    )


def _shade(speedup: float | None) -> str:
    """Blue for faster and orange for slower, deepest at 32 times."""
    strength = math.log2(speedup or 1) / 5
    return f"rgb({'0 114 178' if strength > 0 else '213 94 0'} / {0.5 * min(abs(strength), 1):.0%})"
