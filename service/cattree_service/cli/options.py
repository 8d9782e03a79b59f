"""What the commands that talk to a service have in common."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from cattree_service.problems import SetupError

if TYPE_CHECKING:
    from cattree_service.client import Client

DEFAULT_URL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option(envvar="CATTREE_URL", help="The service, with any path prefix.")]
ApiKey = Annotated[
    str | None, typer.Option(envvar="CATTREE_API_KEY", help="Its key, if it has any.")
]
ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="The model's name.")]
Version = Annotated[
    str | None,
    typer.Option(help="A number, an alias or latest. By default production, or else latest."),
]
TableFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV, TSV, JSON Lines, JSON, Parquet or .xlsx; may be .gz."
    ),
]
Charset = Annotated[str | None, typer.Option(help="The file's encoding, if it is not UTF-8.")]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="A workbook's sheet. Default: the first table.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]

_Client = TypeVar("_Client", bound="Client")


@contextmanager
def connect(kind: type[_Client], url: str, api_key: str | None) -> Iterator[_Client]:
    """A client whose errors end the command with a sentence."""
    from cattree.internal.scores import printable
    from cattree_service.client import ServiceError

    try:
        client = kind(url, api_key=api_key)
    except ValueError as error:
        raise SetupError(str(error)) from None
    with client:
        try:
            yield client
        except ServiceError as error:
            advice = {
                "unreachable": " Is `cattree serve` running, and is --url right?",
                "unauthorized": " Here, pass --api-key or set CATTREE_API_KEY.",
            }
            raise SetupError(printable(error.detail) + advice.get(error.code, "")) from None


@contextmanager
def uploaded(client: "Client", file: Path, charset: str | None, sheet: str | None) -> Iterator[str]:
    """The id of a dataset that is deleted afterwards."""
    from cattree_service.client import ServiceError

    dataset = client.upload(file, charset=charset, sheet=sheet)["id"]
    try:
        yield dataset
    finally:
        with suppress(ServiceError):
            client.delete_dataset(dataset)
