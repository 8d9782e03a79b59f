"""Boosting's accuracy where rounding its gradients could cost most, on generated tables.

    python -m benchmarks.quantised [--save FILE] [--against FILE]

It uses only the public interface, so a version with exact gradients can save the losses to compare
with. The exit status is 1 if their geometric mean is then over 0.5% higher.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np
import pandas as pd

import cattree
from benchmarks.printing import print_table

TEST_ROWS, SEEDS, MOST_RATIO = 100_000, range(3), 1.005
# With nothing tuned or drawn, two versions differ by their rounding alone. It is coarsest from
# about 250,000 rows on.
FIXED = {
    "n_trees": 150,
    "learning_rate": 0.05,
    "max_leaves": 31,
    "subsample": 1,
    "colsample": 1,
    "validation_fraction": 0,
    "encoding": {"columns": [], "combinations": []},
}
SETTINGS = {"fixed options": (FIXED, 250_000), "defaults": ({}, 50_000)}


def rare_class(random, signal):
    chances = np.exp(signal) / np.exp(signal).mean() / 1000
    return random.random(len(signal)) < chances, chances, None


def spread_weights(random, signal):
    chances = 1 / (1 + np.exp(-signal))
    return random.random(len(signal)) < chances, chances, 10 ** random.uniform(0, 6, len(signal))


def few_heavy_rows(random, signal):
    weights = np.minimum(1 + random.pareto(0.8, len(signal)), 1e6)
    return signal + random.normal(size=len(signal)), signal, weights


def heavy_tail(random, signal):
    means = np.exp(signal)
    return means * random.lognormal(-(1.5**2) / 2, 1.5, len(signal)), means, None


def outliers(random, signal):
    return signal + 0.3 * random.standard_t(1.5, len(signal)), signal, None


# Each gives the targets, their true means, and any weights.
CASES = {
    "A class of 1 in 1,000": rare_class,
    "Weights from 1 to 10⁶, even in their logarithm": spread_weights,
    "Weights from 1 to 10⁶, Pareto": few_heavy_rows,
    "A log-normal target": heavy_tail,
    "Noise of infinite variance": outliers,
}


def features_and_signal(random, n_rows):
    x, codes = random.normal(size=(6, n_rows)), random.integers(20, size=(2, n_rows))
    signal = np.sin(2 * x[0]) + 0.4 * x[1] * np.sign(x[2]) + 0.3 * abs(x[3]) - 0.3
    signal += random.normal(0, 0.5, 20)[codes[0]] * (1 + (x[4] > 0)) / 2
    frame = pd.DataFrame({f"x{at}": values for at, values in enumerate(x)})
    for at, own in enumerate(codes):
        frame[f"c{at}"] = pd.Categorical.from_codes(own, list("abcdefghijklmnopqrst"))
    return frame, signal


def loss(case, params, n_rows, seed):
    """The expected log loss, or the RMSE from the true means, which the noise would drown."""
    random = np.random.default_rng(seed)
    frame, signal = features_and_signal(random, n_rows + TEST_ROWS)
    y, means, weights = case(random, signal)
    train = frame.assign(y=y, w=1.0 if weights is None else weights)[:n_rows]
    params = {"algorithm": "boosting", "threads": 1, **params}
    answer = cattree.train(train, target="y", weight="w", params=params).predict(frame[n_rows:])
    if y.dtype != bool:
        return float(np.sqrt(np.mean((np.asarray(answer.predictions) - means[n_rows:]) ** 2)))
    logs = np.log(np.asarray(answer.probabilities))
    return float(-np.mean((1 - means[n_rows:]) * logs[:, 0] + means[n_rows:] * logs[:, 1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, help="write the losses here")
    parser.add_argument("--against", type=Path, help="losses that another version saved")
    arguments = parser.parse_args()
    losses = {
        name: {
            f"Loss, {setting}": statistics.geometric_mean(loss(case, *own, seed) for seed in SEEDS)
            for setting, own in SETTINGS.items()
        }
        for name, case in CASES.items()
    }
    if arguments.save:
        arguments.save.write_text(json.dumps(losses), "utf-8")
    ratios = []
    if arguments.against:
        for name, saved in json.loads(arguments.against.read_text("utf-8")).items():
            for setting in SETTINGS:
                ratios.append(losses[name][f"Loss, {setting}"] / saved[f"Loss, {setting}"])
                losses[name][f"Over the saved, {setting}"] = ratios[-1]
    print_table(losses, "Case")
    raise SystemExit(statistics.geometric_mean(ratios or [1]) > MOST_RATIO)


if __name__ == "__main__":
    main()
