"""What the report's template shows of a model."""

from typing import Any

from cattree.internal.pages import (
    COLOURS,
    Card,
    Trained,
    class_text,
    diagram_of,
    headline,
    offers_of,
    parents_of,
    promises,
    split_features,
)
from cattree.internal.scores import METRIC_NAMES, coverage_text, held_out_text, interval_text
from cattree.internal.serving import ServedModel
from cattree.results import TrainingMetrics
from cattree_service.http.parameters import TreeChoice
from cattree_service.web.charts import NEUTRAL, charts_of
from cattree_service.web.confusion import confusion_of
from cattree_service.web.effects import effect_figures
from cattree_service.web.trial import Trial

_TREE_NODES, _TREE_LEVELS = 1_000, 30
_OPEN_LEVELS, _OPEN_NODES = 4, 20
_INTERVAL = 0.9


def report_of(model: ServedModel, choice: TreeChoice, trial: Trial) -> dict[str, Any]:
    trained, metrics, importances = model.trained, model.metrics, model.importances
    scores = metrics["held_out"] or metrics["validation"]
    classes, levels = model.classes, model.quantile_levels
    diagram = diagram_of(trained, choice.index, choice.node, _TREE_NODES, _TREE_LEVELS)
    sources = [source.columns for source in trained.predictor.encoders.sources]
    derived = _derived(trained)
    return {
        "model": model,
        "headline": headline(trained),
        "promises": promises(trained),
        "scores": scores,
        "tiles": _tiles(metrics),
        "measured": metrics["held_out"] and held_out_text(metrics["held_out"]),
        "coverage": scores and levels and coverage_text(scores, levels),
        "positive": None if model.positive_class is None else class_text(model.positive_class),
        "charts": charts_of(trained),
        "matrix": scores and classes and confusion_of(classes, scores["confusion"]),
        "plain_colour": NEUTRAL if classes else COLOURS[0],
        "effects": effect_figures(trained),
        "loss": _loss(model),
        "has_interval": model.has_interval(_INTERVAL),
        "offers": offers_of(trained),
        "importances": sorted(importances.items(), key=lambda item: -item[1]),
        "columns": [
            (column, (at,) in sources, derived[at], importances[column.name])
            for at, column in enumerate(trained.schema.columns)
        ],
        "params": dict(_flat(model)),
        "choice": choice,
        "n_trees": trained.predictor.forest.n_trees,
        "diagram": diagram,
        "passed": _above(trained, trial.leaves()),
        "opened": _opened(diagram.cards[0]),
        "fields": trial.fields(model),
        "answer": trial.answer(model),
        "error": trial.error,
    }


def _tiles(metrics: TrainingMetrics) -> list[dict[str, Any]]:
    """Each metric's name and value, with its interval and the figures to compare it with."""
    held_out, validation = metrics["held_out"], metrics["validation"]
    scores = dict(held_out or validation or {})
    others = {"baseline": held_out.get("baseline"), "validation": validation} if held_out else {}
    return [
        {
            "name": name,
            "value": scores[key],
            "interval": held_out and interval_text(held_out, key),
            "others": {source: each.get(key) for source, each in others.items() if each},
        }
        for key, name in METRIC_NAMES.items()
        if key in scores
    ]


def _loss(model: ServedModel) -> str | None:
    """A regression's. Release 0.1.0 knew only one, and did not name it."""
    params = model.params
    if model.classes or model.quantile_levels:
        return None
    loss = params.get("loss") or "squared"
    return f"{loss}, with power {params['tweedie_power']}" if loss == "tweedie" else loss


def _derived(trained: Trained) -> list[list[str]]:
    """For each column, the names of the features that are derived from it and split on."""
    schema, used = trained.schema, set(split_features(trained))
    names: list[list[str]] = [[] for _ in schema.columns]
    for position, feature in enumerate(schema.derived, len(schema.columns)):
        for at in feature.sources if position in used else ():
            names[at].append(feature.name)
    return names


def _flat(model: ServedModel) -> list[tuple[str, Any]]:
    params = model.params
    encoding = params.pop("encoding")
    return [*params.items(), *((f"encoding.{name}", value) for name, value in encoding.items())]


def _above(trained: Trained, leaves: set[int]) -> set[int]:
    """These leaves and the nodes on the way to them."""
    parents, passed = parents_of(trained.predictor.forest.nodes), set()
    for at in leaves:
        while at not in passed:
            passed.add(at)
            at = int(parents[at])
    return passed


def _opened(root: Card) -> set[int]:
    """The nodes that start unfolded: whole levels, while they fit on a screen."""
    opened, level, n_shown = {root.node}, root.children, 1 + len(root.children)
    for _ in range(_OPEN_LEVELS - 1):
        below = [child for card in level for child in card.children]
        n_shown += len(below)
        if n_shown > _OPEN_NODES:
            break
        opened |= {card.node for card in level}
        level = below
    return opened
