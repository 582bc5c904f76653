"""What a maintainer does with the pages in a week, in a browser. The tests share one server and one history."""

import csv
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.reading import PAGES
from tests.dashboard.story import LATE_GPU_FROM, SHAPES, week_story
from tests.support.agents import ScriptedAgent, trigger
from tests.support.commands import KERNELGAUGE, kernelgauge
from tests.support.documents import H100, H200, sha
from tests.support.git import ScratchRepository
from tests.support.histories import configure, history, measured, only_alert, store_at_once
from tests.support.servers import server_in_thread

SCRIPTS = {
    "works.py": "import kernelgauge as kg\nkg.record('norm', 7.0, unit='us', params={'dim': 64})",
    "crashes.py": "raise ValueError('no such tile')",
    "hangs.py": """import os, sys, time
print("\\x1b[32mcompiling with", sys.argv[2], end="")
while not os.path.exists(os.environ["GATE"]):
    time.sleep(0.05)
""",
    "kernelgauge.toml": 'scripts = ["works.py", "crashes.py", "hangs.py --api-key MADEUP123"]',
}


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    with server_in_thread(f"sqlite:///{tmp_path_factory.mktemp('week')}/kernelgauge.db") as server:
        store_at_once(server, week_story())
        yield server


@pytest.fixture
def visit(week, page):
    """Opens a page. Plotly takes longer to start than all the rest, so figures are drawn only with `drawn`."""

    def open_page(path, server=week, drawn=False):
        page.unroute_all()
        if not drawn:
            page.route(re.compile(r"(plotly\.min|figures)\.js"), lambda r: r.fulfill(content_type="text/javascript"))
        return page.goto(server.url + PAGES + path)

    return open_page


def control(page, label):
    return page.get_by_role("combobox", name=label, exact=True)


def choose(page, label, value):
    with page.expect_navigation():
        control(page, label).select_option(value)


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def click(page, target):
    with page.expect_navigation():
        target.click()


def link(page, name):
    return page.locator("main").get_by_role("link", name=name).first


def figure(page):
    return page.evaluate("JSON.parse(document.querySelector('figure script').textContent)")


def marked_commit(page):
    layout = figure(page)["layout"]
    (box,) = (shape for shape in layout["shapes"] if shape["type"] == "rect")
    return layout["xaxis"]["ticktext"][round(box["x0"] + 0.5)].partition("<br>")[0]


def series_id(server, benchmark, gpu, **params):
    return next(one["id"] for one in server.items("/series", benchmark=benchmark, gpu=gpu) if one["params"] == params)


def test_counts_and_exports_are_of_the_rows_shown(visit, page):
    visit(f"/compare?base={sha(5)}&gpu=H100")
    enter(page, "Filter the table", "rms dim=64")
    expect(page.locator(".counts b")).to_have_text(["1", "0", "0", "2", "0", "0"])

    click(page, page.locator(".counts a", has_text="same"))
    for _ in ("ascending", "descending"):
        click(page, page.get_by_role("link", name="Cell"))
    expect(page.locator("#table tbody .params")).to_have_text(["name=Llama 3 8B dim=64", "name=Llama dim=64"])

    exported = {}
    for name in ("CSV", "Markdown"):
        with page.expect_download() as download:
            link(page, name).click()
        exported[name] = download.value.path().read_text()
    shown = ["name=Llama 3 8B, dim=64", "name=Llama, dim=64"]
    assert [row["params"] for row in csv.DictReader(exported["CSV"].splitlines())] == shown
    assert re.findall("name=[^`]*", exported["Markdown"]) == shown


def test_each_control_of_a_comparison_keeps_the_others(visit, page):
    visit(f"/compare?base={sha(5)}&gpu=H200&verdict=regressed&sort=head&order=ascending")
    page.get_by_label("Filter the table").fill("llama")

    choose(page, "Benchmark", "rms_norm")
    choose(page, "GPU", H100)

    expect(control(page, "Benchmark").locator("option")).to_have_text(["every benchmark", "gemm", "rms_norm", "rope"])
    expect(page.get_by_label("Filter the table")).to_have_value("llama")
    expect(page.locator("#table tbody [data-label]")).to_have_text(["15.0 µs", "30.0 µs", "150 µs"])
    page.get_by_label("Base", exact=True).fill("")
    choose(page, "Base’s GPU", H200)
    expect(page.locator(".counts [aria-current]")).to_have_text("3slower")


def test_refs_and_filters_are_taken_as_they_are_shown(visit, page):
    visit("/compare?gpu=H100")
    page.get_by_label("Base", exact=True).fill(f" {sha(5)[:9].upper()}")
    enter(page, "Head", "#12")
    expect(page.locator("#summary header")).to_contain_text(f"#12 at {sha(101)[:8]} against {sha(5)[:8]}")

    enter(page, "Filter the table", "name=Llama 3")
    expect(page.locator("#table tbody .params span:first-child")).to_have_text(["name=Llama 3"] * 3)


