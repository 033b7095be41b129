"""The status page, in a real browser."""

from contextlib import closing

import pytest

from support import tools
from support.browser import Browser
from support.plugins import LISTEN, address
from support.status import ask

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    try:
        made = Browser(tmp_path_factory.mktemp("browser"))
    except tools.UnavailableError as error:
        pytest.skip(str(error))
    with closing(made):
        yield made


@pytest.fixture
def browser(chromium):
    chromium.open("about:blank")
    chromium.resize(1280, 900)
    chromium.problems()
    return chromium


def test_the_page_follows_a_pipeline_and_says_when_it_is_gone(db, pipeline, browser):
    db.create_items(rows=0)
    for number in range(20):
        db.create_items(f"part_{number:02}", rows=0)
    pipeline.add_route(r"part_\d+", "parts")
    pipeline.settings["schema.change.backfill"] = False
    run = pipeline.follow(*LISTEN)
    browser.open(f"http://{address(run)}/")
    browser.wait_for("#phase", "following")
    browser.wait_for("#shape", "21 tables into 2")
    browser.wait_for("#lag-chart .curve")
    browser.wait_for("#range", "1–15 of 21 tables")

    browser.click("#next")
    browser.wait_for("#range", "16–21 of 21 tables")
    browser.type("#search", "PART_1")
    browser.wait_for("#range", "1–10 of 10 found among 21")
    db.add_items([1, 2, 3], "part_17")
    browser.click("#sort [value=changes]")
    browser.wait_for("#tables tr:first-child", f"part_17 → {db.name}.parts")
    browser.wait_for("#figures", "3 since the start")

    db.execute("ALTER TABLE items ADD n INT DEFAULT 6")
    browser.wait_for("#attention", f"inlet resnapshot {db.name}.items")
    browser.wait_for("#events", "schema change")
    browser.click("#kind [value=warning]")
    assert set(browser.texts("#events .pill")) == {"warning"}

    loaded = browser.evaluate("performance.getEntriesByType('resource').map(it => it.name)")
    assert all(url.startswith(f"http://{address(run)}/") for url in loaded)
    browser.resize(380, 700)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380
    assert browser.problems() == []
    run.stop()
    browser.wait_for("#offline", "This is how it was at")
    assert browser.texts("#phase") == ["unreachable"]


def test_a_copy_has_a_bar(db, pipeline, browser):
    db.create_items(rows=5000)
    db.execute("ANALYZE TABLE items")
    pipeline.cap_copy(50)
    browser.open(f"http://{address(pipeline.start(*LISTEN))}/")
    browser.wait_for("#copy", "1 table left")
    browser.wait_for("#tables .pill", "copying")
    browser.wait_for("#rate-chart .curve.second")
    assert 0 < browser.evaluate("document.querySelector('progress').value") < 1


def test_names_and_messages_stay_text(db, pipeline, browser):
    db.create_items(MARKUP)
    pipeline.settings["name"] = MARKUP
    pipeline.settings["schema.change.backfill"] = False
    run = pipeline.follow(*LISTEN)
    db.execute(f"ALTER TABLE `{MARKUP}` ADD `<b>x` INT DEFAULT 6")
    browser.open(f"http://{address(run)}/")

    for place in ("#name", "#tables", "#attention", "#events"):
        browser.wait_for(place, MARKUP)
    browser.wait_for("#events", "<b>x")
    assert browser.evaluate("document.querySelectorAll('img, b').length") == 1
    assert browser.problems() == []
    policy = ask(run, "/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_the_page_asks_for_a_token_and_keeps_it_for_the_tab(db, pipeline, browser):
    db.create_items()
    run = pipeline.follow(*LISTEN, env={"INLET_TOKEN": "steer", "INLET_READ_TOKEN": "look"})
    browser.open(f"http://{address(run)}/")
    browser.wait_for("#login")
    assert browser.texts("#refused, main") == []

    browser.type("#token", "wrong\n")
    browser.wait_for("#refused")
    browser.type("#token", "look\n")
    browser.wait_for("#tables", f"{db.name}.items")
    browser.open(f"http://{address(run)}/")
    browser.wait_for("#tables", f"{db.name}.items")
    assert browser.texts("#login") == []
