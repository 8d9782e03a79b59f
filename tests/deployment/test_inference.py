import json
import struct

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from cattree_service.oip.tensors import label_datatype
from tests.support.churn import churn_rows

KEY = {"X-API-Key": "the-predict-key"}
INFER = "/v2/models/churn/infer"
both_modes = pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])


@pytest.fixture(scope="module")
def client(guarded):
    with triton.InferenceServerClient(f"127.0.0.1:{guarded.port}/ml/trees") as client:
        yield client


def infer(client, model, columns, binary, outputs=("predictions", "probabilities"), **options):
    inputs = [
        triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
        for name, values in columns.items()
    ]
    for tensor, values in zip(inputs, columns.values(), strict=True):
        tensor.set_data_from_numpy(values, binary_data=binary)
    wanted = None if binary else [triton.InferRequestedOutput(name, False) for name in outputs]
    # The client adds its own headers to the dict that it is given.
    return client.infer(model, inputs, outputs=wanted, headers=dict(KEY), **options)


def text_input(**changes):
    return {"name": "plan", "shape": [1], "datatype": "BYTES", "data": ["pro"]} | changes


@both_modes
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_tritonclient_gets_the_answers_of_predict(guarded, client, binary, shape):
    rows = [*churn_rows(60, seed=1), {"plan": "城市", "zip": "00731", "age": None}]
    columns = {
        name: np.array([row[name] for row in rows], dtype).reshape(shape)
        for name, dtype in {"plan": object, "zip": object, "age": float}.items()
    }
    parameters = {"missing_value": "None", "threshold": 0.3}
    result = infer(client, "churn", columns, binary, parameters=parameters, request_id="mine")

    expected = guarded.predict("churn", rows, threshold=0.3)
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    assert result.as_numpy("predictions").tolist() == expected["predictions"]
    answer = result.get_response()
    assert (answer["id"], answer["model_version"]) == ("mine", "1")
    assert json.loads(answer["parameters"]["classes"]) == expected["classes"]
    assert json.loads(answer["parameters"]["warnings"]) == expected["warnings"] != []


@both_modes
def test_text_labels_and_narrow_floats_keep_their_meaning(guarded, client, binary):
    rows = [{"dose": 0.1, "y": "城市"}, {"dose": 0.3, "y": "b"}] * 30
    guarded.train("doses", rows, types={"dose": "categorical"})
    columns = {"dose": np.array([0.1, 0.3], np.float32)}
    for compression in ("gzip", "deflate"):
        options = {"parameters": {"strict": True}, "request_compression_algorithm": compression}
        labels = infer(client, "doses", columns, binary, **options).as_numpy("predictions")
        assert [label.decode() if binary else label for label in labels] == ["城市", "b"]


def test_metadata_lists_every_version_and_first_the_one_that_would_answer(guarded, client):
    for _ in range(3):
        guarded.train("thrice", churn_rows())

    def versions(version=""):
        return client.get_model_metadata("thrice", version, headers=KEY)["versions"]

    assert versions() == ["3", "1", "2"]
    guarded.http.put("/models/thrice/aliases/production", json={"version": 2})
    assert versions() == ["2", "1", "3"]
    assert versions("1") == ["1", "2", "3"]


@both_modes
def test_a_regression_has_only_predictions(guarded, client, binary):
    version = guarded.train("sizes", [{"x": x, "y": x / 3} for x in range(90)])["version"]
    columns = {"x": np.array([3, 80], np.int16)}
    result = infer(client, "sizes", columns, binary, ["predictions"], model_version=str(version))
    expected = guarded.predict("sizes", [{"x": 3}, {"x": 80}])["predictions"]
    assert result.as_numpy("predictions").tolist() == expected
    assert result.as_numpy("probabilities") is None


