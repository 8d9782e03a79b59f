"""`cattree compare`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from cattree.internal.scores import METRIC_NAMES, number_text
from cattree.params import CounterMode
from cattree_service.cli import options

if TYPE_CHECKING:
    from cattree_service.client import Comparison


def compare(
    file: options.TableFile,
    model: options.ModelName,
    versions: Annotated[
        tuple[str, str], typer.Option(metavar="FIRST SECOND", help="Numbers, aliases or latest.")
    ] = ("production", "latest"),
    counter_mode: Annotated[CounterMode | None, typer.Option(help="Not the models' own.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="For both, in place of an alias's own.")
    ] = None,
    charset: options.Charset = None,
    sheet: options.Sheet = None,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Score two versions on a file that holds the target, and say whether one is better."""
    from cattree_service.client import Client

    with options.connect(Client, url, api_key) as client:
        for version in versions:  # An unknown one is reported before a long upload.
            client.version(model, version)
        with options.uploaded(client, file, charset, sheet) as dataset:
            fields = {"counter_mode": counter_mode, "threshold": threshold}
            answer = client.compare(model, versions=versions, dataset=dataset, **fields)
    if as_json:
        print(json.dumps(answer))
    else:
        _print_comparison(answer)


def _print_comparison(answer: "Comparison") -> None:
    from cattree_service.cli.display import print_table, print_warnings

    sides, difference = answer["versions"], answer["difference"]
    figures = [{**side["metrics"], "threshold": side.get("threshold")} for side in sides]
    rows = [
        [name, *(f"{each[name]:.6g}" if each.get(name) is not None else None for each in figures)]
        for name in (*METRIC_NAMES, "threshold")
    ]
    header = ["metric", *(f"version {side['version']}" for side in sides)]
    print_table(header, [row for row in rows if any(row[1:])])

    print(f"\n{answer['changed']:,} of {answer['rows']:,} predictions changed.")
    interval = "too few rows or groups for an interval"
    if ends := difference["interval"]:
        interval = "95% interval " + " to ".join(number_text(end, 3) for end in ends)
    print(
        f"From {header[1]} to {header[2]}, {METRIC_NAMES[difference['metric']]} changes by "
        f"{number_text(difference['value'], 3)} ({interval})."
    )
    better = answer["better"]
    print(f"Version {better} is better." if better else "These rows cannot tell which is better.")
    print_warnings(answer["warnings"])
