"""`cattree models` and `cattree jobs`."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from cattree_service.cli import options
from cattree_service.job_states import JobStatus

if TYPE_CHECKING:
    from cattree_service.client import Job, ModelListing


def models(
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """List the models, with their versions and aliases."""
    from cattree_service.cli.display import print_listing
    from cattree_service.client import Client

    with options.connect(Client, url, api_key) as client:
        found = list(client.models())
    print_listing(found, ["model", "versions", "latest", "aliases"], _model_row, as_json=as_json)


def jobs(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model's.")] = None,
    status: JobStatus | None = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most jobs to list.")] = 50,
    as_json: options.AsJson = False,
    url: options.Url = options.DEFAULT_URL,
    api_key: options.ApiKey = None,
) -> None:
    """List the training jobs, newest first."""
    from cattree_service.cli.display import print_listing
    from cattree_service.client import Client

    with options.connect(Client, url, api_key) as client:
        found = list(islice(client.jobs(model=model, status=status), limit))
    print_listing(found, ["job", "model", "created", "status", "result"], _job_row, as_json=as_json)


def _model_row(model: "ModelListing") -> list[object]:
    notes = {alias: f" (threshold {cut})" for alias, cut in model.get("thresholds", {}).items()}
    aliases = ", ".join(
        f"{alias}={version}{notes.get(alias, '')}" for alias, version in model["aliases"].items()
    )
    return [model["name"], len(model["versions"]), model["latest"], aliases]


def _job_row(job: "Job") -> list[object]:
    results = {
        "running": f"{job.get('stage') or 'running'}, {job['progress']:.0%}",
        "succeeded": f"version {job['version']}",
        "failed": job["error"] and job["error"]["code"],
    }
    return [job["id"], job["model"], job["created_at"], job["status"], results.get(job["status"])]
