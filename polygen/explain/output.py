"""An account as text for the terminal, or as one HTML page."""

import textwrap
from collections.abc import Iterable, Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from polygen.common.diagnostics import printable
from polygen.explain.account import Account, NestAccount, Table

_WIDTH = 116


def as_page(account: Account) -> str:
    loader = PackageLoader("polygen.templates", "explain")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["code"] = lambda text: textwrap.dedent("\n".join(text.splitlines()).expandtabs(4))
    return printable(environment.get_template("page.j2").render(account._asdict()))


def as_text(account: Account) -> str:
    lines = [f"{account.path} for {account.target}", *account.warnings]
    for region in account.regions:
        title = f"Region at line {region.line}"
        lines += ["", title, "=" * len(title)]
        if region.refusals:
            lines += _section("Not modelled", (line for refusal in region.refusals for line in refusal.split("\n")))
        lines += (line for nest in region.nests for line in _nest(nest))
    return "\n".join(lines)


def _nest(nest: NestAccount) -> Iterator[str]:
    title = f"Loops at line {nest.line}"
    yield from ["", title, "-" * len(title)]
    for table in nest.model:
        yield from _table(table)
    for number, step in enumerate(nest.steps, 1):
        yield from _section(f"Schedule tree {number}: {step.title}", step.lines)
    for title, items in (("Done", nest.done), ("Declined", nest.declined)):
        wrapped = (textwrap.wrap(item, _WIDTH, initial_indent="- ", subsequent_indent="  ") for item in items)
        yield from _section(title, (line for lines in wrapped for line in lines))
    for table in nest.costs:
        yield from _table(table)
    yield from (f"\nWorking out {name} took too long." for name in nest.omitted)


def _table(table: Table) -> list[str]:
    rows = [table.head, *table.rows] if table.rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return _section(table.title, ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return ["", title, *([f"  {line}" for line in lines] or ["  none"])]
