"""The pages in a real browser, on a server with a key and a path prefix."""

import pytest
from playwright.sync_api import expect

from tests.explain.helpers import (
    AWKWARD_CATEGORIES,
    AWKWARD_COLUMNS,
    FEATURES,
    KINDS,
    NATIVE,
    RAW_TREE,
    awkward_rows,
    customers,
)
from tests.support.server import PATIENCE

STOPPED = {"algorithm": "boosting", "n_trees": 30, "early_stopping_rounds": 5}


@pytest.fixture(scope="module")
def site(prefixed):
    params = {**RAW_TREE, "split": "multiway", "encoding": NATIVE, "validation_fraction": 0.3}
    prefixed.train("awkward", awkward_rows(), "<i>y</i>", params=params)
    prefixed.http.put("/models/awkward/aliases/production", json={"version": 1})
    rows = customers(400, 0)
    prefixed.train("boosted", rows, "left", features=FEATURES, params=STOPPED)
    prefixed.train("spend", rows, "spend", features=FEATURES)
    prefixed.train("unmeasured", rows, "tier", features=FEATURES, params=KINDS["encoded"])
    prefixed.train("constant", [{"c": "x", "y": "a"}] * 200)
    failing = {"model": "failing", "target": "<b>absent</b>", "rows": rows}
    prefixed.http.post("/train", params={"wait": PATIENCE}, json=failing)
    return prefixed


def test_from_the_index_to_a_report_a_fold_and_a_tried_row(page, site):
    page.goto("")
    expect(page.locator("#model-awkward .alias")).to_have_text("production → 1")
    expect(page.get_by_text("<b>absent</b>")).to_be_visible()
    page.get_by_role("link", name="awkward").click()

    tree = page.locator(".tree")
    for name in AWKWARD_COLUMNS + AWKWARD_CATEGORIES:
        expect(tree).to_contain_text(name)
    child, root = page.locator("#node-1"), page.locator("summary.card").first
    expect(child).to_be_visible()
    root.click()
    expect(child).to_be_hidden()
    root.click()
    expect(child).to_be_visible()

    row = dict(zip(AWKWARD_COLUMNS, ["2", "q", AWKWARD_CATEGORIES[1]], strict=True))
    page.get_by_label("weight, kg", exact=True).fill("2")
    for name in AWKWARD_COLUMNS[1:]:
        page.get_by_label(name, exact=True).fill(row[name])
    page.get_by_role("button", name="Explain").click()
    assert site.predict("awkward", [row])["predictions"] == ["<u>12q</u>"]
    expect(page.locator(".outcome")).to_have_text("<i>y</i>: <u>12q</u>")
    expect(page.get_by_role("rowheader", name=f"城市 {AWKWARD_CATEGORIES[1]}")).to_be_visible()
    expect(page.locator(".conditions")).to_contain_text("城市 is <script>alert(1)</script>")
    expect(page.locator(".card.leaf.passed")).to_contain_text("<u>12q</u>")
    expect(page.get_by_label("weight, kg", exact=True)).to_have_value("2")
    assert page.locator("body script, i, u").count() == 0


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("boosted", ["ROC curve", "Calibration", "Confusion matrix", "Learning curve"]),
        ("spend", ["RMSE", "Actual against predicted", "Residuals"]),
        ("unmeasured", ["there are no metrics", "Importance", "encoded"]),
        ("constant", ["single_class", "The model has no splits"]),
        ("awkward", ["Confusion matrix"]),
    ],
)
def test_each_kind_of_report_fits_a_phone_and_explains_an_empty_row(page, name, texts):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"models/{name}/versions/latest/report")
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#answer")).to_contain_text("This row")
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_colours_follow_the_system(page):
    page.goto("")
    for scheme, colour in (("light", "rgb(245, 247, 250)"), ("dark", "rgb(14, 17, 22)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
