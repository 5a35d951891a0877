"""Progress on standard error, and the tables on standard output."""

from collections.abc import Sequence
from typing import Self

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from study.output import wording
from study.records import KernelRecord, Mode, Result, Survey
from study.summary import SLOWER, Column, Summary

_status = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def announce(survey: Survey, todo: int, asked: int) -> None:
    _status.print(f"Surveying {wording.suite(survey)}, at the {survey.settings.size} size.")
    _status.print(f"Tools: {', '.join(dict.fromkeys(variant.tool for variant in survey.variants))}")
    for name, reason in survey.not_found.items():
        _status.print(f"Without {name}: {reason}")
    if todo < asked:
        _status.print(f"Resuming: {asked - todo} of {asked} kernels are done.")


class Progress:
    """A line for each finished kernel, and on a terminal a bar with the current step."""

    def __init__(self, survey: Survey, total: int) -> None:
        self._survey, self._total, self._begun, self._kernel = survey, total, 0, ""
        step = progress.TextColumn("{task.description}", markup=False)
        columns = progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), step
        # A thread that redraws the bar would disturb the timed runs.
        self._bar = progress.Progress(
            *columns, console=_status, transient=True, auto_refresh=False, disable=not _status.is_terminal
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def begin(self, kernel: str) -> None:
        self._begun += 1
        self._kernel = kernel

    def say(self, step: str) -> None:
        self._bar.update(self._task, description=f"{self._kernel}: {step}", refresh=True)

    def finish(self, kernel: KernelRecord) -> None:
        self._bar.advance(self._task)
        summary = Summary(self._survey)
        cells: dict[str, list[str]] = {}
        for result in kernel.results:
            cells.setdefault(result.tool, []).append(_cell(summary, kernel, result).plain)
        if seconds := summary.baseline_seconds(kernel):
            cells[self._survey.settings.baseline][0] = f"{wording.digits(seconds)} s"
        text = kernel.problem or ", ".join(f"{tool} {'/'.join(texts)}" for tool, texts in cells.items())
        _status.print(f"[{self._begun}/{self._total}] {kernel.name}: {text}")


def show(survey: Survey) -> None:
    summary = Summary(survey)
    tables = [_speedups(summary, mode, columns) for mode, columns in summary.modes().items()]
    if summary.with_mode("simulated"):
        tables.append(_simulated(summary))
    # Wide enough that no figure is ever cut short.
    console = Console(markup=False, highlight=False, emoji=False, width=1000)
    for table in tables:
        console.print(table)
    notes = [
        f"Kernels: {wording.suite(survey)}.",
        "The extras and the everyday kernels are the survey's own, and in no other mean.",
    ]
    notes += [
        f"{limit.threads} thread{'s' * (limit.threads > 1)}: peak {limit.peak_gflops:.0f} GFlop/s, "
        f"triad {limit.triad_gbytes:.1f} GB/s, reading {limit.read_gbytes:.1f} GB/s"
        for limit in survey.limits
    ]
    notes += filter(None, map(wording.check_note, survey.kernels))
    notes += [
        f"{kernel.name}, {result.tool} ({result.mode}): {result.status}: {result.detail}"
        for kernel in survey.kernels
        for result in kernel.results
        if result.status != "ok"
    ]
    if survey.pending:
        notes.append(f"Not measured yet: {', '.join(survey.pending)}")
    console.print("\n".join(notes), soft_wrap=True)


def _table(title: str, headers: Sequence[str]) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, min_width=len(title))
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left", overflow="fold")
    return table


def _speedups(summary: Summary, mode: Mode, columns: Sequence[Column]) -> Table:
    baseline = summary.survey.settings.baseline
    names = [column.tool.replace("-", "-\n", 1) for column in columns]
    table = _table(f"{summary.title(mode)}: speed-up over {baseline}", ["kernel", f"{baseline}, s", *names])
    for kernel in summary.survey.kernels:
        cells = [_cell(summary, kernel, column.result(kernel)) for column in columns]
        table.add_row(kernel.name, wording.digits(summary.baseline_seconds(kernel)), *cells)
    table.add_section()
    for group in summary.groups():
        means = [wording.ratio(summary.geomean(column, group)) for column in columns]
        table.add_row(f"geomean {group.name} ({len(group.kernels)})", "", *means, style="bold")
    table.add_row("failures", "", *(str(summary.failures(column)) for column in columns))
    table.add_row(f"under {SLOWER}", "", *(str(summary.slowdowns(column)) for column in columns))
    return table


def _simulated(summary: Summary) -> Table:
    results = summary.with_mode("simulated")
    totals = summary.simulated_totals()
    table = _table("Simulated: times are modelled, not measured", ["kernel", "tool", "result", *totals])
    for kernel, result in results:
        figures = (wording.total(result.simulated.get(name)) for name in totals)
        table.add_row(kernel.name, result.tool, _cell(summary, kernel, result), *figures)
    return table


def _cell(summary: Summary, kernel: KernelRecord, result: Result | None) -> Text:
    if result and result.status != "ok":
        return Text(result.status, "red")
    speedup = summary.speedup(kernel, result)
    if result and not speedup:
        return Text("ok")
    return Text(wording.ratio(speedup), "yellow" if speedup and speedup < SLOWER else "")