def test_health_metadata_and_errors_as_the_client_reads_them(guarded, client):
    assert client.is_server_live() and client.is_server_ready()
    assert guarded.http.get("/v2/health/ready").json() == {"ready": True}
    assert client.is_model_ready("churn", "latest", headers=KEY)
    assert not client.is_model_ready("absent", headers=KEY)
    assert client.get_server_metadata(headers=KEY)["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata("churn", headers=KEY)
    inputs = {tensor["name"]: tensor["datatype"] for tensor in metadata["inputs"]}
    assert inputs == {"age": "FP64", "plan": "BYTES", "zip": "BYTES"}
    assert [tensor["shape"] for tensor in metadata["outputs"]] == [[-1], [-1, 2]]
    with pytest.raises(InferenceServerException, match=r"Row 0.*age.*old"):
        infer(client, "churn", {"age": np.array(["old"], object)}, binary=True)


def test_nested_data_is_read_as_flat_data_is(guarded):
    nested = text_input(shape=[2, 1], data=[["pro"], [None]])
    answer = guarded.http.post(INFER, json={"inputs": [nested]}).json()
    expected = guarded.predict("churn", [{"plan": "pro"}, {"plan": None}])["probabilities"]
    assert answer["outputs"][1]["data"] == np.ravel(expected).tolist()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"inputs": []}, "inputs"),
        ({"inputs": [text_input(shape=[0], data=[])]}, "empty"),
        ({"inputs": [text_input(shape=[2])]}, "has 1 values"),
        ({"inputs": [text_input(shape=[1, 2])]}, "one input for each column"),
        ({"inputs": [text_input(data=None)]}, "data"),
        ({"inputs": [text_input(data=[{"a": 1}])]}, "object"),
        ({"inputs": [text_input(datatype="TEXT")]}, "datatype"),
        ({"inputs": [text_input(), text_input()]}, "2 times"),
        ({"inputs": [text_input(), text_input(name="zip", shape=[2])]}, "has 2 rows"),
        ({"inputs": [text_input()], "parameters": {"treshold": 0.5}}, "treshold"),
        ({"inputs": [text_input()], "outputs": [{"name": "scores"}]}, "probabilities"),
        ({"inputs": [text_input(shape=[101], data=["pro"] * 101)]}, "MAX_PREDICTION_ROWS"),
        ({"inputs": [text_input(data=["pro"] * 300_000)]}, "MAX_PREDICTION_ROWS"),
    ],
)
def test_a_bad_request_is_refused_by_its_cause(guarded, body, cause):
    answer = guarded.http.post(INFER, json=body)
    assert answer.status_code == 422
    assert cause in answer.json()["error"]


@pytest.mark.parametrize(
    ("datatype", "size", "data", "cause"),
    [
        ("BYTES", 2, b"ab", "too few bytes"),
        ("BYTES", 6, struct.pack("<I", 2**31) + b"ab", "has 6 bytes"),
        ("BYTES", 5, struct.pack("<I", 1) + b"\xff", "not UTF-8"),
        ("FP64", 4, b"abcd", "has 4 bytes"),
        ("FP64", 8, b"abcd", "adds up to 8"),
    ],
)
def test_bad_binary_data_is_refused_by_its_cause(guarded, datatype, size, data, cause):
    tensor = text_input(datatype=datatype, data=None, parameters={"binary_data_size": size})
    header = json.dumps({"inputs": [tensor]}).encode()
    lengths = {"Inference-Header-Content-Length": str(len(header))}
    answer = guarded.http.post(INFER, content=header + data, headers=lengths)
    assert answer.status_code == 422
    assert cause in answer.json()["error"]


def test_labels_travel_in_a_type_that_loses_nothing():
    assert label_datatype([1, 2**53 + 1]) == "INT64"
    assert label_datatype([1, 2.5]) == "FP64"
    for classes in ([True, 2], [0.5, 2**53 + 1], [1, 2**63], [1, "a"]):
        assert label_datatype(classes) == "BYTES"
