"""What a column of free text costs: in training beside scikit-learn, and in predicting one row.

python -m benchmarks.text [--rows 100000]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import cattree
from benchmarks.speed import race, spell

WORDS_A_TEXT = 50
VOCABULARY = 50_000
SINGLE_ROWS = 2_000


def make_table(n_rows):
    """Eight flat columns, and a text whose words follow Zipf's law. All say something of y."""
    random = np.random.default_rng(0)
    letters = random.choice(list("etaoinshrdlucmfwyp"), (VOCABULARY, 10))
    sizes = np.minimum(2 + random.poisson(np.log10(np.arange(VOCABULARY) + 2)), 10)
    words = np.array(["".join(row[:size]) for row, size in zip(letters, sizes, strict=True)])
    shares = 1 / np.arange(1, VOCABULARY + 1)
    chosen = random.choice(VOCABULARY, (n_rows, WORDS_A_TEXT), p=shares / shares.sum())
    effects = random.normal(size=VOCABULARY) * (random.random(VOCABULARY) < 0.1)
    signal, table = effects[chosen].sum(axis=1), {}
    for at, size in enumerate((3, 10, 30, 300)):
        codes, numbers = random.integers(size, size=n_rows), random.normal(size=n_rows)
        table |= {f"category{at}": np.char.add("c", codes.astype(str)), f"number{at}": numbers}
        signal += random.normal(size=size)[codes] / 2 + np.sin(2 * numbers) / 2
    table["note"] = list(map(" ".join, words[chosen].tolist()))
    return pd.DataFrame(table).assign(y=signal + random.logistic(size=n_rows) > np.median(signal))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    table = make_table(parser.parse_args().rows)
    frames = {"text": table, "flat": table.drop(columns="note")}
    models = {}

    def train(which, algorithm, n_rows=None):
        params = {"algorithm": algorithm}
        models[which] = cattree.train(frames[which][:n_rows], target="y", params=params)

    def pipeline(algorithm):
        LogisticRegression().fit(TfidfVectorizer().fit_transform(table["note"]), table["y"])
        train("flat", algorithm)

    def predict_each(which, rows):
        return [models[which].predict([row]) for row in rows]

    print("| Work | With the text | Beside | Ratio | At most |\n|---|---|---|---|---|")
    missed = False
    for algorithm in ("tree", "boosting"):
        train("text", algorithm, 1_000)  # compiles the kernels
        training = race([partial(train, "text", algorithm)], [partial(pipeline, algorithm)], 3)
        ways = [
            [partial(predict_each, which, frame[:SINGLE_ROWS].drop(columns="y").to_dict("records"))]
            for which, frame in frames.items()
        ]
        one_row = [seconds / SINGLE_ROWS for seconds in race(*ways, 7)]
        for work, (ours, other), limit in (("Train", training, 1), ("One row", one_row, 3)):
            cells = f"{work}, {algorithm}", spell(ours), spell(other), f"{ours / other:.2f}", limit
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            missed |= ours / other > limit
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
