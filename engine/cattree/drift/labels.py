"""What a histogram is of, and its bins, in words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cattree.data.kinds.tags import HasTag
from cattree.data.schema import Column
from cattree.explain.wording import class_text, label_text, number_text, printable
from cattree.params import Label
from cattree.scoring.profile import UNSEEN, Histogram
from cattree.storage.trained import Trained


class Labels(NamedTuple):
    of: str  # such as "age", or "length of review"
    bins: list[str]  # those before `UNSEEN` that the histogram uses
    from_edges: Sequence[str] = ()  # of numbers: such as "at least 40", for the bins past each edge
    to_edges: Sequence[str] = ()  # and "below 40", for those before it
    has_unseen: bool = False
    aside: str = ""  # why the column's values are not compared, if they are not


def feature_labels(trained: Trained, histogram: Histogram) -> Labels:
    feature = trained.schema.features[histogram.source]
    name = printable(feature.name)
    if feature.categories:
        bins = _of_categories(histogram, feature.categories, label_text)
        return Labels(name, bins, has_unseen=True)
    if isinstance(feature, HasTag):
        tag = label_text(feature.tag)
        without, with_tag = histogram.bins_of(np.arange(2.0)).tolist()
        bins = [""] * (len(histogram.edges) + 1)
        bins[without], bins[with_tag] = f"without {tag}", f"with {tag}"
        return Labels(name, bins)
    if histogram.edges or not isinstance(feature, Column):
        is_time = feature.type in ("datetime", "duration")
        return _of_numbers(name, histogram, feature.format_value if is_time else _number_text)
    aside = ""
    if feature.unused:
        aside = "It had no values in training, so the model does not read it."
    elif trained.time is not None and feature.type not in ("text", "tags"):
        aside = "It is expected to move on with time, so only its missing values are compared."
    return Labels(name, ["present"], aside=aside)


def answer_labels(trained: Trained, histogram: Histogram) -> Labels:
    if (classes := trained.target.classes) is None:
        name = f"predicted {printable(trained.target.name)}"
        is_time = trained.target.column.type == "duration"
        write = trained.target.column.format_value if is_time else number_text
        return _of_numbers(name, histogram, write)
    if histogram.category_bins:
        return Labels("likeliest class", _of_categories(histogram, classes, class_text))
    name = f"probability of {class_text(classes[histogram.source])}"
    return _of_numbers(name, histogram, lambda share: number_text(share, 3))


def _number_text(number: float) -> str:
    return f"{number:.7g}" if abs(number) < 1e7 else number_text(number)


def _of_numbers(name: str, histogram: Histogram, write: Callable[[float], str]) -> Labels:
    if not (edges := histogram.edges):
        return Labels(name, ["present"])
    texts, above = list(map(write, edges)), list(map(histogram.starts_above, range(len(edges))))
    bins = [f"below {texts[0]}"]
    for at in range(len(edges) - 1):
        low, high = "above " * above[at] + texts[at], "below " * (not above[at + 1]) + texts[at + 1]
        bins.append(texts[at] if edges[at] == edges[at + 1] else f"{low} to {high}")
    pairs = list(zip(texts, above, strict=True))
    from_edges = [f"above {text}" if is_above else f"at least {text}" for text, is_above in pairs]
    to_edges = [f"at most {text}" if is_above else f"below {text}" for text, is_above in pairs]
    return Labels(name, [*bins, from_edges[-1]], from_edges, to_edges)


def _of_categories(
    histogram: Histogram, categories: Sequence[Label], write: Callable[[Label], str]
) -> list[str]:
    bins, labels = np.frombuffer(histogram.category_bins, np.uint8), [""] * UNSEEN
    for at in np.flatnonzero(np.bincount(bins)).tolist():
        members = np.flatnonzero(bins == at)
        first, last = write(categories[members[0]]), write(categories[members[-1]])
        labels[at] = f"{len(members):,} others, {first} to {last}" if len(members) > 1 else first
    return labels
