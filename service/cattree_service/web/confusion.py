"""Which classes a model takes for which: a matrix, and the commonest mistakes."""

from typing import Any

import numpy as np

from cattree.internal.pages import class_colour, class_text
from cattree.params import Label

_FEW_CLASSES, _SHORT_LABEL = 4, 30  # with which a matrix fits a phone
_HEADING_CHARACTERS = 21  # that fit above its columns there
_MATRIX_CLASSES = 24
_MOST_MISTAKES = 12


def confusion_of(classes: list[Label], weights: list[list[float]]) -> dict[str, Any]:
    """The matrix has the commonest classes if there are many. The mistakes are among them all."""
    confusion = np.array(weights)
    totals, keys = confusion.sum(axis=1), [class_text(label) for label in classes]
    kept = np.sort(np.argsort(-totals, kind="stable")[:_MATRIX_CLASSES])
    labels = [keys[at] for at in kept]
    wrong = confusion - np.diag(confusion.diagonal())
    actual, predicted = wrong.nonzero()
    commonest = np.argsort(-wrong[actual, predicted], kind="stable")[:_MOST_MISTAKES]
    mistakes = [
        ([(keys[at], class_colour(at)) for at in pair], wrong[pair], wrong[pair] / totals[pair[0]])
        for pair in zip(actual[commonest].tolist(), predicted[commonest].tolist(), strict=True)
    ]
    return {
        "labels": labels,
        "rows": confusion[np.ix_(kept, kept)].tolist(),
        "totals": totals[kept].tolist(),
        "n_classes": len(classes),
        "is_dense": len(classes) > _FEW_CLASSES or max(map(len, labels)) > _SHORT_LABEL,
        "is_numbered": len(labels) > 3 or sum(map(len, labels)) > _HEADING_CHARACTERS,
        "mistakes": mistakes,
        "is_cut": len(actual) > _MOST_MISTAKES,
        "n_listed": sum(weight for _, weight, _ in mistakes),
        "n_wrong": wrong.sum(),
    }
