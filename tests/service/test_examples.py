"""The examples of the OpenAPI description, and what a model that is not there yet answers."""

import asyncio
import gzip

import sqlalchemy as sa

from cattree_service.bodies.fields import EXAMPLE_ID
from cattree_service.problems import Problem
from cattree_service.serving.models import Models
from cattree_service.serving.store_access import StoreAccess
from cattree_service.settings import Settings
from cattree_service.store import Store
from tests.service.helpers import assert_problem
from tests.support.churn import churn_rows
from tests.support.server import Server


def send_example(server, document, method, path, made):
    """As /docs does: with each example filled in, and the last id of its kind."""
    operation = document["paths"][path][method]
    given = {"path": {}, "query": {}}
    for parameter in operation.get("parameters", ()):
        if parameter["required"] or "example" in parameter:
            given[parameter["in"]][parameter["name"]] = parameter["example"]
    if given["path"].get("id") == EXAMPLE_ID:
        given["path"]["id"] = made[path.split("/")[1]]
    body = None
    if "requestBody" in operation:
        content = operation["requestBody"]["content"]["application/json"]
        name = content["schema"].get("$ref", "").rpartition("/")[2]
        body = content.get("example") or document["components"]["schemas"][name]["examples"][0]
        if "dataset" in body:
            body = body | {"dataset": made["datasets"]}
    url = path.format(**given["path"])
    answer = server.http.request(method, url, params=given["query"], json=body)
    if "location" in answer.headers:
        _, kind, made[kind] = answer.headers["location"].split("/")
    return answer


def test_every_example_works_in_order_on_a_new_installation(tmp_path):
    with Server(tmp_path) as server:
        document, made = server.http.get("/openapi.json").json(), {}
        by_tag = {}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                by_tag.setdefault(operation["tags"][0], []).append((method, path))
        listed = [each for group in by_tag.values() for each in group]
        for method, path in (each for each in listed if each[0] != "delete"):
            answer = send_example(server, document, method, path, made)
            if path.endswith("/cancel"):
                assert_problem(answer, 409, "job_finished")
            else:
                assert answer.status_code in (200, 201), f"{method} {path}: {answer.text}"
        server.train("churn", churn_rows())  # Its last version would take the model with it.
        for method, path in (each for each in reversed(listed) if each[0] == "delete"):
            answer = send_example(server, document, method, path, made)
            assert answer.status_code == 204, f"{method} {path}: {answer.text}"


def test_a_model_whose_job_is_live_says_so(tmp_path):
    with Server(tmp_path, "serve", "--no-worker") as server:
        body = {"model": "churn", "target": "y", "rows": churn_rows()}
        first, second = (server.http.post("/train", json=body).json()["id"] for _ in range(2))

        def details(model):
            answers = [server.http.post("/predict", json={"model": model, "rows": [{}]})]
            answers += [server.http.get(f"/models/{model}{rest}") for rest in ("", "/history")]
            for answer in answers:
                assert_problem(answer, 404, "unknown_model")
            return [answer.json()["detail"] for answer in answers]

        assert not any("queued" in detail for detail in details("other"))
        for job in (first, second):
            assert all(f"queued or running: GET /jobs/{job}" in each for each in details("churn"))
            server.http.post(f"/jobs/{job}/cancel")
        assert not any("queued" in detail for detail in details("churn"))


def test_a_flood_of_unknown_names_shares_its_queries(tmp_path):
    store, statements = Store(Settings(data_dir=tmp_path)), []

    async def flood():
        access = StoreAccess(store, 60)
        models = Models(store, access, 0)
        models.kernels_loaded.set()
        await access.open(models.catalog.refresh)
        sa.event.listen(store.database.engine, "before_execute", lambda *_: statements.append(1))
        asking = (models.get(f"absent{at}", None) for at in range(500))
        return await asyncio.gather(*asking, return_exceptions=True)

    refusals = asyncio.run(flood())
    store.database.engine.dispose()
    assert {(type(each), each.code) for each in refusals} == {(Problem, "unknown_model")}
    assert 0 < len(statements) < 10


def test_a_gzipped_file_needs_no_header_however_it_arrives(server):
    packed, headers = gzip.compress(b"a,b\n1,2\n3,4\n"), {"Content-Type": "text/csv"}
    for content in (packed, (packed[at : at + 1] for at in range(len(packed)))):
        assert server.http.post("/datasets", content=content, headers=headers).json()["rows"] == 2
    cut_short = server.http.post("/datasets", content=packed[:-4], headers=headers)
    assert_problem(cut_short, 400, "invalid_encoding")
