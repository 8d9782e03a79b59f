"""Quantiles in the routes, /v2, the client, the commands and the report."""

import io
import json

import pandas as pd
import pytest

import cattree
from cattree_service.client import Client
from tests.support import command

ROWS = [{"size": at % 20, "y": 10.5 * (at % 20) + at * 7 % 11} for at in range(300)]
NEW = [{"size": 3}, {"size": 17}]
PARAMS = {"algorithm": "boosting", "quantiles": [0.8, 0.25], "n_trees": 30}


@pytest.fixture(scope="module")
def expected(server, tmp_path_factory):
    pd.DataFrame(ROWS).to_csv(file := tmp_path_factory.mktemp("levels") / "rows.csv", index=False)
    flags = ["--model", "levels", "--target", "y", "--params", json.dumps(PARAMS)]
    output = command.output_of(command.cattree("train", file, *flags, "--url", server.url))
    assert "Pinball loss is" in output
    assert "coverage" in output
    return cattree.train(ROWS, target="y", params=PARAMS).predict(NEW, interval=0.8)


def test_the_routes_and_the_client_give_the_engines_quantiles(server, expected):
    with Client(server.url) as client:
        for ask in (client.predict, client.explain):
            answer = ask("levels", NEW, interval=0.8)
            assert answer["quantile_levels"] == [0.25, 0.8]
            assert answer["quantiles"] == expected.quantiles.tolist()
            assert answer["predictions"] == expected.predictions
            assert answer["intervals"] == expected.intervals.tolist()
        scores = client.evaluate("levels", ROWS)["metrics"]
    assert scores["pinball"] > 0
    assert len(scores["coverage"]) == 2


def test_the_open_inference_protocol_adds_an_output(server, expected):
    metadata = server.http.get("/v2/models/levels").json()
    assert metadata["outputs"][1] == {"name": "quantiles", "datatype": "FP64", "shape": [-1, 2]}
    inputs = [{"name": "size", "shape": [2], "datatype": "INT64", "data": [3, 17]}]
    answer = server.http.post("/v2/models/levels/infer", json={"inputs": inputs}).json()
    assert answer["outputs"][1]["data"] == expected.quantiles.ravel().tolist()
    assert answer["parameters"]["quantile_levels"] == "[0.25,0.8]"


def test_the_command_writes_a_column_for_each_level(server, expected, tmp_path):
    pd.DataFrame(NEW).to_csv(file := tmp_path / "rows.csv", index=False)
    result = command.cattree("predict", file, "--model", "levels", "--url", server.url)
    written = pd.read_csv(io.StringIO(command.output_of(result)))
    assert list(written) == ["prediction", "quantile_0.25", "quantile_0.8"]
    assert written.to_numpy()[:, 1:] == pytest.approx(expected.quantiles)


def test_the_report_shows_the_loss_the_coverage_and_a_rows_quantiles(server, expected):
    page = server.http.post("/models/levels/versions/1/report/row", data={"c0": "3"}).text
    for words in ("Pinball loss", "% at level 0.25", "Actual median", "Quantile 0.8:</span> "):
        assert words in page
