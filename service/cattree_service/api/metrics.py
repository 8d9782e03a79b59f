"""GET /metrics, for an API process and for a worker."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request
from prometheus_client import REGISTRY, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from starlette.responses import PlainTextResponse

from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.openapi import problems
from cattree_service.monitoring.drift import drift_families
from cattree_service.problems import Problem
from cattree_service.serving.capacity import Capacity
from cattree_service.serving.services import Services

if TYPE_CHECKING:
    from cattree_service.jobs.worker import Worker

# Well below Prometheus's usual 10 s, so that the other figures arrive during an outage.
_DATABASE_SECONDS = 3

router = APIRouter(tags=["Health"], responses=problems())
worker_router = APIRouter()
disable_created_metrics()  # type: ignore[no-untyped-call]


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(services: ServicesDep) -> PlainTextResponse:
    """This process's metrics, in Prometheus's text format."""
    watching = services.drift.watched(_DATABASE_SECONDS)
    jobs, reports = await asyncio.gather(_jobs(services), watching)
    return _exposition(
        [
            _ready(services.waiting_for),
            *jobs,
            *_memory(services),
            _not_loaded(services),
            _heavy_requests(services.capacity),
            *drift_families(reports),
            _lost_rows(services),
        ]
    )


@worker_router.get("/metrics")
async def worker_metrics(request: Request) -> PlainTextResponse:
    worker: Worker = request.app.state.services
    return _exposition([_ready(worker.waiting_for)])


@dataclass
class _Snapshot(Collector):
    families: list[Metric]

    def collect(self) -> Iterator[Metric]:
        yield from REGISTRY.collect()
        yield from self.families


def _exposition(families: list[Metric]) -> PlainTextResponse:
    text = generate_latest(_Snapshot(families))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _ready(waiting_for: str | None) -> Metric:
    return GaugeMetricFamily("cattree_ready", "1 once the process is ready.", waiting_for is None)


async def _jobs(services: Services) -> list[Metric]:
    try:
        async with asyncio.timeout(_DATABASE_SECONDS):
            counts = await services.query(services.store.jobs.count_by_status)
    except (Problem, TimeoutError):
        counts = {}
    jobs = GaugeMetricFamily("cattree_jobs", "Jobs on record, of all replicas.", labels=["status"])
    for status, count in counts.items():
        jobs.add_metric([status], count)
    is_up = GaugeMetricFamily("cattree_database_up", "1 if the database answers.", bool(counts))
    return [jobs, is_up]


def _lost_rows(services: Services) -> Metric:
    meaning = "Predicted rows whose counts were dropped before the database took them."
    return CounterMetricFamily("cattree_drift_lost_rows", meaning, services.drift.counts.lost_rows)


def _not_loaded(services: Services) -> Metric:
    family = GaugeMetricFamily(
        "cattree_version_not_loaded",
        "1 for a default version that failed to load.",
        labels=["model", "version"],
    )
    for name, failed in services.models.failed_defaults.items():
        family.add_metric([name, str(failed.version)], 1)
    return family


def _heavy_requests(capacity: Capacity) -> Metric:
    family = GaugeMetricFamily(
        "cattree_heavy_requests", "Heavy requests that are running or waiting.", labels=["lane"]
    )
    for name, lane in vars(capacity).items():
        family.add_metric([name], lane.heavy_requests)
    return family


def _memory(services: Services) -> list[Metric]:
    cache, in_flight = services.models.cache, services.bodies.bytes_in_flight
    return [
        CounterMetricFamily("cattree_cache_hits", "Uses of a model in memory.", cache.hits),
        CounterMetricFamily("cattree_cache_misses", "Waits for a model to load.", cache.misses),
        CounterMetricFamily("cattree_cache_evictions", "Models dropped for room.", cache.evictions),
        GaugeMetricFamily("cattree_cache_models", "Models in memory.", len(cache)),
        GaugeMetricFamily("cattree_cache_bytes", "Size of the models in memory.", cache.nbytes),
        GaugeMetricFamily("cattree_bytes_in_flight", "Size of the large bodies held.", in_flight),
    ]
