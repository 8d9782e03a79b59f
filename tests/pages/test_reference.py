"""/docs in a browser, as a new user goes through it."""

import gzip

from playwright.sync_api import expect


def operation_of(page, name):
    block = page.locator(f".opblock[id$='-{name}']")
    block.locator(".opblock-summary-control").click()
    block.locator(".try-out__btn").click()
    return block


def execute(page, block):
    with page.expect_response(lambda answer: "/docs" not in answer.url) as sent:
        block.locator(".execute").click()
    expect(block.locator(".live-responses-table")).to_contain_text(str(sent.value.status))
    return sent.value


def run(page, name):
    block = operation_of(page, name)
    answer = execute(page, block)
    block.locator(".opblock-summary-control").click()  # An open operation slows the others.
    return answer


def test_the_first_examples_work_in_order(visit, prefixed):
    page = visit(prefixed)
    page.goto("docs")
    assert run(page, "train").json()["status"] == "succeeded"
    assert run(page, "predict").json()["predictions"] in ([False], [True])
    dataset = run(page, "upload_dataset").json()
    batch = run(page, "start_batch").json()
    assert (batch["dataset"], batch["status"]) == (dataset["id"], "succeeded")
    assert run(page, "get_dataset").json() == dataset


def test_a_gzipped_file_can_be_uploaded(page):
    page.goto("docs")
    block = operation_of(page, "upload_dataset")
    block.locator(".opblock-section-request-body select.content-type").select_option("text/csv")
    packed = gzip.compress(b"plan,age\nfree,23\npro,41\nteam,29\n")
    file = {"name": "customers.csv.gz", "mimeType": "application/gzip", "buffer": packed}
    block.locator("input[type=file]").set_input_files(file)
    answer = execute(page, block)
    assert (answer.status, answer.json()["rows"]) == (201, 3)
    page.get_by_role("link", name="All models").click()
    expect(page.locator("h1")).to_have_text("Models")
