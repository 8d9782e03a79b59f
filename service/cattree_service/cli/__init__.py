"""The `cattree` command. Each command imports what it needs as it runs, so that help is quick."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from cattree.errors import CattreeError
from cattree_service.cli import (
    comparing,
    drifting,
    listing,
    prediction,
    promotion,
    serving,
    training,
    transfer,
)
from cattree_service.problems import Problem, SetupError

app = typer.Typer(
    help="Train decision trees on raw categorical data and serve them over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serving.serve)
app.command()(serving.worker)
app.command()(training.train)
app.command()(prediction.predict)
app.command()(listing.models)
app.command()(listing.jobs)
app.command()(promotion.versions)
app.command()(comparing.compare)
app.command()(promotion.promote)
app.command()(promotion.history)
app.command()(drifting.drift)
app.command("export")(transfer.export_version)
app.command("import")(transfer.import_version)


def _print_release(is_asked: bool) -> None:
    if is_asked:
        print(f"cattree {metadata.version('cattree')}")
        raise typer.Exit


@app.callback()
def _options(
    release: Annotated[
        bool, typer.Option("--version", callback=_print_release, help="Print the release.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="cattree")
    except (CattreeError, Problem, SetupError, OSError) as error:
        sys.exit(f"Error: {error}")
