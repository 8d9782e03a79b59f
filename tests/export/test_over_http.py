"""The route, the client and the command give the engine's own export."""

import pytest

import cattree
from cattree_service.client import Client, ServiceError
from tests.support import command, sql_engines

ROWS = [{"plan": f"é'{at % 3}", "age": at % 7, "y": at % 3 + at % 7 > 4} for at in range(120)]
TABLE = 'my "rows" & more'


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        client.train("exported", ROWS, target="y")
        client.set_alias("exported", "production", 1)
        encoding = {
            "columns": ["plan"],
            "encoders": [{"type": "Counter"}],
            "counter_mode": "FullTest",
        }
        rows = [{"plan": plan, "y": plan == "a"} for plan in "aaab" * 20]
        client.train("exported", rows, target="y", params={"encoding": encoding})
        yield client


def test_the_clients_query_answers_as_the_version_that_predicts(client):
    query = client.export("exported", dialect="sqlite", table=TABLE)
    rows = {"plan": ["é'1", "new", None], "age": [5, None, 1]}
    added = sql_engines.run("sqlite", query, rows, None, TABLE)
    expected = [row[1] for row in client.predict("exported", rows)["probabilities"]]
    assert added["probability_true"] == pytest.approx(expected, abs=1e-9)


def test_the_route_gives_text_and_names_each_fault(server, client):
    path = "/models/exported/versions/1/export"
    answer = server.http.get(path, params={"format": "sql"})
    assert answer.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert answer.text == cattree.train(ROWS, target="y").export()
    for name, value in (("dialect", "oracle"), ("format", "pmml"), ("table", "")):
        answer = server.http.get(path, params={name: value})
        assert answer.status_code == 422
        assert name in answer.json()["detail"]


def test_a_refusal_names_the_column(client):
    with pytest.raises(ServiceError) as caught:
        client.export("exported", version="latest")
    assert (caught.value.status, caught.value.code) == (422, "not_exportable")
    assert caught.value.errors[0]["column"] == "plan"


def test_the_command_writes_the_query(server, client, tmp_path):
    file = tmp_path / "model.sql"
    flags = [file, "--model", "exported", "--dialect", "postgres", "--url", server.url]
    assert "--format sql" in command.error_of(command.cattree("export", *flags))
    command.output_of(command.cattree("export", *flags, "--format", "sql"))
    assert file.read_text("utf-8") == client.export("exported", dialect="postgres")
