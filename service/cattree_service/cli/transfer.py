"""`cattree export` and `cattree import`. For archives, they open the store of the settings."""

import re
from io import BytesIO
from pathlib import Path
from typing import Annotated

import typer

from cattree.params import ExportFormat, SqlDialect
from cattree_service.cli import options
from cattree_service.cli.promotion import placement
from cattree_service.problems import SetupError


def export_version(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    model: options.ModelName,
    version: options.Version = None,
    format: Annotated[
        ExportFormat | None,
        typer.Option(help="In place of an archive, ask the service at --url for this format."),
    ] = None,
    dialect: Annotated[SqlDialect | None, typer.Option(help="For SQL. Default: duckdb.")] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="For SQL: what to read. Default: data.")
    ] = None,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """Write one version from this installation's store to an archive, or as SQL or ONNX."""
    from cattree.internal import replacing
    from cattree_service.client import Client

    if format != "sql" and (dialect, table) != (None, None):
        raise SetupError("--dialect and --table need --format sql.")
    if format is None:
        _write_archive(file, model, version)
        return
    with options.connect(Client, url, api_key) as client:
        content = client.export(model, format, version=version, dialect=dialect, table=table)
    with replacing(file) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def _write_archive(file: Path, model: str, version: str | None) -> None:
    from cattree.internal import replacing
    from cattree_service.cli import archive
    from cattree_service.settings import load_settings
    from cattree_service.store import Store

    settings = load_settings()
    if settings.database_url is None and not settings.data_dir.is_dir():
        raise SetupError(
            f"There is no store in {settings.data_dir.resolve()}. Give this command the server's "
            "CATTREE_DATA_DIR, or its CATTREE_DATABASE_URL and CATTREE_STORAGE_URL."
        )
    store = Store(settings)
    store.prepare()
    entry = store.models.get(model)
    found = store.models.version(model, entry.resolve(version))
    manifest = archive.Manifest(
        format=archive.FORMAT.current,
        model=model,
        version=found.number,
        sha256=found.file.sha256,
        metadata=found.metadata,
        source=found.source,
        threshold=entry.threshold(version),
    )
    content = store.files.read(found.file)
    with replacing(file) as partial:
        archive.write(partial, manifest, content)
    typer.echo(f"Exported version {found.number} of {model} (SHA-256 {manifest.sha256}).", err=True)


def import_version(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="An archive from cattree export, or a file from model.save."
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="By default, the name in the archive, or the saved file's."
        ),
    ] = None,
    alias: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Promote it, with the threshold that it had."),
    ] = None,
) -> None:
    """Add a model to this installation's store as a new version. Import only what you trust."""
    import cattree
    from cattree_service.bodies.fields import ALIAS_PATTERN, MODEL_NAME_PATTERN
    from cattree_service.cli import archive
    from cattree_service.jobs.summary import summarise
    from cattree_service.settings import load_settings
    from cattree_service.store import Store
    from cattree_service.store.models import NewVersion, Placement

    if alias is not None and (alias == "latest" or not re.fullmatch(ALIAS_PATTERN, alias)):
        raise SetupError(f"The alias {alias!r} must match {ALIAS_PATTERN}, and not be latest.")
    manifest, content = archive.read(file)
    name = manifest.model if model is None else model
    if not re.fullmatch(MODEL_NAME_PATTERN, name):
        raise SetupError(
            f"The model's name {name!r} must match {MODEL_NAME_PATTERN}. Give one with --model."
        )
    summary = summarise(cattree.load(BytesIO(content)))
    if manifest.threshold is not None and len(summary["classes"] or ()) != 2:
        raise SetupError(f"{file} has a threshold, which needs a model of two classes.")
    new = NewVersion(summary, manifest.metadata, manifest.source)
    store = Store(load_settings())
    store.prepare()
    with store.spool.folder() as folder:
        path = folder / archive.MODEL_FILE
        path.write_bytes(content)
        number = store.import_version(name, path, new)
    typer.echo(f"Imported version {number} of {name} (SHA-256 {manifest.sha256}).")
    if alias is not None:
        store.models.set_alias(name, alias, Placement(number, manifest.threshold))
        typer.echo(f"{alias} of {name} is {placement(number, manifest.threshold)}.")
    elif manifest.threshold is not None:
        flags = f"--model {name} --version {number} --threshold {manifest.threshold}"
        typer.echo(f"To serve it with the threshold that it had: cattree promote {flags}")
