"""A report's effects, classes, facts and exports, in a browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.explain.helpers import BOOSTING, RAW_TREE, customers
from tests.explain.orders import COLUMNS, orders

N_CLASSES = 19
PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def many_classes(site):
    """Numbered classes, of which the later are commoner. Class 3 looks just like class 4."""
    rows = [
        {"shape": f"s{label + (label == 3)}", "y": label}
        for label in range(N_CLASSES)
        for _ in range(20 + 10 * (label > 3) + label)
    ]
    params = RAW_TREE | {"validation_fraction": 0.3}
    job = site.train("classes", rows, task="classification", params=params)
    return job["metrics"]["held_out"]["confusion"]


def figure(page, title):
    return page.locator(".effects figure").filter(
        has=page.get_by_role("heading", name=title, exact=True)
    )


def key_colours(holder):
    pair = "[key.textContent, key.querySelector('rect').getAttribute('fill')]"
    return dict(holder.locator(".key").evaluate_all(f"keys => keys.map(key => {pair})"))


def test_each_kind_of_column_has_its_effect_drawn(page, site):
    params = BOOSTING | {"n_trees": 20, "validation_fraction": 0.1}
    site.train("effects", orders(600, 0), "cost", features=COLUMNS, params=params)
    stored = site.http.get("/models/effects/versions/1").json()["effects"]
    effects = {effect["feature"]: effect for effect in stored}
    page.goto("models/effects/versions/1/report")
    expect(page.locator(".effects h3")).to_have_text(list(effects))
    expect(page.locator("#effects + p")).to_contain_text("60 held-out rows")

    strongest = {"user.plan": "pro", "weekday of ordered": "Friday", "tags": "<b>vip"}
    for feature, value in (strongest | {"note": "broken"}).items():
        first = figure(page, feature).locator("tr").first
        expect(first.locator("th")).to_have_text(value)
        shown = float(first.locator("td").last.inner_text())
        assert shown == pytest.approx(max(effects[feature]["changes"][0]), rel=0.01)

    for feature, unit in (("call", "Minutes"), ("time from ordered to sent", "Days")):
        expect(figure(page, feature)).to_contain_text(unit)
        points = figure(page, feature).locator("polyline:not(.guide)").get_attribute("points")
        x, y = np.array([point.split(",") for point in points.split()], float).T
        assert np.corrcoef(x, effects[feature]["values"])[0, 1] > 0.9999
        assert np.corrcoef(y, effects[feature]["changes"][0])[0, 1] < -0.9999  # y runs downward
    expect(page.locator("#offers")).to_contain_text("cannot be exported")
    expect(page.locator("#offers a")).to_have_count(0)


def test_a_report_says_how_its_version_was_made_and_offers_exports(page, site):
    rows = [row for row in customers(400, 0) if row["joined"]]
    params = BOOSTING | {"loss": "absolute", "monotone": {"age": "increasing"}, "derive": False}
    params["validation_fraction"] = 0.2
    fields = {"features": ["age", "joined"], "time": "joined", "metadata": {"by": "<b>ci"}}
    site.train("facts", rows, "spend", params=params, **fields)
    page.goto("models/facts/versions/1/report")
    for text in ("joined put the rows in order", "absolute", "From the errors on"):
        expect(page.locator(".facts").first).to_contain_text(text)
    expect(page.locator("#metadata th, #metadata td")).to_have_text(["by", "<b>ci"])
    expect(page.locator("#monotone")).to_contain_text("age")
    expect(figure(page, "joined")).to_contain_text(re.compile(r"2024\s+2025"))
    expect(figure(page, "age")).to_contain_text("A missing value")

    offers, export = page.locator("#offers"), "/models/facts/versions/1/export"
    with page.expect_download() as download:
        offers.get_by_role("link", name="ONNX").click()
    assert download.value.path().read_bytes() == site.http.get(f"{export}?format=onnx").content
    offers.get_by_role("link", name="sqlite").click()
    query = site.http.get(f"{export}?format=sql&dialect=sqlite").raise_for_status().text
    expect(page.locator("pre")).to_have_text(query)


def test_a_phone_gets_the_commonest_mistakes_in_place_of_a_wide_matrix(page, many_classes):
    page.goto("models/classes/versions/1/report")
    expect(page.locator("#confusion th[scope=col]").last).to_be_visible()
    expect(page.locator("#confusion th[scope=col]")).to_have_count(N_CLASSES)
    page.set_viewport_size(PHONE)
    expect(page.locator("#confusion")).to_be_hidden()
    expect(page.locator("#mistakes li").first).to_have_text(
        re.compile(rf"class 3\s*{many_classes[3][4]:.0f} rows\s*taken for\s*class 4\s*100.0%")
    )
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("labels", [("Adelie", "Chinstrap", "Gentoo"), ("unanswerable",) * 3])
def test_a_small_matrix_is_whole_and_a_time_of_day_has_no_date(visit, prefixed, labels):
    labels = [label[:-1] + str(at) for at, label in enumerate(labels)]
    rows = [{"at": f"{at % 24:02}:30", "y": labels[at % 24 // 8]} for at in range(120)]
    prefixed.train(labels[0], rows)
    page = visit(prefixed)
    page.goto(f"models/{labels[0]}/versions/1/report")
    expect(page.locator(".effects")).to_contain_text("12:00")
    expect(page.locator(".effects")).not_to_contain_text("UTC")
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        assert page.locator("#confusion .scroll").evaluate("it => it.scrollWidth == it.clientWidth")


@pytest.mark.usefixtures("many_classes")
def test_a_class_has_one_name_and_one_colour(page):
    page.goto("models/classes/versions/1/report")
    page.get_by_label("shape", exact=True).fill("s17")
    page.get_by_role("button", name="Explain").click()
    expect(page.locator(".outcome")).to_have_text("y: class 17")
    expect(page.locator(".card.leaf.passed")).to_contain_text("class 17")

    colours = key_colours(page.locator("#tree + section"))
    assert list(colours) == [f"class {label}" for label in range(N_CLASSES)]
    assert len(set(colours.values())) == N_CLASSES
    roc = page.locator("figure", has_text="ROC curve")
    for part in (roc, page.locator("#mistakes"), page.locator(".effects")):
        assert {}.items() < key_colours(part).items() <= colours.items()
    lines = roc.locator("polyline[stroke]")
    strokes = lines.evaluate_all("all => all.map(it => it.getAttribute('stroke'))")
    assert strokes == list(key_colours(roc).values())
    expect(page.locator(".chances rect").first).to_have_attribute("fill", colours["class 17"])
