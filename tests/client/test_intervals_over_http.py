"""`interval` in /predict, /explain, /v2, the client, the command and the report's form."""

import io

import numpy as np
import pandas as pd
import pytest

import cattree
from cattree_service.client import Client, ServiceError
from tests.support import command

ROWS = [{"size": at % 20, "y": 10.5 * (at % 20) + at * 7 % 11} for at in range(300)]
NEW = [{"size": 3}, {"size": 17}]
INPUTS = [{"name": "size", "shape": [2], "datatype": "INT64", "data": [3, 17]}]


@pytest.fixture(scope="module")
def expected(server):
    server.train("ranges", ROWS)
    return cattree.train(ROWS, target="y").predict(NEW, interval=0.8).intervals.tolist()


def test_the_routes_and_the_client_give_the_engines_intervals(server, expected):
    with Client(server.url) as client:
        assert client.predict("ranges", NEW, interval=0.8)["intervals"] == expected
        assert client.explain("ranges", NEW, interval=0.8)["intervals"] == expected
        assert client.predict("ranges", NEW * 5000, interval=0.8)["intervals"] == expected * 5000
        assert "intervals" not in client.predict("ranges", NEW)
        for level, words in ((90, "interval"), (0.99, "needs 199 rows")):
            with pytest.raises(ServiceError, match=words) as refusal:
                client.predict("ranges", NEW, interval=level)
            assert refusal.value.status == 422


def test_the_open_inference_protocol_adds_an_output(server, expected):
    def infer(**fields):
        return server.http.post("/v2/models/ranges/infer", json={"inputs": INPUTS, **fields})

    _, output = infer(parameters={"interval": 0.8}).json()["outputs"]
    assert (output["name"], output["shape"]) == ("intervals", [2, 2])
    assert output["data"] == np.ravel(expected).tolist()
    assert len(infer().json()["outputs"]) == 1
    assert "needs the parameter interval" in infer(outputs=[{"name": "intervals"}]).json()["error"]


def test_a_quantile_model_has_an_interval_beside_its_quantiles(server):
    params = {"algorithm": "boosting", "n_trees": 5, "quantiles": [0.1, 0.9]}
    server.train("ranges-and-quantiles", ROWS, params=params)
    names = ["predictions", "quantiles", "intervals"]
    answer = server.predict("ranges-and-quantiles", NEW, interval=0.8)
    body = {"inputs": INPUTS, "parameters": {"interval": 0.8}}
    body["outputs"] = [{"name": name} for name in names]
    outputs = server.http.post("/v2/models/ranges-and-quantiles/infer", json=body).json()["outputs"]
    assert [each["data"] for each in outputs] == [np.ravel(answer[name]).tolist() for name in names]


def test_the_command_writes_both_ends(server, expected, tmp_path):
    pd.DataFrame(NEW).to_csv(file := tmp_path / "rows.csv", index=False)
    flags = ["--model", "ranges", "--interval", "0.8", "--url", server.url]
    output = command.output_of(command.cattree("predict", file, *flags))
    written = pd.read_csv(io.StringIO(output))
    assert list(written) == ["prediction", "interval_low", "interval_high"]
    assert written.to_numpy()[:, 1:] == pytest.approx(np.array(expected))


def test_the_reports_form_shows_an_interval_if_the_model_has_one(server, expected):
    server.train("no-ranges", ROWS[:30])
    for name, is_shown in (("ranges", True), ("no-ranges", False)):
        page = server.http.post(f"/models/{name}/versions/1/report/row", data={"c0": "3"}).text
        assert 'class="outcome"' in page
        assert ("90% interval:</span> " in page) == is_shown
