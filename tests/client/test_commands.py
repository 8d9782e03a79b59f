import csv
import io
import json
from importlib import metadata

import pandas as pd
import pytest

from tests.support.churn import churn_rows
from tests.support.command import cattree, error_of, output_of

ROWS = [{"id": f"{number:04}", **row} for number, row in enumerate(churn_rows(250))]
COUNTED = {"encoding": {"columns": ["plan"], "encoders": [{"type": "Counter"}]}}


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "churn.csv", ROWS, delimiter=";")


@pytest.fixture
def run(guarded):
    """The server takes 100 rows a request, so the table needs several."""

    def run(command, *arguments):
        key = "the-predict-key" if command == "predict" else "first-api-key"
        url = f"{guarded.url}/ml/trees"
        return cattree(command, *arguments, "--url", url, env={"CATTREE_API_KEY": key})

    return run


def test_train_prints_metrics_types_and_warnings_and_the_lists_show_it(guarded, run, tmp_path):
    rows = [row | {"[bold]\x1b[2J": "", "code": row["age"] % 3} for row in ROWS]
    file = write_csv(tmp_path / "churn.csv", rows)
    flags = ["--ignore", "id", "--type", "code=categorical", "--params", '{"max_depth": 2}']
    result = run("train", file, "--target", "y", "--model", "typed", *flags)

    lines = [line.split() for line in output_of(result).splitlines()]
    assert ["code", "categorical"] in lines
    assert ["age", "numeric"] in lines
    version = guarded.http.get("/models/typed/versions/1").json()
    assert version["params"]["max_depth"] == 2
    accuracy = f"{version['metrics']['held_out']['accuracy']:.6g}"
    assert ["accuracy", accuracy] in [line[:2] for line in lines]
    assert "unused_column" in result.stderr
    assert "[bold]" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    assert guarded.http.get("/datasets").json()["items"] == []

    assert ["typed", "1", "1"] in [line.split() for line in output_of(run("models")).splitlines()]
    assert version["job"] in output_of(run("jobs", "--status", "succeeded"))
    assert json.loads(output_of(run("jobs", "--model", "typed", "--json")))["id"] == version["job"]


def test_a_workbook_is_read_by_sheet(guarded, run, table, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "churn.xlsx") as writer:
        for name, rows in {"Notes": [{"by": "sales"}], "All": ROWS, "Some": ROWS[:60]}.items():
            pd.DataFrame(rows).to_excel(writer, sheet_name=name, startrow=2)
    flags = ["--target", "y", "--model", "sheets", "--ignore", "id", "--json"]
    trained = run("train", book, *flags, "--sheet", "All", "--validation-sheet", "Some")
    assert json.loads(output_of(trained))["metrics"]["validation"]["rows"] == 60
    expected = output_of(run("predict", table, "--model", "sheets"))
    assert output_of(run("predict", book, "--model", "sheets", "--sheet", "All")) == expected
    assert '"Notes", "All", "Some"' in error_of(run("train", book, *flags, "--sheet", "Al"))


def test_keep_takes_a_dotted_name(run, tmp_path):
    (file := tmp_path / "rows.json").write_text(json.dumps([ROWS[0] | {"user": {"id": "007"}}]))
    [written] = read_csv(output_of(run("predict", file, "--model", "churn", "--keep", "user.id")))
    assert written["user.id"] == "007"


def test_predict_batches_and_keeps_order_ids_and_numbers(guarded, run, table):
    written = read_csv(output_of(run("predict", table, "--model", "churn", "--keep", "id")))
    assert list(written[0]) == ["id", "prediction", "probability_false", "probability_true"]
    assert [row["id"] for row in written] == [row["id"] for row in ROWS]
    answers = [guarded.predict("churn", ROWS[start : start + 50]) for start in range(0, 250, 50)]
    expected = [shares[1] for answer in answers for shares in answer["probabilities"]]
    assert [float(row["probability_true"]) for row in written] == expected


