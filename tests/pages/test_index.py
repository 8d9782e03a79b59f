"""The index, the lists that it shares with the overview, and the error pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.explain.helpers import customers
from tests.support.server import PATIENCE

ROWS = [{"c": "x", "y": "a"}, {"c": "z", "y": "b"}]
BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
JAVA = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"


@pytest.fixture(scope="module")
def failure(site):
    """A job of the model `many` that failed, and after which 21 more made a version each."""
    body = {"model": "many", "target": "<b>long gone</b>", "rows": ROWS}
    job = site.http.post("/train", params={"wait": PATIENCE}, json=body).json()["job"]
    for _ in range(21):
        site.train("many", ROWS)
    return job


def test_the_serving_version_is_marked_with_and_without_an_alias(page, site, failure):
    for serving, other in ((21, 2), (2, 21)):
        page.goto("")
        mark = page.locator("#model-many .serving")
        expect(mark).to_have_text(f"serving version {serving}")
        assert site.predict("many", ROWS)["version"] == serving
        page.goto(f"models/many/versions/{other}/report")
        expect(page.locator(".serving")).to_have_count(0)
        page.get_by_role("link", name=f"version {serving}", exact=True).click()
        expect(page.locator("h1")).to_contain_text(re.compile(rf"version {serving}\s+serving"))
        site.http.put("/models/many/aliases/production", json={"version": 2})
    site.http.delete("/models/many/aliases/production")


@pytest.mark.parametrize(("path", "n_pages"), [("", 2), ("models/many/overview", 3)])
def test_an_old_failure_is_reached_by_its_status_and_by_leafing(page, failure, path, n_pages):
    row = page.locator(f"#job-{failure}")
    page.goto(path)
    for _ in range(n_pages - 1):
        expect(row).to_have_count(0)
        with page.expect_navigation():
            page.get_by_role("link", name="Older jobs").click()
    expect(row).to_contain_text("<b>long gone</b>")
    page.locator("#job-list").get_by_role("link", name="Newest").click()
    expect(row).to_have_count(0)
    page.get_by_role("link", name=re.compile(r"^\d+ failed$")).click()
    expect(row).to_contain_text("<b>long gone</b>")
    expect(page.locator("#job-list .succeeded")).to_have_count(0)


def test_the_overview_leafs_through_versions_and_history(page, failure):
    page.goto("models/many/overview")
    seen, versions = set(), page.locator("#version-list tbody tr")
    for is_last in (False, False, True):
        expect(page.locator("#version-21 .serving")).to_be_visible()
        seen.update(versions.evaluate_all("rows => rows.map(row => row.id)"))
        older = page.get_by_role("link", name="Older versions")
        expect(older).to_have_count(0 if is_last else 1)
        if not is_last:
            with page.expect_navigation():
                older.click()
    assert seen == {f"version-{number}" for number in range(1, 22)}
    for _ in range(2):
        with page.expect_navigation():
            page.get_by_role("link", name="Older events").click()
    expect(page.locator("#history-list tbody tr").last).to_contain_text("version 1 trained")
    expect(versions).to_have_count(2)


def test_progress_moves_and_the_page_stays_as_it_was_left(page, site, failure):
    params = {"algorithm": "boosting", "n_trees": 100_000, "early_stopping_rounds": 0}
    body = {"model": "slow", "target": "spend", "rows": customers(2000, 0), "params": params}
    job = site.http.post("/train", json=body).json()["id"]
    try:
        assert page.goto("models/slow/overview").status == 404
        expect(page.locator("main")).to_contain_text(f"queued or running: GET /jobs/{job}")
        page.set_viewport_size({"width": 900, "height": 400})
        page.goto("")
        page.locator("#model-many").get_by_text("13 older").click()
        oldest = page.locator("#model-many").get_by_label("Version 1", exact=True)
        oldest.focus()
        top = oldest.bounding_box()["y"]
        bar = page.locator(f"#job-{job} progress")
        expect(bar).not_to_have_attribute("value", bar.get_attribute("value"))
    finally:
        site.http.post(f"/jobs/{job}/cancel")
    expect(page.locator(f"#job-{job}")).to_contain_text("cancelled")
    expect(page.locator("[data-live]")).to_have_count(0)
    expect(oldest).to_be_visible()
    expect(oldest).to_be_focused()
    assert oldest.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_missing_version_has_a_page_that_leads_to_its_model(page, failure):
    assert page.goto("models/many/versions/99/report").status == 404
    expect(page.locator("main")).to_contain_text("has no version '99'")
    page.get_by_role("link", name="Overview of many").click()
    expect(page.locator("#serving")).to_contain_text("Serving version")


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("models/nobody/overview", 404, "no model named 'nobody'"),
        ("models/<i>x/overview", 422, "name"),
        ("<i>nowhere", 404, "no route '/<i>nowhere'"),
        ("?status=lost", 422, "status"),
        ("predict", 405, "takes POST"),
    ],
)
def test_other_errors_have_a_page_that_leads_to_the_index(page, path, status, cause):
    assert page.goto(path).status == status
    expect(page.locator("main")).to_contain_text(cause)
    expect(page.locator("main a, main i")).to_have_text(["All models"])
    page.get_by_role("link", name="All models").click()
    expect(page.locator("h1")).to_have_text("Models")


@pytest.mark.parametrize("accept", ["*/*", "application/json", "text/html, application/json", JAVA])
def test_a_program_gets_json(site, accept):
    answer = site.http.get("/models/nobody/versions/1/report", headers={"Accept": accept})
    assert answer.headers["content-type"] == "application/problem+json"
    assert (answer.status_code, answer.json()["code"]) == (404, "unknown_model")


def test_only_a_form_gets_a_page_for_a_post(site):
    path, headers = "/models/nobody/versions/1/report/row", {"Accept": BROWSER}
    assert site.http.post(path, headers=headers).json()["code"] == "unknown_model"
    assert "All models" in site.http.post(path, headers=headers | {"Origin": site.url}).text


def test_the_page_for_a_wrong_key_still_asks_for_one(prefixed):
    answer = prefixed.http.get("/ml/trees/", headers={"Accept": BROWSER, "X-API-Key": "wrong"})
    assert answer.status_code == 401
    assert answer.headers["www-authenticate"].startswith("Basic")
    assert "give the key as the password" in answer.text