def test_a_row_of_a_pull_request_leads_to_its_own_value(visit, page):
    for head, value in ((sha(100), "40.0 µs"), ("%2312", "30.0 µs")):
        visit(f"/compare?head={head}&gpu=H100&match=dim=64+name=Llama+3")
        click(page, page.locator("#table tbody a"))
        expect(page.locator(".figure-of-note b")).to_have_text(value)
        expect(control(page, "Branch")).to_have_value("#12")
    assert marked_commit(page) == sha(101)[:8]
    assert [trace["x"] for trace in figure(page)["data"] if trace.get("name") == "regressed"] == [[8]]

    click(page, link(page, "Other shapes"))
    expect(page.locator(".curves [aria-current] a")).to_have_text("30.0 µs")
    choose(page, "Branch", "main")
    expect(page.locator(".curves [aria-current] a")).to_have_text("15.0 µs")
    click(page, page.locator(".curves [aria-current] a"))
    choose(page, "Branch", "#12")
    expect(page.locator(".figure-of-note")).to_contain_text("the latest is 30.0 µs")


def test_search_takes_words_in_any_order_and_case_and_has_pages(visit, page):
    visit("/benchmarks")
    box = "Search benchmarks and commits"
    for text, heading in (
        ("NORM rms", "rms_norm"),
        ("RMSNorm", "rms_norm"),
        ("rc 1.7", "Tiles: make them smaller, step 7"),
    ):
        enter(page, box, text)
        expect(page.locator("h1")).to_have_text(heading)
    enter(page, box, "tiles ändere")
    expect(page.locator("#commits tr")).to_have_count(14)

    enter(page, box, "smaller tiles")
    expect(page.locator("#commits header .badge")).to_have_text("26")
    first = page.locator("#commits th").all_inner_texts()
    click(page, link(page, "Next page"))
    assert first + page.locator("#commits th").all_inner_texts() == [sha(index)[:8] for index in range(25, -1, -1)]


def test_linked_axes_are_in_each_row_and_label(week, visit, page):
    labels = [", ".join(map(str, shape)) for shape in SHAPES]
    visit("/benchmark?name=gemm", drawn=True)

    expect(page.locator(".xtick")).to_have_text(labels)
    expect(page.locator(".xtitle")).to_have_text("M, N, K")
    expect(page.locator(".curves tbody th")).to_have_text([str(size) for shape in SHAPES for size in shape])

    bar = page.locator(".barlayer .point").first.bounding_box()
    page.mouse.move(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2, steps=2)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.click(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2)
    expect(page).to_have_url(re.compile(rf"/series/\d+\?branch=main&at={sha(11)}"))

    visit(f"/alerts/{only_alert(week, benchmark='gemm')['id']}?x=M")
    assert figure(page)["layout"]["xaxis"]["ticktext"] == labels
    assert len(figure(page)["data"][0]["z"]) == 1


def test_a_gpu_that_lacks_the_commit_costs_neither_the_form_nor_the_slice(visit, page):
    visit("/benchmark?name=rms_norm&gpu=H100&at.name=Llama")
    choose(page, "Commit", sha(1))
    choose(page, "GPU", H200)
    expect(page.get_by_role("status")).to_contain_text(f"No run on {H200} at or before '{sha(1)[:8]}'")

    choose(page, "Commit", sha(6))

    expect(control(page, "name")).to_have_value("Llama")
    expect(page.locator(".curves tbody tr")).to_have_count(3)


def test_a_benchmark_and_a_history_lead_to_the_same_place(visit, page):
    visit(f"/benchmark?name=rms_norm&gpu=H200&commit={sha(6)}&x=name&at.dim=128")

    click(page, page.locator(".curves tr", has_text="8B").get_by_role("link"))
    assert marked_commit(page) == sha(6)[:8]
    with page.expect_navigation():
        page.get_by_label("Log scale").check()
    click(page, page.locator("h1 a"))

    for label, value in {"GPU": H200, "Commit": sha(6), "Along": "name", "dim": "128"}.items():
        expect(control(page, label)).to_have_value(value)
    expect(page.locator(".curves [aria-current] th")).to_have_text("Llama 3 8B")


def test_an_overlay_with_a_longer_history_is_whole_in_the_plot_and_the_table(week, visit, page):
    visit(f"/series/{series_id(week, 'rope', H200)}")
    with page.expect_navigation():
        page.get_by_label("H100").check()

    lengths = {trace["name"]: len(trace["x"]) for trace in figure(page)["data"] if "customdata" in trace}
    assert lengths == {"H200": 12 - LATE_GPU_FROM, "H100 80GB HBM3": 12}
    expect(page.locator("#values tbody tr", has_text="H100")).to_have_count(12)
    expect(page.locator("#values tbody tr", has_text="H200")).to_have_count(12 - LATE_GPU_FROM)


def test_a_branch_that_is_not_tracked_is_not_called_clean(week, visit, page):
    visit("")
    choose(page, "Branch", "topic")
    expect(page.locator("#untracked")).to_contain_text("topic is not tracked")
    expect(page.locator("main")).not_to_contain_text("Nothing is open")

    visit("/alerts?branch=topic")
    expect(page.locator("#untracked")).to_be_visible()
    listed = kernelgauge("alerts", "--branch", "topic", "--server", week.url, "--project", "kernels")
    assert (listed.returncode, "is not tracked" in listed.stderr) == (2, True)


