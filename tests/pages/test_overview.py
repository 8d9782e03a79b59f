"""A model's overview in a real browser, and its command in a real shell."""

import json
import os
import subprocess

from playwright.sync_api import expect

from tests.explain.helpers import FEATURES, customers
from tests.explain.orders import COLUMNS, orders
from tests.service.helpers import model_files, upload
from tests.service.test_stored_forms import unpack
from tests.support.nginx import running_nginx
from tests.support.programs import find_program
from tests.support.server import PATIENCE, Server

LONGEST = "W" * 64
# What a shell, JSON, HTML or the clipboard would each change.
AWKWARD = ["it's", '"$HOME" `id` !! \\', "</pre><i>&amp;", "a\nb\tc", "城\u00a0市\u202ex", "x  😀"]


def run_command(page, key=None, typed=""):
    """Select and run the page's command. In a session of its own, curl asks on standard input."""
    find_program("curl")
    page.locator("#command pre").select_text()
    env = {"PATH": os.environ["PATH"], **({"CATTREE_API_KEY": key} if key else {})}
    done = subprocess.run(
        ["sh", "-c", page.evaluate("getSelection().toString()")],
        env=env,
        input=typed,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=True,
        start_new_session=True,
    )
    return json.loads(done.stdout)


def sent_row(page):
    body = page.locator("#command pre").inner_text().partition("-d '")[2].removesuffix("'")
    return json.loads(body)["rows"][0]


def test_a_model_from_its_first_version_to_a_promotion(page, site):
    rows, metadata = customers(300, 0), {"commit": "<b>9f2c</b>", "run": {"seed": 1}}
    stump = site.train("life", rows, "left", features=FEATURES, params={"max_depth": 1})
    full = site.train("life", rows, "left", features=FEATURES, metadata=metadata)
    site.train("life", rows, "spend", features=FEATURES)
    page.goto("")
    page.locator("#model-life").get_by_role("link", name="Overview").click()
    serving = page.locator("#serving")
    expect(serving).to_contain_text("Serving version 3")
    expect(serving).to_contain_text("because it is the latest")

    site.http.put("/models/life/aliases/production", json={"version": 1})
    body, headers = {"version": 2, "threshold": 0.35}, {"X-Request-Id": "ticket-7"}
    site.http.put("/models/life/aliases/production", json=body, headers=headers)
    dataset = upload(site, "age,plan\n30,free\n40,pro\n").json()["id"]
    site.http.post("/batches?wait=300", json={"model": "life", "dataset": dataset})
    page.goto("models/life/versions/1/report")
    page.get_by_role("link", name="version 2").click()
    expect(page.locator("h1 .alias")).to_have_text("production, threshold 0.35")
    page.get_by_role("link", name="Overview").click()
    expect(serving).to_contain_text("Serving version 2")
    expect(serving).to_contain_text("the alias production points at it")
    expect(page.locator("#threshold")).to_contain_text("0.35")
    newest = page.locator("#history-list tbody tr").first
    expect(newest).to_contain_text("moved from version 1 to version 2 with threshold 0.35")
    expect(newest).to_contain_text("ticket-7")
    expect(page.locator("#job-list tbody tr")).to_have_count(3)
    expect(page.locator("#batch-list")).to_contain_text("2 rows")

    expect(page.locator("#version-2")).to_contain_text('commit <b>9f2c</b> run {"seed": 1}')
    expect(page.locator("#version-3")).to_contain_text("not comparable")
    places = {}
    for job in (stump, full):
        scores = job["metrics"]["held_out"]
        cell = page.locator(f"#version-{job['version']} .score").first
        low, high = scores["intervals"]["accuracy"]
        expect(cell).to_contain_text(f"{scores['accuracy']:.3f} {low:.3f} to {high:.3f}")
        for value, end in ((low, "x1"), (high, "x2")):
            places[value] = float(cell.locator("line").get_attribute(end).removesuffix("%"))
    assert len(set(places.values())) == 4
    assert sorted(places) == sorted(places, key=places.get)


def test_a_drifted_column_is_drawn_first_then_and_now(page, site):
    site.train("aging", customers(1000, 0), "left", features=FEATURES)
    page.goto("models/aging/overview")
    expect(page.locator("#verdict")).to_contain_text("no rows")
    site.predict("aging", customers(5, 2))
    page.reload()
    expect(page.locator("#verdict")).to_contain_text("too few for a verdict")

    rows = [row | {"age": row["age"] and row["age"] * 24} for row in customers(295, 1)]
    site.predict("aging", rows)
    page.get_by_role("link", name="7 days").click()
    expect(page.locator("#verdict")).to_contain_text("300 rows in the last 7 days. 1 of 5 columns")
    worst = site.http.get("/models/aging/versions/1/drift").json()["columns"][0]
    drawn = page.locator("#drawn figure").first
    expect(drawn.locator("h3")).to_have_text(f"age drifted PSI {worst['score']:.2f}")
    expect(drawn).to_contain_text(worst["message"])
    then, now = (f"{worst['missing'][when]:.1%}" for when in ("then", "now"))
    expect(drawn.get_by_role("row", name="missing").get_by_role("cell")).to_have_text(
        ["", then, now]
    )


