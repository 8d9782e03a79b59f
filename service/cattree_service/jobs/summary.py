"""What the registry keeps of a model, so that describing a version never loads its file."""

from dataclasses import asdict
from typing import Any

from cattree import Model
from cattree.internal.serving import ServedModel


def summarise(model: Model) -> dict[str, Any]:
    return {
        "task": model.task,
        "target": model.target,
        "exposure": model.exposure,
        "time": model.time,
        "group": model.group,
        "columns": model.columns,
        "classes": model.classes,
        "positive_class": model.positive_class,
        "params": model.params,
        "metrics": model.metrics,
        "importances": model.importances,
        "effects": model.effects,
        "warnings": [asdict(warning) for warning in model.warnings],
        "data_sha256": ServedModel(model).data_sha256,
    }
