"""The body of POST /batches: refusing what is sure to fail, and queueing the rest."""

import hashlib
from typing import Annotated

import anyio.to_thread
import numpy as np
from pydantic import ConfigDict, Field
from starlette.types import Receive, Scope

from cattree.internal.serving import ServedModel
from cattree.internal.tables import as_table, objects_around, quote_all
from cattree.params import WHOLE
from cattree_service.batches.options import BATCH_FORMAT, BatchOptions, OnError
from cattree_service.bodies.fields import EXAMPLE_ID, Id, IntervalLevel
from cattree_service.bodies.parsing import parse
from cattree_service.bodies.sizes import SMALL_BODY
from cattree_service.problems import Problem
from cattree_service.serving.scoring import ModelRequest
from cattree_service.serving.services import Services
from cattree_service.store import new_id
from cattree_service.store.batches import Batch, NewBatch
from cattree_service.store.datasets import Dataset


class BatchRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"model": "churn", "dataset": EXAMPLE_ID, "keep": ["plan"]}]
        }
    )

    dataset: Id = Field(description="An id from POST /datasets.")
    interval: IntervalLevel | None = Field(
        None, description="Regression: add an interval that holds this share of the targets."
    )
    keep: list[str] = Field([], description="Columns to copy into the result as they were sent.")
    reasons: Annotated[int, Field(ge=0, le=100), WHOLE] = Field(
        0, description="How many of the columns that moved its answer most to give for each row."
    )
    on_error: OnError = Field(
        "fail", description="With `skip`, a row that cannot be read gets an `error` and no answer."
    )


async def submit_batch(
    services: Services, scope: Scope, receive: Receive, idempotency_key: str | None
) -> Batch:
    """Add a batch, or return the one that this request repeats."""
    with services.bodies.open(scope, receive, "max_request_bytes") as body:
        text = await body.read()
    if len(text) > SMALL_BODY:
        raise Problem("body_too_large", "The body is too large. Send the rows to POST /datasets.")
    request, store = parse(text, BatchRequest), services.store
    sha256 = hashlib.sha256(text).hexdigest()
    # First, since a repeat's version or dataset may be gone.
    if repeated := await services.query(store.batches.admit, idempotency_key, sha256):
        return repeated
    # By number, so that neither a stale catalog nor a stand-in chooses the version.
    entry = await services.query(store.models.get, request.model)
    version, promoted = entry.resolve(request.version), entry.threshold(request.version)
    model = (await services.model(request.model, version)).model
    dataset = await services.query(store.datasets.get, request.dataset)
    options = BatchOptions(
        counter_mode=model.counting_mode(request.counter_mode),
        threshold=promoted if request.threshold is None else request.threshold,
        interval=request.interval,
        strict=request.strict,
        keep=list(dict.fromkeys(request.keep)),
        reasons=request.reasons,
        on_error=request.on_error,
    )
    _check_kept(options["keep"], dataset)
    await anyio.to_thread.run_sync(_rehearse, model, options)
    new = NewBatch(
        id=new_id(),
        model=request.model,
        version=version,
        dataset=dataset.id,
        format=BATCH_FORMAT.current,
        options=dict(options),
        request_sha256=sha256,
        idempotency_key=idempotency_key,
    )
    return await services.query(lambda: services.queue().submit_batch(new, dataset.rows, options))


def _check_kept(keep: list[str], dataset: Dataset) -> None:
    names = [column["name"] for column in dataset.columns]
    known = objects_around(names).union(names)
    if absent := [name for name in keep if name not in known]:
        raise Problem(
            "unknown_column",
            f"keep names {quote_all(absent)}, which the dataset does not have. "
            f"Its columns are: {quote_all(names, 50)}.",
        )


def _rehearse(model: ServedModel, options: BatchOptions) -> None:
    """A result of no rows shows an option that the model lacks, and a clash of names."""
    import pyarrow

    from cattree_service.batches.reading import Piece
    from cattree_service.batches.steps import result_of

    table = as_table([])
    piece = Piece(table, {}, np.arange(0), table, model.read(table, strict=False))
    result_of(model, options, piece, [pyarrow.nulls(0)] * len(options["keep"]))
