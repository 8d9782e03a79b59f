"""A constrained model from the command line to its answers and its report."""

import html
import json

import numpy as np
import pandas as pd
import pytest

from cattree_service.client import Client, ServiceError
from tests.support.command import cattree, output_of

INCOME = "<b>income"
LOANS = pd.DataFrame({INCOME: np.arange(200), "y": ["bad", "good"] * 100})
LOANS.loc[50:110, "y"] = LOANS.loc[150:, "y"] = "good"


def test_the_constraint_holds_on_every_route_and_the_report_states_it(server, tmp_path):
    LOANS.to_csv(file := tmp_path / "loans.csv", index=False)
    params = json.dumps({"monotone": {INCOME: "decreasing"}, "pruning": "none"})
    options = ["--target", "y", "--positive-class", "bad", "--params", params]
    output_of(cattree("train", file, "--model", "ordered", *options, "--url", server.url))

    risks = np.array(server.predict("ordered", [{INCOME: x} for x in range(200)])["probabilities"])
    assert np.diff(risks[:, 0]).max() <= 0 < risks[0, 0] - risks[-1, 0]
    tensor = {"name": INCOME, "shape": [200], "datatype": "INT64", "data": list(range(200))}
    outputs = server.http.post("/v2/models/ordered/infer", json={"inputs": [tensor]}).json()
    assert risks.ravel().tolist() in [output["data"] for output in outputs["outputs"]]

    report = server.http.get("/models/ordered/versions/1/report").text
    assert INCOME not in report
    assert f"The probability of bad never rises when {INCOME} increases." in html.unescape(report)
    with Client(server.url) as client:
        assert client.version("ordered")["params"]["monotone"] == {INCOME: "decreasing"}
        with pytest.raises(ServiceError, match=r"monotone names .*not a feature"):
            client.train("unordered", LOANS, target="y", params={"monotone": {"y": "increasing"}})
