from playwright.sync_api import expect

from tests.dashboard.reading import PAGES, read
from tests.support.documents import commit, result, run, sha
from tests.support.histories import configure, store_at_once

NAME = '<img src=x onerror="alert(1)">'


def fill(server):
    """Ours slows down at commit 6, and so falls behind its rival."""

    def results(index):
        values = {"triton": 13 if index >= 6 else 10, NAME: 11}
        return [result(v, benchmark=NAME, provider=p, params={"n": n}) for p, v in values.items() for n in (1, 2)]

    tags = {2: ["v1.0"], 10: ["v1.1"]}
    store_at_once(server, [run(i, results(i), commit=commit(i, tags=tags.get(i, []))) for i in range(12)])


def test_the_pages_choose_the_last_release_and_say_what_is_missing(sqlite_server):
    fill(sqlite_server)
    assert "Name those that are not yours in the settings" in read(sqlite_server, "/lead").text
    assert "for provider = triton (2 of 4 cells)" in read(sqlite_server, "/alerts").text
    configure(sqlite_server, comparison_providers=[NAME])

    assert "slower in all 2 cells" in read(sqlite_server, "/alerts").text
    assert "No change was confirmed" in read(sqlite_server, "/report").text
    release = read(sqlite_server, "/report", head="v1.1")
    assert f"{NAME} 30% slower" in release.text
    assert f"{PAGES}/commits/{sha(6)}" in release.urls()
    for head in ("V1.1", sha(10), sha(7)):
        assert "from v1.0 at" in read(sqlite_server, "/report", head=head).text
    mistyped = read(sqlite_server, "/report", 404, base="v0.9")
    assert "in a clone that has it" in mistyped.text
    assert any(attributes.get("value") == "v0.9" for _, attributes in mistyped.elements)
    gone = read(sqlite_server, "/lead", 404, benchmark="deleted")
    assert ("no benchmark 'deleted'" in gone.text, ("benchmark", NAME) in gone.options) == (True, True)
    assert f"overtaken at {sha(6)[:8]}" in read(sqlite_server, "/lead", benchmark=NAME).text


def test_from_a_release_to_the_lead_and_a_case_on_a_phone(sqlite_server, page):
    fill(sqlite_server)
    configure(sqlite_server, comparison_providers=[NAME])
    page.set_viewport_size({"width": 390, "height": 800})

    def fits():
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto(f"{sqlite_server.url}{PAGES}/report")
    page.get_by_label("From").fill("v1.0")
    page.get_by_role("button", name="Report").click()
    expect(page.locator("#means")).to_contain_text("30% slower")
    assert fits()
    page.get_by_role("link", name="Lead over rivals").click()
    page.locator("#rivalries").get_by_role("link", name=NAME).click()
    expect(page.locator("#cases tbody tr")).to_have_count(2)
    expect(page.locator("#over-time .legendtext")).to_have_text(f"vs {NAME}")
    expect(page.locator("#over-time .xtick").last).to_contain_text("2026-01-01")
    assert fits()
    page.locator("#cases a.plain").first.click()
    expect(page.get_by_role("checkbox", name=NAME)).to_be_checked()
