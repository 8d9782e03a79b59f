"""Model files of every released format still open, and answer as they did."""

import io
import json
import pickle

import numpy as np
import pytest
from pytest import approx

import cattree
from cattree.storage.formats import FORMAT
from tests.engine.helpers import answers
from tests.engine.make_stored_models import FOLDER


def test_every_format_has_stored_models():
    for number in range(1, FORMAT + 1):
        assert list(FOLDER.glob(f"format-{number}-*.joblib"))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.joblib")), ids=lambda path: path.stem)
def test_a_stored_model_gives_its_stored_answers(path):
    model, stored = cattree.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = stored["rows"]
    assert model.predict(rows).predictions == approx(stored["predictions"], abs=1e-12)
    for mode, expected in stored["answers"].items():
        assert answers(model, rows, counter_mode=mode) == approx(np.array(expected), abs=1e-12)
    if "intervals" in stored:
        intervals = model.predict(rows, interval=0.8).intervals
        assert intervals == approx(np.array(stored["intervals"]), abs=1e-12)
    if "quantiles" in stored:
        assert model.predict(rows).quantiles == approx(np.array(stored["quantiles"]), abs=1e-12)
    assert model.explain(rows).predictions == model.predict(rows).predictions
    assert model.target in model.describe()


class NamingUnpickler(pickle.Unpickler):
    names = frozenset()

    def find_class(self, module, name):
        self.names |= {f"{module}.{name}"} if module.startswith("cattree") else set()
        return super().find_class(module, name)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_pickled_estimators_give_their_stored_answers(path):
    classifier, encoder, rows, probabilities, encodings = pickle.loads(path.read_bytes())
    assert classifier.predict_proba(rows) == approx(np.array(probabilities), abs=1e-12)
    assert encoder.transform(rows) == approx(np.array(encodings), abs=1e-12, nan_ok=True)

    unpickler = NamingUnpickler(io.BytesIO(pickle.dumps((classifier, encoder))))
    unpickler.load()
    assert unpickler.names - {"cattree.errors.Notice"} == {
        "cattree.model.load",
        "cattree.sklearn.CatTreeClassifier",
        "cattree.sklearn.CatTreeEncoder",
    }
