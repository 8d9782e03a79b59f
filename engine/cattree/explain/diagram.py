"""The part of a tree that fits in a drawing, with one card a node, for every format to show."""

import colorsys
import heapq
from dataclasses import dataclass, field

import numpy as np

from cattree.errors import InputError
from cattree.explain.conditions import ConditionWriter
from cattree.explain.contributions import split_features
from cattree.explain.node_figures import has_exact_counts, node_figures
from cattree.explain.outputs import by_output, node_answers, scale_of
from cattree.explain.paths import branches_towards
from cattree.explain.regions import NodeContext, Regions
from cattree.explain.tree_json import bounds_of_tree
from cattree.explain.wording import class_text, counted, number_text, printable
from cattree.runtime.jit import Array
from cattree.scoring.classes import likeliest
from cattree.storage.trained import Trained
from cattree.text.score import TextScore
from cattree.tree.forest import SHARED

# Visible on light and dark backgrounds. No information is given by colour alone.
COLOURS = (
    *("#3b82c4", "#e8833a", "#3aa675", "#c9547e", "#8b6fd1", "#c9a227"),
    *("#2fa9bd", "#a9714b", "#7fa83c", "#d667c4", "#6b7fa3", "#d9534f"),
)
_GOLDEN_TURN = 0.381966  # of the circle of hues, which keeps any run of them far apart
_NARROWEST_STRIPE = 0.01
_MOST_KEYS = 24
_SHARED_NOTE = (
    "A missing or unseen value that no branch names goes down all of them, by their shares."
)
_SCALES = {"logit": "a class's logit", "log": "the prediction's log", "target": "the prediction"}
_GUARDED_NOTE = (
    "A guarded answer is held back against overfitting, so it differs from what the node's "
    "training rows show."
)
_LEARNED_NOTE = (
    "Encodings and word scores were learned from these same rows, so a split on one divides them "
    "more cleanly than it will new rows."
)
_EMPTY_NOTE = (
    "A node of 0 rows grew from rows that were encoded or scored without their own targets. Their "
    "final values send them elsewhere, but new rows may reach it."
)
_WEIGHTED_NOTE = "Rows are counted by their weights."
_INEXACT_NOTE = (
    "An earlier release counted these rows while the tree grew, so they may not be the rows that "
    "a condition describes. Train the model again for exact figures."
)

Stripe = tuple[float, float, str]  # its start and width, as shares of a bar, and its colour


@dataclass
class Card:
    node: int
    depth: int
    condition: str
    outcome: str
    rows: str  # how many, and what they show if the outcome is guarded
    stripes: list[Stripe]
    is_leaf: bool
    children: list["Card"] = field(default_factory=list)
    omitted: str = ""  # what lies below the card but is not drawn


@dataclass(frozen=True)
class Diagram:
    cards: list[Card]  # depth first
    legend: list[tuple[str, str]]  # words and their colour
    notes: list[str]


def class_colour(position: int) -> str:
    """The colour of a class in every drawing and chart."""
    if position < len(COLOURS):
        return COLOURS[position]
    lightness = (0.36, 0.7)[position % 2]  # darker or lighter than those that are listed
    parts = colorsys.hls_to_rgb(position * _GOLDEN_TURN % 1, lightness, 0.6)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def diagram_of(trained: Trained, index: int, top: int, most: int, deepest: int) -> Diagram:
    """Up to `most` nodes and `deepest` levels from node `top` down, the heaviest first."""
    start, stop = bounds_of_tree(trained, index)
    if not 0 <= top < stop - start:
        detail = f"node is {top}, but the tree has nodes 0 to {stop - start - 1}."
        raise InputError("invalid_params", detail)
    regions, outcomes = Regions(trained), _Outcomes(trained, start, stop)
    nodes, writer = regions.forest.nodes, ConditionWriter(regions)
    sizes = _subtree_sizes(nodes, start, stop)
    shown = _heaviest(nodes, start + top, most, deepest, fits=sizes[top] <= most)

    cards: list[Card] = []
    ancestors: list[Card] = []
    is_shared = False
    for context in regions.walk(start, branches_towards(nodes, np.array(list(shown)))):
        if context.at not in shown:
            continue
        depth, branches = shown[context.at], _children(nodes, context.at)
        card = Card(
            context.at - start,
            depth,
            _condition(writer, context, is_top=not cards),
            *outcomes.texts(context.at - start),
            outcomes.stripes(context.at - start),
            context.split is None,
        )
        if left_out := [child for child in branches if child not in shown]:
            card.omitted = counted(sum(sizes[child - start] for child in left_out), "more node")
        is_shared |= bool(depth and context.parent_split and context.parent_split.missing == SHARED)
        del ancestors[depth:]
        if ancestors:
            ancestors[-1].children.append(card)
        ancestors.append(card)
        cards.append(card)

    notes = [outcomes.note] if outcomes.note else []
    if any(outcomes.is_guarded(card.node) for card in cards):
        notes += [_GUARDED_NOTE] + [_LEARNED_NOTE] * _splits_on_learned(trained)
    if not nodes["weight"][list(shown)].all():
        notes += [_EMPTY_NOTE] * _splits_on_learned(trained)
    notes += [_WEIGHTED_NOTE] * bool(trained.target.weight or trained.params["class_weight"])
    notes += [_INEXACT_NOTE] * (not has_exact_counts(trained))
    if len(cards) < sizes[top]:
        notes.append(f"The heaviest {len(cards):,} of {sizes[top]:,} nodes are shown.")
    return Diagram(cards, outcomes.legend(), notes + [_SHARED_NOTE] * is_shared)


