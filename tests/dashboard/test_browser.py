import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.reading import PAGES
from tests.dashboard.story import COMMITS, HOSTILE, SLOWDOWN, hostile_story
from tests.support.documents import H200, result, run, sha
from tests.support.servers import server_in_process
from tests.support.waiting import eventually


def drawn(page, count=None):
    """Wait for the page's figures, of which there must be `count`."""
    page.wait_for_load_state()
    expect(page.locator("figure:not([data-drawn])")).to_have_count(0)
    if count is not None:
        expect(page.locator("figure .main-svg .cartesianlayer")).to_have_count(count)


def choose(page, label, value):
    with page.expect_navigation():
        page.get_by_role("combobox", name=label, exact=True).select_option(value)
    drawn(page)


def point_at(page, target):
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.move(*middle, steps=2)
    expect(page.locator(".hovertext")).to_be_visible()
    return middle


def every_page(server):
    alert = server.items("/alerts", kind="regression")[0]
    paths = ["", "/alerts", "/benchmarks", "/runners", "/compare", "/search?q=i", f"/alerts/{alert['id']}"]
    paths += [f"/series/{alert['series_id']}", "/commits/main"]
    paths.append(
        f"/benchmark?{server.http.build_request('GET', '/', params={'name': alert['benchmark']}).url.query.decode()}"
    )
    return [server.url + PAGES + path for path in paths]


@pytest.fixture
def untriaged(storied):
    yield storied
    storied.post("/alerts/triage", json={"ids": [a["id"] for a in storied.items("/alerts")], "triage": None})


def test_from_the_overview_to_an_alert_its_triage_and_a_comparison(untriaged, page):
    page.goto(untriaged.url)
    drawn(page, 1)
    page.locator("#open").get_by_role("link", name="silu_and_mul").click()

    expect(page.locator("#since")).to_contain_text(f"Commit {SLOWDOWN}")
    drawn(page, 3)
    expect(page.locator("#where .heatmap-label")).to_have_count(8)
    expect(page.locator("#history .plot").get_by_text(sha(SLOWDOWN)[:8])).to_have_count(1)
    choose(page, "Rows", "dtype")
    expect(page.locator("#where .ytitle")).to_have_text("dtype")

    page.get_by_label("Note").fill("Worth it")
    page.get_by_label("Note").press("Enter")
    page.get_by_role("button", name="Accept as expected").click()
    expect(page.locator("#state")).to_contain_text("expected")
    expect(page.locator("#triage tr")).to_have_count(1)
    expect(page.locator("#triage tr")).to_contain_text("Worth it")

    page.get_by_role("link", name="Compare every cell").click()
    expect(page.locator("#table tbody tr").first).to_contain_text("regressed")
    drawn(page, 1)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#open .alert-link b")).to_have_text(["rope", "rope"])


def test_a_flag_in_the_grid_opens_the_history_and_a_point_its_commit(storied, page):
    page.goto(storied.url + PAGES)
    page.locator(".grid").get_by_role("link", name="silu_and_mul").click()
    expect(page).to_have_url(re.compile("/series/"))
    drawn(page, 1)

    middle = point_at(page, page.locator(".xy .scatterlayer .point").first)
    expect(page.locator(".hovertext")).to_contain_text("Commit 0")
    page.mouse.click(*middle)

    expect(page).to_have_url(f"{storied.url}{PAGES}/commits/{sha(0)}")


def test_a_view_is_its_url_and_the_back_button_works(storied, page):
    page.goto(f"{storied.url}{PAGES}/benchmark?name=silu_and_mul")
    choose(page, "Show", "bandwidth")
    shared = page.url
    choose(page, "Along", "dtype")
    expect(page.locator(".barlayer .point")).to_have_count(4)
    expect(page.get_by_role("combobox", name="Along")).to_be_focused()

    page.go_back()

    expect(page).to_have_url(shared)
    expect(page.get_by_role("combobox", name="Along")).to_have_value("batch")
    expect(page.locator(".ytitle")).to_have_text("bandwidth (GB/s)")
    expect(page.locator(".xtitle")).to_have_text("batch")


def test_a_comparison_sorts_and_filters(storied, page):
    page.goto(f"{storied.url}{PAGES}/compare")
    page.get_by_label("Base", exact=True).fill(sha(0)[:7])
    choose(page, "GPU", H200)
    rows = page.locator("#table tbody tr")
    expect(rows.first).to_contain_text("failed")

    page.get_by_label("Filter the table").fill("torch dtype=bf16")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(8)
    page.get_by_role("link", name="Head").click()
    expect(rows.first).to_contain_text("batch=4096 dim=4096")
    page.get_by_role("link", name="Head").click()
    expect(rows.first).to_contain_text("batch=1 ")
    expect(rows).to_have_count(8)


