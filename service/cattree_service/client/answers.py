"""The service's answers. They are plain dicts, so a later server's added fields come through."""

from typing import Any, NotRequired, TypedDict

from cattree.params import Label, Task
from cattree.results import (
    ColumnDrift,
    ColumnInfo,
    Effect,
    EvaluationScores,
    LossDifference,
    Path,
    Reason,
    Scale,
    TrainingMetrics,
    Word,
)
from cattree_service.job_states import JobStage, JobStatus
from cattree_service.provenance import EventType, Source


class Notice(TypedDict):
    code: str
    column: str | None
    rows: list[int]
    count: int
    message: str


class Fault(TypedDict):
    row: int | None
    column: str | None
    message: str


class Problem(TypedDict):
    status: int
    code: str
    detail: str
    errors: list[Fault]


class DatasetColumn(TypedDict):
    name: str
    type: str | None


class Dataset(TypedDict):
    id: str
    rows: int
    columns: list[DatasetColumn]
    created_at: str


class Job(TypedDict):
    id: str
    model: str
    status: JobStatus
    stage: JobStage | None
    progress: float
    version: int | None
    task: Task | None
    columns: list[ColumnInfo] | None
    metrics: TrainingMetrics | None
    warnings: list[Notice]
    error: Problem | None
    created_at: str
    started_at: str | None
    finished_at: str | None


class Batch(TypedDict):
    id: str
    model: str
    version: int
    dataset: str
    threshold: float | None
    status: JobStatus
    progress: float
    rows: int | None
    skipped_rows: int | None
    warnings: list[Notice]
    error: Problem | None
    created_at: str
    started_at: str | None
    finished_at: str | None
    expires_at: str | None


class ModelListing(TypedDict):
    name: str
    versions: list[int]
    latest: int
    aliases: dict[str, int]
    thresholds: NotRequired[dict[str, float]]


class ModelVersion(TypedDict):
    model: str
    version: int
    aliases: list[str]
    job: str | None
    task: Task
    target: str
    exposure: str | None
    time: str | None
    group: str | None
    columns: list[ColumnInfo]
    classes: list[Label] | None
    positive_class: Label | None
    params: dict[str, Any]
    metrics: TrainingMetrics
    importances: dict[str, float]
    effects: list[Effect] | None
    warnings: list[Notice]
    sha256: str
    data_sha256: str
    created_at: str
    metadata: dict[str, Any]
    source: Source


class Promotion(TypedDict):
    model: str
    alias: str
    version: int
    previous_version: int | None
    threshold: NotRequired[float]
    previous_threshold: NotRequired[float]


class Event(TypedDict):
    type: EventType
    created_at: str
    version: int | None
    alias: str | None
    previous_version: int | None
    threshold: float | None
    previous_threshold: float | None
    job: str | None
    request_id: str | None


class _Answer(TypedDict):
    model: str
    version: int
    warnings: list[Notice]


class Prediction(_Answer):
    predictions: list[Label]
    classes: NotRequired[list[Label]]
    probabilities: NotRequired[list[list[float]]]
    threshold: NotRequired[float]
    intervals: NotRequired[list[list[float]]]
    quantile_levels: NotRequired[list[float]]
    quantiles: NotRequired[list[list[float]]]


class Explanation(Prediction):
    reasons: list[list[Reason]]
    words: NotRequired[list[dict[str, list[Word]]]]
    scale: Scale
    columns: list[str]
    combinations: list[list[str]]
    base_value: list[float]
    contributions: list[list[list[float]]]
    paths: NotRequired[list[list[Path]]]


class Evaluation(_Answer):
    metrics: EvaluationScores
    classes: NotRequired[list[Label]]
    threshold: NotRequired[float]


class Drift(_Answer):
    rows: int
    columns: list[ColumnDrift]
    prediction: ColumnDrift


class ComparedVersion(TypedDict):
    version: int
    metrics: EvaluationScores
    threshold: NotRequired[float]


class Comparison(TypedDict):
    model: str
    versions: list[ComparedVersion]
    rows: int
    difference: LossDifference
    changed: int
    mean_change: float
    better: int | None
    classes: NotRequired[list[Label]]
    warnings: list[Notice]
