"""Default boosting on tables as users bring them: with text, times, groups, counts or costs.

The cases and their peers' losses are in `uses/` under CATTREE_TEST_DATA. cattree is told the
target, the integer codes, the loss, the `time`, `group` or `exposure` column, and nothing of text.
"""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import cattree
from benchmarks.tables import folder, losses, read_json

# By part of `make accuracy`.
KINDS = {
    "text": ("text",),
    "splits": ("time", "group"),
    "losses": ("poisson", "tweedie", "quantiles"),
}
_LEVELS = [0.1, 0.5, 0.9]
_POWERS = {"poisson": 1, "tweedie": 1.5}
_PARAMS = {"tweedie": {"loss": "tweedie"}, "quantiles": {"quantiles": _LEVELS}}


@dataclass(frozen=True)
class Case:
    kind: str
    options: dict  # the keywords of `cattree.train`
    train: pd.DataFrame
    test: pd.DataFrame
    best_peer_loss: float

    @property
    def params(self):
        """Those that set the case's loss."""
        return _PARAMS.get(self.kind, {})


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
    fields = "target", "time", "group", "exposure", "ignore"
    options = {field: about[field] for field in fields if field in about}
    options["task"] = "regression" if about["task"] == "regression" else "classification"
    options["types"] = dict.fromkeys(about.get("codes", []), "categorical")
    is_test = _is_test_row(frame, about)
    train = frame[~is_test].sample(frac=1, random_state=0, ignore_index=True)
    test = frame[is_test].reset_index(drop=True)
    best_peer_loss = min(read_json("uses/peers.json")[name].values())
    return Case(about["kind"], options, train, test, best_peer_loss)


def loss_of(case, answer):
    truth = case.test[case.options["target"]]
    if case.kind in _POWERS:
        return mean_tweedie_deviance(truth, answer.predictions, power=_POWERS[case.kind])
    if case.kind == "quantiles":
        by_level = zip(_LEVELS, np.transpose(answer.quantiles), strict=True)
        return np.mean([mean_pinball_loss(truth, own, alpha=level) for level, own in by_level])
    if answer.classes is None:
        return losses(truth, answer.predictions)["rmse"]
    return losses(truth, answer.probabilities, answer.classes)["logloss"]


def case_row(name):
    """The loss on the case's test rows, over the best peer's and over the one that was reported."""
    case = load_case(name)
    params = {"algorithm": "boosting", **case.params}
    start = time.process_time()
    model = cattree.train(case.train, **case.options, params=params)
    seconds = time.process_time() - start
    target = case.options["target"]
    loss = loss_of(case, model.predict(case.test.drop(columns=target)))
    row = {"Loss": loss, "Over the best peer's": loss / case.best_peer_loss}
    if case.kind in KINDS["splits"]:
        row["Over the reported loss"] = loss / model.metrics["held_out"]["rmse"]
    if case.kind in _POWERS:
        predicted = sum(model.predict(case.train).predictions)
        row["Predicted share of the training total"] = predicted / case.train[target].sum()
    return row | {"CPU s": seconds}
