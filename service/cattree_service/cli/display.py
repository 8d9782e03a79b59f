"""Tables, warnings and progress bars for a terminal. Users' text is never read as markup."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from cattree.internal.scores import printable
from cattree_service.client.answers import Notice

Item = TypeVar("Item")

_UNWRAPPED = 100_000

_errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    # A wrapped or shortened id could not be copied.
    Console(width=_UNWRAPPED).print(table)


def print_listing(
    items: Iterable[Item],
    header: Sequence[str],
    row_of: Callable[[Item], Sequence[object]],
    *,
    as_json: bool,
) -> None:
    if as_json:
        for item in items:
            print(json.dumps(item))
    else:
        print_table(header, map(row_of, items))


def print_note(text: str) -> None:
    _errors.print(printable(text))


def print_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        count = warning["count"]
        rows = f", {count:,} row{'s' * (count > 1)}" if count else ""
        print_note(f"Warning ({warning['code']}{rows}): {warning['message']}")


def progress_bar(*, hidden: bool = False) -> Progress:
    """Shown only on a terminal, and on standard error, so that output can be piped."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=_errors,
        transient=True,
        redirect_stdout=False,
        disable=hidden or not _errors.is_terminal,
    )
