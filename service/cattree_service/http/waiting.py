"""Holding a reply until a job or a batch has ended."""

import asyncio

from fastapi import Request
from pydantic import Field

from cattree_service.http.parameters import Parameters
from cattree_service.serving.job_watcher import Awaited, JobWatcher
from cattree_service.serving.receiving import disconnection
from cattree_service.serving.services import Services


class Wait(Parameters):
    wait: float = Field(
        0,
        ge=0,
        description="Seconds to hold the reply until the job ends, cut to `MAX_WAIT`.",
        examples=[300],
    )


async def wait_for(
    services: Services, watcher: JobWatcher[Awaited], job: Awaited, seconds: float, request: Request
) -> Awaited:
    """The job once it has ended, or as it was last seen when the waiting had to stop."""
    seconds = min(seconds, services.settings.max_wait)
    if not job.is_live or not seconds:
        return job
    async with watcher.watch(job) as watch:
        endings = [
            asyncio.ensure_future(e) for e in (watch.over.wait(), disconnection(request.receive))
        ]
        try:
            await asyncio.wait(endings, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for ending in endings:
                ending.cancel()
        return watch.job
