"""A real browser, and servers for it. A test that takes `page` runs once on each `site`."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import find_program
from tests.support.server import PATIENCE, Server

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("plain-pages")) as server:
        yield server


@pytest.fixture(scope="session")
def prefixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefixed-pages")
    with Server(folder, api_keys="the-key", root_path="/ml/trees") as server:
        server.http.headers["X-API-Key"] = "the-key"
        yield server


@pytest.fixture(scope="module", params=["plain", "prefixed"])
def site(request):
    """All page tests share these two servers, so give each model a name of its own."""
    return request.getfixturevalue(request.param)


# Playwright holds the thread's event loop while it runs, and other files' tests need that.
@pytest.fixture(scope="module")
def browser():
    program = find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a tab for a server, with options for its context, such as `java_script_enabled`.

    The test fails on an error in the console, a dialog, or a request outside the prefix.
    """
    faults = []

    def open_tab(server, **options):
        home = f"{server.url}{server.env.get('CATTREE_ROOT_PATH', '')}/"
        if key := server.http.headers.get("X-API-Key"):
            options["http_credentials"] = {"username": "", "password": key}
        context = contexts.enter_context(browser.new_context(base_url=home, **options))
        context.set_default_timeout(PATIENCE * 1000)
        page, own = context.new_page(), (home, "data:", f"blob:{server.url}")
        page.on("console", lambda said: _is_error(said) and faults.append(said.text))
        page.on("response", lambda answer: _is_lost_asset(answer) and faults.append(answer))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent))
        return page

    with ExitStack() as contexts:
        yield open_tab
    assert faults == []


@pytest.fixture
def page(visit, site):
    return visit(site)


def _is_error(said):
    """A page's own status is for its test to judge."""
    return said.type == "error" and "the server responded with a status" not in said.text


def _is_lost_asset(answer):
    return answer.status >= 400 and answer.request.resource_type not in ("document", "fetch")
