"""What the client sends means to a model what the Python objects mean."""

import io
import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from cattree_service.cli.writing import write_answers
from cattree_service.client.rows import to_json, training_options
from tests.data.helpers import outcome, predicted_values, read_one

ZONED = [
    datetime(2024, 1, 5, 1, tzinfo=ZoneInfo("Europe/Paris")),
    datetime(2024, 7, 1, 22, 30, 0, 500, tzinfo=ZoneInfo("America/St_Johns")),
    datetime(1890, 1, 1, tzinfo=ZoneInfo("Europe/Paris")),  # Its offset has seconds.
]
SENT = json.loads(to_json({"c": ZONED}))["c"]


@pytest.mark.parametrize("declared", [None, "categorical", "datetime:%d/%m/%Y"])
def test_a_zoned_time_keeps_its_category_and_its_local_time(declared):
    training = read_one(ZONED, declared)
    assert outcome(read_one(SENT, declared)) == outcome(training)
    for rows in ([{"c": SENT[1]}], {"c": SENT[1:2]}):
        codes, notices = training.schema.read(rows)
        assert (codes[:, 0].tolist(), notices) == (
            training.examples.codes.matrix()[:, 1].tolist(),
            [],
        )


def test_ordinary_text_with_an_offset_is_still_a_category_of_its_own():
    _, [notice] = predicted_values(read_one(ZONED, "categorical"), [ZONED[0].isoformat()])
    assert notice.code == "unseen_category"


def test_a_kept_zoned_time_is_written_as_usual():
    stream = io.BytesIO()
    write_answers([([{"at": ZONED[0]}], {"predictions": [1]})], ["at"], stream, "jsonl")
    assert json.loads(stream.getvalue())["at"] == "2024-01-05T01:00:00+01:00"


def test_durations_are_declared_unless_an_option_speaks_of_them():
    hour = timedelta(hours=1)
    rows = [{"wait": np.timedelta64(1, "h"), "log": {"t": hour}, "call": {"t": hour}, "y": hour}]
    options = {"target": "y", "ignore": ["log"], "types": {"Call": "numeric"}}
    assert training_options(rows, options)["types"] == {"wait": "duration", "Call": "numeric"}