def test_the_overviews_count_leads_to_as_many_alerts(sqlite_server, visit, page):
    stable = [measured(index, 1.5 if index >= 106 else 1, on={"branch": "stable"}) for index in range(100, 110)]
    store_at_once(sqlite_server, history(range(10), {6: 1.3}) + stable)
    configure(sqlite_server, tracked_branches=["stable"])
    assert len(sqlite_server.items("/alerts", open=True)) == 2
    visit("", sqlite_server)
    expect(page.locator("#open header .badge")).to_have_text("1")

    click(page, link(page, "Triage"))

    expect(page.locator("main h2")).to_have_text("1 open alert")


def test_the_runners_page_gains_a_job_and_a_failed_builds_log_shows_its_end(week, visit, page):
    agent = ScriptedAgent(week, gpu="NVIDIA L4")
    (first,) = trigger(week, 1, gpus=["L4"], backfill=True)
    visit("/runners")
    cancel_first = page.locator(f"#job-{first}").get_by_role("button")
    cancel_first.focus()

    agent.beat(order := agent.lease())
    (second,) = trigger(week, 2, gpus=["L4"], backfill=True)
    expect(page.locator("#jobs tbody .badge")).to_have_text(["queued", "measuring"])
    expect(cancel_first).to_be_focused()
    click(page, page.locator(f"#job-{second}").get_by_role("button"))
    expect(page.locator("#jobs tbody .badge")).to_have_text(["cancelled", "measuring"])

    click(page, link(page, f"backfill {first}"))
    log = (
        "".join(f"\x1b[1m[{n}/400]\x1b[0m nvcc\r\n" for n in range(400)) + "10%\r90%\r\x1b[01;31m\x1b[Kerror:\x1b[m a ;"
    )
    agent.report(order, "unbuildable", message="The build exited with code 2.", log=log)
    agent.leave()

    expect(page.locator(".facts .badge")).to_have_text("failed")
    assert page.locator(".log").inner_text().endswith("[399/400] nvcc\nerror: a ;")
    frame, text = (page.locator(part).bounding_box() for part in (".log", ".log pre"))
    assert text["y"] < frame["y"] < text["y"] + text["height"] < frame["y"] + frame["height"]
    expect(page.locator("[data-follow]")).to_have_count(0)


def test_a_job_shows_what_its_scripts_print_which_one_crashed_and_the_results(week, page, tmp_path):
    from kernelgauge_runners.evidence.cpu import describe_cpu

    repository = ScratchRepository.create(tmp_path / "scripts")
    asked = {"commit": repository.commit(files=SCRIPTS), "gpus": [describe_cpu().model]}
    (job,) = week.http.post("/api/v1/projects/scripts/jobs", json=asked).json()["items"]
    access = ("--server", week.url, "--project", "scripts")
    variables = {**os.environ, "GATE": str(tmp_path / "gate"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    page.goto(f"{week.url}/projects/scripts/jobs/{job['id']}")

    command = [*KERNELGAUGE, "agent", "--device", "cpu", "--once", *access]
    with subprocess.Popen(command, cwd=repository.path, env=variables):
        try:
            expect(page.locator(".log")).to_contain_text("compiling with REDACTED")
        finally:
            (tmp_path / "gate").touch()

    expect(page.locator(".facts .badge")).to_have_text("1 cell failed")
    expect(page.locator("#failures tr b")).to_have_text("crashes")
    expect(page.locator("#failures tr")).to_contain_text("no such tile")
    expect(page.locator("#results tbody tr")).to_contain_text(re.compile(r"norm\s+dim=64[\s\S]*7\.00 µs"))
    shown = kernelgauge("jobs", "show", job["id"], *access).stdout
    assert re.search(r"1 cell failed[\s\S]*crashes +error.*\nnorm\(dim=64\) +latency +7\.00 µs", shown)
    assert "MADEUP" not in shown


def test_a_bisection_stays_when_measuring_again_is_cancelled(sqlite_server, visit, page):
    store_at_once(sqlite_server, [*history(range(6)), measured(31, 1.1)])
    steps = len(ScriptedAgent(sqlite_server).drain(lambda index: 1.1 if index >= 19 else 1))
    alert = f"/alerts/{only_alert(sqlite_server)['id']}"
    page.set_viewport_size({"width": 390, "height": 800})
    visit(alert, sqlite_server)

    click(page, page.get_by_role("button", name="Measure again"))
    click(page, page.locator("#investigation tr", has_text="queued").get_by_role("link").first)
    click(page, page.get_by_role("button", name="Cancel"))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    click(page, link(page, "for an alert"))

    expect(page.locator("#investigation header")).to_contain_text(f"The commit {sha(19)[:8]} is the cause")
    expect(page.locator("#investigation tbody tr")).to_have_count(steps + 1)
    expect(page.locator("#since li")).to_have_text([f"{sha(19)[:8]} Commit 19"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
