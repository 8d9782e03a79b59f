"""`cattree predict`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cattree.params import CounterMode
from cattree_service.cli import options
from cattree_service.problems import SetupError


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
        Literal["csv", "jsonl"] | None,
        typer.Option("--format", help="By default csv, unless --output ends in .jsonl."),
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
    charset: options.Charset = None,
    sheet: options.Sheet = None,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Predict every row of a file, and write CSV or JSON Lines in the same order."""
    from cattree_service.cli import writing
    from cattree_service.cli.batches import BatchClient, BatchRun
    from cattree_service.cli.display import print_note, print_warnings, progress_bar
    from cattree_service.client.calls import content_type_of
    from cattree_service.tables import read_rows

    file.open("rb").close()  # An absent file is reported as such, and before any request.
    if output and output.exists() and output.samefile(file):
        raise SetupError("--output names the input file, which would be lost.")
    is_jsonl = output is not None and output.suffix.lower() in (".jsonl", ".ndjson")
    output_format = output_format or ("jsonl" if is_jsonl else "csv")
    rows = read_rows(file, content_type=content_type_of(file, charset), sheet=sheet)

    with options.connect(BatchClient, url, api_key) as client, writing.opened(output) as stream:
        fields = {"threshold": threshold, "interval": interval, "strict": strict}
        run = BatchRun(client, model, version, counter_mode, **fields)
        writer = writing.PredictionWriter(stream, output_format, keep or [])
        with progress_bar(hidden=stream.isatty()) as bar:
            step = bar.add_task("Predicting", total=None)
            for batch, answer in run.answers(rows):
                writer.write(batch, answer)
                bar.update(step, description=f"Predicted {run.rows_done:,} rows")
    print_warnings(run.warnings.values())
    print_note(f"Predicted {run.rows_done:,} rows with version {run.version} of {model}.")
