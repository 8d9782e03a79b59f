"""The jobs that this worker has ended."""

from prometheus_client import Histogram

_SECONDS = (0.5, 2, 10, 30, 120, 600, 1800, 3600)

_durations = Histogram(
    "cattree_job_duration_seconds",
    "Time that this worker took over a job. The outcome is succeeded or a problem code.",
    ["outcome"],
    buckets=_SECONDS,
)


def count_job(outcome: str, seconds: float) -> None:
    _durations.labels(outcome).observe(seconds)
