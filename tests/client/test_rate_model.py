"""A model with an exposure, from the command line to its answers and its report."""

import numpy as np
from pytest import approx

from cattree_service.client import Client
from cattree_service.web.charts import Axis
from tests.engine.test_rates import FEATURES, NEW, TRAINING
from tests.support.command import cattree, output_of


def test_the_exposure_reaches_every_route_and_the_report(server, tmp_path):
    TRAINING[[*FEATURES, "years", "claims"]].to_csv(file := tmp_path / "claims.csv", index=False)
    options = ["--model", "rates", "--target", "claims", "--exposure", "years"]
    assert "Deviance" in output_of(cattree("train", file, *options, "--url", server.url))

    row = {"age": 30, "use": "work", "zone": "z1"}
    answer = server.predict("rates", [row, row | {"years": 3}])
    rate, total = answer["predictions"]
    assert total == 3 * rate
    assert [(w["code"], w["rows"]) for w in answer["warnings"]] == [("missing_exposure", [0])]

    inputs = server.http.get("/v2/models/rates").json()["inputs"]
    values = row | {"years": 3}
    tensors = [tensor | {"shape": [1], "data": [values[tensor["name"]]]} for tensor in inputs]
    outputs = server.http.post("/v2/models/rates/infer", json={"inputs": tensors}).json()["outputs"]
    assert outputs[0]["data"] == [total]

    with Client(server.url) as client:
        assert client.version("rates")["exposure"] == "years"
        assert client.evaluate("rates", NEW)["metrics"]["deviance"] > 0
        explained = client.explain("rates", [values])
    assert explained["scale"] == "log"
    assert explained["base_value"][0] + np.sum(explained["contributions"]) == approx(np.log(total))

    path = "/models/rates/versions/1/report"
    page = server.http.post(f"{path}/row", data={"c0": "30", "c3": "3"}).text
    for words in ("by tenths", "Deviance", "multiplies the predicted rate", 'name="c3" value="3"'):
        assert words in page
    assert "missing_exposure" not in page


def test_the_report_says_which_charts_show_rates(server):
    params = {"algorithm": "boosting", "loss": "absolute"}
    with Client(server.url) as client:
        client.train("median-rates", NEW, target="premium", exposure="years", params=params)
    page = server.http.get("/models/median-rates/versions/1/report").text
    for words in ("Actual median rate", "It compares rates", 'class="figures five"'):
        assert words in page


def test_an_axis_around_the_smallest_numbers_has_ticks():
    assert (0, "0") in Axis.around("Actual", [0, 5e-324]).ticks()