def _splits_on_learned(trained: Trained) -> bool:
    """Whether the nodes' rows were counted through features that were fitted to their targets."""
    features = trained.schema.features
    return trained.recounted and any(
        at >= len(features) or isinstance(features[at], TextScore) for at in split_features(trained)
    )


def _condition(writer: ConditionWriter, context: NodeContext, *, is_top: bool) -> str:
    if is_top or context.parent_split is None:
        return "; ".join(writer.conditions(context.regions)) or "all rows"
    return writer.branch(context.parent_split, context.branch)


def _children(nodes: Array, at: int) -> range:
    return range(nodes["first_child"][at], nodes["first_child"][at] + nodes["n_children"][at])


def _subtree_sizes(nodes: Array, start: int, stop: int) -> list[int]:
    firsts = (nodes["first_child"][start:stop] - start).tolist()
    counts, sizes = nodes["n_children"][start:stop].tolist(), [1] * (stop - start)
    for at in reversed(range(stop - start)):
        sizes[at] += sum(sizes[firsts[at] : firsts[at] + counts[at]])
    return sizes


def _heaviest(nodes: Array, top: int, most: int, deepest: int, *, fits: bool) -> dict[int, int]:
    """The nodes to show, with their depths. One multiway split gets a third at most."""
    widest, weights = most if fits else max(most // 3, 2), nodes["weight"]
    shown, waiting = {top: 0}, [(0.0, top)]
    while waiting and most - len(shown) >= 2:
        at = heapq.heappop(waiting)[1]
        if shown[at] < deepest:
            children = sorted(_children(nodes, at), key=lambda child: -weights[child])
            for child in children[: min(widest, most - len(shown))]:
                shown[child] = shown[at] + 1
                heapq.heappush(waiting, (-float(weights[child]), child))
    return shown


class _Outcomes:
    """What each node predicts, or what a boosted one adds, as text and as coloured stripes."""

    def __init__(self, trained: Trained, start: int, stop: int) -> None:
        forest, classes = trained.predictor.forest, trained.target.classes
        shown = by_output if trained.predictor.boosted else node_answers
        self._values = shown(trained, forest.values[start:stop])
        self._weights = forest.nodes["weight"][start:stop]
        figures = node_figures(trained)
        self._means = self._values if figures is None else figures.means
        self._classes = [class_text(label) for label in classes or ()]
        self._is_boosted = trained.predictor.boosted
        self._low, self._high = float(self._values.min()), float(self._values.max())
        exposure, self.note = trained.target.exposure, ""
        self._unit = printable(exposure.name) if exposure else None
        if self._is_boosted:
            scale = _SCALES[scale_of(trained)]
            self.note = (
                f"Boosting adds up {counted(forest.n_trees, 'tree')}. A leaf adds to {scale}."
            )
            if len(self._classes) > 2:
                self.note += " The class that gains most is shown."
        if self._unit is not None:
            self.note = f"{self.note} The figures are rates, per unit of {self._unit}.".lstrip()

    def texts(self, at: int) -> tuple[str, str]:
        """The node's outcome, and its training rows."""
        outcome, weight = self._outcome(self._values[at]), float(self._weights[at])
        rows = counted(weight, "row") if self._unit is None else f"exposure {number_text(weight)}"
        if not self.is_guarded(at):
            return outcome, rows
        if self._weights[at] > 0:
            means = self._means[at]
            if self._classes:
                commonest = self._output(means)
                rows += f", {means[commonest]:.0%} {self._classes[commonest]}"
            else:
                figure = "mean" if self._unit is None else "rate"
                rows += f", {figure} {number_text(float(means[0]))}"
        return f"{outcome}, guarded", rows

    def is_guarded(self, at: int) -> bool:
        """A difference that is too small to show is not mentioned."""
        if self._means is self._values:
            return False
        if not self._weights[at] > 0:
            return True
        return self._outcome(self._values[at]) != self._outcome(self._means[at])

    def _outcome(self, values: Array) -> str:
        output = self._output(values)
        value = float(values[output])
        if self._is_boosted:
            step = f"{'+' * (value >= 0)}{number_text(value, 3)}"
            return f"{step} for {self._classes[output]}" if self._classes else step
        return f"{self._classes[output]} ({value:.0%})" if self._classes else number_text(value)

    def stripes(self, at: int) -> list[Stripe]:
        values = self._values[at]
        if self._is_boosted:
            half = values[self._output(values)] / (2 * max(self._high, -self._low) or 1.0)
            # The side tells the sign, which leaves the colour to tell the class.
            colour = class_colour(self._output(values) if self._classes else int(half > 0))
            return [(0.5 + min(half, 0), abs(half), colour)]
        if not self._classes:
            low = min(self._low, 0.0)
            return [(0.0, (values[0] - low) / (self._high - low or 1.0), COLOURS[0])]
        shares = self._means[at]
        starts = np.cumsum(shares) - shares
        wide = np.flatnonzero(shares >= _NARROWEST_STRIPE)
        return [(starts[c], shares[c], class_colour(int(c))) for c in wide]

    def legend(self) -> list[tuple[str, str]]:
        """Left out where there are too many colours to tell apart."""
        if self._is_boosted or len(self._classes) > _MOST_KEYS:
            return []
        return [(name, class_colour(at)) for at, name in enumerate(self._classes)]

    def _output(self, values: Array) -> int:
        if self._is_boosted and len(self._classes) == 2:
            return 1
        return int(likeliest(values[None])[0])
