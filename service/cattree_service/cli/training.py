"""`cattree train`."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import TypeAdapter, ValidationError

from cattree.internal import describe_errors
from cattree.internal.scores import METRIC_NAMES, held_out_text, interval_text
from cattree.params import TrainOptions
from cattree.results import TrainingMetrics
from cattree_service.cli import options
from cattree_service.problems import SetupError
from cattree_service.provenance import Metadata

if TYPE_CHECKING:
    from cattree_service.client import Client, Job


def _repeated(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Can be repeated.")


def train(
    file: options.TableFile,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    model: options.ModelName,
    task: Literal["auto", "classification", "regression"] = "auto",
    types: Annotated[
        list[str] | None,
        _repeated(
            "--type",
            "COLUMN=TYPE",
            "categorical, numeric, datetime, datetime:FORMAT, duration, text, tags or "
            "tags:SEPARATOR.",
        ),
    ] = None,
    features: Annotated[
        list[str] | None, _repeated("--feature", "COLUMN", "Use only these.")
    ] = None,
    ignore: Annotated[list[str] | None, _repeated("--ignore", "COLUMN", "Leave out.")] = None,
    missing_values: Annotated[
        list[str] | None, _repeated("--missing-value", "TEXT", "Read as missing.")
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Row weights.")] = None,
    exposure: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Such as years insured, to learn a rate.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Dates or numbers, to predict later rows.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Such as a customer, to predict new ones.")
    ] = None,
    positive_class: Annotated[str | None, typer.Option(help="One of two classes.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark.")] = None,
    params: Annotated[str, typer.Option(metavar="JSON", help='Such as {"max_depth": 6}.')] = "{}",
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help='For the version, such as {"commit": "9f2"}.')
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows for pruning and early stopping.")
    ] = None,
    charset: options.Charset = None,
    sheet: options.Sheet = None,
    validation_sheet: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The sheet of validation rows, in --validation or FILE."),
    ] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Upload a file, train a new version on it, and print its metrics, types and warnings."""
    from cattree_service.client import Client

    fields = _checked(
        target=target,
        task=task,
        types=dict(map(_column_and_type, types or [])),
        features=features or None,
        ignore=ignore or [],
        missing_values=missing_values or [],
        weight=weight,
        exposure=exposure,
        time=time,
        group=group,
        positive_class=positive_class,
        decimal=decimal,
        params=_parse_json("--params", params),
    )
    if metadata is not None:
        fields["metadata"] = _checked_metadata(_parse_json("--metadata", metadata))
    files = {"dataset": (file, sheet)}
    if validation or validation_sheet:
        files["validation_dataset"] = (validation or file, validation_sheet)
    with options.connect(Client, url, api_key) as client:
        job = _run_job(client, model, files, charset, fields)
    if as_json:
        print(json.dumps(job))
    else:
        _print_job(job)


def _column_and_type(option: str) -> tuple[str, str]:
    column, equals, kind = option.rpartition("=")
    if not equals:
        raise SetupError(f"--type {option!r} should look like zip=categorical.")
    return column, kind


def _parse_json(flag: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise SetupError(f"{flag} is not JSON: {error}.") from None


def _checked(**fields: Any) -> dict[str, Any]:
    """Finds a misspelt option before a long upload rather than after it."""
    try:
        TrainOptions.model_validate(fields)
    except ValidationError as error:
        raise SetupError(describe_errors(error, TrainOptions)) from None
    return fields


def _checked_metadata(metadata: Any) -> dict[str, Any]:
    try:
        return TypeAdapter(Metadata).validate_python(metadata)
    except ValidationError as error:
        cause = error.errors()[0].get("ctx", {}).get("error", "must be a JSON object")
        raise SetupError(f"--metadata {cause}.") from None


def _run_job(
    client: "Client",
    model: str,
    files: dict[str, tuple[Path, str | None]],
    charset: str | None,
    fields: Any,
) -> "Job":
    from cattree_service.cli.display import print_note, progress_bar
    from cattree_service.client import ServiceError

    def discard(dataset: str) -> None:
        with suppress(ServiceError):  # An interrupted command leaves it in use.
            client.delete_dataset(dataset)

    with ExitStack() as uploads, progress_bar() as bar:
        step = bar.add_task("Uploading", total=None)
        for field, (path, sheet) in files.items():
            fields[field] = client.upload(path, charset=charset, sheet=sheet)["id"]
            uploads.callback(discard, fields[field])

        def show(job: "Job") -> None:
            doing = (job.get("stage") or job["status"]).capitalize()  # 0.1.0 sends no stage.
            bar.update(step, description=doing, total=1, completed=job["progress"])

        job_id = client.submit(model, **fields)["id"]
        try:
            return client.wait(job_id, on_progress=show)
        except KeyboardInterrupt:
            client.cancel(job_id)
            print_note(f"Job {job_id} is cancelled.")
            raise


def _print_job(job: "Job") -> None:
    from cattree_service.cli.display import print_table, print_warnings

    print(f"Trained version {job['version']} of {job['model']} ({job['task']}).\n")
    if metrics := job["metrics"]:
        _print_metrics(metrics)
    print()
    print_table(["column", "type"], [[c["name"], c["type"]] for c in job["columns"] or []])
    print_warnings(job["warnings"])


def _print_metrics(metrics: TrainingMetrics) -> None:
    from cattree_service.cli.display import print_table

    held_out, validation = metrics["held_out"], metrics["validation"]
    if not (scores := held_out or validation):
        print("No rows were held out, so there are no metrics.")
        return
    names = [name for name in ("rows", *METRIC_NAMES, "coverage") if name in scores]
    columns: dict[str, Mapping[str, object] | None] = {"held_out": held_out}
    if held_out and "baseline" in held_out:
        columns["95% interval"] = {name: interval_text(held_out, name) for name in names}
        columns["baseline"] = held_out["baseline"]
    columns["validation"] = validation
    shown = {title: figures for title, figures in columns.items() if figures}
    rows = [[name, *(_figure(each.get(name)) for each in shown.values())] for name in names]
    print_table(["metric", *shown], rows)
    if held_out:
        print(f"\n{held_out_text(held_out)}")


def _figure(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(f"{share:.3g}" for share in value)
    return f"{value:.6g}" if isinstance(value, float) else value
