"""`cattree predict`."""

from pathlib import Path
from typing import Annotated

import typer

from cattree.params import CounterMode
from cattree_service.batches.options import OnError
from cattree_service.cli import options
from cattree_service.problems import SetupError
from cattree_service.results import ResultFormat, format_of


def predict(
    file: options.TableFile,
    model: options.ModelName,
    version: options.Version = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column to the output. Can be repeated."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    output_format: Annotated[
        ResultFormat | None,
        typer.Option(
            "--format", help="By default csv, unless --output ends in .jsonl or .parquet."
        ),
    ] = None,
    counter_mode: Annotated[CounterMode | None, typer.Option(help="Not the model's own.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Predict the positive class from here up.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Regression: add a range, such as 0.9.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on an unseen category or an absent column.")
    ] = False,
    reasons: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add each row's N main reasons.")
    ] = 0,
    on_error: Annotated[
        OnError, typer.Option(help="With skip, a row that cannot be read gets an error.")
    ] = "fail",
    charset: options.Charset = None,
    sheet: options.Sheet = None,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Predict every row of a file, and write CSV, JSON Lines or Parquet in the same order."""
    from cattree_service.cli import writing
    from cattree_service.cli.display import print_note, print_warnings, progress_bar
    from cattree_service.cli.file_prediction import FilePrediction
    from cattree_service.cli.piecewise import ResolvingClient

    file.open("rb").close()  # An absent file is reported as such, and before any request.
    if output and output.exists() and output.samefile(file):
        raise SetupError("--output names the input file, which would be lost.")
    kind = output_format or (format_of(output) if output else "csv")
    fields = {
        "version": version,
        "counter_mode": counter_mode,
        "threshold": threshold,
        "interval": interval,
        "strict": strict,
    }
    with options.connect(ResolvingClient, url, api_key) as client, writing.opened(output) as stream:
        if kind == "parquet" and stream.isatty():
            raise SetupError("Parquet is not for a terminal. Pass --output.")
        with progress_bar(hidden=stream.isatty()) as bar:
            kept = list(dict.fromkeys(keep or []))
            done = FilePrediction(
                client,
                file,
                charset,
                sheet,
                model,
                fields,
                kept,
                reasons,
                on_error,
                stream,
                kind,
                bar,
            ).run()
    print_warnings(done.warnings)
    skipped = f" Skipped {done.skipped:,}: see the column error." if done.skipped else ""
    used = f"version {done.version} of {model}"
    used += "" if done.threshold is None else f" and threshold {done.threshold}"
    print_note(f"Predicted {done.rows:,} rows with {used}.{skipped}")
