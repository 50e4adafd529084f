"""A small shop, a client of the API, and Chromium."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import Login, binary, run
from harness.api import Api
from testbed import install

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * 127.0.0.1",
]


@pytest.fixture
def orders(mongod):
    orders = mongod.client().shop.orders
    orders.insert_many(
        [
            {"_id": 1, "customer": "ada", "total": 45, "items": [{"sku": "teapot"}], "gift": True},
            {"_id": 2, "customer": "bo", "total": 8.5, "items": [{"sku": "cup"}, {"sku": "tea"}]},
            {"_id": 3, "customer": "ada", "total": 38, "items": []},
            {"_id": 4, "customer": "cy", "total": 12, "items": [], "gift": None},
        ]
    )
    return orders


@pytest.fixture
def spending():
    return """IN-ENGINE: mongodb(db <- 'shop', collection <- 'orders'),
OUT-ENGINE: redis(database <- 0),
OUT._k <- 'customer:' + IN.customer, OUT.orders <- COUNT(), OUT.spent <- SUM(IN.total)"""


@pytest.fixture
def api(gateway):
    return Api(gateway)


@pytest.fixture(scope="session")
def users():
    """Their configuration, an admin's login, and that of one who may read `spending` alone."""
    admin, reader = Login("ann", "pässword: 1"), Login("rob", "reader's")
    tables = ['[roles.ann]\nadmin = true\n[roles.rob]\nviews = ["spend*"]']
    for it in (admin, reader):
        tables.append(run(binary(), "user", it.user, "--role", it.user, stdin=it.password).check())
    return "\n".join(tables), admin, reader


@pytest.fixture(scope="module")
def browser():
    program, env = install.chromium()
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, env={**os.environ, **env}, args=OFFLINE
        )


@pytest.fixture
def page(browser):
    """It fails the test at a script's error, or a breach of the content security policy."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda it: "Security Policy" in it.text and faults.append(it.text))
        yield page
    assert faults == []


@pytest.fixture
def snap(page):
    """Saves the page in light and dark, if `$NOTAQL_SCREENSHOTS` names a folder."""

    def save(name):
        if folder := os.environ.get("NOTAQL_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=True)

    return save
