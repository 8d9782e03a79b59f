"""`cattree drift`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cattree_service.cli import options
from cattree_service.problems import SetupError

if TYPE_CHECKING:
    from cattree.results import ColumnDrift, ThenAndNow
    from cattree_service.client import Drift


def drift(
    model: options.ModelName,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Rows to compare. Default: the live traffic."),
    ] = None,
    version: options.Version = None,
    hours: Annotated[
        int | None, typer.Option(min=1, help="How much live traffic. Default: 24.")
    ] = None,
    charset: options.Charset = None,
    sheet: options.Sheet = None,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Say how a file, or what a model has been asked lately, differs from its training rows."""
    from cattree_service.client import Client

    if file and hours:
        raise SetupError("--hours is for live traffic. Give it or a file, not both.")
    with options.connect(Client, url, api_key) as client:
        if file is None:
            answer = client.live_drift(model, version=version, hours=hours)
        else:
            client.version(model, version or "latest")  # An unknown one fails before the upload.
            with options.uploaded(client, file, charset, sheet) as dataset:
                answer = client.drift(model, version=version, dataset=dataset)
    if as_json:
        print(json.dumps(answer))
    else:
        _print_drift(answer)


def _print_drift(answer: "Drift") -> None:
    from cattree_service.cli.display import print_table, print_warnings

    n_rows, prediction = answer["rows"], answer["prediction"]
    print(f"Version {answer['version']}, on {n_rows:,} row{'s' * (n_rows != 1)}.")
    if prediction["drifted"] is None:
        print(prediction["message"])
    else:
        rows = [_row(column["name"], column) for column in answer["columns"]]
        header = ["column", "score", "drifted", "missing", "unseen", "change"]
        print_table(header, [*rows, _row("(prediction)", prediction)])
    print_warnings(answer["warnings"])


def _row(name: str, entry: "ColumnDrift") -> list[str]:
    verdict, shares = "yes" if entry["drifted"] else "no", (entry["missing"], entry["unseen"])
    return [name, f"{entry['score']:.3f}", verdict, *map(_change, shares), entry["message"]]


def _change(shares: "ThenAndNow | None") -> str:
    if shares is None or not (shares["then"] or shares["now"]):
        return ""
    return f"{shares['then']:.1%} to {shares['now']:.1%}"
