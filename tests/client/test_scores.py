"""`time` and `group` over HTTP, and what the details, the report and the command say of a score."""

import html
import io
from datetime import date, timedelta

import pandas as pd
import pytest

import cattree
from cattree_service.client import Client, ServiceError
from tests.support import command
from tests.support.churn import churn_rows

ROWS = [
    row | {"<i>Day": str(date(2024, 1, 1) + timedelta(at * 7 % 100)), "customer": f"c{at % 60}"}
    for at, row in enumerate(churn_rows(300))
]


def report_of(server, model):
    answer = server.http.get(f"/models/{model}/versions/1/report")
    assert answer.status_code == 200
    return answer.text


@pytest.mark.parametrize(
    ("roles", "split", "words"),
    [
        ({}, "random", "chosen at random"),
        ({"time": "<i>Day"}, "time", "is a forecast's"),
        ({"group": "customer"}, "group", "holds for new groups"),
    ],
)
def test_the_details_and_the_report_say_how_rows_were_split(server, roles, split, words):
    name = f"split-{split}"
    with Client(server.url) as client:
        scores = client.train(name, ROWS, target="y", **roles)["metrics"]["held_out"]
        details = client.version(name)
        assert 0 < client.evaluate(name, ROWS)["metrics"]["average_precision"] <= 1
    assert (scores["split"], details["metrics"]["held_out"]) == (split, scores)
    assert (details["time"], details["group"]) == (roles.get("time"), roles.get("group"))
    assert ("customer" in [column["name"] for column in details["columns"]]) == (split != "group")

    page = report_of(server, name)
    low, high = scores["intervals"]["accuracy"]
    assert words in html.unescape(page)
    assert f"(95% interval {low:.3g} to {high:.3g})" in page
    assert f"baseline {scores['baseline']['average_precision']:.3g}" in page
    assert "<i>Day" not in page
    uses = {"time": "put the rows in order", "group": "kept rows together"}
    for role, column in roles.items():
        assert f"<bdi>{html.escape(column)}</bdi></b> {uses[role]}" in page


def test_the_command_takes_both_and_prints_intervals_and_the_baseline(server, tmp_path):
    pd.DataFrame(ROWS).to_csv(file := tmp_path / "rows.csv", index=False)
    flags = ["--model", "both", "--time", "<i>day", "--group", "customer", "--url", server.url]
    output = command.output_of(command.cattree("train", file, "--target", "y", *flags))

    details = server.http.get("/models/both/versions/1").json()
    scores = details["metrics"]["held_out"]
    assert (details["time"], details["group"]) == ("<i>Day", "customer")
    assert scores["split"] == "time_and_group"
    assert "a forecast for new groups" in output
    low, high = scores["intervals"]["brier"]
    line = f"brier {scores['brier']:.6g} {low:.3g} to {high:.3g} {scores['baseline']['brier']:.6g}"
    assert line in " ".join(output.split())


@pytest.mark.parametrize("role", ["time", "group"])
def test_a_row_without_its_time_or_group_fails_the_job_and_is_named(server, role):
    rows = [*ROWS[:5], ROWS[5] | {"<i>Day": None}, *ROWS[6:]]
    with Client(server.url) as client, pytest.raises(ServiceError) as refusal:
        client.train("unsplit", rows, target="y", **{role: "<i>Day"})
    assert (refusal.value.status, refusal.value.code) == (422, "invalid_value")
    assert f"Give every row a {role}" in refusal.value.detail
    assert [fault["row"] for fault in refusal.value.errors] == [5]


def test_a_saved_model_keeps_its_time_and_group():
    cattree.train(ROWS, target="y", time="<i>Day", group="customer").save(file := io.BytesIO())
    model = cattree.load(io.BytesIO(file.getvalue()))
    assert (model.time, model.group) == ("<i>Day", "customer")
    assert "a forecast for new groups" in " ".join(model.describe().split())
