"""Saying what changed between two histograms."""

import numpy as np

from cattree.drift.labels import Labels
from cattree.runtime.jit import Array
from cattree.scoring.profile import MISSING, UNSEEN


def what_changed(labels: Labels, then: Array, now: Array, terms: Array) -> str:
    """Of shares by bin. `terms` are the bins' parts of the score."""
    moves = np.abs(now - then)
    widest = int(moves[:UNSEEN].argmax())
    if moves[MISSING] >= moves.sum() / 4 or terms[MISSING] >= terms.sum() / 2:
        return f"It is missing in {_against(then[MISSING], now[MISSING])}."
    if terms[UNSEEN] >= terms.max() / 2:
        if now[UNSEEN] < then[UNSEEN]:
            return (
                f"It has a value known from training in {_percent(now[:UNSEEN].sum())} of the "
                f"rows, where {_percent(then[:UNSEEN].sum())} was expected of new rows."
            )
        sentence = f"A value that training never saw is in {_percent(now[UNSEEN])} of the rows, "
        sentence += f"where {_percent(then[UNSEEN])} was expected."
        if moves[widest] < moves[UNSEEN] / 2:
            return sentence
        return f"{sentence[:-1]}, and {_moved(labels, widest, then, now)}."
    if not labels.from_edges:
        return f"The share of {_moved(labels, widest, then, now)}."
    return _numbers_changed(labels, then, now, widest)


def _numbers_changed(labels: Labels, then: Array, now: Array, widest: int) -> str:
    """The edge that the most rows have crossed says it best, unless they spread or bunched."""
    n_edges = len(labels.from_edges)
    before = np.stack([then, now])[:, :n_edges].cumsum(axis=1)
    past = np.stack([then, now])[:, n_edges:0:-1].cumsum(axis=1)[:, ::-1]
    falls, rises = before[1] - before[0], past[1] - past[0]
    low, high = int(falls.argmax()), int(rises.argmax())
    lesser, greater = sorted([falls[low], rises[high]])
    if low <= high and lesser >= greater / 2:
        tails = f"{labels.to_edges[low]} or {labels.from_edges[high]}"
        shares = _against(*(before[:, low] + past[:, high]))
        return f"The {labels.of} has spread: it is {tails} in {shares}."
    if greater < 0.9 * abs(now[widest] - then[widest]):
        return f"The {labels.of} is {labels.bins[widest]} in {_against(then[widest], now[widest])}."
    if rises[high] > falls[low]:
        way, tail, shares = "risen", labels.from_edges[high], _against(*past[:, high])
    else:
        way, tail, shares = "fallen", labels.to_edges[low], _against(*before[:, low])
    return f"The {labels.of} has {way}: it is {tail} in {shares}."


def _moved(labels: Labels, at: int, then: Array, now: Array) -> str:
    way = "rose" if now[at] > then[at] else "fell"
    return f'"{labels.bins[at]}" {way} from {_percent(then[at])} to {_percent(now[at])}'


def _against(then: float, now: float) -> str:
    return f"{_percent(now)} of the rows, against {_percent(then)} in training"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.095 or 0.99 < share < 0.9995 else f"{share:.0%}"
