"""`cattree promote`, `cattree versions` and `cattree history`."""

import json
import os
import shlex
from itertools import islice
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from cattree_service.cli import options

if TYPE_CHECKING:
    from cattree_service.client import Event, ModelVersion

Limit = Annotated[int, typer.Option(min=1, max=10**9, help="The most to list.")]


def promote(
    model: options.ModelName,
    version: Annotated[
        str, typer.Option(help="A number, latest, or an alias, which brings its threshold.")
    ],
    alias: Annotated[str, typer.Option(metavar="NAME", help="The alias to move.")] = "production",
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Two classes: the cut-off for the alias's requests."),
    ] = None,
    expected_version: Annotated[
        int | None, typer.Option(help="Refuse unless the alias is on this version.")
    ] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Point an alias at a version, or roll it back to one."""
    from cattree_service.client import Client

    with options.connect(Client, url, api_key) as client:
        moved = client.promote(
            model, version, alias=alias, threshold=threshold, expected_version=expected_version
        )
    if as_json:
        print(json.dumps(moved))
        return
    previous, now = moved["previous_version"], placement(moved["version"], moved.get("threshold"))
    if now == placement(previous, moved.get("previous_threshold")):
        print(f"{alias} of {model} was already {now}. cattree history lists its earlier moves.")
        return
    print(f"{alias} of {model} is {now}.")
    if previous is not None:
        flags = f"--model {model} --alias {alias} --version {previous}"
        if "previous_threshold" in moved:
            flags += f" --threshold {moved['previous_threshold']}"
        print(f"To roll back: cattree promote {flags}{_url_flag(url)}")


def _url_flag(url: str) -> str:
    """Without it, the command would go to another service. A password in it is left out."""
    if url == (os.environ.get("CATTREE_URL") or options.DEFAULT_URL):
        return ""
    parts = urlsplit(url)
    return f" --url {shlex.quote(parts._replace(netloc=parts.netloc.rpartition('@')[2]).geturl())}"


def versions(
    model: options.ModelName,
    limit: Limit = 50,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """List a model's versions with their source and metadata, newest first."""
    from cattree_service.cli.display import print_listing
    from cattree_service.client import Client

    with options.connect(Client, url, api_key) as client:
        found = list(islice(client.versions(model), limit))
    header = ["version", "aliases", "created", "rows", "release", "metadata"]
    print_listing(found, header, _version_row, as_json=as_json)


def history(
    model: options.ModelName,
    limit: Limit = 50,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """List what has happened to a model's versions and aliases, newest first."""
    from cattree_service.cli.display import print_listing
    from cattree_service.client import Client

    with options.connect(Client, url, api_key) as client:
        found = list(islice(client.history(model), limit))
    header = ["time", "event", "alias", "from", "to", "request"]
    print_listing(found, header, _event_row, as_json=as_json)


def placement(version: int | None, threshold: float | None) -> str:
    if version is None:
        return ""
    return f"version {version}" + ("" if threshold is None else f" with threshold {threshold}")


def _version_row(version: "ModelVersion") -> list[object]:
    source, metadata = version["source"], version["metadata"]
    return [
        version["version"],
        ", ".join(version["aliases"]),
        version["created_at"],
        source["rows"],
        source["release"],
        json.dumps(metadata, ensure_ascii=False) if metadata else None,
    ]


def _event_row(event: "Event") -> list[object]:
    before = placement(event["previous_version"], event["previous_threshold"])
    after = placement(event["version"], event["threshold"])
    if event["type"] == "version_deleted":
        before, after = after, ""
    return [event["created_at"], event["type"], event["alias"], before, after, event["request_id"]]
