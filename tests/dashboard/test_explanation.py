from playwright.sync_api import expect

from tests.dashboard.reading import PAGES
from tests.support.agents import ScriptedAgent
from tests.support.histories import configure, only_alert, store_at_once
from tests.support.launches import FAST, SPILLING, SPILLS, launching, spilling_history

NAME = '<img src=x onerror=alert(1)>"'
PAGE = """<style>p { color: rgb(1, 2, 3) }</style><p>The diff</p><img src="/healthz" onerror="document.title = 'ran'">
<script>document.title = "ran"</script>"""


def test_from_an_alerts_diagnosis_to_its_explanation_which_runs_no_script(sqlite_server, page, problems):
    def slower(index):
        return 1.38 if index >= 7 else 1

    old, new = (launching({**kernel, "name": NAME, "waves": 0.0005}) for kernel in (FAST, SPILLING))
    store_at_once(sqlite_server, spilling_history(after=[7], old=old, new=new))
    agent = ScriptedAgent(sqlite_server)
    while not (order := agent.lease())["explains"]:
        agent.answer(order, slower)
    configure(sqlite_server)  # waits until the alert stands on its commit

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{sqlite_server.url}{PAGES}/alerts/{only_alert(sqlite_server)['id']}")
    expect(page.locator("#diagnosis")).to_have_text(SPILLS.replace("rms_norm_kernel", NAME))
    expect(page.locator("#kernels .mono").first).to_have_attribute("title", NAME)
    expect(page.locator("#kernels [data-label=Waves]")).to_have_text("<0.01")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    agent.answer(order, slower, explanation={"page": PAGE})
    assert problems == []
    page.get_by_role("link", name="Read the explanation").click()  # the page has kept itself up to date

    expect(page.get_by_text("The diff")).to_have_css("color", "rgb(1, 2, 3)")
    page.wait_for_load_state()
    assert (page.title(), page.evaluate("origin")) == ("", "null")
    assert any("sandbox" in problem for problem in problems)
    problems.clear()