def test_alerts_are_filtered_and_triaged_together(untriaged, page):
    page.goto(f"{untriaged.url}{PAGES}/alerts")
    choose(page, "Kind", "failure")
    expect(page.get_by_role("button", name="Mark as noise")).to_be_hidden()

    page.get_by_label("Select all").check()
    expect(page.locator(".bulk")).to_contain_text("2 selected")
    page.get_by_role("button", name="Mark as noise").click()

    expect(page.get_by_role("heading", name="0 open alerts")).to_be_visible()
    decided = {(alert["kind"], alert["triage"]) for alert in untriaged.items("/alerts")}
    assert decided == {("failure", "noise"), ("regression", None)}


def test_the_keyboard_walks_the_grid_and_searches(storied, page):
    page.goto(storied.url + PAGES)
    page.locator("#open a").last.focus()
    for key in ("Tab", "ArrowDown", "ArrowLeft", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Commit {COMMITS - 3}")

    for text, heading in ((sha(3)[:6], "Commit 3"), ("ROPE", "rope"), ("absent", "Search for “absent”")):
        page.wait_for_load_state()
        page.keyboard.press("/")
        page.keyboard.type(f"{text}\n")
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)


def test_figures_follow_the_theme_and_a_choice_is_kept(storied, page):
    label, light, dark = page.locator(".legendtext").first, "rgb(26, 31, 41)", "rgb(227, 231, 238)"
    page.emulate_media(color_scheme="dark")
    page.goto(storied.url + PAGES)
    expect(label).to_have_css("fill", dark)

    page.get_by_label("Switch between light and dark").click()
    expect(label).to_have_css("fill", light)
    page.reload()
    expect(label).to_have_css("fill", light)

    page.get_by_label("Switch between light and dark").click()
    expect(label).to_have_css("fill", dark)


def test_the_trend_lies_under_the_grid_at_any_width(storied, page):
    offset = """() => {
        const middle = (selector) => {
            const box = document.querySelector(selector).getBoundingClientRect();
            return box.x + box.width / 2;
        };
        return Math.abs(middle(".strip a:last-child") - middle(".xy .trace:first-child .point:last-child"));
    }"""
    page.goto(storied.url + PAGES)
    drawn(page, 1)

    for width in (1000, 800):
        page.set_viewport_size({"width": width, "height": 900})
        eventually(lambda: page.evaluate(offset) < 2)


def test_every_page_fits_a_phone(storied, page):
    page.set_viewport_size({"width": 390, "height": 800})
    for url in every_page(storied):
        page.goto(url)
        drawn(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, url


@pytest.mark.parametrize("width", [320, 390])
def test_markup_in_names_stays_text_in_pages_and_plots(sqlite_server, page, width):
    sqlite_server.store(*hostile_story())
    page.set_viewport_size({"width": width, "height": 800})

    for url in every_page(sqlite_server):
        page.goto(url)
        drawn(page)
        expect(page.locator("main")).to_contain_text(HOSTILE[:20])
        expect(page.locator("main img, .plot a, .plot tspan[style*=bold], a[href^=javascript]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == width, url
        if page.locator(".scatterlayer .point").count():
            point_at(page, page.locator(".scatterlayer .point").first)
            expect(page.locator(".hovertext")).to_contain_text(HOSTILE[:20])
            expect(page.locator(".hovertext a")).to_have_count(0)
    expect(page.locator(".xtitle")).to_contain_text(HOSTILE[:59])


def test_the_policy_stops_a_script_that_got_into_a_page(storied, page, problems):
    page.goto(f"{storied.url}{PAGES}/runners")

    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=data:, onerror=window.ran=1>')")

    assert page.evaluate("window.ran") is None
    problems.clear()


def test_signing_in_triaging_and_signing_out_under_a_path_prefix(sqlite_server, page, problems):
    sqlite_server.store(*(run(index, [result(20 if index >= 6 else 10)]) for index in range(10)))
    (alert,) = sqlite_server.items("/alerts")
    token = sqlite_server.token("maintainer", name="triage bot")

    with server_in_process(sqlite_server.database_url, "--public-url", "http://127.0.0.1/perf") as server:
        assert page.goto(f"{server.url}/perf{PAGES}/alerts/{alert['id']}").status == 401
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("unknown or has been revoked")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        drawn(page, 1)

        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#triage tr")).to_contain_text("triage bot")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()

    problems[:] = [problem for problem in problems if "401" not in str(problem)]
