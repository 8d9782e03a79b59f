"""Default boosting on tables as users bring them: with text, in time order, or in groups.

The cases and their peers' losses are in `uses/` under CATTREE_TEST_DATA. cattree is told the
target, the integer codes and the `time` or `group` column, and nothing about text.
"""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

import cattree
from benchmarks.tables import folder, losses, read_json

KINDS = {"text": ("text",), "splits": ("time", "group")}  # by part of `make accuracy`


@dataclass(frozen=True)
class Case:
    kind: str
    options: dict  # the keywords of `cattree.train`
    train: pd.DataFrame
    test: pd.DataFrame
    best_peer_loss: float


def case_names(part):
    cases = read_json("uses/uses.json")
    return [name for name, about in cases.items() if about["kind"] in KINDS[part]]


def _is_test_row(frame, about):
    if about["kind"] == "time":
        times = pd.to_datetime(frame[about["time"]])
        return (times > times.quantile(0.85)).to_numpy()
    if about["kind"] == "group":
        groups = frame[about["group"]].to_numpy()
        return np.isin(groups, np.random.RandomState(0).permutation(np.unique(groups))[::4])
    return np.random.RandomState(0).permutation(len(frame)) % 4 == 0


def load_case(name):
    about = read_json("uses/uses.json")[name]
    path = folder() / about["file"]
    if ".jsonl" in path.suffixes:
        frame = pd.read_json(path, lines=True, precise_float=True)
    else:
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    options = {field: about[field] for field in ("target", "time", "group") if field in about}
    options["task"] = "regression" if about["task"] == "regression" else "classification"
    options["types"] = dict.fromkeys(about.get("codes", []), "categorical")
    is_test = _is_test_row(frame, about)
    train = frame[~is_test].sample(frac=1, random_state=0, ignore_index=True)
    test = frame[is_test].reset_index(drop=True)
    best_peer_loss = min(read_json("uses/peers.json")[name].values())
    return Case(about["kind"], options, train, test, best_peer_loss)


def case_row(name):
    """The loss on the case's test rows, over the best peer's and over the one that was reported."""
    case = load_case(name)
    start = time.process_time()
    model = cattree.train(case.train, **case.options, params={"algorithm": "boosting"})
    seconds = time.process_time() - start
    target = case.options["target"]
    answer = model.predict(case.test.drop(columns=target))
    if answer.classes is None:
        loss = losses(case.test[target], answer.predictions)["rmse"]
    else:
        loss = losses(case.test[target], answer.probabilities, answer.classes)["logloss"]
    row = {"Loss": loss, "Over the best peer's": loss / case.best_peer_loss}
    if case.kind != "text":
        row["Over the reported loss"] = loss / model.metrics["held_out"]["rmse"]
    return row | {"CPU s": seconds}