def test_the_command_runs_with_awkward_names_and_values(page, site):
    rows = [{**{name: f"{name} {at % 2}" for name in AWKWARD}, "y": at % 2} for at in range(20)]
    site.train("quoted", rows)
    page.goto("models/quoted/overview")
    answer = run_command(page, site.http.headers.get("X-API-Key"))
    assert (answer["predictions"], answer["warnings"]) == ([0], [])
    assert sent_row(page) == {name: f"{name} 0" for name in AWKWARD}
    assert "the-key" not in page.content()
    assert page.locator("main i").count() == 0


def test_the_command_has_every_kind_of_column_and_asks_for_a_key(visit, prefixed):
    rows = [row | {"years": 1 + at % 3} for at, row in enumerate(orders(300, 0))]
    rows = [row | {"cost": abs(row["cost"])} for row in rows]
    params = {"algorithm": "boosting", "loss": "poisson", "n_trees": 5}
    prefixed.train("kinds", rows, "cost", features=COLUMNS, exposure="years", params=params)
    page = visit(prefixed)
    page.goto("models/kinds/overview")
    assert run_command(page, typed="the-key\n")["warnings"] == []
    row = sent_row(page)
    assert row.keys() == {*COLUMNS, "years"}
    assert None not in row.values()


def test_the_command_of_a_wide_model_is_cut_and_goes_through_the_gateway(visit, plain, tmp_path):
    names = [f"{at} {'long ' * 40}name" for at in range(120)]
    plain.train("wide", [{**dict.fromkeys(names, at % 2), "y": at % 2} for at in range(10)])
    page = visit(plain)
    with running_nginx(tmp_path, plain.port, plain.port) as url:
        page = page.context.new_page()
        page.goto(f"{url}/models/wide/overview")
        expect(page.locator("#command")).to_contain_text(f"curl {url}/predict")
        left_out = len(run_command(page)["warnings"])
    assert left_out == len(names) - len(sent_row(page)) > 0
    expect(page.locator("#command")).to_contain_text(f"{left_out} columns are left out")


def test_the_longest_names_fit_a_phone_without_a_script(visit, site):
    rows = [{"C" * 200: "V" * 200 + str(at % 2), "T" * 200: at % 2} for at in range(200)]
    site.train(LONGEST, rows, "T" * 200, metadata={"K" * 200: "M" * 200})
    site.http.put(f"/models/{LONGEST}/aliases/{LONGEST.lower()}", json={"version": 1})
    site.predict(LONGEST, rows)
    page = visit(site, java_script_enabled=False, viewport={"width": 360, "height": 700})
    reports = [f"models/{LONGEST}/versions/{number}/report" for number in (1, 9)]
    for path in ("", f"models/{LONGEST}/overview", *reports):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(LONGEST)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_old_model_no_counting_and_a_damaged_file_each_get_a_page(visit, tmp_path):
    folder = tmp_path / "data"
    queued = unpack("0001", folder)["queued"]
    with Server(folder, live_drift=False) as server:
        server.finished(queued[-1])
        page = visit(server)
        server.http.put("/models/churn/aliases/production", json={"version": 1})
        page.goto("models/churn/overview")
        expect(page.locator("#live-drift")).to_contain_text("Train it again")
        expect(page.locator("#version-1 .score circle")).to_have_count(2)
        assert run_command(page)["warnings"] == []
        page.locator("#serving").get_by_role("link", name="version 1").first.click()
        expect(page.locator("main")).to_contain_text("kept no effects")
        assert server.http.get("/models/churn/versions/1").json()["effects"] is None
        page.go_back()

        server.http.put("/models/churn/aliases/production", json={"version": 2})
        page.reload()
        expect(page.locator("#live-drift")).to_contain_text("switched off")

        for path in model_files(server):
            path.write_bytes(b"damaged")
        server.http.delete("/models/churn/aliases/production")
        assert server.predict("churn", [{}])["version"] == 2
        page.reload()
        expect(page.locator("#serving")).to_contain_text("version 2 It stands in for version 3")

        server.http.delete("/models/churn/versions/2")
        page.reload()
        expect(page.locator("#serving")).to_contain_text("It cannot be loaded")
        expect(page.locator("#history-list")).to_contain_text("version 2 deleted")