def test_csv_output_holds_no_formula_and_json_lines_are_untouched(guarded, run, tmp_path):
    guarded.train("formulas", [{"c": "a", "y": "=1+1"}, {"c": "b", "y": "O'Neil <b>"}] * 30)
    kept = ["=1+1", "@SUM(A1)", "-2+3", "\t=1", "-5", "+1.5", "-", 'a["b"], 城市']
    source = tmp_path / "rows.jsonl"
    source.write_text("".join(json.dumps({"c": "a", "=k": text}) + "\n" for text in kept))
    arguments = ["predict", source, "--model", "formulas", "--keep", "=k"]

    written = read_csv(output_of(run(*arguments)))
    assert [row["'=k"] for row in written] == [f"'{text}" for text in kept[:4]] + kept[4:]
    assert written[0]["prediction"] == "'=1+1"

    output_of(run(*arguments, "--output", tmp_path / "out.jsonl"))
    records = map(json.loads, (tmp_path / "out.jsonl").read_text("utf-8").splitlines())
    assert [(row["=k"], row["prediction"]) for row in records] == [(k, "=1+1") for k in kept]


@pytest.mark.parametrize("repeats", [1, 1001])
def test_kept_json_values_stay_as_they_were_sent(server, tmp_path, repeats):
    server.train(f"as-sent-{repeats}", ROWS)
    sent = ["2.0", "2", "NaN", "-Infinity", "1e+30", "-0.0", "null", "true", '[2.0, "é"]', '"2"']
    source = tmp_path / "rows.jsonl"
    source.write_text("".join(f'{{"age": 30, "k": {text}}}\n' for text in sent) * repeats, "utf-8")
    flags = ["--model", f"as-sent-{repeats}", "--keep", "k", "--url", server.url]

    lines = output_of(cattree("predict", source, *flags, "--format", "jsonl")).splitlines()
    assert [line.partition(', "prediction"')[0] for line in lines[-10:]] == [
        f'{{"k": {text}' for text in sent
    ]
    cells = [row["k"] for row in read_csv(output_of(cattree("predict", source, *flags)))]
    assert cells[:10] == ["2.0", "2", "NaN", "'-Infinity", "1e+30", "-0.0", "", *sent[7:9], "2"]


def test_a_mode_in_which_rows_affect_each_other_is_sent_whole_or_refused(guarded, run, table):
    params = {"encoding": COUNTED["encoding"] | {"counter_mode": "PrefixTest"}}
    guarded.train("prefixed", ROWS, ignore=["id"], params=params)
    assert "PrefixTest" in error_of(run("predict", table, "--model", "prefixed"))

    write_csv(table, ROWS[:100])
    written = read_csv(output_of(run("predict", table, "--model", "prefixed")))
    expected = guarded.predict("prefixed", ROWS[:100])["probabilities"]
    assert [float(row["probability_true"]) for row in written] == [p for _, p in expected]


def test_warnings_are_summed_over_batches(run, table):
    write_csv(table, [row | {"plan": "gold"} for row in ROWS])
    assert "unseen_category, 250 rows" in run("predict", table, "--model", "churn").stderr


def test_a_late_fault_names_its_row_in_the_file_and_spares_the_old_output(run, table, tmp_path):
    write_csv(table, [*ROWS[:230], ROWS[230] | {"age": "old"}])
    output = tmp_path / "out.csv"
    output.write_text("earlier")
    assert "Row 230" in error_of(run("predict", table, "--model", "churn", "--output", output))
    assert output.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [table, output]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train TABLE --model m --target absent", "absent"),
        ('train TABLE --model m --target y --params {"depth":1}', "params.depth"),
        ("train no-such.csv --model m --target y", "no-such.csv"),
        ("predict TABLE --model absent", "no model named 'absent'"),
        ("predict TABLE --model churn --keep ID", '"ID"'),
        ("predict TABLE --model churn --output TABLE", "input file"),
    ],
)
def test_an_error_is_one_sentence(run, table, command, cause):
    assert cause in error_of(run(*(table if word == "TABLE" else word for word in command.split())))


def test_a_missing_key_or_a_bad_url_says_what_to_do(guarded):
    assert "--api-key" in error_of(cattree("models", "--url", guarded.url))
    assert "http://" in error_of(cattree("models", "--url", "localhost:8000"))


def test_the_release_is_printed():
    printed = output_of(cattree("--version", fresh=True))
    assert printed.split() == ["cattree", metadata.version("cattree")]
