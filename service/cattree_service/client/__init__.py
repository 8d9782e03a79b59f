"""A client for the HTTP API. Importing it loads neither the server nor the compiled kernels."""

from cattree_service.client.answers import (
    Batch,
    Comparison,
    Dataset,
    Drift,
    Evaluation,
    Event,
    Explanation,
    Job,
    ModelListing,
    ModelVersion,
    Prediction,
    Promotion,
)
from cattree_service.client.calls import Client
from cattree_service.client.transport import ServiceError

__all__ = [
    "Batch",
    "Client",
    "Comparison",
    "Dataset",
    "Drift",
    "Evaluation",
    "Event",
    "Explanation",
    "Job",
    "ModelListing",
    "ModelVersion",
    "Prediction",
    "Promotion",
    "ServiceError",
]
