"""Each loss against finite differences."""

from copy import copy

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, log_softmax

from cattree.losses.gamma import Gamma
from cattree.losses.logistic import Logistic
from cattree.losses.loss import Gradients, Scored
from cattree.losses.poisson import Poisson
from cattree.losses.softmax import Softmax
from cattree.losses.squared import Squared
from cattree.losses.tweedie import Tweedie

pytestmark = pytest.mark.kernel

_ROWS = np.arange(40.0)
SMOOTH = [
    (Squared(), np.sin(_ROWS)),
    (Poisson(1.0), _ROWS**2 // 7 % 3),
    (Tweedie(1.3), 2 * np.sin(_ROWS).clip(0)),
    (Gamma(2.0), np.exp(np.sin(_ROWS))),
    (Logistic(), _ROWS**2 // 7 % 2),
    (Softmax(3), _ROWS**2 // 7 % 3),
    (Softmax(7), _ROWS**2 // 7 % 7),
]
every_loss = pytest.mark.parametrize(("loss", "y"), SMOOTH)


def scored_at_random(loss, y):
    random = np.random.default_rng(loss.outputs)
    return Scored(y, random.uniform(0.5, 2, len(y)), random.normal(0, 2, (len(y), loss.outputs)))


def gradients_at(loss, scored):
    both = np.zeros((len(scored.y), loss.outputs + 1))
    gradients = Gradients(both[:, 1:], both[:, 0])
    loss.fill_gradients(scored, gradients)
    return gradients


@every_loss
def test_gradients_and_hessians_match_finite_differences(loss, y):
    scored = scored_at_random(loss, y)
    descents, hessians = gradients_at(loss, scored)
    step = 1e-3
    for row in range(len(y)):
        own = Scored(*(part[row : row + 1] for part in scored))
        below, at, above = (
            np.array([loss.total(own._replace(scores=own.scores + move)) for move in moves])
            for moves in np.multiply.outer([-step, 0, step], np.eye(loss.outputs))
        )
        assert descents[row] == approx((below - above) / (2 * step), rel=1e-5, abs=1e-5)
        assert hessians[row] == approx(
            np.mean(below + above - 2 * at) / step**2, rel=1e-5, abs=1e-5
        )


@every_loss
def test_boosting_starts_from_the_best_constant(loss, y):
    loss, weights = copy(loss), scored_at_random(loss, y).weights
    scored = Scored(y, weights, np.tile(loss.start(y, weights), (len(y), 1)))
    assert gradients_at(loss, scored).descents.sum(axis=0) == approx(0, abs=1e-5)


@pytest.mark.parametrize("n_classes", [3, 50, 1500])
def test_many_classes_follow_the_exact_softmax(n_classes):
    random, n_rows = np.random.default_rng(0), 3000 // n_classes
    y, scores = random.integers(n_classes, size=n_rows), random.normal(900, 5, (n_rows, n_classes))
    loss, scored = Softmax(n_classes), Scored(1.0 * y, np.ones(n_rows), scores)
    logs, is_target = log_softmax(scores, axis=1), y[:, None] == np.arange(n_classes)
    assert gradients_at(loss, scored).descents == approx(is_target - np.exp(logs), abs=1e-10)
    assert loss.total(scored) == approx(-logs[is_target].sum())


def test_gradients_of_two_classes_follow_the_exact_sigmoid():
    logits = np.append(np.linspace(-40, 40, 1001), [-1e9, 1e9])
    scored = Scored(np.zeros(len(logits)), np.ones(len(logits)), logits[:, None])
    descents = gradients_at(Logistic(), scored).descents[:, 0]
    assert -descents[:-2] == approx(expit(logits[:-2]), rel=1e-12, abs=0)
    assert -descents[-2:] == approx([0, 1], abs=1e-17)


@pytest.mark.parametrize(("loss", "y"), [pair for pair in SMOOTH if isinstance(pair[0], Tweedie)])
def test_stopping_on_a_log_link_judges_the_best_level(loss, y):
    scored = scored_at_random(loss, y)
    shifts = np.linspace(-8, 8, 801)
    least = min(loss.total(scored._replace(scores=scored.scores + shift)) for shift in shifts)
    assert least * 0.999 < loss.stopping_total(scored) <= least
