"""How many requests were answered, and how quickly."""

from functools import cache

from prometheus_client import Counter, Histogram

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
_SECONDS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)

_requests = Counter("cattree_requests", "Requests answered.", ["method", "route", "status"])
_durations = Histogram(
    "cattree_request_duration_seconds", "Time to answer.", ["method", "route"], buckets=_SECONDS
)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    requests, durations = _series(method if method in _METHODS else "other", route, status)
    requests.inc()
    durations.observe(seconds)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(method, route, status), _durations.labels(method, route)
