"""The files of a survey's folder."""

import csv
import io
from pathlib import Path

from study.records import KernelRecord, Result, Survey, replace_file
from study.summary import Summary, gflops

JSON, CSV, REPORT = "survey.json", "survey.csv", "report.html"
CSV_VERSION = 1

_COLUMNS = (
    "format_version kernel category origin size tool mode threads status seconds spread speedup gflops "
    "openblas_seconds error ill_conditioned translate_seconds compile_seconds parallel_regions same_as detail"
).split()


def write_data(survey: Survey, out: Path) -> None:
    replace_file(out / JSON, survey.model_dump_json(indent=1) + "\n")
    write_table(survey, out)


def write_table(survey: Survey, out: Path) -> None:
    summary = Summary(survey)
    rows = [_row(summary, kernel, result) for kernel in survey.kernels for result in kernel.results]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys([*_COLUMNS, *(key for row in rows for key in row)])))
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    replace_file(out / CSV, text.getvalue())


def write_report(survey: Survey, out: Path) -> None:
    from study.output.page import render  # Matplotlib takes a second to load

    replace_file(out / REPORT, render(Summary(survey)))


def _row(summary: Summary, kernel: KernelRecord, result: Result) -> dict[str, object]:
    return {
        "format_version": CSV_VERSION,
        "kernel": kernel.name,
        "size": summary.survey.settings.size,
        **kernel.model_dump(include=set(_COLUMNS)),
        **result.model_dump(include=set(_COLUMNS)),
        "threads": None if result.mode == "simulated" else summary.threads(result.mode),
        "spread": result.spread,
        "speedup": summary.speedup(kernel, result),
        "gflops": gflops(kernel, result.seconds),
        "openblas_seconds": next((found.seconds for found in kernel.openblas if found.mode == result.mode), None),
        **{f"counter_{name}": count for name, count in result.counters.items()},
        **{f"simulated_{name}": total for name, total in result.simulated.items()},
    }


def _as_text(value: object) -> object:
    """A spreadsheet must not take a tool's message for a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
