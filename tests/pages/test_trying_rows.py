"""The report's form, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.explain.helpers import FEATURES, NATIVE, RAW_TREE, customers
from tests.explain.orders import COLUMNS, orders

# They differ only past any length that is shown, or have what a field cannot hold.
LONG = ["x" * 90 + "a", "x" * 90 + "b", "y" * 400 + "c", "y" * 400 + "d", "two\nlines"]
BOOSTED = {"algorithm": "boosting", "n_trees": 5, "early_stopping_rounds": 0}


@pytest.fixture(scope="module")
def models(site):
    rows = [{"sex": sex, "y": int(sex == "male")} for sex in ["male", "female", "female"] * 10]
    site.train("try-sex", rows, params=RAW_TREE)
    site.train("try-boosted", customers(300, 0), "left", features=FEATURES, params=BOOSTED)


def open_report(page, model, query=""):
    page.goto(f"models/{model}/versions/1/report{query}")


def press(page, button):
    with page.expect_navigation():
        page.locator(f"button:text-is({button!r})").click()


def explain(page, values):
    for name, text in values.items():
        field(page, name).fill(text)
    press(page, "Explain")


def field(page, name):
    return page.locator(f".fields label:has(bdi:text-is({name!r})) :is(input, textarea)")


def reasons(page):
    return [text.strip() for text in page.locator(".reasons td:last-child").all_inner_texts()]


def number(text):
    return float(text.replace(",", "").removesuffix("%"))


def assert_shows(text, figure):
    assert abs(number(text) - figure) <= 0.501 * 10 ** -len(text.partition(".")[2])


@pytest.mark.parametrize("has_script", [True, False])
@pytest.mark.usefixtures("models")
def test_after_back_the_form_and_the_answer_agree(visit, site, has_script):
    page = visit(site, java_script_enabled=has_script)
    open_report(page, "try-sex")
    explain(page, {"sex": "male"})
    explain(page, {"sex": "female"})
    for move, sex, outcome in ((page.go_back, "male", 1), (page.go_forward, "female", 0)):
        move()
        expect(page.locator(".outcome")).to_have_text(f"y: class {outcome}")
        expect(field(page, "sex")).to_have_value(sex)


@pytest.mark.usefixtures("models")
def test_a_page_that_the_browser_kept_whole_gets_its_own_row_back(page):
    open_report(page, "try-sex")
    explain(page, {"sex": "male"})
    field(page, "sex").fill("female")
    # Chromium keeps no page that answered a form, but other browsers may.
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(field(page, "sex")).to_have_value("male")


@pytest.mark.usefixtures("models")
def test_the_row_stays_when_another_tree_is_shown(page):
    open_report(page, "try-boosted")
    explain(page, {"plan": "pro", "age": "41"})
    answer = page.locator("#answer").inner_text()
    page.get_by_label("Tree", exact=True).fill("3")
    press(page, "Show")
    expect(page.locator("#tree")).to_have_text("Tree 3")
    expect(field(page, "age")).to_have_value("41")
    assert page.locator("#answer").inner_text() == answer
    explain(page, {"age": "20"})
    expect(page.locator("#tree")).to_have_text("Tree 3")
    assert "?" not in page.url


def test_the_row_stays_when_a_node_is_followed(page, site):
    rows = [{"x": at, "y": 2.5**at} for at in range(40)]  # Each split cuts off one row.
    site.train("try-deep", rows, params=RAW_TREE | {"max_depth": 50})
    open_report(page, "try-deep")
    explain(page, {"x": "3"})
    answer, link = page.locator("#answer").inner_text(), page.locator(".tree button").first
    page.evaluate("document.querySelectorAll('.tree details').forEach(fold => fold.open = true)")
    node = link.get_attribute("value")
    link.click()
    expect(page.locator("#tree")).to_have_text(f"The tree, from node #{node}")
    assert page.locator("#answer").inner_text() == answer
    press(page, "Back to the root")
    expect(page.locator("#tree")).to_have_text("The tree")
    expect(field(page, "x")).to_have_value("3")


def test_each_suggestion_is_its_own_category(visit, prefixed):
    site, page = prefixed, visit(prefixed)
    rows = [{"job": job, "y": f"at {at}"} for at, job in enumerate(LONG)] * 5
    params = RAW_TREE | {"encoding": NATIVE}
    site.train("try-long", rows, types={"job": "categorical"}, params=params)
    open_report(page, "try-long")
    suggested = page.locator("datalist option").evaluate_all("all => all.map(each => each.value)")
    for text, job in zip(suggested, sorted(LONG), strict=True):
        explain(page, {"job": text})
        expect(page.locator(".outcome")).to_have_text(f"y: at {LONG.index(job)}")
        expect(page.locator("#answer .notices")).to_have_count(0)


@pytest.mark.usefixtures("models")
def test_an_unseen_value_can_be_tried_among_few_categories(page):
    open_report(page, "try-sex")
    explain(page, {"sex": "<b>other"})
    expect(page.locator("#answer .notices")).to_contain_text('"<b>other" did not occur in training')
    expect(page.locator(".chances")).to_have_text("class 0 66.7% class 1 33.3%")


@pytest.mark.parametrize(
    ("model", "row", "figure"),
    [
        ("try-sex", {"sex": "male"}, r"[+-]?\d+\.\d%"),
        ("try-boosted", {"plan": "pro", "age": "41"}, r"[+-]?\d\.\d+"),
    ],
)
@pytest.mark.usefixtures("models")
def test_a_column_of_reasons_has_one_precision_and_adds_up(page, model, row, figure):
    open_report(page, model)
    explain(page, row)
    *parts, total = figures = reasons(page)
    assert all(re.fullmatch(figure, text) for text in figures)
    (decimals,) = {len(text.removesuffix("%").partition(".")[2]) for text in figures}
    assert abs(sum(map(number, parts)) - number(total)) <= len(figures) * 10**-decimals / 2
    if total.endswith("%"):
        expect(page.locator(".chances tr").first).to_have_text(f"class 1 {total}")


def test_the_serving_version_answers_by_its_promoted_threshold(visit, prefixed):
    site, page = prefixed, visit(prefixed)
    site.train("try-promoted", [{"x": 0, "y": y} for y in (True, False, False)], params=RAW_TREE)
    alias = {"version": 1, "threshold": 0.25}
    site.http.put("/models/try-promoted/aliases/production", json=alias)
    open_report(page, "try-promoted")
    explain(page, {})
    assert site.predict("try-promoted", [{}])["predictions"] == [True]
    expect(page.locator(".outcome")).to_have_text("y: true")
    expect(page.locator(".estimate")).to_have_text("Promoted threshold for true: 25.0%")


def test_the_form_takes_every_kind_of_column(visit, prefixed):
    site, page = prefixed, visit(prefixed)
    rows = orders(400, 0)
    for at, row in enumerate(rows):
        row |= {"price": f"€{at % 7},50", "cost": row["cost"] + at % 7 / 6}
    params = RAW_TREE | {"min_samples_leaf": 3, "validation_fraction": 0.2}
    site.train("try-orders", rows, "cost", features=[*COLUMNS, "price"], params=params)
    row = {
        "tags": ["gift", "<b>vip"],
        "note": "the parcel came\nbroken",
        "ordered": "2025-03-07",
        "sent": "2025-03-18",
        "call": "1:10:00",
        "price": "6,5 EUR",
    }
    body = {"model": "try-orders", "rows": [row | {"user": {"plan": "pro"}}], "interval": 0.9}
    expected = site.http.post("/explain", json=body).json()
    open_report(page, "try-orders")
    expect(page.locator(".tree")).to_contain_text("tags has <b>vip")
    expect(field(page, "price")).to_have_attribute("placeholder", re.compile("12,5 EUR"))
    explain(page, row | {"tags": "gift, <b>vip", "user.plan": "pro"})

    expect(field(page, "note")).to_have_value(row["note"])
    assert_shows(page.locator(".outcome b").inner_text(), expected["predictions"][0])
    ends = page.locator(".estimate").inner_text().removeprefix("90% interval: ").split(" to ")
    for text, end in zip(ends, expected["intervals"][0], strict=True):
        assert_shows(text, end)
    for text, reason in zip(reasons(page)[1:6], expected["reasons"][0], strict=True):
        assert_shows(text, reason["contribution"])
    for table, name, word in ((0, "tags", "<b>vip"), (1, "note", "broken")):
        assert expected["words"][0][name][0]["word"] == word
        expect(page.locator(".words").nth(table).locator("tr").first).to_have_text(f"{word} up")


def test_a_total_follows_its_exposure(visit, prefixed):
    site, page = prefixed, visit(prefixed)
    rows = [{"car": at % 2, "years": 1 + at % 3, "y": at % 2 * 3 + at % 3} for at in range(90)]
    site.train("try-rates", rows, exposure="years", params=BOOSTED | {"loss": "poisson"})
    open_report(page, "try-rates")
    explain(page, {"car": "1", "years": "2.5"})
    (total,) = site.predict("try-rates", [{"car": 1, "years": 2.5}])["predictions"]
    assert_shows(page.locator(".outcome b").inner_text(), total)
    expect(page.locator(".reasons")).to_contain_text("years 2.5")


def test_quantiles_are_listed(visit, prefixed):
    site, page = prefixed, visit(prefixed)
    params = BOOSTED | {"quantiles": [0.1, 0.9]}
    site.train("try-quantiles", customers(300, 0), "spend", features=["age"], params=params)
    open_report(page, "try-quantiles")
    explain(page, {"age": "41"})
    expected = site.predict("try-quantiles", [{"age": 41}])
    for level, value in zip(expected["quantile_levels"], expected["quantiles"][0], strict=True):
        line = page.locator(".estimate", has_text=f"Quantile {level}:").inner_text()
        assert_shows(line.split()[-1], value)


@pytest.mark.parametrize(
    ("form", "cause"),
    [(b"c0=%3Cb%3Eold", "is not a number"), (b"node=-1", "whole numbers"), (b"c0=%ff", "UTF-8")],
)
@pytest.mark.usefixtures("models")
def test_a_bad_row_is_answered_on_the_page(site, form, cause):
    answer = site.http.post("/models/try-boosted/versions/1/report/row", content=form)
    assert answer.status_code == 422
    assert cause in answer.text
    assert "<b>old" not in answer.text
    policy = answer.headers["content-security-policy"]
    assert re.search("default-src 'none';.* script-src 'sha256-[^' ]+';", policy)
