"""What the registry keeps of a model, so that describing a version never loads its file."""

from dataclasses import asdict
from typing import Any

from cattree.model import Model


def summarise(model: Model) -> dict[str, Any]:
    return {
        "task": model.task,
        "target": model.target,
        "columns": model.columns,
        "classes": model.classes,
        "positive_class": model.positive_class,
        "params": model.params,
        "metrics": model.metrics,
        "importances": model.importances,
        "warnings": [asdict(warning) for warning in model.warnings],
        "data_sha256": model._trained.data_sha256,
    }
