import json
import runpy
import sys
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pytest

from cattree_service.bodies import writing


@dataclass
class Score:
    value: float


@pytest.mark.parametrize("python", [sys.version_info, (3, 15)], ids=["this", "3.15"])
def test_json_is_the_same_on_every_python(monkeypatch, python):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", python)
        dumps = runpy.run_path(writing.__file__)["dumps"]
    value = {
        "matrix": np.array([[0.1, np.nan], [1e-300, np.inf]]).T,
        "scalars": (np.int64(2), np.float64(0.5), np.True_, 2**63, "城市"),
        "score": Score(float("nan")),
        "time": datetime(2026, 1, 2, 3, 4, 5, 600, UTC),
    }
    assert json.loads(dumps(value)) == {
        "matrix": [[0.1, 1e-300], [None, None]],
        "scalars": [2, 0.5, True, 2**63, "城市"],
        "score": {"value": None},
        "time": "2026-01-02T03:04:05.000600Z",
    }
